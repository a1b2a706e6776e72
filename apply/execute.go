package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"rmqtf/plan"
	"rmqtf/topology"
)

// each calls f for the items, up to limit at a time. After an error, or once
// ctx ends, it starts no more and waits for those under way.
func each[T any](ctx context.Context, limit int, items []T, f func(T) error) error {
	var next atomic.Int64
	var failed atomic.Bool
	errs := make([]error, min(limit, len(items)))
	var workers sync.WaitGroup
	for w := range errs {
		workers.Go(func() {
			for !failed.Load() && ctx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= len(items) {
					return
				}
				if errs[w] = f(items[i]); errs[w] != nil {
					failed.Store(true)
				}
			}
		})
	}
	workers.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	if int(next.Load()) < len(items) {
		return context.Cause(ctx)
	}
	return nil
}

// converge carries out the plan and reads the broker back. What is approved and
// still to do gets another round: a node of a cluster may lag, and a binding's
// handle changes when a replacement copies it.
func (r *run) converge(ctx context.Context) error {
	const rounds = 3
	approved := r.plan
	for round := 1; len(r.plan.Changes) > 0; round++ {
		if err := r.execute(ctx); err != nil {
			return err
		}
		if r.spotCheck(ctx) {
			return nil
		}
		if err := r.verify(ctx); err != nil || len(r.plan.Changes) == 0 {
			return err
		}
		if r.plan.Failed() || r.plan.Blocked() {
			return ErrRefused
		}
		if foreign := approved.Document().Unreviewed(r.plan); len(foreign) > 0 {
			return fmt.Errorf("the changes were made, but something else has changed the %s meanwhile; run rmqtf plan", foreign[0].ID)
		}
		for _, c := range r.plan.Changes {
			delete(r.done, outcome{c.ID, c.Action})
		}
		if round == rounds {
			return fmt.Errorf("the broker accepted the change to the %s, but does not hold it; a client may be undoing it", r.plan.Changes[0].ID)
		}
	}
	return nil
}

// verify plans again, and gives a cluster a moment before it trusts a difference.
func (r *run) verify(ctx context.Context) error {
	for patience := min(len(r.snap.Broker.Nodes)-1, 2); ; patience-- {
		if err := r.reread(ctx); err != nil {
			return fmt.Errorf("reading the changes back: %w", err)
		}
		if err := r.replan(ctx); err != nil || len(r.plan.Changes) == 0 || patience <= 0 {
			return err
		}
		if err := sleep(ctx, r.Settle/2); err != nil {
			return err
		}
	}
}

// spotCheck reads a few new objects back one by one, which on a large broker is
// much cheaper than a listing. It reports whether that proves the apply.
func (r *run) spotCheck(ctx context.Context) bool {
	const few = 32
	errDiffers := errors.New("differs")
	return len(r.plan.Changes) <= few && nil == each(ctx, r.Parallelism, r.plan.Changes, func(c *plan.Change) error {
		if b, ok := c.After.(*topology.Binding); ok && c.Action == plan.Create {
			live, _ := r.broker.BindingsInto(ctx, b.To())
			if slices.ContainsFunc(live, func(l *topology.Binding) bool { return l.ID() == c.ID }) {
				return nil
			}
		} else if c.Action == plan.Create && c.ID.Kind.Info().Immutable {
			if live, _ := r.broker.Get(ctx, c.ID); matches(live, c.After) {
				return nil
			}
		}
		return errDiffers
	})
}

// matches reports whether a live object, which may be nil, is as wanted.
func matches(live, want topology.Object) bool {
	return live != nil && len(topology.Diff(want.ID().Kind.Info(), live, topology.Resolve(want, live))) == 0
}

func (r *run) execute(ctx context.Context) error {
	// An unreachable AMQP port should show before the first write.
	for _, c := range r.plan.Changes {
		if c.Replacement != nil && c.Replacement.Queue != nil && !c.Replacement.Idle {
			if err := r.broker.Connect(ctx, c.ID.Vhost); err != nil {
				return err
			}
		}
	}
	for _, stage := range r.plan.Stages {
		if err := r.stage(ctx, stage); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) stage(ctx context.Context, stage plan.Stage) error {
	switch stage.Method {
	case plan.InOrder:
		return each(ctx, r.Parallelism, byVhost(stage.Changes), func(steps []*plan.Change) error { return r.inOrder(ctx, steps) })
	case plan.SwapExchanges, plan.SwapQueues:
		if err := r.guard(ctx, stage.Changes, 0); err != nil {
			return err
		}
		return r.replace(ctx, stage.Changes)
	case plan.ProveAndDelete:
		return r.proveAndDelete(ctx, stage.Changes)
	case plan.Concurrently:
	}
	if stage.Changes[0].Action == plan.Delete {
		if err := r.locks.confirm(); err != nil {
			return err
		}
	}
	return each(ctx, r.Parallelism, stage.Changes, r.write)
}

// write sees a request through even if the run is interrupted, so that the
// result can say what was done.
func (r *run) write(c *plan.Change) (err error) {
	r.markWritten()
	if c.Action == plan.Delete {
		err = r.broker.Delete(r.safe, c.Before)
	} else {
		err = r.broker.Put(r.safe, c.After, c.Before)
	}
	if err == nil && !c.Pause {
		r.markDone(c)
	}
	return err
}

func (r *run) markWritten() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wrote = true
}

// inOrder makes the steps one by one. One reading of activity serves those that
// follow it within a moment.
func (r *run) inOrder(ctx context.Context, steps []*plan.Change) error {
	var guarded time.Time
	for i, step := range steps {
		if time.Since(guarded) > sampleEvery {
			if err := r.guard(ctx, steps[i:], 0); err != nil {
				return err
			}
			guarded = time.Now()
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := r.write(step); err != nil {
			return err
		}
		// A queue reads its policy when it gets round to the notice, and must
		// not find the next write already there.
		if step.Pause {
			if err := sleep(ctx, 2*r.Settle); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) put(ctx context.Context, objects ...topology.Object) error {
	for _, o := range objects {
		if err := r.broker.Put(ctx, o, nil); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) remove(ctx context.Context, objects ...topology.Object) error {
	for _, o := range objects {
		if err := r.broker.Delete(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// bind creates bindings. One whose other end has gone needs none.
func (r *run) bind(ctx context.Context, bindings []*topology.Binding) error {
	return each(ctx, r.Parallelism, bindings, func(b *topology.Binding) error {
		if err := r.put(ctx, b); !errors.Is(err, topology.ErrNotFound) {
			return err
		}
		return nil
	})
}

func (r *run) unbind(ctx context.Context, bindings []*topology.Binding) error {
	return each(ctx, r.Parallelism, bindings, func(b *topology.Binding) error { return r.remove(ctx, b) })
}
