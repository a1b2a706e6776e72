package spec

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Limits on input, all far above real use. docs/language.md states them.
const (
	MaxFileSize    = 16 << 20
	MaxNesting     = 64
	MaxOperators   = 1000
	MaxModuleDepth = 16
	MaxModuleUses  = 10_000
	MaxExpansion   = 250_000
	MaxObjects     = 300_000
	MaxIterations  = 400_000
)

// tooLarge is the Extra of a diagnostic about a limit.
type tooLarge struct{}

func limitExceeded(at hcl.Range, format string, args ...any) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: fmt.Sprintf(format, args...), Subject: &at, Extra: tooLarge{}}
}

var heredocStart = regexp.MustCompile(`^<<-?([\pL_][\pL\pN_-]*)\n`)

// level is one open bracket, string or heredoc.
type level struct {
	opener    byte
	marker    []byte
	operators int
}

// checkNesting refuses source that would overflow the stack of HCL's recursive
// parser. It reads the bytes itself because HCL's lexer costs half a parse.
func checkNesting(name string, src []byte) *hcl.Diagnostic {
	stack := []level{{opener: '{'}}
	for i := 0; i < len(src); i++ {
		top := &stack[len(stack)-1]
		c, rest := src[i], src[i:]
		if top.opener == '"' || top.opener == '<' {
			switch {
			case c == '\\' && top.opener == '"':
				i++
			case c == '"' && top.opener == '"', c == '\n' && top.opener == '<' && endsHeredoc(rest[1:], top.marker):
				stack = stack[:len(stack)-1]
			case c != '$' && c != '%' || len(rest) < 3:
			case rest[1] == c && rest[2] == '{':
				i += 2
			case rest[1] == '{':
				// Directives nest without brackets.
				if c == '%' {
					top.operators++
				}
				stack, i = append(stack, level{opener: '('}), i+1
			}
		} else {
			switch c {
			case '{', '[', '(', '"':
				top.operators++
				stack = append(stack, level{opener: c})
			case '}', ']', ')':
				stack = stack[:max(1, len(stack)-1)]
			case ',':
				top.operators = 0
			case '\n':
				if top.opener == '{' {
					top.operators = 0
				}
			case '#', '/':
				i += commentLength(rest)
				top.operators++
			case '<':
				if m := heredocStart.FindSubmatch(rest[:min(len(rest), 256)]); m != nil {
					stack, i = append(stack, level{opener: '<', marker: m[1]}), i+len(m[0])-2
				}
				top.operators++
			case '!', '-', '+', '*', '%', '?', '&', '|', '>', '=', '.':
				top.operators++
			}
			if c == '#' || c == '/' && len(rest) > 1 && (rest[1] == '/' || rest[1] == '*') {
				top.operators--
			}
		}
		if len(stack) > MaxNesting+1 {
			return limitExceeded(rangeAt(name, src, i), "Brackets and strings are nested more than %d deep", MaxNesting)
		}
		if top.operators > MaxOperators {
			return limitExceeded(rangeAt(name, src, i), "An expression has more than %d operators", MaxOperators)
		}
	}
	return nil
}

func endsHeredoc(rest, marker []byte) bool {
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return bytes.Equal(bytes.TrimSpace(line), marker)
}

// commentLength returns how many bytes after the first belong to the comment
// that starts the text, if one does.
func commentLength(text []byte) int {
	switch {
	case bytes.HasPrefix(text, []byte("/*")):
		if body, _, closed := bytes.Cut(text[2:], []byte("*/")); closed {
			return len(body) + 3
		}
		return len(text) - 1
	case text[0] == '#' || bytes.HasPrefix(text, []byte("//")):
		line, _, _ := bytes.Cut(text, []byte("\n"))
		return len(line) - 1
	}
	return 0
}

func rangeAt(name string, src []byte, offset int) hcl.Range {
	before := src[:min(offset, len(src))]
	pos := hcl.Pos{Line: bytes.Count(before, []byte("\n")) + 1, Column: offset - bytes.LastIndexByte(before, '\n'), Byte: offset}
	return hcl.Range{Filename: name, Start: pos, End: pos}
}

// metered is the collection of a for expression. It counts the iterations of
// one load, so that nested loops cannot run away.
type metered struct {
	hclsyntax.Expression
	iterations *int
}

func (m metered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if *m.iterations > MaxIterations {
		return cty.EmptyTupleVal, nil
	}
	v, diags := m.Expression.Value(ctx)
	if plain, _ := v.Unmark(); plain.IsKnown() && !plain.IsNull() && plain.CanIterateElements() {
		*m.iterations += plain.LengthInt()
	}
	if *m.iterations > MaxIterations {
		return cty.DynamicVal, diags.Append(limitExceeded(m.Range(), "The for expressions loop more than %d times in all", MaxIterations))
	}
	return v, diags
}

// fits reports whether a value is no larger, written out, than a file may be.
// Values that repeat one another can double at every step.
func fits(v cty.Value) bool {
	left := MaxFileSize
	var weigh func(v cty.Value, depth int) bool
	weigh = func(v cty.Value, depth int) bool {
		v, _ = v.Unmark()
		left -= 8
		switch {
		case !v.IsKnown() || v.IsNull():
		case v.Type() == cty.String:
			left -= len(v.AsString())
		case v.Type().IsSetType():
			// Reading a set sorts it, which is slow.
			left -= 8 * v.LengthInt()
		case v.CanIterateElements():
			for _, element := range v.Elements() {
				if depth > MaxNesting || !weigh(element, depth+1) {
					return false
				}
			}
		}
		return left >= 0
	}
	return weigh(v, 0)
}
