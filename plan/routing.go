package plan

import (
	"slices"

	"rmqtf/topology"
)

// checkRouting runs the expectations and warnings, and finds the impact.
func (p *planner) checkRouting() {
	if !p.Destroy {
		p.Findings = append(p.Findings, topology.Lint(p.cfg, p.intended())...)
	}
	var touched []topology.Object
	for _, c := range p.Changes {
		vhost := topology.VhostID(c.ID.Vhost)
		if c.Action == Resume || !p.live.Has(vhost) || !p.after.Has(vhost) {
			continue
		}
		touched = append(touched, c.Object())
		if c.Action == Move {
			touched = append(touched, c.Before)
			for _, b := range p.bindingsInto(c.Before.ID()) {
				touched = append(touched, b)
			}
		}
	}
	if touched != nil {
		p.Impacts = topology.Impacts(p.liveRouter, p.afterRouter, touched)
	}
}

// intended routes through the topology that the files aim at, the objects that
// this plan leaves out included.
func (p *planner) intended() *topology.Router {
	if p.selected == nil && len(p.missing) == 0 && len(p.Unchecked) == 0 && (p.Broker != nil || len(p.cfg.External) == 0) {
		return p.afterRouter
	}
	whole := p.after.Clone()
	for b := range topology.Each[*topology.Binding](p.after) {
		if p.selected != nil && p.cfg.Manages(b.To()) && !p.cfg.Rules[b.Vhost].Ignore.Match(b.ID()) {
			whole.Remove(b.ID())
		}
	}
	for id, want := range p.cfg.Objects.All() {
		if live := whole.Get(id); live == nil {
			whole.Put(p.typed(want))
		} else if p.cfg.Manages(id) {
			whole.Put(topology.Resolve(want, live))
		}
	}
	return topology.NewRouter(whole, p.snap.Version())
}

// Context returns the bindings that stay, into or out of the queue or exchange
// that a change is about.
func (p *Plan) Context(c *Change) (bindings []*topology.Binding) {
	id := c.ID
	if b, ok := c.Object().(*topology.Binding); ok {
		id = b.To()
	}
	for _, b := range slices.Concat(p.planner.bindingsInto(id), p.planner.liveRouter.BindingsFrom(id)) {
		if p.planner.after.Has(b.ID()) && !p.planner.live.Hidden(b) {
			bindings = append(bindings, b)
		}
	}
	return bindings
}
