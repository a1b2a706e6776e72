// Package apply carries out a plan. It proves each of the plan's guards again,
// on fresh facts, at the step that the guard is for.
package apply

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"rmqtf/plan"
	"rmqtf/topology"
)

const (
	// DefaultParallelism is how many writes are in flight; see docs/performance.md.
	DefaultParallelism = 16
	// DefaultStatsAge suits a broker that gathers statistics every five seconds.
	DefaultStatsAge = 15 * time.Second
)

// Options configure a run.
type Options struct {
	plan.Options
	Timing
	Parallelism int
	// Owner tells other runs who holds a lock.
	Owner string
	// Approve is given each plan that is about to be carried out, and stops the
	// run with an error. It is called again if the plan changes meanwhile.
	Approve  func(*plan.Plan) error
	Reporter Reporter
}

// Timing holds the assumptions about time. Zero values take the defaults.
type Timing struct {
	// Settle is how long a message that is being routed may take to land.
	Settle time.Duration
	// StatsAge is the greatest age of a quorum queue's statistics.
	StatsAge time.Duration
	// Stall is how long consumers may make no progress on a backlog.
	Stall time.Duration
}

// Result says what a run did.
type Result struct {
	// Plan is the last one made. Its findings say why a run was refused.
	Plan *plan.Plan
	// Done and NotDone split the approved changes.
	Done, NotDone []*plan.Change
	// Wrote says that a managed object may have changed.
	Wrote bool
}

// ErrRefused says that the plan has an error, or a blocker that is not allowed.
var ErrRefused = errors.New("the plan cannot be applied")

// BlockedError holds blockers that appeared during a run.
type BlockedError struct{ Findings topology.Findings }

func (e *BlockedError) Error() string {
	f := e.Findings[0]
	return "a guard failed on fresh facts: " + string(f.Code) + ": " + f.ID.String()
}

// run is the state of one Run.
type run struct {
	Options
	broker Broker
	cfg    *topology.Config
	locks  *locks
	// safe outlives an interrupt, for undoing or finishing what has begun. It
	// ends only if another run takes over a lock.
	safe context.Context //nolint:containedctx // It belongs to the run, not to a call.

	began time.Time
	snap  *topology.Snapshot
	plan  *plan.Plan

	mu       sync.Mutex
	approved []*plan.Change
	done     map[outcome]bool
	wrote    bool
}

type outcome struct {
	id     topology.ID
	action plan.Action
}

// Run plans from a snapshot, asks for approval, applies and verifies. When ctx
// ends it finishes or undoes the step at hand, and starts no other.
func Run(ctx context.Context, b Broker, cfg *topology.Config, snap *topology.Snapshot, o Options) (*Result, error) {
	o.Applying = true
	o.Parallelism = cmp.Or(o.Parallelism, DefaultParallelism)
	o.StatsAge, o.Stall = cmp.Or(o.StatsAge, DefaultStatsAge), cmp.Or(o.Stall, 30*time.Second)
	if o.Settle == 0 {
		// In a cluster, a change of bindings also has to reach the other nodes.
		if o.Settle = 2 * time.Second; len(snap.Broker.Nodes) == 1 {
			o.Settle = 500 * time.Millisecond
		}
	}
	r := &run{Options: o, broker: b, cfg: cfg, snap: snap, began: time.Now(), done: map[outcome]bool{}}

	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	safe, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)
	r.safe = safe
	r.locks = newLocks(r, interrupt, abandon)
	defer r.locks.release()

	err := r.agree(ctx)
	if err == nil {
		err = r.converge(ctx)
	}
	result := &Result{Plan: r.plan, Wrote: r.wrote}
	for _, c := range r.approved {
		if r.done[outcome{c.ID, c.Action}] {
			result.Done = append(result.Done, c)
		} else {
			result.NotDone = append(result.NotDone, c)
		}
	}
	return result, err
}

// agree finishes what earlier runs left, and arrives at a plan that is approved,
// and was made under the locks that it needs.
func (r *run) agree(ctx context.Context) error {
	const staleAfter = 5 * time.Second
	var consented *plan.Plan
	for {
		if err := r.replan(ctx); err != nil {
			return err
		}
		p := r.plan
		unfinished := p.Unfinished()
		if len(unfinished) > 0 {
			// Nothing in the files may stand in the way of this.
			p = &plan.Plan{Broker: p.Broker, Changes: unfinished}
		} else if p.Failed() || p.Blocked() {
			return ErrRefused
		}
		asked := time.Now()
		if consented == nil || len(consented.Document().Unreviewed(p)) > 0 || len(unfinished) != len(consented.Unfinished()) {
			if err := r.Approve(p); err != nil {
				return err
			}
			consented = p
		}

		taken, err := r.locks.acquire(ctx, p.Locks())
		switch {
		case err != nil:
			return err
		case taken, len(p.Changes) > 0 && time.Since(asked) > staleAfter:
			// The broker may have changed while the run waited.
		case len(unfinished) == 0:
			r.approved = append(r.approved, p.Changes...)
			return nil
		default:
			r.approved = append(r.approved, unfinished...)
			if err := r.resume(ctx, unfinished); err != nil {
				return err
			}
		}
		if err := r.reread(ctx); err != nil {
			return err
		}
	}
}

func (r *run) reread(ctx context.Context) (err error) {
	r.snap, err = r.broker.Read(ctx, r.cfg.Reach())
	return err
}

// markDone records changes as made, with those that the broker makes along.
func (r *run) markDone(changes ...*plan.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range changes {
		r.done[outcome{c.ID, c.Action}] = true
		for _, along := range c.Covers {
			r.done[outcome{along.ID, along.Action}] = true
		}
	}
	if total := len(r.approved); total > 0 {
		r.Reporter.Progress(min(len(r.done), total), total, "change")
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
