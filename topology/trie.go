package topology

import (
	"slices"
	"strings"
)

// keyNode is a node in a tree of binding keys, with one level for each word.
// Read as an automaton, it both matches one key and lets Impacts walk all the
// classes of keys that an exchange tells apart.
type keyNode struct {
	words      map[string]*keyNode
	star, hash *keyNode
	// repeats is true of the node for "#", which takes any number of words.
	repeats  bool
	bindings []*Binding
}

// splitKey returns the words of a key. The empty key has none.
func splitKey(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

// add files a binding under its key. Without wildcards, * and # are plain words.
func (n *keyNode) add(b *Binding, wildcards bool) {
	for _, word := range splitKey(b.RoutingKey) {
		switch {
		case wildcards && word == "*":
			if n.star == nil {
				n.star = &keyNode{}
			}
			n = n.star
		case wildcards && word == "#":
			if n.hash == nil {
				n.hash = &keyNode{repeats: true}
			}
			n = n.hash
		default:
			if n.words == nil {
				n.words = map[string]*keyNode{}
			}
			if n.words[word] == nil {
				n.words[word] = &keyNode{}
			}
			n = n.words[word]
		}
	}
	n.bindings = append(n.bindings, b)
}

// keyState is the set of nodes that the words so far lead to.
type keyState []*keyNode

// with adds a node, and the "#" nodes below it, which may take no word at all.
func (s keyState) with(n *keyNode) keyState {
	for ; n != nil && (!n.repeats || !slices.Contains(s, n)); n = n.hash {
		s = append(s, n)
	}
	return s
}

func (s keyState) step(word string) keyState {
	var next keyState
	for _, n := range s {
		if n.repeats {
			next = next.with(n)
		}
		next = next.with(n.words[word]).with(n.star)
	}
	return next
}

// match returns the bindings whose key matches.
func (n *keyNode) match(key string) []*Binding {
	state := keyState{}.with(n)
	for _, word := range splitKey(key) {
		state = state.step(word)
	}
	var matched []*Binding
	for _, end := range state {
		matched = append(matched, end.bindings...)
	}
	return matched
}
