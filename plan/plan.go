// Package plan turns the desired topology and a snapshot of the actual one into
// ordered changes and findings. It does no I/O and reads no clock.
package plan

import (
	"cmp"
	"slices"

	"rmqtf/topology"
)

// Options are what the command line adds to the files.
type Options struct {
	// Targets, if any, limit the plan to these objects and what they need.
	Targets topology.Addresses
	// Destroy deletes what is declared and not external.
	Destroy bool
	Allow   []topology.Allowance
	// Fence locks clients out while queues are swapped.
	Fence bool
	// Applying makes errors of what a reader of the plan can live with:
	// unchecked objects, and a user who may not write.
	Applying bool
}

// Action is what happens to an object.
type Action string

// The actions. Resume finishes a replacement that an earlier run left.
const (
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Move    Action = "move"
	Delete  Action = "delete"
	Resume  Action = "resume"
)

// Change is one action on one object.
type Change struct {
	Action Action
	ID     topology.ID
	// Before is nil for a creation, and After for a deletion.
	Before, After topology.Object
	Fields        []topology.Difference
	// Usage is what is at stake in a queue that is replaced, moved or deleted.
	Usage *topology.Usage
	// Notes say what clients will see, and what is guaranteed.
	Notes []string

	// Replacement is set for Replace, Move and Resume.
	Replacement *topology.Replacement
	// Covers are the deletions that the broker makes along with this one.
	Covers []*Change
	// Lossy and Disruptive say that data-loss and in-use are allowed here.
	Lossy, Disruptive bool
	// Pause asks for time to take effect before the next change.
	Pause bool

	declared topology.Object
	covered  bool
	risks    []risk
}

// Object returns the object as it will be, or as it was if it is deleted.
func (c *Change) Object() topology.Object { return cmp.Or(c.After, c.Before) }

// Plan is the result of Build. Its lists are in a stable order.
type Plan struct {
	// Broker is nil for a plan against a file.
	Broker    *topology.Broker
	Changes   []*Change
	Findings  topology.Findings
	Impacts   []*topology.Impact
	Unmanaged []topology.ID
	Unchecked []Unchecked

	// Stages are the changes in the order of their execution.
	Stages []Stage
	// Wants names the vhosts whose activity the plan needed, and the snapshot
	// lacked. Build again with it.
	Wants []string
	Doubts

	// locked names the declared vhosts in which the snapshot has a lock.
	locked  []string
	planner *planner
}

// Doubts say why waiting for the broker's statistics could change the findings.
type Doubts struct {
	// Pending statistics are missing, and about to appear.
	Pending bool
	// Lagging counts are some seconds old, and are all that guards a step.
	Lagging bool
	// Provisional counts lag too, but their step has a proof of its own.
	Provisional bool
}

// Unchecked names what the plan could not compare.
type Unchecked struct {
	topology.Subject
	Reason string `json:"reason"`
	// Undeclared says that the entry stands for undeclared objects that may
	// have to be deleted. Name is then a pattern, and Vhost may be empty for all.
	Undeclared bool `json:"undeclared,omitempty"`
}

// Failed reports whether the plan has an error.
func (p *Plan) Failed() bool { return len(p.Findings.Open(topology.Error)) > 0 }

// Blocked reports whether a blocker stands in the way.
func (p *Plan) Blocked() bool { return len(p.Findings.Open(topology.Blocker)) > 0 }

// planner is the state of one Build.
type planner struct {
	*Plan
	Options
	cfg  *topology.Config
	snap *topology.Snapshot

	// live is the snapshot with unfinished work finished; after is live with the
	// changes made.
	live, after *topology.Set
	// liveRouter and afterRouter route through them.
	liveRouter, afterRouter *topology.Router
	// selected holds what Targets reach. It is nil for everything.
	selected map[topology.ID]bool
	// missing holds the absent external objects, and what requires them.
	missing map[topology.ID]bool
	changed map[topology.ID]*Change
	// moved maps the old queue of each move to the new one.
	moved map[topology.ID]topology.ID
	// vanishing are the auto-delete exchanges that lose their last binding.
	vanishing []*topology.Exchange
	// policySteps are the changes to policies, in a safe order.
	policySteps []*Change

	inbound     map[topology.ID][]*topology.Binding
	deadLetters *topology.DeadLetters
}

