package topology

import "slices"

// Lint runs the expectations and looks for routing and policies that do not do
// what they seem to. The router's topology is the declared one, or better, what
// the broker will hold once that is applied.
func Lint(cfg *Config, r *Router) Findings {
	l := &linter{Router: r, cfg: cfg, names: nameIndex{set: cfg.Objects}, downstream: map[ID]downstream{}, said: map[remark]bool{}}
	for i := range cfg.Expectations {
		cfg.Expectations[i].check(l)
	}
	for e := range Each[*Exchange](r.Objects) {
		if l.concerns(e) {
			l.checkPolicies(e)
			l.checkAlternate(e)
		}
	}
	for q := range Each[*Queue](r.Objects) {
		if l.concerns(q) {
			q = l.typed(q)
			l.checkPolicies(q)
			l.checkDeadLetters(q)
		}
	}
	return l.findings
}

type linter struct {
	*Router
	cfg      *Config
	names    nameIndex
	findings Findings

	inbound    map[ID][]*Binding
	downstream map[ID]downstream
	said       map[remark]bool
}

// remark keeps a warning about a policy from repeating for each of its queues.
type remark struct {
	id    ID
	code  Code
	about string
}

// downstream sums up where an exchange can lead.
type downstream struct {
	anyQueue, expiringQueue bool
	// open says that someone else may bind to it, or that more than the key
	// decides the route.
	open bool
}

func (l *linter) concerns(o Object) bool {
	return !System(o) && l.cfg.Objects.Has(VhostID(o.ID().Vhost))
}

func (l *linter) typed(q *Queue) *Queue {
	if q.Type != "" {
		return q
	}
	return q.Typed(DefaultQueueType(Find[*Vhost](l.Objects, VhostID(q.Vhost)), nil))
}

func (l *linter) once(code Code, id ID, about string) bool {
	r := remark{id, code, about}
	first := !l.said[r]
	l.said[r] = true
	return first && l.cfg.Objects.Has(id)
}

func (l *linter) checkPolicies(o Object) {
	q, isQueue := o.(*Queue)
	for _, kind := range []Kind{KindPolicy, KindOperatorPolicy} {
		selecting := l.Policies.Selecting(kind, o)
		if len(selecting) == 0 || kind == KindOperatorPolicy && !isQueue {
			continue
		}
		winners := l.Policies.Winners(kind, o)
		for i, r := range winners {
			rival := winners[(i+1)%len(winners)]
			if rival != r && l.once(PolicyTie, r.id(kind), rival.Name) {
				l.findings.Add(PolicyTie, r.id(kind), "It and %q both match %s at priority %d, and the broker may pick either.", rival.Name, o.ID().Label(), r.Priority).
					At("priority").Fix("Give them different priorities. Policies do not merge.")
				l.once(PolicyTie, rival.id(kind), r.Name)
			}
		}
		if !isQueue {
			continue
		}
		for _, r := range selecting {
			key := r.SkippedBy(q.Type, l.Policies.version)
			if key != "" && (len(winners) == 0 || r.Priority >= winners[0].Priority) && l.once(PolicySkipped, r.id(kind), q.Type) {
				l.findings.Add(PolicySkipped, r.id(kind), "Queues of type %s, such as %q, do not support %s, so they skip the whole policy.", q.Type, q.Name, key).
					At("definition").Fix("Move the key to a policy of its own, and narrow each with apply_to.")
			}
		}
		for _, r := range winners {
			l.checkOverrides(r.id(kind), r, q)
		}
	}
}

func (l *linter) checkOverrides(id ID, r *Rule, q *Queue) {
	for _, key := range r.Definition.Keys() {
		argument := q.Arguments["x-"+key]
		if argument == nil || Equal(l.Policies.Merge(q.Type, key, argument, r.Definition[key]), r.Definition[key]) {
			continue
		}
		// An operator policy is a cap, so a lower argument is what it expects.
		if _, isLimit := argument.(int64); (id.Kind == KindPolicy || !isLimit) && l.once(PolicyOverridden, id, key) {
			l.findings.Add(PolicyOverridden, id, "Its %s has no effect on queue %q, whose own argument, %s, wins.", key, q.Name, Format(argument)).
				At("definition").Fix("Set the key in one place.")
		}
	}
}

