package topology

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Nearest returns the candidate that word is most likely a misspelling of, or
// "" if none is close.
func Nearest(word string, candidates []string) string {
	best, limit := "", min(2, len(word)/3)
	lower := strings.ToLower(word)
	for _, c := range candidates {
		if c == word || len(c) > len(word)+limit || len(c) < len(word)-limit {
			continue
		}
		d := levenshtein.Distance(lower, strings.ToLower(c), nil)
		if d == 2 && slices.Equal(slices.Sorted(strings.SplitSeq(word, "")), slices.Sorted(strings.SplitSeq(c, ""))) {
			d = 1 // Two letters are swapped.
		}
		if d <= limit {
			best, limit = c, d-1
		}
	}
	return best
}

// DidYouMean returns a sentence to append to a message, or "".
func DidYouMean(word string, candidates []string) string {
	if near := Nearest(word, candidates); near != "" {
		return fmt.Sprintf(" Did you mean %q?", near)
	}
	return ""
}

// Count writes a number with its noun: "1 queue", "1,200 queues".
func Count[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), noun, "")
}

// Few joins the first few items and counts the rest.
func Few(items []string) string {
	const shown = 3
	if len(items) > shown+1 {
		items = append(items[:shown:shown], humanize.Comma(int64(len(items)-shown))+" more")
	}
	return english.WordSeries(items, "and")
}

// Quoted returns the names in quotes.
func Quoted(names []string) []string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return quoted
}

func oneOf(names []string) string { return english.WordSeries(Quoted(names), "or") }

// Quote writes text as a string literal of the files. hclwrite would normalise the text first.
func Quote(text string) string {
	var b strings.Builder
	b.WriteByte('"')
	for i, r := range text {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case r == '\n':
			b.WriteString(`\n`)
		case r == '\t':
			b.WriteString(`\t`)
		case r > 0xFFFF && !unicode.IsPrint(r):
			fmt.Fprintf(&b, `\U%08x`, r)
		case !unicode.IsPrint(r), r == '{' && i > 0 && (text[i-1] == '$' || text[i-1] == '%'):
			// Doubling the sign would misfire after another sign.
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
	}
	return b.String() + `"`
}
