package spec

import (
	"bytes"
	"iter"
	"regexp"
	"strings"

	"rmqtf/topology"
)

const longestRead, longestShown = 4096, 200

// line is one line of a file, fit to be shown.
type line struct {
	text string
	// guarded lines stand in a block that deals in secrets, and masked ones
	// have had something taken out.
	guarded, masked, checked bool
}

var (
	guardedBlock = regexp.MustCompile(`^\s*(variable|locals|user|module|global_parameter)\b[^=]*(\{|$)`)
	otherBlock   = regexp.MustCompile(`^\s*(vhost|settings)\b[^=]*\{`)
	assignment   = regexp.MustCompile(`([\w.-]+)"?\s*[=:]\s*`)
	harmless     = regexp.MustCompile(`^\s*((type|tags|limits|sensitive|nullable|description|source|for_each|name|external|hashing_algorithm)\s*=.*|\w+(\s+"[^"]*")*\s*\{|[\]})]*)\s*$`)
	reference    = regexp.MustCompile(`^(var|local|each)\.[\w.-]+\s*$`)
)

func (f *file) linesWithPrefix(prefix string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for text := range bytes.Lines(f.src) {
			if bytes.HasPrefix(text, []byte(prefix)) && !yield(bytes.TrimSpace(text)) {
				return
			}
		}
	}
}

// line returns a line, counted from 1. It goes by the look of the text, because
// a file that does not parse may hold a secret too.
func (f *file) line(n int) *line {
	if f.lines == nil {
		f.split()
	}
	if n < 1 || n > len(f.lines) {
		return &line{}
	}
	l := &f.lines[n-1]
	if !l.checked {
		l.checked = true
		l.mask()
	}
	return l
}

// split guards every line of a file of values, and of each top-level block that
// could hold a secret and mentions one.
func (f *file) split() {
	start, secret := -1, false
	closeBlock := func() {
		for i := start; secret && i < len(f.lines); i++ {
			f.lines[i].guarded = true
		}
		start, secret = -1, false
	}
	for text := range strings.SplitSeq(string(f.src), "\n") {
		text = text[:min(len(text), longestRead)]
		if opensBlock := strings.Contains(text, "{"); opensBlock && guardedBlock.MatchString(text) {
			closeBlock()
			start = len(f.lines)
		} else if opensBlock && otherBlock.MatchString(text) {
			closeBlock()
		}
		secret = secret || start >= 0 && (topology.SecretName(text) || strings.Contains(text, "sensitive") || strings.HasPrefix(text, "user"))
		f.lines = append(f.lines, line{text: text, guarded: f.secret})
	}
	closeBlock()
}

func (l *line) mask() {
	guarded := l.guarded && !harmless.MatchString(l.text)
	for _, m := range assignment.FindAllStringSubmatchIndex(l.text, -1) {
		key, value := l.text[m[2]:m[3]], l.text[m[1]:]
		secret := topology.SecretName(key) || strings.HasSuffix(key, "uri") && strings.Contains(value, "@") || strings.HasPrefix(value, "sensitive(")
		if !guarded && !secret {
			continue
		}
		if !reference.MatchString(value) {
			if strings.Contains(l.text[:m[1]], `"`) && guarded {
				break // The key may itself be inside a string.
			}
			l.text, l.masked = l.text[:m[1]]+topology.Redacted, true
		}
		return
	}
	if guarded {
		l.text, l.masked = topology.Redacted, true
	}
}

func (l *line) snippet(secrets []topology.Secret) string {
	// Cut after scrubbing, or half a secret would not be recognised.
	text := topology.Scrub(l.text, secrets...)
	if len(text) > longestShown {
		return strings.ToValidUTF8(text[:longestShown], "") + "..."
	}
	return text
}
