package plan

import (
	"slices"

	"rmqtf/topology"
)

// checkAccess reports writes that the user may not make, changes that would
// lock the user out, and what a change of access does not do at once.
func (p *planner) checkAccess() {
	lacking := map[topology.Role][]*Change{}
	refused := map[string]bool{}
	for _, c := range p.Changes {
		p.warnOfAccess(c)
		if p.Broker == nil || c.covered || c.Action == Resume {
			continue
		}
		if role := c.ID.Kind.Info().Writer; !p.Broker.Role.Has(role) {
			lacking[role] = append(lacking[role], c)
		}
		p.checkLockout(c)
		// One finding for a vhost is enough: they share a remedy.
		refused[c.ID.Vhost] = refused[c.ID.Vhost] || !p.permitted(c, c.Object())
	}
	for role, changes := range lacking {
		p.lacksRole(changes[0].ID, role, topology.Count(len(changes), "change")+", this one among them")
	}
}

// lacksRole is an error when applying; a read-only user may still plan.
func (p *planner) lacksRole(id topology.ID, role topology.Role, purpose string) {
	code := topology.ReadOnly
	if p.Applying {
		code = topology.NotPermitted
	}
	p.Findings.Add(code, id, "The user %q lacks the tag %s, which is needed for %s.", p.Broker.User, role.Tag(), purpose).
		Fix("Apply as a user who has it.")
}

// permitted checks that the user may declare or delete an object for a change.
// Even an administrator needs a permission in the vhost for that.
func (p *planner) permitted(c *Change, o topology.Object) bool {
	vhost, user := c.ID.Vhost, p.Broker.User
	// Only an administrator can read permissions, those of a token or a
	// directory are not listed, and creating a vhost grants them all.
	if p.Broker.Token || !p.live.Has(topology.UserID(user)) || !p.live.Has(topology.VhostID(vhost)) {
		return true
	}
	id := topology.PermissionID(vhost, user)
	own := topology.Find[*topology.Permission](p.after, id)
	if own == nil {
		own = topology.Find[*topology.Permission](p.live, id)
	}
	right, name := own.Lacks(o)
	if s, ok := o.(*topology.Shovel); ok && c.Action != Delete {
		if local, isLocal := topology.LocalVhost(s.Definition["src-uri"]); isLocal && local == vhost && own == nil {
			right, name = "any", vhost
		}
	}
	if b, ok := o.(*topology.Binding); ok && right == "" {
		rule := topology.Find[*topology.TopicPermission](p.after, (&topology.TopicPermission{Vhost: vhost, Name: user, Exchange: b.Name}).ID())
		if source := topology.Find[*topology.Exchange](p.after, b.From()); rule != nil && source != nil && source.Type == topology.Topic && !rule.MayBind(b.RoutingKey) {
			right, name = "topic read", b.RoutingKey
		}
	}
	if right != "" {
		p.Findings.Add(topology.NotPermitted, c.ID, "The user %q needs %s permission on %q for this change.", user, right, name).
			Fix("Grant it, for example with a permission %q block in this vhost, which is applied first.", user)
	}
	return right == ""
}

func (p *planner) checkLockout(c *Change) {
	if c.ID.Name != p.Broker.User || c.Action == Create || p.Broker.Token {
		return
	}
	lost := ""
	switch before := c.Before.(type) {
	case *topology.User:
		after, stays := c.After.(*topology.User)
		switch {
		case !stays:
			lost = "its account"
		case !topology.RoleOf(after.Tags).Has(p.Broker.Role):
			lost = "a tag"
		case changesPassword(c):
			lost = "its password"
		}
	case *topology.Permission:
		after, _ := c.After.(*topology.Permission)
		for id, o := range p.cfg.Objects.All() {
			if id.Vhost != before.Vhost || p.cfg.External[id] || p.Destroy {
				continue
			}
			had, _ := before.Lacks(o)
			if right, name := after.Lacks(o); had == "" && right != "" {
				lost = right + " permission on " + topology.Format(name)
				break
			}
		}
	}
	if lost != "" {
		p.Findings.Add(topology.Lockout, c.ID, "This run is logged in as %q, and the change would take away %s.", c.ID.Name, lost).
			Fix("Declare the access that it needs, or make this change as another administrator.")
	}
}

func changesPassword(c *Change) bool {
	return slices.ContainsFunc(c.Fields, func(d topology.Difference) bool { return d.Name == "password" || d.Name == "password_hash" })
}

func (p *planner) warnOfAccess(c *Change) {
	if c.Action == Create || c.covered {
		return
	}
	switch before := c.Before.(type) {
	case *topology.TopicPermission:
		if c.Action == Delete && p.after.Has(topology.PermissionID(c.ID.Vhost, c.ID.Name)) {
			p.Findings.Add(topology.AccessWidened, c.ID, "Without it, %q may use every routing key on %q.", c.ID.Name, before.Exchange).
				Fix(`To deny them all instead, keep it with write = "^$" and read = "^$".`)
		}
	case *topology.Permission:
		if c.Action == Delete || !onlyWidens(c) {
			p.warnOfConnections(c, "permission")
		}
	case *topology.User:
		if changesPassword(c) {
			p.warnOfConnections(c, "password")
		}
	}
}

func onlyWidens(c *Change) bool {
	return !slices.ContainsFunc(c.Fields, func(d topology.Difference) bool { return d.After != ".*" && d.Before != "^$" && d.Before != "" })
}

func (p *planner) warnOfConnections(c *Change, what string) {
	p.Findings.Add(topology.OpenConnections, c.ID, "Open connections of %q outlive its old %s, and may go on using it.", c.ID.Name, what).
		Fix("To end them at once, run rabbitmqctl close_all_user_connections.")
}
