package plan

import (
	"slices"

	"rmqtf/topology"
)

// Method is the way in which the changes of a stage are made.
type Method int

const (
	// Concurrently makes independent writes side by side.
	Concurrently Method = iota
	// InOrder makes one write after another in each vhost, each behind its guard.
	InOrder
	// SwapExchanges and SwapQueues carry out replacements.
	SwapExchanges
	SwapQueues
	// ProveAndDelete deletes queues and vhosts once they are proven empty.
	ProveAndDelete
)

// Stage is a group of changes that starts when the one before it is done. A
// stage may hold steps that are not among the plan's changes.
type Stage struct {
	Method  Method
	Changes []*Change
}

// schedule orders the changes: writes by kind, then deletions by kind in
// reverse, so that a new binding exists before an old one goes.
func (p *planner) schedule() {
	writes, deletions := map[topology.Kind][]*Change{}, map[topology.Kind][]*Change{}
	var exchanges, queues, rebound, proven, last []*Change
	for _, c := range p.Changes {
		_, isPolicy := c.Object().(topology.AnyPolicy)
		switch kind := c.ID.Kind; {
		case c.covered || isPolicy || c.Action == Resume:
		case c.Replacement != nil && kind == topology.KindExchange:
			exchanges = append(exchanges, c)
		case c.Replacement != nil:
			queues = append(queues, c)
		case c.Action == Delete && (kind == topology.KindQueue || kind == topology.KindVhost):
			proven = append(proven, c)
		case c.Action == Delete:
			deletions[kind] = append(deletions[kind], c)
		case p.touchesReplaced(c.After):
			rebound = append(rebound, c)
		case p.ownInNewVhost(c.ID):
			last = append(last, c)
		default:
			writes[kind] = append(writes[kind], c)
			last = append(last, p.revokeCreator(c)...)
		}
	}

	stage := func(method Method, changes []*Change) {
		if len(changes) > 0 {
			p.Stages = append(p.Stages, Stage{method, changes})
		}
	}
	for _, kind := range topology.Kinds {
		stage(Concurrently, writes[kind.Kind])
		if kind.Kind == topology.KindPolicy {
			// New queues must find their final policy in place. Shovels that
			// go must not declare a queue in the moment that it is absent.
			stage(InOrder, p.policySteps)
			stage(Concurrently, deletions[topology.KindShovel])
			delete(deletions, topology.KindShovel)
			stage(SwapExchanges, exchanges)
			stage(SwapQueues, queues)
			stage(Concurrently, rebound)
		}
	}
	for _, kind := range slices.Backward(topology.Kinds) {
		stage(Concurrently, deletions[kind.Kind])
		if kind.Kind == topology.KindQueue {
			stage(ProveAndDelete, proven)
		}
	}
	var redeclared, bindings []*Change
	for _, e := range p.vanishing {
		redeclared = append(redeclared, &Change{Action: Create, ID: e.ID(), After: e})
		for b := range topology.Each[*topology.Binding](p.after) {
			if b.To() == e.ID() {
				bindings = append(bindings, &Change{Action: Create, ID: b.ID(), After: b})
			}
		}
	}
	stage(Concurrently, redeclared)
	stage(Concurrently, bindings)
	stage(Concurrently, last)
}

// touchesReplaced reports whether a binding has to wait for one of its ends.
func (p *planner) touchesReplaced(o topology.Object) bool {
	b, ok := o.(*topology.Binding)
	return ok && slices.ContainsFunc(b.Refs(), func(ref topology.Ref) bool {
		end := p.changed[ref.To]
		return end != nil && end.Replacement != nil
	})
}

// ownInNewVhost reports whether a permission would narrow the full rights that
// the run gets by creating a vhost, and needs for filling it.
func (p *planner) ownInNewVhost(id topology.ID) bool {
	isPermission := id.Kind == topology.KindPermission || id.Kind == topology.KindTopicPermission
	return isPermission && p.Broker != nil && id.Name == p.Broker.User && !p.live.Has(topology.VhostID(id.Vhost))
}

// revokeCreator removes the permission that creating a vhost grants, if the
// next plan would otherwise want to.
func (p *planner) revokeCreator(c *Change) []*Change {
	if c.ID.Kind != topology.KindVhost || c.Action != Create || p.Broker == nil {
		return nil
	}
	grant := &topology.Permission{Vhost: c.ID.Name, Name: p.Broker.User}
	id, rules := grant.ID(), p.cfg.Rules[c.ID.Name]
	if p.cfg.Objects.Has(id) || rules.Ignore.Match(id) || !p.cfg.Manages(topology.UserID(id.Name)) && !rules.Prune.Match(id) {
		return nil
	}
	return []*Change{{Action: Delete, ID: id, Before: grant}}
}

// Locks returns the vhosts in which the plan replaces, moves or deletes
// topology, and in which only one run may therefore write at a time; and those
// that another run has locked, whose work this one must not plan across.
func (p *Plan) Locks() []string {
	vhosts := slices.Clone(p.locked)
	for _, c := range p.Changes {
		kinds := []topology.Kind{topology.KindVhost, topology.KindExchange, topology.KindQueue, topology.KindBinding}
		if c.Action != Create && c.Action != Update && slices.Contains(kinds, c.ID.Kind) {
			vhosts = append(vhosts, c.ID.Scope())
		}
	}
	slices.Sort(vhosts)
	return slices.Compact(vhosts)
}
