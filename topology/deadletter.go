package topology

import "slices"

// DeadLetters knows which queues can send dead letters where.
type DeadLetters struct {
	router *Router
	// byExchange has the queues that dead-letter to each exchange, and feeds
	// the dead-letter exchanges that can reach each queue or exchange.
	byExchange map[ID][]*Queue
	feeds      map[ID][]ID
	inbound    map[ID][]*Binding
}

// NewDeadLetters indexes the dead-letter settings in effect.
func NewDeadLetters(r *Router) *DeadLetters {
	d := &DeadLetters{router: r, byExchange: map[ID][]*Queue{}, feeds: map[ID][]ID{}, inbound: Inbound(r.Objects)}
	for q := range Each[*Queue](r.Objects) {
		exchange, _, ok := r.DeadLetter(q, Message{})
		if !ok {
			continue
		}
		if d.byExchange[exchange] == nil && exchange.Name != "" {
			switches, reached := r.reach(exchange)
			for _, sw := range switches {
				reached = append(reached, sw.exchange.ID())
			}
			for _, id := range reached {
				d.feeds[id] = append(d.feeds[id], exchange)
			}
		}
		d.byExchange[exchange] = append(d.byExchange[exchange], q)
	}
	return d
}

// Direct returns the queues whose dead letters are lost while an exchange or a
// queue is absent: those that name the exchange, or that reach the queue through
// the default exchange.
func (d *DeadLetters) Direct(target ID) []*Queue {
	if target.Kind == KindExchange {
		return d.byExchange[target]
	}
	var sources []*Queue
	for _, q := range d.byExchange[ExchangeID(target.Vhost, "")] {
		if key, ok := d.router.Policies.Effective(q)[0].Text(DeadLetterRoutingKey); ok {
			if key == target.Name {
				sources = append(sources, q)
			}
		} else if slices.ContainsFunc(d.inbound[q.ID()], func(b *Binding) bool { return d.carries(b, target.Name) }) {
			sources = append(sources, q)
		}
	}
	return sources
}

// carries reports whether a message with a key can pass a binding.
func (d *DeadLetters) carries(b *Binding, key string) bool {
	sw := d.router.switchboard(b.From())
	return sw == nil || sw.keys == nil || slices.Contains(sw.keys.match(key), b)
}

// Upstream returns every queue from which dead letters can come to a queue or
// exchange, by any number of steps.
func (d *DeadLetters) Upstream(target ID) []*Queue {
	var sources []*Queue
	seen := map[ID]bool{target: true}
	for pending := []ID{target}; len(pending) > 0; pending = pending[1:] {
		next := slices.Clip(d.Direct(pending[0]))
		for _, exchange := range d.feeds[pending[0]] {
			if !seen[exchange] {
				seen[exchange], next = true, append(next, d.byExchange[exchange]...)
			}
		}
		for _, q := range next {
			if !seen[q.ID()] {
				seen[q.ID()], sources, pending = true, append(sources, q), append(pending, q.ID())
			}
		}
	}
	return sources
}
