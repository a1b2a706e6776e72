package topology

import (
	"maps"
	"slices"
	"strings"
)

// Message is the part of a message that routing looks at.
type Message struct {
	Key     string
	Headers Table
}

// Route is where one message goes.
type Route struct {
	Hops []Hop
	// Queues are the names of those that get a copy, in order.
	Queues []string
	// Unknown names the exchanges whose routing cannot be told. If there are
	// any, more queues may be reached.
	Unknown []string
}

// Hop is the arrival of a message at a queue or exchange. Hops come depth first.
type Hop struct {
	Depth int
	To    ID
	// Binding is what matched. It is nil at the first exchange, at an alternate
	// exchange, and behind the default exchange.
	Binding   *Binding
	Alternate bool
	// Type is that of an exchange.
	Type    string
	Outcome Outcome
}

// Outcome is what became of a message at a Hop.
type Outcome string

// The outcomes.
const (
	Delivered  Outcome = "delivered"
	Forwarded  Outcome = "forwarded"
	Unmatched  Outcome = "no binding matches"
	Repeated   Outcome = "already reached"
	Absent     Outcome = "does not exist"
	Refused    Outcome = "internal, so publishing is refused"
	CannotTell Outcome = "cannot tell"
)

// Router routes messages through a topology. It indexes an exchange when it
// first needs it, and is not safe for concurrent use.
type Router struct {
	Objects  *Set
	Policies *Policies

	bySource map[ID][]*Binding
	switches map[ID]*switchboard
}

// switchboard is one exchange, ready to route.
type switchboard struct {
	exchange *Exchange
	bindings []*Binding
	// keys is nil unless the type routes by key.
	keys *keyNode
	// alternates has more than one name if policies tie, and "" for none.
	alternates []string
}

// NewRouter returns a router for a broker of the given version.
func NewRouter(s *Set, v Version) *Router {
	return &Router{Objects: s, Policies: NewPolicies(s, v), switches: map[ID]*switchboard{}}
}

// BindingsFrom returns the bindings whose source is the given exchange.
func (r *Router) BindingsFrom(exchange ID) []*Binding {
	if r.bySource == nil {
		r.bySource = map[ID][]*Binding{}
		for b := range Each[*Binding](r.Objects) {
			r.bySource[b.From()] = append(r.bySource[b.From()], b)
		}
	}
	return r.bySource[exchange]
}

// switchboard returns nil if there is no such exchange.
func (r *Router) switchboard(id ID) *switchboard {
	if sw, ok := r.switches[id]; ok {
		return sw
	}
	e := Find[*Exchange](r.Objects, id)
	if Builtin(id) && (e == nil || e.Type == "") {
		e = &Exchange{Meta: Meta{id.Vhost, id.Name}, Type: builtinTypes[id.Name], Durable: true}
	}
	var sw *switchboard
	if e != nil {
		sw = &switchboard{exchange: e, bindings: r.BindingsFrom(id), alternates: r.Alternates(e)}
		if e.Type == Direct || e.Type == Topic {
			sw.keys = &keyNode{}
			for _, b := range sw.bindings {
				sw.keys.add(b, e.Type == Topic)
			}
		}
	}
	r.switches[id] = sw
	return sw
}

