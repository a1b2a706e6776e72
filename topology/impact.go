package topology

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Impact is one way in which a change sends messages somewhere else. Key and
// Headers are a witness: a message of which the rest is true.
type Impact struct {
	Vhost    string `json:"vhost"`
	Exchange string `json:"exchange"`
	// DeadLetterOf, if set, says that the message is a dead letter of this
	// queue; Exchange is then where it goes afterwards.
	DeadLetterOf string   `json:"dead_letter_of,omitempty"`
	Key          string   `json:"routing_key"`
	Headers      Table    `json:"headers,omitempty"`
	Lost         []string `json:"lost"`
	Gained       []string `json:"gained"`
	// Unroutable says that the message now reaches no queue.
	Unroutable bool `json:"unroutable"`
	// Unknown, if set, says why the effect on the exchange cannot be told in
	// full. There is then no witness.
	Unknown string `json:"unknown,omitempty"`
}

// risk ranks impacts: 0 is the gravest. That the default exchange no longer
// reaches a deleted queue surprises nobody.
func (i *Impact) risk() int {
	named := i.Exchange != "" || i.DeadLetterOf != ""
	return slices.Index([]bool{named && i.Unroutable, named && len(i.Lost) > 0, i.Unknown != "", len(i.Lost) > 0, true}, true)
}

// Impacts compares the routing of two topologies that differ in the touched
// objects, each given in its old or its new form.
//
// Only exchanges upstream of a touched one are looked at. For each, witnesses
// yields one message of every class that the bindings downstream can tell
// apart, and the two routers say where it goes. So each impact is true by
// construction, and an equivalent rewrite has none.
func Impacts(before, after *Router, touched []Object) []*Impact {
	c := comparison{before: before, after: after, focus: map[ID]*keyNode{}, effort: newEffort(len(touched))}
	for _, o := range touched {
		c.touch(o)
	}
	if len(c.focus) > 0 {
		for _, entry := range c.upstream() {
			c.compareAt(entry)
		}
	}
	c.compareDeadLetters(touched)
	slices.SortStableFunc(c.impacts, func(a, b *Impact) int {
		return cmp.Or(a.risk()-b.risk(), cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Exchange, b.Exchange))
	})
	return c.impacts
}

type comparison struct {
	before, after *Router
	// focus has, for each touched exchange, the keys that may fare differently.
	focus   map[ID]*keyNode
	effort  *effort
	impacts []*Impact

	alternatesChecked bool
}

func (c *comparison) touch(o Object) {
	switch t := o.(type) {
	case *Binding:
		sw := cmp.Or(c.after.switchboard(t.From()), c.before.switchboard(t.From()))
		if sw == nil || sw.keys == nil {
			c.focusOn(t.From(), anyKey, true)
		} else {
			c.focusOn(t.From(), t, sw.exchange.Type == Topic)
		}
	case *Exchange:
		c.focusOn(t.ID(), anyKey, true)
	case *Queue:
		if !c.after.Objects.Has(t.ID()) {
			c.record(&Impact{Vhost: t.Vhost, Key: t.Name}, Route{Queues: []string{t.Name}}, Route{}, map[string]sighting{})
		}
	case *Policy:
		if c.alternatesChecked {
			return
		}
		c.alternatesChecked = true
		for e := range Each[*Exchange](c.before.Objects) {
			if !slices.Equal(c.before.Alternates(e), c.after.Alternates(e)) {
				c.focusOn(e.ID(), anyKey, true)
			}
		}
	}
}

var anyKey = &Binding{RoutingKey: "#"}

func (c *comparison) focusOn(exchange ID, b *Binding, wildcards bool) {
	if c.focus[exchange] == nil {
		c.focus[exchange] = &keyNode{}
	}
	c.focus[exchange].add(b, wildcards)
}

// upstream returns the touched exchanges and all that can feed them.
func (c *comparison) upstream() []ID {
	feeders := map[ID][]ID{}
	for _, r := range []*Router{c.before, c.after} {
		for b := range Each[*Binding](r.Objects) {
			if b.DestinationKind == KindExchange {
				feeders[b.To()] = append(feeders[b.To()], b.From())
			}
		}
		for e := range Each[*Exchange](r.Objects) {
			for _, name := range r.Alternates(e) {
				feeders[ExchangeID(e.Vhost, name)] = append(feeders[ExchangeID(e.Vhost, name)], e.ID())
			}
		}
	}
	entries := slices.Collect(maps.Keys(c.focus))
	for i := 0; i < len(entries); i++ {
		more := feeders[entries[i]]
		delete(feeders, entries[i])
		entries = append(entries, more...)
	}
	slices.SortFunc(entries, ID.Compare)
	return slices.Compact(entries)
}

