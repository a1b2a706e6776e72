package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"rmqtf/topology"
)

// guard runs the checks that depend on what queues hold and who is connected.
// Plan runs them on provisional facts, and apply again on fresh ones.
type guard struct {
	*planner
	activity map[string]*topology.Activity
	findings topology.Findings

	// These collect what the verdicts rested on; see Plan.
	wants  map[string]bool
	doubts Doubts
}

func (p *planner) runGuards() {
	g := &guard{planner: p, activity: p.snap.Activity, wants: map[string]bool{}}
	for _, c := range p.Changes {
		if _, isPolicy := c.Object().(topology.AnyPolicy); isPolicy {
			continue
		}
		if c.Action == Delete && (c.ID.Kind == topology.KindQueue || c.ID.Kind == topology.KindVhost) {
			c.Lossy, c.Disruptive = p.allows(topology.DataLoss, c.ID), p.allows(topology.InUse, c.ID)
		}
		idle := g.check(c)
		if q, ok := c.Before.(*topology.Queue); ok && p.Broker != nil {
			c.Usage = new(g.usage(q.ID()))
		}
		if c.Replacement != nil && c.Action != Resume {
			p.describeReplacement(c, idle)
		}
	}
	for _, step := range p.policySteps {
		g.check(step)
	}
	p.Findings = append(p.Findings, g.findings...)
	p.Doubts = g.doubts
	if p.Broker != nil {
		p.Wants = slices.Sorted(maps.Keys(g.wants))
	}
}

// Recheck runs the guards of some changes on fresh facts, and returns the
// blockers that are not allowed. It lists in wants the vhosts whose activity it
// needed and was not given.
func (p *Plan) Recheck(changes []*Change, activity map[string]*topology.Activity) (blockers topology.Findings, wants []string) {
	g := &guard{planner: p.planner, activity: activity, wants: map[string]bool{}}
	for _, c := range changes {
		g.check(c)
	}
	g.cfg.Allow(g.findings, g.Allow)
	return g.findings.Open(topology.Blocker), slices.Sorted(maps.Keys(g.wants))
}

// check guards one change. For a replacement it reports whether nothing at all
// can be in flight.
func (g *guard) check(c *Change) (idle bool) {
	for _, r := range c.risks {
		g.checkRisk(c, r)
	}
	switch before := c.Before.(type) {
	case *topology.Queue:
		if c.Action != Delete {
			return g.checkQueueReplacement(c, before)
		}
		g.checkQueueDeletion(before)
	case *topology.Exchange:
		if before.Type == "x-delayed-message" {
			g.add(topology.DataLoss, c.ID, "It may be holding delayed messages, which cannot be counted or moved.").
				Fix("Stop publishing to it, and wait for the longest delay.")
		}
		if c.Action != Delete {
			return g.checkExchangeReplacement(c, before)
		}
	case *topology.Vhost:
		if c.Action == Delete {
			g.checkVhostDeletion(before)
		}
	}
	return false
}

func (g *guard) add(code topology.Code, id topology.ID, format string, args ...any) *topology.Finding {
	f := g.findings.Add(code, id, format, args...)
	f.WithVhost = g.deleted(topology.VhostID(id.Vhost))
	return f
}

// hazard is add for a danger that needs clients or traffic. Without a broker
// that is only a warning: nobody can tell yet, and apply will.
func (g *guard) hazard(code topology.Code, id topology.ID, format string, args ...any) *topology.Finding {
	f := g.add(code, id, format, args...)
	if g.Broker == nil {
		f.Severity = topology.Warning
	}
	return f
}

func (g *guard) vhost(name string) *topology.Activity {
	if a := g.activity[name]; a != nil {
		return a
	}
	g.wants[name] = true
	return &topology.Activity{}
}

func (g *guard) usage(id topology.ID) topology.Usage {
	a := g.vhost(id.Vhost)
	u := a.Queues[id.Name]
	if a.Clients.None() {
		u.Consumers = topology.Exactly(0)
	}
	return u
}

// holdsAtMost reports whether a queue is known to be within a number of
// messages. The count of a stream says nothing of that.
func (g *guard) holdsAtMost(q *topology.Queue, limit int64) bool {
	if q.Type == topology.Stream {
		return false
	}
	n := g.usage(q.ID()).Messages
	g.doubts.Pending = g.doubts.Pending || !n.Known && g.vhost(q.Vhost).Statistics
	return n.AtMost(limit)
}

