package topology

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Field is one attribute of a kind. It comes from a struct field tagged
// `attr:"NAME,OPTION..."`, whose options are the flags below in lower case. The
// Go type is string, *string, bool, *bool, int64, *Secret, Tags, Table or Value.
type Field struct {
	Name string
	// JSON is the broker's key. It is empty if the broker has none.
	JSON string
	// Required attributes have no default.
	Required bool
	// Keep attributes stay as they are on the broker when left out.
	Keep bool
	// Identity attributes are part of the ID, so they never change.
	Identity bool
	// Local attributes instruct rmqtf and are not compared.
	Local bool

	index []int
}

func fieldsOf(t reflect.Type) []Field {
	var fields []Field
	for _, f := range reflect.VisibleFields(t) {
		tag, ok := f.Tag.Lookup("attr")
		if !ok {
			continue
		}
		words := strings.Split(tag, ",")
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		fields = append(fields, Field{
			Name:     words[0],
			JSON:     strings.TrimPrefix(key, "-"),
			Required: slices.Contains(words, "required"),
			Keep:     slices.Contains(words, "keep"),
			Identity: slices.Contains(words, "identity"),
			Local:    slices.Contains(words, "local"),
			index:    f.Index,
		})
	}
	return fields
}

func (f Field) of(o Object) reflect.Value { return reflect.ValueOf(o).Elem().FieldByIndex(f.index) }

// Addr returns a pointer to the field of o.
func (f Field) Addr(o Object) any { return f.of(o).Addr().Interface() }

// Get returns the field of o as a free-form value, or nil if it is absent.
func (f Field) Get(o Object) any {
	switch p := f.Addr(o).(type) {
	case *Value:
		return p.V
	case *Table:
		if *p == nil {
			return nil
		}
		return *p
	case *Tags:
		return p.value()
	}
	v := reflect.Indirect(f.of(o))
	if !v.IsValid() {
		return nil
	}
	return v.Interface()
}

// Resolve returns want, with what it leaves to the broker taken from live.
func Resolve(want, live Object) Object {
	resolved := Clone(want)
	for _, f := range want.ID().Kind.Info().Fields {
		if f.Keep && f.of(want).IsZero() {
			f.of(resolved).Set(f.of(live))
		}
	}
	if r, ok := resolved.(interface{ resolve(live Object) }); ok {
		r.resolve(live)
	}
	return resolved
}

// Difference is one attribute, or one key of a table, that differs. A nil value
// is absent.
type Difference struct {
	Name   string `json:"name"`
	Before any    `json:"before"`
	After  any    `json:"after"`
	// Argument is the broker's key, if the difference is in "arguments".
	Argument string `json:"-"`
}

// Diff compares two objects of one kind. With a nil before, it lists what after
// sets apart from its identity and the defaults.
func Diff(kind *KindInfo, before, after Object) []Difference {
	creating := before == nil
	if creating {
		before = kind.Default
	}
	var diffs []Difference
	for _, f := range kind.Fields {
		if f.Identity || f.Local {
			continue
		}
		b, a := f.Get(before), f.Get(after)
		if Equal(b, a) && (!creating || !f.Required) {
			continue
		}
		if _, isTable := f.Addr(after).(*Table); isTable {
			diffs = append(diffs, diffTable(kind, f.Name, b, a)...)
			continue
		}
		if creating {
			b = nil
		}
		diffs = append(diffs, difference(f.Name, b, a))
	}
	return diffs
}

func diffTable(kind *KindInfo, field string, before, after any) []Difference {
	b, _ := before.(Table)
	a, _ := after.(Table)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(b)), maps.Keys(a))
	slices.Sort(keys)
	var named, diffs []Difference
	for _, key := range slices.Compact(keys) {
		if Equal(b[key], a[key]) {
			continue
		}
		d := difference(field+"."+key, b[key], a[key])
		if field == "arguments" {
			d.Argument = key
		}
		if a := kind.Argument(d.Argument); a != nil {
			d.Name = a.Attribute()
			named = append(named, d)
		} else {
			diffs = append(diffs, d)
		}
	}
	return append(named, diffs...)
}

// difference hides the old value of whatever is now secret: the broker does not
// say which of its values came from a sensitive variable.
func difference(name string, before, after any) Difference {
	if before != nil && len(Secrets(after)) > 0 {
		before = Secret{}
	}
	return Difference{Name: name, Before: before, After: after}
}

// SecretsOf returns every secret that an object holds.
func SecretsOf(o Object) []Secret {
	var secrets []Secret
	for _, f := range o.ID().Kind.Info().Fields {
		secrets = append(secrets, Secrets(f.Get(o))...)
	}
	return secrets
}
