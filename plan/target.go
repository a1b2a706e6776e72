package plan

import (
	"rmqtf/topology"
)

// selectTargets works out which declared objects --target reaches.
func (p *planner) selectTargets() {
	if p.Targets == nil {
		return
	}
	p.selected = map[topology.ID]bool{}
	for id, o := range p.cfg.Objects.All() {
		if p.targeted(id, o) {
			p.need(id)
		}
	}
	for _, target := range p.Targets {
		if !matchesAny(target, p.cfg.Objects) && !matchesAny(target, p.live) {
			p.Findings.Add(topology.NoTarget, topology.ID{}, "The target %q matches nothing in the files or on the broker.", target).
				Fix("Write [KIND:]PATTERN. Without a kind it means queues and exchanges.")
		}
	}
}

func matchesAny(a topology.Address, s *topology.Set) bool {
	for id := range s.All() {
		if a.Matches(id) {
			return true
		}
	}
	return false
}

// targeted reports whether a target names the object, its owner or its vhost.
func (p *planner) targeted(id topology.ID, o topology.Object) bool {
	owner, owned := topology.Owner(o)
	return p.Targets.Match(id) || owned && p.Targets.Match(owner) || id.Vhost != "" && p.Targets.Match(topology.VhostID(id.Vhost))
}

// need selects a declared object and what it cannot be created without.
func (p *planner) need(id topology.ID) {
	o := p.cfg.Objects.Get(id)
	if o == nil || p.selected[id] {
		return
	}
	if p.selected[id] = true; p.Destroy {
		return
	}
	p.need(topology.VhostID(id.Vhost))
	if p.Broker != nil && !p.snap.Unreadable[topology.KindPermission] && !p.live.Has(topology.PermissionID(id.Vhost, p.Broker.User)) {
		p.need(topology.PermissionID(id.Vhost, p.Broker.User))
	}
	for _, ref := range o.Refs() {
		p.need(ref.To)
	}
}

func (p *planner) selects(id topology.ID) bool { return p.selected == nil || p.selected[id] }

func (p *planner) selectsLive(id topology.ID, o topology.Object) bool {
	return p.selected == nil || p.targeted(id, o)
}
