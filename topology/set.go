package topology

import (
	"iter"
	"maps"
	"slices"
)

// Set holds objects by ID and iterates by kind, then in the order of arrival.
// The zero value is empty and ready for use.
type Set struct {
	kinds map[Kind]*shelf
}

// shelf holds the objects of one kind. A removed object leaves a nil behind.
type shelf struct {
	index   map[ID]int
	entries []entry
}

type entry struct {
	id     ID
	object Object
}

// NewSet returns a set of the given objects.
func NewSet(objects ...Object) *Set {
	s := &Set{}
	for _, o := range objects {
		s.Put(o)
	}
	return s
}

// Put adds an object and returns the one with the same ID that it displaces.
func (s *Set) Put(o Object) (displaced Object) {
	id := o.ID()
	sh := s.kinds[id.Kind]
	if sh == nil {
		if s.kinds == nil {
			s.kinds = map[Kind]*shelf{}
		}
		sh = &shelf{index: map[ID]int{}}
		s.kinds[id.Kind] = sh
	}
	if i, ok := sh.index[id]; ok {
		displaced, sh.entries[i].object = sh.entries[i].object, o
		return displaced
	}
	sh.index[id] = len(sh.entries)
	sh.entries = append(sh.entries, entry{id, o})
	return nil
}

// Remove takes an object out, if it is there. It is safe while iterating.
func (s *Set) Remove(id ID) {
	if s.Has(id) {
		sh := s.kinds[id.Kind]
		sh.entries[sh.index[id]].object = nil
	}
}

// Get returns an object, or nil.
func (s *Set) Get(id ID) Object {
	if sh := s.kinds[id.Kind]; sh != nil {
		if i, ok := sh.index[id]; ok {
			return sh.entries[i].object
		}
	}
	return nil
}

// Has reports whether the set holds the object.
func (s *Set) Has(id ID) bool { return s.Get(id) != nil }

// Clone returns a set of the same objects.
func (s *Set) Clone() *Set {
	c := &Set{kinds: make(map[Kind]*shelf, len(s.kinds))}
	for kind, sh := range s.kinds {
		c.kinds[kind] = &shelf{maps.Clone(sh.index), slices.Clone(sh.entries)}
	}
	return c
}

// Of iterates over the objects of one kind.
func (s *Set) Of(kind Kind) iter.Seq2[ID, Object] {
	return func(yield func(ID, Object) bool) {
		sh := s.kinds[kind]
		if sh == nil {
			return
		}
		for _, e := range sh.entries {
			if e.object != nil && !yield(e.id, e.object) {
				return
			}
		}
	}
}

// All iterates over every object.
func (s *Set) All() iter.Seq2[ID, Object] {
	return func(yield func(ID, Object) bool) {
		for _, k := range Kinds {
			for id, o := range s.Of(k.Kind) {
				if !yield(id, o) {
					return
				}
			}
		}
	}
}

// Sorted returns every object in the order of ID.Compare.
func (s *Set) Sorted() []Object {
	var entries []entry
	for id, o := range s.All() {
		entries = append(entries, entry{id, o})
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.id.Compare(b.id) })
	objects := make([]Object, len(entries))
	for i, e := range entries {
		objects[i] = e.object
	}
	return objects
}

// Find returns the object with the given ID, or nil if the set has no such T.
func Find[T Object](s *Set, id ID) T {
	o, _ := s.Get(id).(T)
	return o
}

// Each iterates over the objects of type T.
func Each[T Object](s *Set) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, k := range Kinds {
			if _, ok := k.Default.(T); !ok {
				continue
			}
			for _, o := range s.Of(k.Kind) {
				if typed, ok := o.(T); ok && !yield(typed) {
					return
				}
			}
		}
	}
}

// Hidden reports whether an object of the set is a System object, belongs to
// one, or requires one other than a built-in exchange.
func (s *Set) Hidden(o Object) bool {
	if System(o) {
		return true
	}
	for _, ref := range o.Refs() {
		if ref.Relation == Uses || Builtin(ref.To) {
			continue
		}
		if target := s.Get(ref.To); target != nil && System(target) {
			return true
		}
	}
	return false
}
