package topology

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
)

// Pattern is a policy's or permission's regular expression. The broker uses
// PCRE, unanchored and on bytes.
type Pattern struct {
	literal      Literal
	linear       *regexp.Regexp
	backtracking *regexp2.Regexp
}

var (
	compiled sync.Map

	// PCRE spells some constructs in ways that regexp2 lacks.
	quotedRun  = regexp.MustCompile(`\\\\|\\Q(?s:.*?)(?:\\E|$)`)
	possessive = regexp.MustCompile(`((?:\\.|\[(?:\\.|[^\]])+\]|[^\\()|])[*+?])\+`)
)

// CompilePattern compiles a pattern, once for each text.
func CompilePattern(text string) (*Pattern, error) {
	if p, ok := compiled.Load(text); ok {
		pattern, _ := p.(*Pattern)
		return pattern, nil
	}
	p := &Pattern{}
	source := bytesAsRunes(text)
	var err error
	if p.linear, err = regexp.Compile(source); err == nil {
		p.literal = literalOf(source)
	} else if p.backtracking, err = regexp2.Compile(respell(source), regexp2.RE2); err == nil {
		p.backtracking.MatchTimeout = time.Second
	} else {
		reason, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "error parsing regexp: "), " in `")
		return nil, errors.New(reason)
	}
	compiled.Store(text, p)
	return p, nil
}

func respell(source string) string {
	source = quotedRun.ReplaceAllStringFunc(source, func(run string) string {
		if literal, quoted := strings.CutPrefix(run, `\Q`); quoted {
			return regexp2.Escape(strings.TrimSuffix(literal, `\E`))
		}
		return run
	})
	return possessive.ReplaceAllString(source, "(?>$1)")
}

// Match reports whether the pattern matches a name. A match that takes too long
// counts as one, which is the cautious answer for a policy.
func (p *Pattern) Match(name string) bool {
	if p.linear != nil {
		return p.literal.In(name) && p.linear.MatchString(bytesAsRunes(name))
	}
	matched, err := p.backtracking.MatchString(bytesAsRunes(name))
	return matched || err != nil
}

// ExactPattern returns a pattern that matches one name.
func ExactPattern(name string) string { return "^" + regexp.QuoteMeta(name) + "$" }

// bytesAsRunes makes an engine that reads runes see one for each byte.
func bytesAsRunes(text string) string {
	if utf8.RuneCountInString(text) == len(text) {
		return text
	}
	runes := make([]rune, len(text))
	for i := range len(text) {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

// Literal is text that every match of a pattern holds. It may be empty.
type Literal struct {
	Text string
	// Floats says that it may stand anywhere in a name, not only at the start.
	Floats bool
}

// In reports whether a name holds the literal.
func (l Literal) In(name string) bool {
	return strings.HasPrefix(name, l.Text) || l.Floats && strings.Contains(name, l.Text)
}

// literalOf returns the longest literal of a pattern.
func literalOf(source string) (longest Literal) {
	re, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return longest
	}
	parts := []*syntax.Regexp{re}
	if re.Op == syntax.OpConcat {
		parts = re.Sub
	}
	for i, part := range parts {
		if part.Op != syntax.OpLiteral || part.Flags&syntax.FoldCase != 0 {
			continue
		}
		ascii := part.Rune
		if end := slices.IndexFunc(ascii, func(r rune) bool { return r >= utf8.RuneSelf }); end >= 0 {
			ascii = ascii[:end]
		}
		if len(ascii) > len(longest.Text) {
			longest = Literal{string(ascii), i != 1 || parts[0].Op != syntax.OpBeginText}
		}
	}
	return longest
}
