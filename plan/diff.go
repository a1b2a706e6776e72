package plan

import (
	"slices"

	"rmqtf/topology"
)

// findDifferences compares each declared object with its live one.
func (p *planner) findDifferences() {
	// carried holds the bindings that a move takes along to the new queue.
	carried := map[topology.ID]bool{}
	for id, want := range p.cfg.Objects.All() {
		live := p.live.Get(id)
		switch {
		case !p.selects(id), topology.Builtin(id), p.lacksExternal(id, want), p.unchecked(id):
		case p.cfg.External[id]:
			if live == nil && p.Broker != nil {
				p.missing[id] = true
				p.Findings.Add(topology.MissingExternal, id, "It is external, and does not exist.").
					Fix("Have its owner create it. If this is allowed, what depends on it is skipped.")
			}
		case p.findMove(want, live):
			old := p.changed[id].Before.ID()
			for _, b := range p.bindingsInto(old) {
				carried[b.Between(b.From(), id).ID()] = true
			}
		case live == nil && !carried[id]:
			p.add(&Change{Action: Create, After: want, declared: want, Fields: topology.Diff(id.Kind.Info(), nil, want)})
		case live != nil && id.Kind != topology.KindBinding:
			p.compare(want, live)
		}
	}
}

// compare goes by every field, since the broker answers a redeclaration with
// 204 whether or not it holds what was sent.
func (p *planner) compare(want, live topology.Object) {
	kind := want.ID().Kind.Info()
	after := topology.Resolve(want, live)
	fields := topology.Diff(kind, live, after)
	if len(fields) == 0 {
		return
	}
	if topology.System(live) {
		p.Findings.Add(topology.CannotReplace, want.ID(), "The broker holds another object of this name, which belongs to a client's connection or to a plugin.").
			Fix("Close that connection, or choose another name.")
		return
	}
	c := p.add(&Change{Action: Update, Before: live, After: after, declared: want, Fields: fields})
	if kind.Immutable {
		c.Action = Replace
	}
}

// findMove plans the move into a queue whose moved_from still exists.
func (p *planner) findMove(want, live topology.Object) bool {
	q, ok := want.(*topology.Queue)
	if !ok || q.MovedFrom == "" {
		return false
	}
	old := topology.Find[*topology.Queue](p.live, topology.QueueID(q.Vhost, q.MovedFrom))
	if old == nil {
		return false
	}
	kind := topology.KindQueue.Info()
	after := topology.Resolve(want, old)
	if live != nil {
		after = topology.Resolve(want, live)
	}
	switch {
	case topology.System(old):
		p.Findings.Add(topology.CannotReplace, q.ID(), "The queue %q belongs to a client's connection or to a plugin, so it cannot be moved.", old.Name).
			At("moved_from").Fix("Remove moved_from.")
		return false
	case live != nil && len(topology.Diff(kind, live, after)) > 0:
		p.Findings.Add(topology.CannotReplace, q.ID(), "It differs from its declaration, and %q is to be moved into it as well.", old.Name).
			At("moved_from").Fix("Apply the replacement first, without moved_from.")
		return false
	}
	p.moved[old.ID()] = q.ID()
	p.add(&Change{Action: Move, Before: old, After: after, declared: want, Fields: topology.Diff(kind, old, after)})
	return true
}

// lacksExternal reports whether an object needs an external one that is absent.
func (p *planner) lacksExternal(id topology.ID, o topology.Object) bool {
	if len(p.missing) == 0 {
		return false
	}
	// A dead-letter exchange may be absent, but a shovel would declare its queue.
	lacks := p.missing[topology.VhostID(id.Vhost)] || slices.ContainsFunc(o.Refs(), func(ref topology.Ref) bool {
		return p.missing[ref.To] && (ref.Relation != topology.Uses || id.Kind == topology.KindShovel)
	})
	if lacks {
		p.missing[id] = true
	}
	return lacks
}

// unchecked reports, and records, that a declared object cannot be compared.
func (p *planner) unchecked(id topology.ID) bool {
	reason := p.cfg.Unchecked[id]
	remedy := "Set the variable, with --var, --var-file or RMQTF_VAR_NAME."
	if p.snap.Unreadable[id.Kind] {
		reason, remedy = p.unreadable(id.Kind), "Apply as a user with the tag "+id.Kind.Info().Writer.Tag()+", or leave it out with --target."
	}
	if reason == "" {
		return false
	}
	p.Unchecked = append(p.Unchecked, Unchecked{Subject: id.Subject(), Reason: reason})
	if p.Applying {
		p.Findings.Add(topology.Unchecked, id, "It cannot be compared: %s.", reason).Fix("%s", remedy)
	}
	return true
}

func (p *planner) unreadable(kind topology.Kind) string {
	return "the user " + topology.Format(p.Broker.User) + " may not read any " + string(kind)
}
