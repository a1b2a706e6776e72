package topology

import (
	"fmt"
	"slices"
	"strings"
)

// Argument describes one key of a table whose keys the broker knows: a queue's
// or exchange's arguments, or a policy's definition.
type Argument struct {
	Key  string
	Unit Unit
	// Min bounds a number, and so does Max unless it is zero.
	Min, Max int64
	// Choices, if any, are the valid texts.
	Choices []string
	// Types are the queue types that take the argument. Nil means all.
	Types []string
	// Since is the first version that knows the key.
	Since Version
}

// Attribute returns the argument's name in the files.
func (a *Argument) Attribute() string {
	return strings.ReplaceAll(strings.TrimPrefix(a.Key, "x-"), "-", "_")
}

func (a *Argument) takenBy(queueType string) bool {
	return a.Types == nil || slices.Contains(a.Types, queueType)
}

// check reports a value that the broker would refuse. The name is how the
// message refers to the key.
func (a *Argument) check(c *Checker, field, name string, value any) {
	c.since(a.Since, field, name)
	if want := a.expected(Reveal(value)); want != "" {
		f := c.Invalid(field, "%s is %s, but must be %s.", name, Format(value), want)
		if parsed, err := a.Unit.Parse(value); err == nil && a.expected(parsed) == "" {
			f.Fix("Write %s.", Format(parsed))
		} else if text, ok := value.(string); ok {
			f.Message += DidYouMean(text, a.Choices)
		}
	}
}

// expected says what the value should have been, or "" if it is valid.
func (a *Argument) expected(value any) string {
	text, isText := value.(string)
	switch a.Unit {
	case Flag:
		if _, ok := value.(bool); !ok {
			return "true or false"
		}
	case Age:
		if _, ok := ageSeconds(text); !ok {
			return `a positive number and one unit of Y, M, D, h, m or s, such as "7D"`
		}
	case Text:
		if a.Choices != nil && !slices.Contains(a.Choices, text) {
			return oneOf(a.Choices)
		}
		if !isText || len(text) > maxName {
			return fmt.Sprintf("text of at most %d bytes", maxName)
		}
	case Number, Duration, Size:
		n, ok := value.(int64)
		what := map[Unit]string{Number: "a whole number", Duration: "whole milliseconds", Size: "whole bytes"}[a.Unit]
		if a.Max != 0 && (!ok || n < a.Min || n > a.Max) {
			return fmt.Sprintf("%s from %d to %d", what, a.Min, a.Max)
		}
		if !ok || n < a.Min {
			return fmt.Sprintf("%s from %d up", what, a.Min)
		}
	}
	return ""
}

func keysOf(arguments []Argument) []string {
	keys := make([]string, len(arguments))
	for i := range arguments {
		keys[i] = arguments[i].Key
	}
	return keys
}

func knownArgument(key string) bool { return queueKind.Argument(key) != nil }

// checkArguments checks the values of the keys that a kind knows, and warns of
// unknown keys that look like them, which the broker stores and never acts on.
func checkArguments(c *Checker, kind *KindInfo, arguments Table) {
	for _, key := range arguments.Keys() {
		if a := kind.Argument(key); a != nil {
			a.check(c, a.Attribute(), a.Attribute(), arguments[key])
			continue
		}
		c.short("arguments", "key of an argument", key)
		known := keysOf(kind.Arguments)
		for _, spelling := range []string{key, "x-" + key, strings.TrimPrefix(key, "x-")} {
			near := strings.ReplaceAll(spelling, "_", "-")
			if !slices.Contains(known, near) {
				near = Nearest(near, known)
			}
			if near != "" {
				c.Report(Misspelt, "arguments", "The broker stores the argument %q but does not act on it. Did you mean %q?", key, near).
					Fix("Use the attribute %s.", kind.Argument(near).Attribute())
				break
			}
		}
	}
}

// checkKeys reports the keys of a definition that the broker would refuse.
func checkKeys(c *Checker, definition Table, known []string) {
	for _, key := range definition.Keys() {
		if !slices.Contains(known, key) {
			hint := DidYouMean(key, known)
			if bare := strings.ReplaceAll(strings.TrimPrefix(key, "x-"), "_", "-"); slices.Contains(known, bare) {
				hint = fmt.Sprintf(" Did you mean %q?", bare)
			}
			c.Invalid("definition", "The broker refuses the key %q in a definition of this kind.%s", key, hint).
				Fix("Correct or remove the key.")
		}
	}
}
