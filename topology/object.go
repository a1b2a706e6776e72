// Package topology is the model of a RabbitMQ broker: the kinds of object, the
// rules that each must obey, effective policy and routing. It knows neither HCL
// nor HTTP.
package topology

import (
	"cmp"
	"strconv"
	"strings"
)

// Object is one thing on a broker. Objects are not changed once they are in a
// Set; use Clone to derive another.
type Object interface {
	ID() ID
	// Refs lists what the object depends on, apart from its vhost.
	Refs() []Ref
	// Check reports whatever a broker would refuse or mishandle.
	Check(c *Checker)
}

// ID identifies an object.
type ID struct {
	Kind Kind
	// Vhost is empty for top-level kinds, vhosts among them.
	Vhost string
	// Name is what an address matches.
	Name string
	// Key tells apart objects of one name, such as the bindings of an
	// exchange. It reads as the rest of the phrase that Kind and Name begin.
	// Anything after a NUL is secret.
	Key string
}

// VhostID returns the ID of a vhost.
func VhostID(name string) ID { return ID{Kind: KindVhost, Name: name} }

// QueueID returns the ID of a queue.
func QueueID(vhost, name string) ID { return ID{Kind: KindQueue, Vhost: vhost, Name: name} }

// ExchangeID returns the ID of an exchange.
func ExchangeID(vhost, name string) ID { return ID{Kind: KindExchange, Vhost: vhost, Name: name} }

// UserID returns the ID of a user.
func UserID(name string) ID { return ID{Kind: KindUser, Name: name} }

// Scope is the vhost that the object is shown under: its own, or itself. It is
// empty for the other top-level kinds.
func (id ID) Scope() string {
	if id.Kind == KindVhost {
		return id.Name
	}
	return id.Vhost
}

// Detail is the part of Key that may be shown.
func (id ID) Detail() string {
	shown, _, _ := strings.Cut(id.Key, "\x00")
	return shown
}

// Label names the object within its vhost. It is safe to print on a terminal.
func (id ID) Label() string {
	label := string(id.Kind) + " " + strconv.Quote(id.Name)
	if id.Key != "" {
		label += " " + id.Detail()
	}
	return label
}

// String names the object and its vhost.
func (id ID) String() string {
	if id.Vhost == "" {
		return id.Label()
	}
	return id.Label() + " in vhost " + strconv.Quote(id.Vhost)
}

// Compare orders IDs by vhost, then as Kinds does, then by name.
func (id ID) Compare(other ID) int {
	if c := cmp.Compare(id.Scope(), other.Scope()); c != 0 {
		return c
	}
	if id.Kind != other.Kind {
		return cmp.Compare(id.Kind.Info().Rank, other.Kind.Info().Rank)
	}
	if c := cmp.Compare(id.Name, other.Name); c != 0 {
		return c
	}
	return cmp.Compare(id.Key, other.Key)
}

// Relation is the way in which one object depends on another.
type Relation int

const (
	// Uses means that the object outlives its target, but stops working.
	Uses Relation = iota
	// Requires means that the broker deletes the object with its target.
	Requires
	// BelongsTo is Requires, and declaring the target also makes the files
	// the owner of the object.
	BelongsTo
)

// Ref is a dependency on another object.
type Ref struct {
	To       ID
	Relation Relation
	// Field is the attribute that holds the reference.
	Field string
}

// Owner returns the object that o belongs to, if there is one.
func Owner(o Object) (ID, bool) {
	for _, ref := range o.Refs() {
		if ref.Relation == BelongsTo {
			return ref.To, true
		}
	}
	return ID{}, false
}

// Meta is the name of an object that lives in a vhost.
type Meta struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
}

func (m Meta) id(kind Kind) ID { return ID{Kind: kind, Vhost: m.Vhost, Name: m.Name} }

// System reports whether an object is the broker's own, a client connection's
// or one of rmqtf's temporary ones. Those are never pruned, imported or
// reported.
func System(o Object) bool {
	s, ok := o.(interface{ system() bool })
	return ok && s.system()
}

// Normalize brings a freshly decoded object into the one form that comparison
// relies on. Both the files and the broker's JSON pass through it.
func Normalize(o Object) {
	if n, ok := o.(interface{ normalize() }); ok {
		n.normalize()
	}
}