// fits reports whether a queue's messages are known to be within a limit, which
// for anything but a length means that there are none.
func (g *guard) fits(q *topology.Queue, key string, limit int64) bool {
	switch key {
	case topology.MaxLength:
		return g.holdsAtMost(q, limit)
	case topology.MaxLengthBytes:
		u := g.usage(q.ID())
		g.doubts.Pending = g.doubts.Pending || !u.Bytes.Known && !u.Messages.None() && g.vhost(q.Vhost).Statistics
		return g.holdsAtMost(q, 0) || q.Type != topology.Stream && u.Bytes.AtMost(limit)
	}
	return g.holdsAtMost(q, 0)
}

// holding says what a queue holds, for a message.
func (g *guard) holding(q *topology.Queue) string {
	switch n := g.usage(q.ID()).Messages; {
	case q.Type == topology.Stream:
		return "It is a stream, which keeps its messages after they are read"
	case n.Known:
		return "It holds " + n.Of("message")
	case g.Broker == nil:
		return "Without a broker it cannot be proven empty"
	}
	return "The broker has no count of its messages, so it is not proven empty"
}

func (g *guard) checkRisk(c *Change, r risk) {
	id := r.queue.ID()
	if g.fits(r.queue, r.key, r.limit) {
		live := r.queue.Type == topology.Classic && (r.key != topology.MaxLengthBytes || g.usage(id).Messages.None())
		g.doubts.Lagging = g.doubts.Lagging || !live && !g.allows(topology.DataLoss, id)
		return
	}
	cause := fmt.Sprintf("%s %s", map[Action]string{Create: "creating", Update: "changing", Delete: "deleting"}[c.Action], c.ID.Label())
	f := g.add(topology.DataLoss, id, "%s, and %s ", g.holding(r.queue), cause)
	f.Cause = c.ID
	switch {
	case r.key == topology.Expires:
		f.Message += "deletes it with its messages once it is unused."
		f.Fix("Empty the queue first, or narrow the pattern.")
	case r.queue.Type == topology.Stream:
		f.Message += "shortens its retention by " + r.key + "."
		f.Fix("Narrow the pattern, or keep the old retention.")
	default:
		f.Message += fmt.Sprintf("trims it to a %s of %d.", r.key, r.limit)
		f.Fix(`Set overflow = "reject-publish" with the limit, which keeps what is queued, or let consumers catch up first.`)
	}
}

func (g *guard) checkQueueDeletion(q *topology.Queue) {
	if !g.holdsAtMost(q, 0) {
		f := g.add(topology.DataLoss, q.ID(), "%s.", g.holding(q)).Fix("Let consumers empty it, or keep its messages with moved_from.")
		if q.Type == topology.Stream {
			f.Fix("Make sure that no reader needs its history.")
		}
	}
	g.doubts.Provisional = g.doubts.Provisional || q.Type == topology.Quorum && !g.changed[q.ID()].Lossy
	if g.Broker != nil {
		g.checkConsumers(q, q.ID())
	}
}

func (g *guard) checkConsumers(q *topology.Queue, subject topology.ID) {
	a, consumers := g.vhost(q.Vhost), g.usage(q.ID()).Consumers
	g.doubts.Pending = g.doubts.Pending || a.Statistics && !consumers.Known
	// A queue's own deletion and its replacement each check again, live.
	unguarded := !a.Clients.None() && g.deleted(topology.VhostID(q.Vhost))
	g.doubts.Lagging = g.doubts.Lagging || consumers.None() && (a.Young || unguarded) && !g.allows(topology.InUse, subject)
	if !consumers.None() {
		g.hazard(topology.InUse, subject, "The %s has %s, which the broker will cancel.", q.ID().Label(), consumers.Of("consumer")).
			Fix("Stop them first, or make sure that they cope with basic.cancel.")
	}
}

// checkVhostDeletion covers the queues that have no change of their own: those
// of clients' connections, and any that appeared since the snapshot.
func (g *guard) checkVhostDeletion(v *topology.Vhost) {
	var full, used []string
	for _, name := range slices.Sorted(maps.Keys(g.vhost(v.Name).Queues)) {
		id := topology.QueueID(v.Name, name)
		if g.deleted(id) || name == topology.LockName {
			continue
		}
		u, q := g.usage(id), topology.Find[*topology.Queue](g.live, id)
		if !u.Messages.None() || q == nil && !strings.HasPrefix(name, "amq.") {
			full = append(full, name)
		}
		if !u.Consumers.None() {
			used = append(used, name)
		}
	}
	if full != nil {
		g.add(topology.DataLoss, v.ID(), "It also holds %s, not proven empty.", topology.Few(topology.Quoted(full))).Fix("Stop the vhost's clients first.")
	}
	if used != nil {
		g.add(topology.InUse, v.ID(), "Clients may be consuming from %s in it.", topology.Few(topology.Quoted(used))).Fix("Stop the vhost's clients first.")
	}
}