func (l *linter) beyond(exchange ID) downstream {
	d, ok := l.downstream[exchange]
	if ok {
		return d
	}
	switches, queues := l.reach(exchange)
	d.anyQueue = len(queues) > 0
	d.expiringQueue = slices.ContainsFunc(queues, func(id ID) bool { return l.expires(Find[*Queue](l.Objects, id)) })
	d.open = len(switches) == 0 || slices.ContainsFunc(switches, func(sw *switchboard) bool {
		return !l.cfg.Manages(sw.exchange.ID()) || sw.exchange.Plugin() || sw.exchange.Type == Headers && d.anyQueue
	})
	l.downstream[exchange] = d
	return d
}

func (l *linter) expires(q *Queue) bool {
	return q != nil && l.Policies.Effective(l.typed(q))[0][MessageTTL] != nil
}

func (l *linter) checkAlternate(e *Exchange) {
	if !l.cfg.Manages(e.ID()) || l.Alternates(e)[0] == "" {
		return
	}
	for _, b := range l.BindingsFrom(e.ID()) {
		if b.DestinationKind != KindExchange || l.beyond(b.To()).open {
			continue
		}
		if m := l.Sample(b); len(l.Deliver(e.ID(), m).Queues) == 0 {
			l.findings.Add(AlternateSuppressed, b.ID(), "The key %q matches this binding but reaches no queue, and the match keeps it from the alternate exchange.", m.Key).
				At("source").Fix("Give %q an alternate exchange too, or narrow the binding.", b.Destination)
		}
	}
}

func (l *linter) checkDeadLetters(q *Queue) {
	if !l.cfg.Manages(q.ID()) {
		return
	}
	s := l.Policies.Effective(q)[0]
	name, ok := s.Text(DeadLetterExchange)
	if !ok {
		l.checkDeliveryLimit(q, s)
		return
	}
	exchange := ExchangeID(q.Vhost, name)
	key, keyed := s.Text(DeadLetterRoutingKey)
	d := downstream{anyQueue: true, expiringQueue: true}
	if name != "" {
		d = l.beyond(exchange)
	}
	switch {
	case d.open:
	case !d.anyQueue:
		l.findings.Add(DeadLetterNowhere, q.ID(), "No queue is bound behind %q, so this queue's dead letters are dropped.", name).
			At("dead_letter_exchange").Fix("Bind a queue to it.")
	case keyed && len(l.Deliver(exchange, Message{Key: key}).Queues) == 0:
		l.findings.Add(DeadLetterNowhere, q.ID(), "The key %q reaches no queue from %q, so this queue's dead letters are dropped.", key, name).
			At("dead_letter_routing_key").Fix("Correct the key, or bind a queue to it.")
	}
	if s[MessageTTL] == nil || !d.expiringQueue {
		return
	}
	if l.inbound == nil {
		l.inbound = Inbound(l.Objects)
	}
	for _, m := range l.arrivals(q, l.inbound) {
		if cycle := l.cycle(q, q, m, map[string]bool{}); cycle != nil {
			l.findings.Add(DeadLetterCycle, q.ID(), "A message that expires here comes back by expiry alone, through %s, and the broker then drops it.", queueList(cycle)).
				At("dead_letter_exchange").Fix("Send it to a queue whose consumer rejects it, or to one without a TTL.")
			return
		}
	}
}

// cycle returns the queues through which an expired message returns to start.
func (l *linter) cycle(start, q *Queue, m Message, seen map[string]bool) []string {
	const longest = 32
	if seen[q.Name] = true; len(seen) > longest {
		return nil
	}
	exchange, letter, ok := l.DeadLetter(l.typed(q), m)
	if !ok {
		return nil
	}
	for _, name := range l.Deliver(exchange, letter).Queues {
		if name == start.Name {
			return []string{q.Name}
		}
		if next := Find[*Queue](l.Objects, QueueID(q.Vhost, name)); !seen[name] && l.expires(next) {
			if rest := l.cycle(start, next, letter, seen); rest != nil {
				return append([]string{q.Name}, rest...)
			}
		}
	}
	return nil
}

func (l *linter) checkDeliveryLimit(q *Queue, s Settings) {
	limit, limited := s.Limit(DeliveryLimit)
	source := "its limit"
	if s[DeliveryLimit] == nil && !l.Policies.version.Before(Version{4}) {
		limit, limited, source = 20, true, "the default limit of RabbitMQ 4"
	}
	if q.Type == Quorum && limited {
		l.findings.Add(DeliveryLimitDrops, q.ID(), "It has no dead-letter exchange, so it drops a message that is redelivered more than %s, %s.", Count(limit, "time"), source).
			At("delivery_limit").Fix("Set dead_letter_exchange, here or in a policy.")
	}
}
