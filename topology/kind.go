package topology

import "reflect"

// Kind is the name of a kind of object, which is also the name of its block.
type Kind string

// Kinds lists every kind. An object is created after those of earlier kinds,
// and deleted before them.
var Kinds = describe(
	&vhostKind,
	&userKind,
	&permissionKind,
	&topicPermissionKind,
	&globalParameterKind,
	&exchangeKind,
	&queueKind,
	&bindingKind,
	&federationUpstreamKind,
	&parameterKind,
	&operatorPolicyKind,
	&policyKind,
	&shovelKind,
)

// KindInfo describes a kind to the code that decodes, compares, renders and
// exports objects. Its attributes come from the struct's tags; see Field.
type KindInfo struct {
	Kind Kind
	// Default is an object with every default set.
	Default Object
	// Section is the key of a definitions file that lists the kind.
	Section string
	// Component is set for kinds that the broker keeps as runtime parameters.
	Component string
	// Arguments are the keys of "arguments" that have attributes of their own.
	Arguments []Argument
	// Writer is the least user tag that may write the kind.
	Writer Role
	// TopLevel kinds live outside vhosts.
	TopLevel bool
	// Immutable kinds cannot be changed in place.
	Immutable bool
	// MayBeExternal kinds take "external = true".
	MayBeExternal bool

	// Fields and Rank, the position in Kinds, are derived.
	Fields []Field
	Rank   int
}

func describe(kinds ...*KindInfo) []*KindInfo {
	for rank, k := range kinds {
		k.Rank = rank
		k.Fields = fieldsOf(reflect.TypeOf(k.Default).Elem())
	}
	return kinds
}

// Info returns the description of a kind, or nil if there is no such kind.
func (k Kind) Info() *KindInfo {
	for _, info := range Kinds {
		if info.Kind == k {
			return info
		}
	}
	return nil
}

// KindNames lists the names of all kinds.
func KindNames() []string {
	names := make([]string, len(Kinds))
	for i, k := range Kinds {
		names[i] = string(k.Kind)
	}
	return names
}

// New returns an object with defaults. The vhost is ignored by top-level kinds.
func (k *KindInfo) New(vhost, name string) Object {
	o := Clone(k.Default)
	v := reflect.ValueOf(o).Elem()
	v.FieldByName("Name").SetString(name)
	if !k.TopLevel {
		v.FieldByName("Vhost").SetString(vhost)
	}
	return o
}

// Argument finds the named argument that has the given key.
func (k *KindInfo) Argument(key string) *Argument {
	for i := range k.Arguments {
		if k.Arguments[i].Key == key {
			return &k.Arguments[i]
		}
	}
	return nil
}

// Clone returns a shallow copy of an object.
func Clone[T Object](o T) T {
	v := reflect.ValueOf(o).Elem()
	c := reflect.New(v.Type())
	c.Elem().Set(v)
	copied, _ := c.Interface().(T)
	return copied
}
