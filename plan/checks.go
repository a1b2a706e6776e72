package plan

import (
	"slices"

	"rmqtf/topology"
)

var oldestVersion = topology.Version{3, 10}

// checkBroker reports whether the snapshot is one that the files can be
// compared with at all.
func (p *planner) checkBroker() bool {
	b := p.Broker
	switch {
	case b == nil:
		return true
	case b.Version.Before(oldestVersion):
		p.Findings.Add(topology.Unsupported, topology.ID{}, "The broker runs RabbitMQ %s, and rmqtf needs %s or later.", b.Version, oldestVersion.Series()).
			Fix("Upgrade the broker.")
	case p.cfg.ClusterName != "" && !b.IsCluster(p.cfg.ClusterName):
		p.Findings.Add(topology.WrongCluster, topology.ID{}, "The files are for the cluster %q, but the endpoint is of %q.", p.cfg.ClusterName, b.ClusterName).
			At("cluster_name").Fix("Check RABBITMQ_ENDPOINT and the variables.")
	}
	return len(p.Findings) == 0
}

// checkChanges reports what would fail, or break something, whatever the queues
// hold at the moment.
func (p *planner) checkChanges() {
	checker := topology.Checker{Objects: p.after, Broker: p.Broker}
	for _, c := range p.Changes {
		switch c.Action {
		case Delete:
			p.checkDeletion(c)
		case Create, Update, Replace, Move:
			if p.Broker != nil {
				p.Findings = append(p.Findings, checker.Run(c.ID, c.After).Open(topology.Error)...)
			}
			p.checkOwner(c)
			p.checkDefaultType(c)
		case Resume:
		}
	}
	if len(p.changed) > 0 {
		p.checkDependents()
		p.checkAutoDelete()
		p.checkMassDelete()
		p.checkQueueLimits()
	}
	if p.Broker == nil && !p.Destroy {
		p.reportLeftBehind()
	}
}

func (p *planner) checkDeletion(c *Change) {
	switch o := c.Before.(type) {
	case *topology.Vhost:
		if o.Protected() {
			p.Findings.Add(topology.Protected, c.ID, "It is protected from deletion.").
				At("deletion_protection").Fix("Apply deletion_protection = false first.")
		}
	case *topology.Binding:
		source := o.From()
		if !p.cfg.Objects.Has(source) && !topology.Builtin(source) && !p.deleted(source) && !p.deleted(o.To()) && p.Broker != nil {
			p.Findings.Add(topology.InUse, c.ID, "It comes from an exchange that the files do not declare, so someone else may rely on it.").
				Fix("Declare the binding, or keep it with ignore = %s.", topology.AddressOf(c.ID).List())
		}
	}
}

// checkOwner reports a permission for a user that will not exist.
func (p *planner) checkOwner(c *Change) {
	owner, owned := topology.Owner(c.After)
	if owned && p.Broker != nil && !p.cfg.Objects.Has(owner) && !p.after.Has(owner) {
		p.Findings.Add(topology.Undeclared, c.ID, "The %s is neither declared nor on the broker.", owner).Fix("Declare it, or correct the name.")
	}
}

// checkDefaultType guards clients that redeclare without a type: the broker
// fills in the vhost's default before it compares.
func (p *planner) checkDefaultType(c *Change) {
	before, isVhost := c.Before.(*topology.Vhost)
	if !isVhost {
		return
	}
	after, _ := c.After.(*topology.Vhost)
	was, now := topology.DefaultQueueType(before, p.Broker), topology.DefaultQueueType(after, p.Broker)
	var names []string
	for q := range topology.Each[*topology.Queue](p.after) {
		if was != now && q.Vhost == before.Name && q.Type == was && q.Durable && !q.AutoDelete && !topology.System(q) && p.live.Has(q.ID()) {
			names = append(names, q.Name)
		}
	}
	if names != nil {
		p.Findings.Add(topology.InUse, c.ID, "With the default type %s, a client that redeclares %s without a type gets the error 406.", now, topology.Few(topology.Quoted(names))).
			At("default_queue_type").Fix("Have clients pass x-queue-type, or change those queues to %s too.", now)
	}
}

