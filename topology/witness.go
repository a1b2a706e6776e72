package topology

import (
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// effort bounds the search for witnesses, which wildcards can make exponential.
type effort struct{ left int }

func newEffort(changes int) *effort { return &effort{left: 500_000 + 100*changes} }

func (e *effort) spend(steps int) bool {
	e.left -= steps
	return e.left > 0
}

// witnesses calls try with one message of each class that the exchanges tell
// apart, shortest keys first, leaving out keys that match nothing in focus. It
// reports whether it covered every class.
func witnesses(switches []*switchboard, focus []*keyNode, e *effort, try func(Message)) bool {
	headerSets, complete := headerClasses(switches)

	// Two keys are in one class if they lead to the same nodes of every tree.
	type class struct {
		words      []string
		all, focus keyState
	}
	var start class
	for _, sw := range switches {
		start.all = start.all.with(sw.keys)
	}
	for _, root := range focus {
		start.focus = start.focus.with(root)
	}
	numbers := nodeNumbers{}
	seen := map[string]bool{}
	for pending := []class{start}; len(pending) > 0; pending = pending[1:] {
		c := pending[0]
		if slices.ContainsFunc(c.focus, func(n *keyNode) bool { return n.bindings != nil }) {
			for _, headers := range headerSets {
				if !e.spend(1) {
					return false
				}
				try(Message{Key: strings.Join(c.words, "."), Headers: headers})
			}
		}
		for _, word := range nextWords(c.all, c.focus) {
			if !e.spend(len(c.all) + 1) {
				return false
			}
			next := class{append(slices.Clip(c.words), word), c.all.step(word), c.focus.step(word)}
			name := numbers.name(slices.Concat(next.all, next.focus))
			if !seen[name] {
				// A lone empty word cannot be written, so it stands for no class.
				seen[name] = len(next.words) > 1 || word != ""
				pending = append(pending, next)
			}
		}
	}
	return complete
}

// nextWords returns the words that keep the focus alive and that some tree
// treats specially, after one word that stands for all the others.
func nextWords(all, focus keyState) []string {
	special := map[string]*keyNode{}
	wild := false
	for _, n := range focus {
		maps.Copy(special, n.words)
		wild = wild || n.repeats || n.star != nil
	}
	if !wild {
		return slices.Sorted(maps.Keys(special))
	}
	for _, n := range all {
		maps.Copy(special, n.words)
	}
	other := "x"
	for i := 2; special[other] != nil; i++ {
		other = "x" + strconv.Itoa(i)
	}
	return append([]string{other}, slices.Sorted(maps.Keys(special))...)
}

type nodeNumbers map[*keyNode]uint64

// name returns text that is equal for equal sets of nodes.
func (numbers nodeNumbers) name(nodes keyState) string {
	list := make([]uint64, len(nodes))
	for i, n := range nodes {
		if numbers[n] == 0 {
			numbers[n] = uint64(len(numbers)) + 1
		}
		list[i] = numbers[n]
	}
	slices.Sort(list)
	var name []byte
	for _, number := range list {
		name = binary.AppendUvarint(name, number)
	}
	return string(name)
}

// headerClasses returns a set of headers for each class that the exchanges tell
// apart, and whether that is all of them.
func headerClasses(switches []*switchboard) (sets []Table, complete bool) {
	const mostCombinations = 4096
	values := map[string]map[string]any{}
	least := []Table{nil}
	exchanges, alternates := map[string]bool{}, false
	for _, sw := range switches {
		alternates = alternates || sw.alternates[len(sw.alternates)-1] != ""
		if sw.exchange.Type != Headers {
			continue
		}
		exchanges[sw.exchange.Name] = true
		for _, b := range sw.bindings {
			arguments, _ := b.compared()
			least = append(least, arguments)
			for _, key := range arguments.Keys() {
				if values[key] == nil {
					values[key] = map[string]any{}
				}
				values[key][Format(Reveal(arguments[key]))] = arguments[key]
				least = append(least, Table{key: arguments[key]})
			}
		}
	}

	sets = []Table{nil}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if len(sets)*(len(values[key])+1) > mostCombinations {
			// More headers never match fewer bindings of one exchange, so
			// the least headers that satisfy each binding are enough there.
			return least, len(exchanges) == 1 && !alternates
		}
		without := sets
		for _, text := range slices.Sorted(maps.Keys(values[key])) {
			for _, headers := range without {
				sets = append(sets, headers.With(key, values[key][text]))
			}
		}
	}
	return sets, true
}