// Build plans the changes that make a broker match a valid configuration.
func Build(cfg *topology.Config, snap *topology.Snapshot, options Options) *Plan {
	p := &planner{
		Plan: &Plan{Broker: snap.Broker}, Options: options, cfg: cfg, snap: snap, live: snap.Objects,
		missing: map[topology.ID]bool{}, changed: map[topology.ID]*Change{}, moved: map[topology.ID]topology.ID{},
	}
	p.planner = p
	if !p.checkBroker() {
		return p.Plan
	}
	p.findUnfinished()
	p.selectTargets()
	if p.Destroy {
		p.findDeclared()
	} else {
		p.findDifferences()
		p.findUndeclared()
	}
	p.findCascades()
	slices.SortStableFunc(p.Changes, func(a, b *Change) int { return a.ID.Compare(b.ID) })
	slices.SortFunc(p.Unmanaged, topology.ID.Compare)
	p.project()

	p.checkChanges()
	p.checkAccess()
	p.orderPolicies()
	p.prepareReplacements()
	p.runGuards()
	p.checkRouting()
	p.schedule()
	p.consent()
	return p.Plan
}

func (p *planner) add(c *Change) *Change {
	c.ID = c.Object().ID()
	p.Changes, p.changed[c.ID] = append(p.Changes, c), c
	return c
}

func (p *planner) deleted(id topology.ID) bool {
	c := p.changed[id]
	return c != nil && c.Action == Delete
}

// project derives the topology that the changes leave.
func (p *planner) project() {
	p.liveRouter = topology.NewRouter(p.live, p.snap.Version())
	p.after, p.afterRouter = p.live, p.liveRouter
	if len(p.changed) == 0 {
		return
	}
	p.after = p.live.Clone()
	for old, current := range p.moved {
		p.after.Remove(old)
		for _, b := range p.bindingsInto(old) {
			p.after.Remove(b.ID())
			p.after.Put(b.Between(b.From(), current))
		}
	}
	for _, c := range p.Changes {
		if c.Action == Delete {
			p.after.Remove(c.ID)
		} else if c.Action != Resume {
			p.after.Put(p.typed(c.After))
		}
	}
	p.afterRouter = topology.NewRouter(p.after, p.snap.Version())
}

// typed gives a new queue the type that the broker will.
func (p *planner) typed(o topology.Object) topology.Object {
	q, ok := o.(*topology.Queue)
	if !ok {
		return o
	}
	return q.Typed(topology.DefaultQueueType(topology.Find[*topology.Vhost](p.after, topology.VhostID(q.Vhost)), p.Broker))
}

// bindingsInto returns the live bindings into a queue or exchange.
func (p *planner) bindingsInto(id topology.ID) []*topology.Binding {
	if p.inbound == nil {
		p.inbound = topology.Inbound(p.live)
	}
	return p.inbound[id]
}

// allows reports whether a finding would be allowed, were it to arise.
func (p *planner) allows(code topology.Code, id topology.ID) bool {
	var probe topology.Findings
	probe.Add(code, id, "").WithVhost = p.deleted(topology.VhostID(id.Vhost))
	p.cfg.Allow(probe, p.Allow)
	return probe[0].Allowed
}

// consent applies the allowances, and reports those that have outlived their use.
func (p *planner) consent() {
	used := p.cfg.Allow(p.Findings, p.Allow)
	if p.Broker == nil || p.Targets != nil || p.Destroy || len(p.Unchecked) > 0 {
		return
	}
	var stale topology.Findings
	for scope, rules := range p.cfg.Rules {
		for _, a := range rules.Allow {
			if used[a] || a.Code.Severity() != topology.Blocker {
				continue
			}
			var id topology.ID
			if scope != "" {
				id = topology.VhostID(scope)
			}
			stale.Add(topology.StaleAllow, id, "Nothing needs the allowance of %s for %q any more.", a.Code, a.Address).
				Fix("Remove it, so that it does not let a later change through unreviewed.").Place = a.Place
		}
	}
	stale.Sort()
	p.cfg.Allow(stale, p.Allow)
	p.Findings = append(p.Findings, stale...)
}
