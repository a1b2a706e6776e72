package plan

import (
	"cmp"
	"slices"
	"strings"

	"rmqtf/topology"
)

// risk is a limit that a policy step newly enforces on a live queue.
type risk struct {
	queue *topology.Queue
	key   string
	limit int64
}

// orderPolicies puts the changes to policies in an order in which no state on
// the way trims a queue that the final state would not, if there is one.
//
// It plays each step on the live queues, managed or not, and takes a step that
// puts nothing at risk wherever it can. What remains is for the guards, which
// know how full the queues are.
func (p *planner) orderPolicies() {
	var pending []*Change
	for _, c := range p.Changes {
		if _, ok := c.Object().(topology.AnyPolicy); ok && !c.covered {
			pending = append(pending, c)
		}
	}
	if pending == nil {
		return
	}
	// Writing from the top down, then deleting from the bottom up, seldom
	// uncovers a policy that is not meant to apply.
	slices.SortStableFunc(pending, func(a, b *Change) int {
		x, y := rule(a.Object()).Priority, rule(b.Object()).Priority
		switch {
		case a.Action == Delete && b.Action == Delete:
			return cmp.Compare(x, y)
		case a.Action == Delete:
			return 1
		case b.Action == Delete:
			return -1
		}
		return cmp.Compare(y, x)
	})

	sim := newSimulation(p)
	// One pass takes the harmless steps. A deferred one may have become so.
	for forced := false; len(pending) > 0; {
		waiting := len(pending)
		pending = slices.DeleteFunc(pending, func(c *Change) bool { return sim.take(c, forced) })
		forced = len(pending) == waiting
	}
	p.policySteps = sim.steps
}

func rule(o topology.Object) *topology.Rule {
	policy, _ := o.(topology.AnyPolicy)
	return policy.Terms()
}

// simulation is the policies in effect after the steps taken so far.
type simulation struct {
	policies *topology.Policies
	// queues are by vhost.
	queues map[string][]*topology.Queue
	steps  []*Change
}

func newSimulation(p *planner) *simulation {
	s := &simulation{policies: topology.NewPolicies(p.live, p.snap.Version()), queues: map[string][]*topology.Queue{}}
	for q := range topology.Each[*topology.Queue](p.live) {
		if !strings.HasPrefix(q.Name, topology.TempPrefix) {
			s.queues[q.Vhost] = append(s.queues[q.Vhost], q)
		}
	}
	return s
}

// take makes a change if it can be made without risk, or else if it is forced.
func (s *simulation) take(c *Change, forced bool) bool {
	best := []*Change{c}
	least := s.try(best)
	if prelude := overflowFirst(c); prelude != nil && least > 0 {
		rest := *c
		rest.Before = prelude.After
		if n := s.try([]*Change{prelude, &rest}); n < least {
			best, least = []*Change{prelude, &rest}, n
			if n == 0 || forced {
				c.risks, best[1] = rest.risks, c
			}
		}
	}
	if least > 0 && !forced {
		return false
	}
	before, _ := c.Before.(topology.AnyPolicy)
	after, _ := c.After.(topology.AnyPolicy)
	s.policies.Swap(before, after)
	s.steps = append(s.steps, best...)
	return true
}

// try sets the risks of a run of steps and counts them, and changes nothing.
func (s *simulation) try(steps []*Change) (count int) {
	for _, step := range steps {
		before, _ := step.Before.(topology.AnyPolicy)
		after, _ := step.After.(topology.AnyPolicy)
		queues := s.selectedBy(before, after)
		settings := make([][]topology.Settings, len(queues))
		for i, q := range queues {
			settings[i] = s.policies.Effective(q)
		}
		s.policies.Swap(before, after)
		defer s.policies.Swap(after, before)
		step.risks = nil
		for i, q := range queues {
			step.risks = append(step.risks, risksOf(q, settings[i], s.policies.Effective(q))...)
		}
		count += len(step.risks)
	}
	return count
}

func (s *simulation) selectedBy(policies ...topology.AnyPolicy) (selected []*topology.Queue) {
	seen := map[*topology.Queue]bool{}
	for _, policy := range policies {
		if policy == nil {
			continue
		}
		r := policy.Terms()
		literal := r.Literal()
		for _, q := range s.queues[r.Vhost] {
			if literal.In(q.Name) && !seen[q] && r.Selects(q) {
				seen[q], selected = true, append(selected, q)
			}
		}
	}
	return selected
}

// overflowFirst returns a write that makes queues refuse new messages before a
// change limits their length. A classic queue that gets both at once enforces
// the limit first, and drops what is over it.
func overflowFirst(c *Change) *Change {
	var prelude topology.Object
	switch {
	case c.After != nil && rule(c.After).Definition[topology.Overflow] != nil:
		prelude = topology.Clone(c.After)
		r := rule(prelude)
		r.Definition = r.Definition.Without(topology.MaxLength, topology.MaxLengthBytes)
	case c.Before != nil:
		// The limit is that of a policy which this change uncovers.
		prelude = topology.Clone(c.Before)
		r := rule(prelude)
		r.Definition = r.Definition.With(topology.Overflow, topology.RejectPublish)
	default:
		return nil
	}
	return &Change{Action: Update, ID: c.ID, Before: c.Before, After: prelude, Pause: true}
}

// risksOf returns the limits that would destroy messages which a queue may hold
// under its old settings. On ties it assumes the worst.
func risksOf(q *topology.Queue, before, after []topology.Settings) (risks []risk) {
	if slices.EqualFunc(before, after, func(a, b topology.Settings) bool { return topology.Equal(topology.Table(a), topology.Table(b)) }) {
		return nil
	}
	for _, key := range []string{topology.MaxLength, topology.MaxLengthBytes, topology.MaxAge, topology.Expires} {
		worst := risk{q, key, -1}
		for _, was := range before {
			for _, now := range after {
				if limit, ok := destructive(q, key, was, now); ok && (worst.limit < 0 || limit < worst.limit) {
					worst.limit = limit
				}
			}
		}
		if worst.limit >= 0 {
			risks = append(risks, worst)
		}
	}
	return risks
}

func destructive(q *topology.Queue, key string, was, now topology.Settings) (int64, bool) {
	limit, limited := now.Limit(key)
	old, wasLimited := was.Limit(key)
	tighter := !wasLimited || limit < old
	if !limited || key == topology.MaxAge || key == topology.Expires || q.Type == topology.Stream {
		return limit, limited && tighter
	}
	dropped, drops := was.DropsHead(q.Type), now.DropsHead(q.Type)
	// A queue that refused messages may be over its limit already.
	return limit, drops && (tighter || !dropped) || q.Type == topology.Classic && dropped && tighter
}
