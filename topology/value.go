package topology

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Table is a map of the broker's free-form values. Such a value is a bool,
// string, Secret, int64, json.Number (an integer beyond 64 bits), Float, []any
// or Table.
type Table map[string]any

// Float is a number that the broker keeps as a double. To the broker 1.0 and 1
// are different values, so it always prints with a point.
type Float float64

func (f Float) String() string {
	text := strconv.FormatFloat(float64(f), 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

// MarshalJSON implements json.Marshaler.
func (f Float) MarshalJSON() ([]byte, error) { return []byte(f.String()), nil }

// Value is one free-form value of any type.
type Value struct{ V any }

// UnmarshalJSON keeps numbers exact and recognises secrets.
func (v *Value) UnmarshalJSON(data []byte) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	var raw any
	err := d.Decode(&raw)
	v.V = fromJSON("", raw)
	return err
}

// UnmarshalJSON also takes [], which is how the broker writes some empty maps.
func (t *Table) UnmarshalJSON(data []byte) error {
	if string(data) == "{}" {
		*t = Table{}
		return nil
	}
	var v Value
	if err := v.UnmarshalJSON(data); err != nil {
		return err
	}
	table, ok := v.V.(Table)
	if !ok && !Empty(v.V) {
		return errors.New("expected a JSON object")
	}
	*t = table
	return nil
}

func fromJSON(key string, raw any) any {
	switch v := raw.(type) {
	case string:
		return Classify(key, v)
	case json.Number:
		if i, err := v.Int64(); err == nil {
			return i
		}
		if f, err := v.Float64(); err == nil && strings.ContainsAny(string(v), ".eE") {
			return Float(f)
		}
	case []any:
		for i := range v {
			v[i] = fromJSON(key, v[i])
		}
	case map[string]any:
		for k, item := range v {
			if item == nil {
				delete(v, k)
			} else {
				v[k] = fromJSON(k, item)
			}
		}
		return Table(v)
	}
	return raw
}

// Int returns the integer under a key.
func (t Table) Int(key string) (int64, bool) {
	i, ok := t[key].(int64)
	return i, ok
}

// Text returns the string under a key, unless it is a secret.
func (t Table) Text(key string) (string, bool) {
	s, ok := t[key].(string)
	return s, ok
}

// Keys returns the keys in order.
func (t Table) Keys() []string { return slices.Sorted(maps.Keys(t)) }

// With returns a copy of the table with one key set.
func (t Table) With(key string, value any) Table {
	c := make(Table, len(t)+1)
	maps.Copy(c, t)
	c[key] = value
	return c
}

// Without returns a copy of the table that lacks the given keys.
func (t Table) Without(keys ...string) Table {
	c := maps.Clone(t)
	for _, key := range keys {
		delete(c, key)
	}
	return c
}

// Empty reports whether a value is absent, an empty list or an empty table.
func Empty(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) == 0
	case Table:
		return len(v) == 0
	}
	return value == nil
}

// Equal compares free-form values by type and content. Empty ones are all
// equal, because the broker reads {} back as [].
func Equal(a, b any) bool {
	if Empty(a) || Empty(b) {
		return Empty(a) && Empty(b)
	}
	switch x := a.(type) {
	case Table:
		y, ok := b.(Table)
		return ok && maps.EqualFunc(x, y, Equal)
	case []any:
		y, ok := b.([]any)
		return ok && slices.EqualFunc(x, y, Equal)
	}
	switch b.(type) {
	case Table, []any:
		return false
	}
	return Reveal(a) == Reveal(b)
}

// Format writes a free-form value on one line, much as HCL does. Secrets are
// redacted and control characters escaped.
func Format(value any) string {
	switch v := value.(type) {
	case string:
		return strconv.Quote(v)
	case bool:
		return strconv.FormatBool(v)
	case int64:
		return strconv.FormatInt(v, 10)
	case interface{ String() string }:
		return v.String()
	case []any:
		items := make([]string, len(v))
		for i, item := range v {
			items[i] = Format(item)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case Table:
		if len(v) == 0 {
			return "{}"
		}
		items := v.Keys()
		for i, key := range items {
			items[i] = FormatKey(key) + " = " + Format(v[key])
		}
		return "{ " + strings.Join(items, ", ") + " }"
	}
	return "null"
}

// FormatKey quotes a table's key unless it is a plain word.
func FormatKey(key string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	if key != "" && strings.Trim(key, plain) == "" {
		return key
	}
	return strconv.Quote(key)
}

// Tags is a set of tags. Nil means that none were stated.
type Tags []string

// UnmarshalJSON also takes the comma-separated string of older brokers.
func (t *Tags) UnmarshalJSON(data []byte) error {
	var joined string
	if json.Unmarshal(data, &joined) != nil {
		return json.Unmarshal(data, (*[]string)(t))
	}
	*t = strings.FieldsFunc(joined, func(r rune) bool { return r == ',' || r == ' ' })
	return nil
}

func (t *Tags) normalize() {
	slices.Sort(*t)
	*t = slices.Compact(*t)
}

func (t *Tags) value() any {
	if *t == nil {
		return nil
	}
	list := make([]any, len(*t))
	for i, tag := range *t {
		list[i] = tag
	}
	return list
}

func (t *Tags) check(c *Checker) {
	for _, tag := range *t {
		if tag == "" || strings.Contains(tag, ",") || tag != strings.TrimSpace(tag) {
			c.Invalid("tags", "The broker splits tags at commas and trims them, so %q would not read back.", tag).
				Fix("Write each tag as its own list item.")
		}
	}
}
