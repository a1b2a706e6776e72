package plan

import (
	"fmt"
	"slices"

	"rmqtf/topology"
)

// prepareReplacements asks for consent to each replacement, and gives it what
// apply will record in its journal.
func (p *planner) prepareReplacements() {
	shielded := map[string]bool{}
	for _, c := range p.Changes {
		if c.Action != Replace && c.Action != Move {
			continue
		}
		r := &topology.Replacement{From: c.Before.ID().Name, Cancel: p.allows(topology.InUse, c.ID), Lossy: p.allows(topology.DataLoss, c.ID)}
		c.Replacement = r
		switch after := c.After.(type) {
		case *topology.Queue:
			r.Queue, r.Fence = after, p.Fence
			p.checkQueueRefusals(c)
		case *topology.Exchange:
			r.Exchange = after
			p.collectBindings(c)
		}
		if c.Action == Replace {
			p.askToReplace(c)
		}
		if p.Broker != nil && !shielded[c.ID.Vhost] {
			shielded[c.ID.Vhost] = true
			gate := r.Temp(topology.Gate)
			_ = p.permitted(c, topology.NewFanout(gate, nil)) && p.permitted(c, topology.Bind(gate, r.Old())) && p.permitted(c, topology.Bind(r.Old(), gate))
			if r.Fence && !p.Broker.Role.Has(topology.Administrator) {
				p.lacksRole(c.ID, topology.Administrator, "--fence")
			}
		}
	}
}

func (p *planner) askToReplace(c *Change) {
	names := make([]string, len(c.Fields))
	for i, d := range c.Fields {
		names[i] = topology.FormatKey(d.Name)
	}
	f := p.Findings.Add(topology.Replace, c.ID, "RabbitMQ cannot change %s in place.", topology.Few(names)).At(c.Fields[0].Name)
	kept := "its messages and bindings"
	if c.ID.Kind == topology.KindExchange {
		kept = "its bindings"
	}
	f.Fix("Once allowed, it is replaced under the same name, with %s kept.", kept)
	if definition := p.policyInstead(c); definition != nil {
		f.Remedy += fmt.Sprintf(" Or leave its arguments as they are, and change it in place with a policy: pattern = %q, definition = %s.",
			topology.ExactPattern(c.ID.Name), topology.Format(definition))
		if current := p.afterRouter.Policies.Winners(topology.KindPolicy, c.Before); current != nil {
			f.Remedy += fmt.Sprintf(" Only one policy applies, so include the keys of %q and outrank it.", current[0].Name)
		}
	}
}

// policyInstead returns the policy keys that have the effect of a replacement,
// or nil if the old arguments would stand in their way.
func (p *planner) policyInstead(c *Change) topology.Table {
	var queueType string
	if q, ok := c.Before.(*topology.Queue); ok {
		queueType = q.Type
	}
	definition := topology.Table{}
	for _, d := range c.Fields {
		key, twin := topology.PolicyTwin(d.Argument)
		if !twin || d.After == nil || d.Before != nil && !topology.Equal(p.liveRouter.Policies.Merge(queueType, key, d.Before, d.After), d.After) {
			return nil
		}
		definition[key] = d.After
	}
	return definition
}

func (p *planner) checkQueueRefusals(c *Change) {
	for _, b := range p.bindingsInto(c.Before.ID()) {
		if source := topology.Find[*topology.Exchange](p.live, b.From()); source != nil && source.Type == topology.LocalRandom {
			p.Findings.Add(topology.CannotReplace, c.ID, "It is bound to %q, a local-random exchange, whose traffic cannot be diverted.", b.Name).
				Fix("Remove that binding in one apply, and replace the queue in the next.")
		}
	}
}

// collectBindings records the bindings that an exchange will have, whoever
// owns their other end.
func (p *planner) collectBindings(c *Change) {
	r := c.Replacement
	r.Add = slices.Clone(p.afterRouter.BindingsFrom(c.ID))
	for _, b := range p.bindingsInto(c.ID) {
		if b.From() != c.ID {
			r.Add = append(r.Add, b)
		}
	}
	// Queues are moved and deleted later, and need their traffic until then.
	for i, b := range r.Add {
		if move := p.changed[b.To()]; move != nil && move.Action == Move {
			r.Add[i] = b.Between(b.From(), move.Before.ID())
		}
	}
	checker := topology.Checker{Objects: p.after, Broker: p.Broker}
	for _, b := range p.liveRouter.BindingsFrom(c.ID) {
		id := b.ID()
		if current, moves := p.moved[b.To()]; moves {
			id = b.Between(b.From(), current).ID()
		}
		if p.deleted(id) {
			r.Drop = append(r.Drop, b)
		} else if problems := checker.Run(id, b).Open(topology.Error); problems != nil {
			p.Findings.Add(topology.CannotReplace, c.ID, "The %s cannot be kept. %s", id.Label(), problems[0].Message).Fix("Remove or correct that binding first.")
		}
		if q := topology.Find[*topology.Queue](p.live, b.To()); q != nil && q.Exclusive && p.Broker != nil && !p.Broker.Role.Has(topology.Administrator) {
			p.lacksRole(c.ID, topology.Administrator, "keeping the binding of the exclusive queue "+topology.Format(q.Name))
		}
	}
}

// describeReplacement chooses the way, and says what clients will see.
func (p *planner) describeReplacement(c *Change, idle bool) {
	r := c.Replacement
	r.Idle = idle
	note := func(when bool, format string, args ...any) {
		if when {
			c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
		}
	}
	if old, ok := c.Before.(*topology.Exchange); ok {
		// Only the built-in types are known to route through a stand-in.
		r.Idle = idle || old.Plugin() || r.Exchange.Plugin()
		if !r.Idle && p.Broker != nil && !p.Broker.Role.Has(topology.Policymaker) {
			p.lacksRole(c.ID, topology.Policymaker, "replacing an exchange under traffic")
		}
		note(idle, "No client is connected, so nothing is in flight.")
		note(!idle, "For a few milliseconds publishers get a 404 channel error, and must resend what is unconfirmed.")
		note(!idle && !r.Lossy, "No confirmed message is lost or duplicated.")
		note(true, "A client that declares the old properties gets a 406 from then on.")
		return
	}
	old, _ := c.Before.(*topology.Queue)
	note(idle, "It is empty and no client is connected, so nothing has to be moved.")
	note(!idle && !r.Lossy && !r.Fence, "No confirmed message that comes through a named exchange is lost; a few may be out of order.")
	note(!idle && !r.Lossy && r.Fence, "No confirmed message is lost; a few may be out of order.")
	note(r.Lossy, "data-loss is allowed, so messages that cannot be kept are destroyed.")
	outage := "a few seconds"
	if old.Type == topology.Quorum {
		outage = "about 20 seconds"
	}
	note(r.Fence, "The fence closes every connection to the vhost and refuses new ones for %s, plus the time to move the backlog.", outage)
	note(c.Usage == nil || !c.Usage.Consumers.None(), "Consumers are cancelled and must subscribe again; deliveries pause meanwhile.")
	note(c.Action == Replace, "A client that declares the old properties gets a 406 from then on.")
	note(c.Action == Move, "Clients that consume from %q, or publish to it by name, must use the new name.", old.Name)
}
