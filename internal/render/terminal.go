// Package render writes plans, findings and graphs for people and for programs.
package render

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/fatih/color"
)

// Terminal writes text for a person. Whatever it is given stays text.
type Terminal struct {
	W     io.Writer
	Color bool
}

// command finds what a CI runner would take for an instruction in its log.
var command = regexp.MustCompile(`(?m)^([ \t]*:):|(##)\[`)

// printable escapes control characters other than line breaks and tabs.
func printable(text string) string {
	unsafe := func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }
	if strings.ContainsFunc(text, unsafe) {
		var b strings.Builder
		for _, r := range text {
			if unsafe(r) {
				b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			} else {
				b.WriteRune(r)
			}
		}
		text = b.String()
	}
	if !strings.Contains(text, "::") && !strings.Contains(text, "##[") {
		return text
	}
	return command.ReplaceAllStringFunc(text, func(m string) string { return fmt.Sprintf(`%s\x%02x`, m[:len(m)-1], m[len(m)-1]) })
}

// Line writes one line.
func (t Terminal) Line(format string, args ...any) { t.styled(nil, format, args...) }

// Error writes the line that says why a command failed.
func (t Terminal) Error(err error) { t.styled(alarm, "Error: %v", err) }

type style []color.Attribute

var (
	alarm   = style{color.FgRed, color.Bold}
	caution = style{color.FgYellow, color.Bold}
	strong  = style{color.Bold}
	faint   = style{color.Faint}
)

func (t Terminal) styled(s style, format string, args ...any) {
	text := printable(fmt.Sprintf(format, args...))
	if t.Color && s != nil {
		c := color.New(s...)
		c.EnableColor()
		text = c.Sprint(text)
	}
	_, _ = io.WriteString(t.W, text+"\n")
}

// JSON writes a value for programs.
func JSON(w io.Writer, value any) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	return e.Encode(value)
}