// checkDependents reports objects that stay and use one that goes.
func (p *planner) checkDependents() {
	if !slices.ContainsFunc(p.Changes, func(c *Change) bool { return c.Action == Delete || c.Action == Move }) {
		return
	}
	users := map[topology.ID][]string{}
	for id, o := range p.after.All() {
		if id.Kind == topology.KindBinding || topology.System(o) {
			continue
		}
		for _, ref := range o.Refs() {
			if _, moved := p.moved[ref.To]; moved || p.deleted(ref.To) {
				users[ref.To] = append(users[ref.To], id.Label())
			}
		}
	}
	for q := range topology.Each[*topology.Queue](p.after) {
		exchange, letter, ok := p.afterRouter.DeadLetter(q, topology.Message{})
		target := topology.QueueID(q.Vhost, letter.Key)
		if ok && exchange.Name == "" && p.live.Has(target) && !p.after.Has(target) {
			users[target] = append(users[target], q.ID().Label())
		}
	}
	for id, labels := range users {
		subject, fate := id, "it"
		if current, moved := p.moved[id]; moved {
			subject, fate = current, "the old "+id.Label()
		}
		p.Findings.Add(topology.InUse, subject, "Something that stays uses %s: %s.", fate, topology.Few(labels)).Fix("Change or remove that first.")
	}
}

// checkAutoDelete finds the auto-delete exchanges that go with their last
// binding, and those that in turn fed only them.
func (p *planner) checkAutoDelete() {
	gone := map[topology.ID]bool{}
	for more := true; more; {
		more = false
		for e := range topology.Each[*topology.Exchange](p.after) {
			id := e.ID()
			if !e.AutoDelete || gone[id] || len(p.liveRouter.BindingsFrom(id)) == 0 || p.deleted(topology.VhostID(e.Vhost)) ||
				slices.ContainsFunc(p.afterRouter.BindingsFrom(id), func(b *topology.Binding) bool { return !gone[b.To()] }) {
				continue
			}
			gone[id], more = true, true
			if p.cfg.Manages(id) && !p.Destroy {
				p.vanishing = append(p.vanishing, e)
				p.Findings.Add(topology.AutoDelete, id, "It loses its last binding, so the broker deletes it, and apply then declares it again.").
					At("auto_delete").Fix("Publishers may see it absent for a moment.")
			} else {
				p.Findings.Add(topology.InUse, id, "It is auto-delete and loses its last binding, so the broker deletes it.").
					Fix("Keep a binding from it.")
			}
		}
	}
}

// checkMassDelete catches a wrong folder or a wide prune.
func (p *planner) checkMassDelete() {
	const least, share = 10, 0.3
	if p.Destroy {
		return
	}
	deletions, totals := map[string]int{}, map[string]int{}
	for _, c := range p.Changes {
		if c.Action == Delete {
			deletions[c.ID.Scope()]++
		}
	}
	for id, o := range p.live.All() {
		if deletions[id.Scope()] >= least && !p.live.Hidden(o) {
			totals[id.Scope()]++
		}
	}
	for scope, total := range totals {
		if float64(deletions[scope]) <= share*float64(total) {
			continue
		}
		id := topology.VhostID(scope)
		if scope == "" {
			id = p.Changes[slices.IndexFunc(p.Changes, func(c *Change) bool { return c.Action == Delete })].ID
		}
		p.Findings.Add(topology.MassDelete, id, "The plan deletes %d of the %s here.", deletions[scope], topology.Count(total, "object")).
			At("prune").Fix("Check that you named all the files, and that prune is no wider than you meant.")
	}
}

// checkQueueLimits reports a vhost without room for the plan's queues, which
// are created before any is deleted.
func (p *planner) checkQueueLimits() {
	const temporary = 3 // The lock, the trial of the target, and the holding queue.
	created, replaced := map[string]int{}, map[string]int{}
	for _, c := range p.Changes {
		switch {
		case c.ID.Kind != topology.KindQueue:
		case c.Action == Create:
			created[c.ID.Vhost]++
		case c.Action == Replace || c.Action == Move:
			replaced[c.ID.Vhost] = temporary
		}
	}
	counts := p.queueCounts()
	for v := range topology.Each[*topology.Vhost](p.after) {
		limit, limited := topology.Settings(v.Limits).Limit(topology.MaxQueues)
		more := created[v.Name] + replaced[v.Name]
		if !limited || more == 0 || int64(counts[v.Name]+more) <= limit {
			continue
		}
		f := p.Findings.Add(topology.QueueLimit, v.ID(), "It holds %s and the plan needs room for %d more, but max-queues is %d.", topology.Count(counts[v.Name], "queue"), more, limit).
			At("limits").Fix("Raise the limit, or delete queues first with --target.")
		if replaced[v.Name] > 0 {
			f.Message += " Three of those are temporary, for replacing queues."
		}
	}
}

// queueCounts returns how many live queues each vhost has, apart from its lock.
func (p *planner) queueCounts() map[string]int {
	counts := map[string]int{}
	for id := range p.live.Of(topology.KindQueue) {
		if id.Name != topology.LockName {
			counts[id.Vhost]++
		}
	}
	return counts
}
