package topology

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
)

// Pattern is a policy's or permission's regular expression. The broker uses
// PCRE, unanchored and on bytes.
type Pattern struct {
	// Prefix starts every name that matches.
	Prefix string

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
		p.Prefix = anchoredPrefix(source)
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
		return strings.HasPrefix(name, p.Prefix) && p.linear.MatchString(bytesAsRunes(name))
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

func anchoredPrefix(source string) string {
	re, err := syntax.Parse(source, syntax.Perl)
	if err != nil || re.Op != syntax.OpConcat || len(re.Sub) < 2 ||
		re.Sub[0].Op != syntax.OpBeginText || re.Sub[1].Op != syntax.OpLiteral || re.Sub[1].Flags&syntax.FoldCase != 0 {
		return ""
	}
	var prefix []byte
	for _, r := range re.Sub[1].Rune {
		if r >= utf8.RuneSelf {
			break
		}
		prefix = utf8.AppendRune(prefix, r)
	}
	return string(prefix)
}
