package plan

import (
	"fmt"
	"slices"
	"strings"

	"rmqtf/topology"
)

// quiet reports whether no client is connected. Apply also looks for clients
// that connect for each message, and waits to tell them from ones that just left.
func (g *guard) quiet(vhost string) bool {
	a := g.vhost(vhost)
	passing := g.Applying && a.Passing && a.Clients.None()
	g.doubts.Pending = g.doubts.Pending || passing
	return a.Clients.None() && !passing
}

// undisturbed reports whether nothing can arrive at a queue or exchange: there
// is no client, and no queue upstream has a message to dead-letter.
func (g *guard) undisturbed(id topology.ID) bool {
	if g.deadLetters == nil {
		g.deadLetters = topology.NewDeadLetters(g.liveRouter)
	}
	if !g.quiet(id.Vhost) {
		return false
	}
	sources := g.deadLetters.Upstream(id)
	if slices.ContainsFunc(sources, func(q *topology.Queue) bool { return !g.holdsAtMost(q, 0) }) {
		return false
	}
	g.doubts.Lagging = g.doubts.Lagging || len(g.deadLetters.Direct(id)) > 0 && slices.ContainsFunc(sources, func(q *topology.Queue) bool { return q.Type == topology.Quorum })
	return true
}

func (g *guard) checkDeadLetterSources(c *Change, how string) {
	var names []string
	for _, q := range g.deadLetters.Direct(c.Before.ID()) {
		names = append(names, q.Name)
	}
	if names != nil {
		g.hazard(topology.DataLoss, c.ID, "Dead letters come to it from %s%s, and are dropped in the moment that it is absent.", topology.Few(topology.Quoted(names)), how).
			Fix("Do it while those queues are empty and no client is connected.")
	}
}

func (g *guard) checkQueueReplacement(c *Change, old *topology.Queue) (idle bool) {
	if old.Type == topology.Stream {
		g.add(topology.DataLoss, c.ID, "The old queue is a stream, whose messages cannot be moved.").
			Fix("Change retention with a policy, or declare a new stream beside it.")
	}
	undisturbed := g.undisturbed(old.ID())
	if g.holdsAtMost(old, 0) && undisturbed {
		return true
	}
	g.checkConsumers(old, c.ID)
	g.checkDefaultExchange(c, old)
	if !undisturbed {
		g.checkDeadLetterSources(c, " through the default exchange")
	}
	if old.Type == topology.Quorum && g.Broker != nil && !g.vhost(old.Vhost).Statistics {
		g.add(topology.DataLoss, c.ID, "The broker gathers no statistics, so a quorum queue cannot be proven empty before it is deleted.").
			Fix("Enable the metrics collector, or stop the queue's consumers, whose unacknowledged messages are what is at risk.")
	}
	if old.AutoDelete {
		g.hazard(topology.DataLoss, c.ID, "The old queue is auto-delete, so it vanishes with its backlog when its last consumer leaves.").
			Fix("Do it while the queue is empty and no client is connected.")
	}
	for _, b := range g.bindingsInto(old.ID()) {
		if source := topology.Find[*topology.Exchange](g.live, b.From()); source != nil && source.Plugin() {
			g.hazard(topology.InUse, c.ID, "It is bound to %q, of type %s, where binding it again may send keys to other queues.", b.Name, topology.FormatKey(source.Type)).
				Fix("Do it while the queue is empty and no client is connected.")
			break
		}
	}
	g.checkTarget(c, old)
	g.checkHold(c, old)
	return false
}

func (g *guard) checkDefaultExchange(c *Change, old *topology.Queue) {
	a := g.vhost(old.Vhost)
	var why string
	switch {
	case g.Fence || g.quiet(old.Vhost):
		return
	case len(g.bindingsInto(old.ID())) == 0:
		why = "it has no bindings"
	case !a.DefaultExchange.Known:
		why = "nobody can tell whether that exchange carries traffic"
	case a.DefaultExchange.N > 0:
		why = "that exchange has carried " + a.DefaultExchange.Of("message") + " in this vhost"
	default:
		g.doubts.Lagging = g.doubts.Lagging || a.Young && !g.allows(topology.DefaultExchange, c.ID)
		return
	}
	g.hazard(topology.DefaultExchange, c.ID, "Clients may publish to it through the default exchange: %s. Such a message is lost if it comes in the moment of the swap.", why).
		Fix("Pass --fence, which locks clients out meanwhile. If this is allowed instead, apply watches for such traffic and rolls back on seeing any.")
}