// Alternates returns the alternate exchange that is in effect, or "" for none.
// There are several if policies tie.
func (r *Router) Alternates(e *Exchange) []string {
	var names []string
	for _, s := range r.Policies.Effective(e) {
		name, _ := s.Text(AlternateExchange)
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Publish routes a message that a client sends to an exchange.
func (r *Router) Publish(exchange ID, m Message) Route {
	if sw := r.switchboard(exchange); sw != nil && sw.exchange.Internal {
		return Route{Hops: []Hop{{To: exchange, Type: sw.exchange.Type, Outcome: Refused}}}
	}
	return r.Deliver(exchange, m)
}

// Deliver routes a message from an exchange on, even an internal one.
func (r *Router) Deliver(exchange ID, m Message) Route {
	w := walk{router: r, message: m, keys: []string{m.Key}, seen: map[ID]bool{}}
	for _, header := range []string{"CC", "BCC"} {
		list, _ := m.Headers[header].([]any)
		for _, item := range list {
			if key, ok := item.(string); ok {
				w.keys = append(w.keys, key)
			}
		}
	}
	w.visit(Hop{To: exchange})
	slices.Sort(w.route.Queues)
	return w.route
}

// DeadLetter returns where a queue sends a dead letter, and in what form. It
// reports false if the queue has no dead-letter exchange.
func (r *Router) DeadLetter(q *Queue, m Message) (exchange ID, letter Message, ok bool) {
	s := r.Policies.Effective(q)[0]
	name, ok := s.Text(DeadLetterExchange)
	if key, replaced := s.Text(DeadLetterRoutingKey); replaced {
		m.Key = key
	}
	return ExchangeID(q.Vhost, name), m, ok
}

type walk struct {
	router  *Router
	message Message
	keys    []string
	seen    map[ID]bool
	route   Route
}

func (w *walk) visit(hop Hop) {
	var next []Hop
	switch {
	case w.seen[hop.To]:
		hop.Outcome = Repeated
	case hop.To.Kind == KindExchange:
		next = w.through(&hop)
	default:
		hop.Outcome = Delivered
		w.route.Queues = append(w.route.Queues, hop.To.Name)
	}
	w.seen[hop.To] = true
	w.route.Hops = append(w.route.Hops, hop)
	for _, n := range next {
		n.Depth = hop.Depth + 1
		w.visit(n)
	}
}

// through settles what an exchange does with the message.
func (w *walk) through(hop *Hop) (next []Hop) {
	vhost := hop.To.Vhost
	hop.Outcome = Unmatched
	if hop.To.Name == "" {
		hop.Type = Direct
		for _, key := range w.keys {
			if q := QueueID(vhost, key); w.router.Objects.Has(q) {
				hop.Outcome, next = Forwarded, append(next, Hop{To: q})
			}
		}
		return next
	}
	sw := w.router.switchboard(hop.To)
	if sw == nil {
		hop.Outcome = Absent
		return nil
	}
	hop.Type = sw.exchange.Type
	for _, b := range sw.match(w.keys, w.message.Headers) {
		hop.Outcome, next = Forwarded, append(next, Hop{To: b.To(), Binding: b})
	}
	switch {
	case sw.exchange.Plugin(), next == nil && len(sw.alternates) > 1:
		hop.Outcome = CannotTell
		w.route.Unknown = append(w.route.Unknown, hop.To.Name)
	case next == nil && sw.alternates[0] != "":
		// Any match suppresses the alternate, even one that leads nowhere.
		next = []Hop{{To: ExchangeID(vhost, sw.alternates[0]), Alternate: true}}
	}
	return next
}

func (sw *switchboard) match(keys []string, headers Table) (matched []*Binding) {
	switch sw.exchange.Type {
	case Fanout:
		return sw.bindings
	case Direct, Topic:
		for _, key := range keys {
			matched = append(matched, sw.keys.match(key)...)
		}
	case Headers:
		for _, b := range sw.bindings {
			if matchHeaders(b, headers) {
				matched = append(matched, b)
			}
		}
	}
	return matched
}

// compared returns the arguments that a headers exchange compares.
func (b *Binding) compared() (arguments Table, matchAny bool) {
	mode, _ := b.Arguments.Text("x-match")
	arguments = b.Arguments.Without("x-match")
	if !strings.HasSuffix(mode, "-with-x") {
		maps.DeleteFunc(arguments, func(key string, _ any) bool { return strings.HasPrefix(key, "x-") })
	}
	return arguments, strings.HasPrefix(mode, "any")
}

func matchHeaders(b *Binding, headers Table) bool {
	arguments, matchAny := b.compared()
	for key, want := range arguments {
		if got, present := headers[key]; (present && Equal(want, got)) == matchAny {
			return matchAny
		}
	}
	return !matchAny
}

// Sample returns a message that the binding matches.
func (r *Router) Sample(b *Binding) Message {
	m := Message{Key: b.RoutingKey}
	switch sw := r.switchboard(b.From()); {
	case sw == nil:
	case sw.exchange.Type == Headers:
		m.Headers, _ = b.compared()
	case sw.exchange.Type == Topic:
		words := splitKey(b.RoutingKey)
		for i, word := range words {
			if word == "*" || word == "#" {
				words[i] = "x"
			}
		}
		m.Key = strings.Join(words, ".")
	}
	return m
}

// reach returns the exchanges that some message could pass from one on, and the
// queues that it could end in.
func (r *Router) reach(from ID) (switches []*switchboard, queues []ID) {
	seen := map[ID]bool{from: true}
	for pending := []ID{from}; len(pending) > 0; pending = pending[1:] {
		id := pending[0]
		if id.Kind == KindQueue {
			queues = append(queues, id)
			continue
		}
		sw := r.switchboard(id)
		if sw == nil {
			continue
		}
		switches = append(switches, sw)
		follow := func(to ID) {
			if !seen[to] && to.Name != "" {
				seen[to], pending = true, append(pending, to)
			}
		}
		for _, b := range sw.bindings {
			follow(b.To())
		}
		for _, name := range sw.alternates {
			follow(ExchangeID(id.Vhost, name))
		}
	}
	return switches, queues
}

// String draws the route as an indented tree.
func (route Route) String() string {
	var b strings.Builder
	for _, hop := range route.Hops {
		b.WriteString(strings.Repeat("  ", min(hop.Depth, 40)))
		if hop.Depth > 0 {
			b.WriteString("-> ")
		}
		if hop.To.Name == "" {
			b.WriteString("the default exchange")
		} else {
			b.WriteString(hop.To.Label())
		}
		if hop.Type != "" && hop.To.Name != "" {
			b.WriteString(" (" + FormatKey(hop.Type) + ")")
		}
		switch via := hop.Binding; {
		case hop.Alternate:
			b.WriteString(", as the alternate exchange")
		case via != nil && len(via.Arguments) > 0:
			b.WriteString(", bound with " + Format(via.Arguments))
		case via != nil && via.RoutingKey != "":
			b.WriteString(", bound on " + Format(via.RoutingKey))
		}
		if hop.Outcome != Delivered && hop.Outcome != Forwarded {
			b.WriteString(": " + string(hop.Outcome))
		}
		b.WriteByte('\n')
	}
	return b.String()
}