func (c *comparison) compareAt(entry ID) {
	unknown := func(why string) {
		c.impacts = append(c.impacts, &Impact{Vhost: entry.Vhost, Exchange: entry.Name, Lost: []string{}, Gained: []string{}, Unknown: why})
	}
	old, oldQueues := c.before.reach(entry)
	current, queues := c.after.reach(entry)
	if len(oldQueues)+len(queues) == 0 {
		return
	}
	switches := slices.Concat(old, current)
	var focus []*keyNode
	for _, sw := range switches {
		if root := c.focus[sw.exchange.ID()]; root != nil && !slices.Contains(focus, root) {
			focus = append(focus, root)
		}
	}

	// An exchange that is internal throughout is still entered by dead letters.
	route := (*Router).Publish
	if len(old) > 0 && len(current) > 0 && old[0].exchange.Internal && current[0].exchange.Internal {
		if !c.receivesDeadLetters(entry) {
			return
		}
		route = (*Router).Deliver
	}
	seen := map[string]sighting{}
	var opaque []string
	complete := witnesses(switches, focus, c.effort, func(m Message) {
		was, now := route(c.before, entry, m), route(c.after, entry, m)
		c.effort.spend(len(was.Hops) + len(now.Hops))
		if len(was.Unknown)+len(now.Unknown) > 0 {
			opaque = slices.Concat(was.Unknown, now.Unknown)
			return
		}
		c.record(&Impact{Vhost: entry.Vhost, Exchange: entry.Name, Key: m.Key, Headers: m.Headers}, was, now, seen)
	})
	switch {
	case opaque != nil:
		unknown(fmt.Sprintf("a plugin or a policy tie decides how %q routes", opaque[0]))
	case !complete:
		unknown("its bindings tell too many kinds of message apart to try them all")
	}
}

func (c *comparison) receivesDeadLetters(exchange ID) bool {
	for q := range Each[*Queue](c.after.Objects) {
		if q.Vhost != exchange.Vhost {
			continue
		}
		if to, _, ok := c.after.DeadLetter(q, Message{}); ok && to == exchange {
			return true
		}
	}
	return false
}

// sighting is the impact that stands for one effect. It is odd if its witness
// matches only because a "#" may take no word.
type sighting struct {
	*Impact
	odd bool
}

// record keeps an impact unless nothing changes or seen has one like it. An odd
// witness would make a change look like a corner case, so it gives way to the next.
func (c *comparison) record(i *Impact, was, now Route, seen map[string]sighting) {
	if slices.Equal(was.Queues, now.Queues) {
		return
	}
	i.Lost, i.Gained, i.Unroutable = missingFrom(now.Queues, was.Queues), missingFrom(was.Queues, now.Queues), len(now.Queues) == 0
	odd := slices.ContainsFunc(slices.Concat(was.Hops, now.Hops), func(h Hop) bool {
		return h.Binding != nil && strings.Contains(h.Binding.RoutingKey, "#") && len(splitKey(h.Binding.RoutingKey)) > len(splitKey(i.Key))
	})
	effect := fmt.Sprint(strings.Join(i.Lost, "\n"), "\r", strings.Join(i.Gained, "\n"), "\r", i.Unroutable)
	if first := seen[effect]; first.Impact == nil {
		seen[effect], c.impacts = sighting{i, odd}, append(c.impacts, i)
	} else if first.odd && !odd {
		*first.Impact, seen[effect] = *i, sighting{first.Impact, false}
	}
}

// missingFrom returns the names that the sorted list lacks, never nil.
func missingFrom(sorted, names []string) []string {
	missing := []string{}
	for _, name := range names {
		if _, found := slices.BinarySearch(sorted, name); !found {
			missing = append(missing, name)
		}
	}
	return missing
}

// compareDeadLetters reports the queues whose own dead-letter settings change.
func (c *comparison) compareDeadLetters(touched []Object) {
	queues, policyVhosts := map[ID]bool{}, map[string]bool{}
	for _, o := range touched {
		switch t := o.(type) {
		case *Queue:
			queues[t.ID()] = c.before.Objects.Has(t.ID())
		case *Policy:
			policyVhosts[t.Vhost] = true
		}
	}
	var inbound map[ID][]*Binding
	for id, o := range c.before.Objects.Of(KindQueue) {
		if !queues[id] && !policyVhosts[id.Vhost] {
			continue
		}
		old, _ := o.(*Queue)
		current := Find[*Queue](c.after.Objects, id)
		if current == nil || Equal(deadLetterTerms(c.before, old), deadLetterTerms(c.after, current)) {
			continue
		}
		if inbound == nil {
			inbound = Inbound(c.after.Objects)
		}
		seen := map[string]sighting{}
		for _, m := range c.after.arrivals(current, inbound) {
			var routes [2]Route
			var to ID
			for i, side := range []struct {
				*Router
				*Queue
			}{{c.before, old}, {c.after, current}} {
				exchange, letter, ok := side.DeadLetter(side.Queue, m)
				if to = exchange; ok {
					routes[i] = side.Deliver(exchange, letter)
				}
			}
			if len(routes[0].Unknown)+len(routes[1].Unknown) == 0 {
				c.record(&Impact{Vhost: id.Vhost, Exchange: to.Name, DeadLetterOf: id.Name, Key: m.Key, Headers: m.Headers}, routes[0], routes[1], seen)
			}
		}
	}
}

func deadLetterTerms(r *Router, q *Queue) []any {
	s := r.Policies.Effective(q)[0]
	return []any{s[DeadLetterExchange], s[DeadLetterRoutingKey]}
}

// Inbound indexes the bindings of a set by their destination.
func Inbound(s *Set) map[ID][]*Binding {
	inbound := map[ID][]*Binding{}
	for b := range Each[*Binding](s) {
		inbound[b.To()] = append(inbound[b.To()], b)
	}
	return inbound
}

// arrivals returns a sample message for each way into a queue.
func (r *Router) arrivals(q *Queue, inbound map[ID][]*Binding) []Message {
	var messages []Message
	for _, b := range inbound[q.ID()] {
		messages = append(messages, r.Sample(b))
	}
	if messages == nil {
		return []Message{{Key: q.Name}}
	}
	return messages
}