// checkTarget reports settings under which the new queue would not keep the
// backlog until its consumers are back.
func (g *guard) checkTarget(c *Change, old *topology.Queue) {
	const minute = 60_000
	for _, s := range g.afterRouter.Policies.Effective(c.After) {
		for _, key := range []string{topology.MaxLength, topology.MaxLengthBytes} {
			if limit, ok := s.Limit(key); ok && old.Type != topology.Stream && !g.fits(old, key, limit) {
				g.hazard(topology.DataLoss, c.ID, "%s, and the new queue has a %s of %d.", g.holding(old), key, limit).
					Fix("Let consumers catch up first, or raise the limit.")
				return
			}
		}
		for _, key := range []string{topology.MessageTTL, topology.Expires} {
			if limit, ok := s.Limit(key); ok && limit < minute {
				g.hazard(topology.DataLoss, c.ID, "The new queue's %s is under a minute, so the backlog may expire before consumers are back.", key).
					Fix("Do it while the queue is empty and no client is connected.")
				return
			}
		}
	}
}

// checkHold reports a policy that would act on the holding queue, and that the
// run cannot keep off it.
func (g *guard) checkHold(c *Change, old *topology.Queue) {
	hold := c.Replacement.Hold(old.Type, nil)
	kinds := []topology.Kind{topology.KindOperatorPolicy}
	if g.Broker != nil && !g.Broker.Role.Has(topology.Policymaker) {
		kinds = append(kinds, topology.KindPolicy)
	}
	harmful := []string{topology.MessageTTL, topology.Expires, topology.MaxLength, topology.MaxLengthBytes}
	for _, kind := range kinds {
		for _, r := range g.afterRouter.Policies.Winners(kind, hold) {
			if r.Federates() || slices.ContainsFunc(harmful, func(key string) bool { return r.Definition[key] != nil }) {
				f := g.hazard(topology.DataLoss, c.ID, "The %s %q would also limit the temporary queue that holds its messages.", strings.ReplaceAll(string(kind), "_", " "), r.Name).
					Fix(`Keep that pattern off temporary objects, for example with "^(?!rmqtf\\.)".`)
				if kind == topology.KindPolicy {
					f.Remedy += " A user with the tag policymaker can shield them instead."
				}
				return
			}
		}
	}
}

func (g *guard) checkExchangeReplacement(c *Change, old *topology.Exchange) (idle bool) {
	if g.undisturbed(c.ID) {
		return true
	}
	target := c.Replacement.Exchange
	if !old.Internal && !g.quiet(old.Vhost) {
		g.hazard(topology.InUse, c.ID, "Clients may be publishing to it, and get a 404 channel error during the swap.").
			Fix("Make sure that publishers use confirms and resend, or stop them first.")
	}
	g.checkDeadLetterSources(c, "")
	why := ""
	for e := range topology.Each[*topology.Exchange](g.live) {
		if e.Vhost == old.Vhost && !topology.System(e) && slices.Contains(g.afterRouter.Alternates(e), old.Name) {
			why = fmt.Sprintf("it is the alternate exchange of %q", e.Name)
		}
	}
	switch {
	case old.Plugin() || target.Plugin():
		why = "a plugin's exchange cannot be routed through a stand-in"
	case old.Arguments[topology.AlternateExchange] != nil || target.Arguments[topology.AlternateExchange] != nil:
		why = "its alternate_exchange overrides the policy that diverts its traffic"
	case slices.ContainsFunc(g.afterRouter.Policies.Winners(topology.KindPolicy, old), (*topology.Rule).Federates):
		why = "it is federated"
	}
	if why != "" {
		g.hazard(topology.DataLoss, c.ID, "Messages may be dropped during the swap: %s.", why).Fix("Do it while no client is connected.")
	}
	return false
}
