package plan

import (
	"maps"
	"slices"

	"rmqtf/topology"
)

// findUndeclared settles the fate of each live object that the files do not
// declare: it is deleted, reported as unmanaged, or passed over.
func (p *planner) findUndeclared() {
	claimed := map[topology.ID]bool{}
	for q := range topology.Each[*topology.Queue](p.cfg.Objects) {
		if q.MovedFrom != "" {
			claimed[topology.QueueID(q.Vhost, q.MovedFrom)] = true
		}
	}
	for id, o := range p.live.All() {
		if p.cfg.Objects.Has(id) || claimed[id] || p.live.Hidden(o) {
			continue
		}
		if b, ok := o.(*topology.Binding); ok && claimed[b.To()] {
			current, moves := p.moved[b.To()]
			if o = b.Between(b.From(), current); !moves || p.cfg.Objects.Has(o.ID()) || p.live.Has(o.ID()) {
				continue
			}
			id = o.ID()
		}
		p.settle(id, o)
	}
	p.findUnreadableRules()
}

func (p *planner) settle(id topology.ID, o topology.Object) {
	inDeclaredVhost := p.cfg.Objects.Has(topology.VhostID(id.Vhost))
	rules := p.cfg.Rules[id.Vhost]
	if id.Vhost != "" && !inDeclaredVhost || rules.Ignore.Match(id) || !p.selectsLive(id, o) {
		return
	}
	owner, owned := topology.Owner(o)
	if id.Kind == topology.KindBinding {
		if _, unknown := p.cfg.Unchecked[owner]; unknown || rules.Ignore.Match(owner) && !p.cfg.Objects.Has(owner) {
			return
		}
		if p.cfg.External[owner] || topology.Builtin(owner) {
			p.Unmanaged = append(p.Unmanaged, id)
			return
		}
	}
	switch {
	case owned && p.cfg.Manages(owner), rules.Prune.Match(id):
		p.add(&Change{Action: Delete, Before: o})
	case p.Broker != nil && id == topology.PermissionID(id.Vhost, p.Broker.User):
		// The broker grants this to whoever creates a vhost.
	case inDeclaredVhost:
		p.Unmanaged = append(p.Unmanaged, id)
	}
}

// findUnreadableRules lists the deletions that the user could not look for.
func (p *planner) findUnreadableRules() {
	add := func(kind topology.Kind, vhost, pattern string) {
		if p.snap.Unreadable[kind] {
			p.Unchecked = append(p.Unchecked, Unchecked{topology.Subject{Kind: kind, Vhost: vhost, Name: pattern}, p.unreadable(kind), true})
		}
	}
	for id := range p.cfg.Objects.Of(topology.KindUser) {
		if p.cfg.Manages(id) && p.selects(id) {
			add(topology.KindPermission, "", id.Name)
			add(topology.KindTopicPermission, "", id.Name)
		}
	}
	if p.Targets != nil {
		return
	}
	for _, scope := range slices.Sorted(maps.Keys(p.cfg.Rules)) {
		for _, a := range p.cfg.Rules[scope].Prune {
			add(a.Kind, scope, a.Pattern)
			if p.Applying && p.snap.Unreadable[a.Kind] {
				p.Findings.Add(topology.Unchecked, topology.ID{Kind: a.Kind, Vhost: scope, Name: a.Pattern}, "It cannot be pruned: %s.", p.unreadable(a.Kind)).
					Fix("Apply as a user with the tag %s.", a.Kind.Info().Writer.Tag())
			}
		}
	}
}

// findDeclared plans the deletions of --destroy.
func (p *planner) findDeclared() {
	for id := range p.cfg.Objects.All() {
		if p.cfg.External[id] || !p.selects(id) || p.snap.Unreadable[id.Kind] && p.unchecked(id) {
			continue
		}
		if live := p.live.Get(id); live != nil && !topology.System(live) {
			p.add(&Change{Action: Delete, Before: live})
		}
	}
}

// findCascades adds what the broker deletes along with the planned deletions,
// and reports each loss that the files did not ask for.
func (p *planner) findCascades() {
	if !slices.ContainsFunc(p.Changes, func(c *Change) bool { return c.Action == Delete }) {
		return
	}
	victims := map[topology.ID][]string{}
	for id, o := range p.live.All() {
		vhost := topology.VhostID(id.Vhost)
		owner, _ := topology.Owner(o)
		parent, asked := p.changed[owner], p.deleted(id) || p.deleted(owner)
		if !p.deleted(owner) {
			parent = nil
		}
		cause, found := p.requiredDeleted(o)
		if p.deleted(vhost) {
			// Pruning a vhost asks for its contents; destroying one does not.
			parent, cause, found = p.changed[vhost], vhost, true
			asked = asked || !p.Destroy || owner.Kind == topology.KindUser || p.live.Hidden(o)
		}
		if !found || topology.System(o) {
			continue
		}
		if p.cfg.External[id] {
			p.Findings.Add(topology.Protected, cause, "Deleting it would delete the external %s.", id.Label()).
				Fix("Mark the vhost as external too, or name what to delete with --target.")
		} else if !asked {
			victims[cause] = append(victims[cause], id.Label())
		}
		if p.live.Hidden(o) {
			continue
		}
		c := p.changed[id]
		if c == nil {
			c = p.add(&Change{Action: Delete, Before: o})
		}
		// A shovel would declare its queues again, and bindings between
		// exchanges make concurrent deletions fail, so those go first.
		if parent != nil && id.Kind != topology.KindShovel && parent.ID.Kind != topology.KindExchange {
			parent.Covers, c.covered = append(parent.Covers, c), true
		}
	}
	for id, labels := range victims {
		p.Findings.Add(topology.InUse, id, "Deleting it also deletes %s.", topology.Few(labels)).
			Fix("Remove or prune what depends on it first.")
	}
	p.Unmanaged = slices.DeleteFunc(p.Unmanaged, p.deleted)
}

// requiredDeleted returns a deleted object that o cannot exist without.
func (p *planner) requiredDeleted(o topology.Object) (topology.ID, bool) {
	for _, ref := range o.Refs() {
		if ref.Relation != topology.Uses && p.deleted(ref.To) {
			return ref.To, true
		}
	}
	return topology.ID{}, false
}

// reportLeftBehind reports the objects of an earlier revision of the files that this one
// neither declares nor prunes, and that therefore stay on the broker.
func (p *planner) reportLeftBehind() {
	for id, o := range p.live.All() {
		inDeclaredScope := id.Vhost == "" || p.cfg.Objects.Has(topology.VhostID(id.Vhost))
		if !inDeclaredScope || !p.after.Has(id) || p.cfg.Objects.Has(id) || p.cfg.Rules[id.Vhost].Ignore.Match(id) || p.live.Hidden(o) || !p.selectsLive(id, o) {
			continue
		}
		// What belongs to something else goes, or stays, with it.
		if owner, owned := topology.Owner(o); owned && (id.Kind == topology.KindBinding || p.live.Has(owner) && !p.cfg.Objects.Has(owner)) {
			continue
		}
		where := "the settings block"
		if id.Vhost != "" {
			where = "its vhost block"
		}
		p.Findings.Add(topology.NotPruned, id, "It is not declared and not pruned, so it stays on the broker.").
			Fix("To delete it, add prune = %s to %s.", topology.AddressOf(id).List(), where)
	}
}
