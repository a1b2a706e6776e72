package topology

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Unit is the type of an argument's value.
type Unit int

// The units. A Duration is kept in milliseconds, a Size in bytes, and an Age as
// the broker's own text, such as "7D".
const (
	Text Unit = iota
	Flag
	Number
	Duration
	Size
	Age
)

var (
	days      = regexp.MustCompile(`^(\d{1,5})d(.*)$`)
	brokerAge = regexp.MustCompile(`^[1-9]\d*[YMDhms]$`)
)

// Parse turns what a named attribute was given into what the broker takes.
func (u Unit) Parse(value any) (any, error) {
	if f, ok := value.(Float); ok && f == Float(int64(f)) {
		value = int64(f)
	}
	text, isText := value.(string)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && u != Text {
		value, isText = n, false
	}
	switch {
	case u == Age:
		return parseAge(value)
	case u == Flag && (text == "true" || text == "false"):
		return text == "true", nil
	case u == Duration && isText:
		return parseDuration(text)
	case u == Size && isText:
		return parseSize(text)
	}
	return value, nil
}

func parseDuration(text string) (int64, error) {
	var millis int64
	if m := days.FindStringSubmatch(text); m != nil {
		n, _ := strconv.ParseInt(m[1], 10, 64)
		millis, text = n*24*time.Hour.Milliseconds(), "0s"+m[2]
	}
	d, err := time.ParseDuration(text)
	if err != nil || d%time.Millisecond != 0 {
		return 0, errors.New(`write whole milliseconds, or text such as "500ms", "90s", "1h30m" or "7d"`)
	}
	return millis + d.Milliseconds(), nil
}

func parseSize(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	// A comma is a decimal point to some and a separator to others.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errors.New(`write bytes, or text such as "512MiB" or "1.5GB"`)
	}
	return int64(n), nil
}

func parseAge(value any) (any, error) {
	millis, ok := value.(int64)
	if text, isText := value.(string); isText {
		if brokerAge.MatchString(text) {
			return text, nil
		}
		var err error
		millis, err = parseDuration(text)
		ok = err == nil
	}
	if !ok || millis <= 0 || millis%1000 != 0 {
		return nil, errors.New(`write a whole number of seconds or more, such as "90s", "12h" or "7d"`)
	}
	return strings.Replace(largestUnit(millis, durationUnits), "d", "D", 1), nil
}

// ageSeconds reads the broker's text for an age.
func ageSeconds(text string) (int64, bool) {
	if !brokerAge.MatchString(text) {
		return 0, false
	}
	const day = 86400
	unit := map[byte]int64{'Y': 365 * day, 'M': 30 * day, 'D': day, 'h': 3600, 'm': 60, 's': 1}[text[len(text)-1]]
	n, err := strconv.ParseInt(text[:len(text)-1], 10, 32)
	return n * unit, err == nil
}

type multiple struct {
	factor int64
	suffix string
}

var (
	durationUnits = []multiple{{86_400_000, "d"}, {3_600_000, "h"}, {60_000, "m"}, {1000, "s"}, {1, "ms"}}
	sizeUnits     = []multiple{{1 << 30, "GiB"}, {1e9, "GB"}, {1 << 20, "MiB"}, {1e6, "MB"}, {1 << 10, "KiB"}, {1e3, "kB"}}
)

func largestUnit(n int64, units []multiple) string {
	for _, u := range units {
		if n%u.factor == 0 {
			return strconv.FormatInt(n/u.factor, 10) + u.suffix
		}
	}
	return ""
}

// Readable returns a value as a person would write it, if Parse reads that back
// exactly, and otherwise unchanged.
func (u Unit) Readable(value any) any {
	n, _ := value.(int64)
	units := map[Unit][]multiple{Duration: durationUnits, Size: sizeUnits}[u]
	if text := largestUnit(n, units); n > 0 && text != "" {
		if back, err := u.Parse(text); err == nil && back == value {
			return text
		}
	}
	return value
}
