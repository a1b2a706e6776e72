package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rmqtf/topology"
)

// queueJob is what a queue's replacement learns on its way.
type queueJob struct {
	old, hold *topology.Queue
	// own are the bindings that fed the old queue directly.
	own []*topology.Binding
	// consumed says that consumers have been seen on the old queue.
	consumed bool
	// largest is the size of the largest message returned so far.
	largest int64
	// unreturned is why messages have to stay in hold.
	unreturned error
}

// replaceQueues follows docs/replacement.md, step for step.
//
// An exchange uses its alternate exchange exactly when no binding matches, and a
// queue that is reached by two paths gets one copy. So the one binding from the
// gate to the queue is an atomic switch: with it traffic reaches the queue, and
// without it traffic collects in hold.
//
//	sources -> gate -> queue <- journal
//	            '-> spill -> hold
//
// No step counter is kept. Each step looks at what exists, so a later run can
// start from the top.
func (w *wave) replaceQueues(ctx context.Context) error {
	for _, j := range w.jobs {
		j.old = topology.Find[*topology.Queue](w.live, j.Old())
		j.hold = topology.Find[*topology.Queue](w.live, j.Temp(topology.Hold))
		if j.hold == nil && !j.swapped {
			j.hold = j.Hold(j.old.Type, w.policies.Effective(j.old)[0])
		}
	}
	return w.perform(ctx,
		[]step{
			{"write the journal", w.writeJournals},
			{"try the target", w.tryTargets},
			{"declare the gate and the holding queue", w.prepareHolds},
		},
		[]step{
			{"divert the bindings", w.divertQueues},
			{"empty the old queue", w.drain},
			{"prove it empty", w.prove},
			{"swap", w.swapQueues},
		},
		[]step{
			{"return the messages", w.refill},
			{"restore the bindings", w.restoreQueues},
			{"clean up", w.cleanUpQueues},
		})
}

// shield is the policy that keeps the vhost's own off the temporary objects. A
// catch-all TTL would empty hold.
func (w *wave) shield() *topology.Policy {
	return &topology.Policy{Rule: topology.Rule{
		Meta: topology.Meta{Vhost: w.vhost, Name: topology.ShieldName}, Pattern: `^rmqtf\.(hold|gate|spill|journal|lock)`,
		ApplyTo: "all", Priority: w.topPriority(), Definition: topology.Table{topology.Overflow: topology.RejectPublish},
	}}
}

func (w *wave) needsShield() bool {
	return w.snap.Broker.Role.Has(topology.Policymaker) && slices.ContainsFunc(w.jobs, func(j *job) bool {
		return j.hold != nil && w.policies.Selecting(topology.KindPolicy, j.hold) != nil ||
			w.policies.Selecting(topology.KindPolicy, j.fanout(topology.Gate)) != nil
	})
}

func (w *wave) prepareHolds(ctx context.Context) error {
	if w.needsShield() {
		if err := w.put(w.safe, w.shield()); err != nil {
			return err
		}
	}
	return w.forActive(ctx, w.Parallelism, func(j *job) error {
		spill := j.fanout(topology.Spill)
		gate := topology.NewFanout(j.Temp(topology.Gate), topology.Table{topology.AlternateExchange: spill.Name})
		gate.Internal = true
		if err := w.put(w.safe, j.hold, spill, topology.Bind(spill.ID(), j.hold.ID()), gate); err != nil || !j.Moves() {
			return err
		}
		return w.put(w.safe, j.Queue)
	})
}

// gateTo returns the binding that is the switch.
func (j *job) gateTo(queue topology.ID) *topology.Binding {
	b := topology.Bind(j.Temp(topology.Gate), queue)
	b.Handle = "~"
	return b
}

func (w *wave) divertQueues(ctx context.Context) error {
	err := w.forActive(ctx, w.Parallelism, func(j *job) (err error) {
		if j.own, err = foreign(w.broker.BindingsInto(ctx, j.Old())); err != nil || len(j.own) == 0 {
			return err
		}
		if err := w.put(w.safe, j.gateTo(j.Old())); err != nil {
			return err
		}
		// An original may go only once its copy is known to be there.
		return each(w.safe, w.Parallelism, redirect(j.own, j.Old(), j.Temp(topology.Gate)), func(b *topology.Binding) error { return w.put(w.safe, b) })
	})
	if err = cmp.Or(err, w.settle(ctx), w.locks.confirm()); err != nil {
		return err
	}
	err = w.forActive(ctx, w.Parallelism, func(j *job) error { return w.unbind(w.safe, j.own) })
	return cmp.Or(err, w.settle(ctx))
}

// movable reports whether the old queue's messages are taken along.
func (j *job) movable() bool { return !j.Idle && j.old.Type != topology.Stream }

// drain empties the old queues and closes their gates. Moving first and closing
// when the mover has caught up keeps the order. Consumers are left to finish the
// backlog themselves: a mover beside them would reorder most of it.
func (w *wave) drain(ctx context.Context) error {
	toHold := func(j *job) error {
		if !j.movable() {
			return nil
		}
		_, consumers, err := w.depth(ctx, j)
		if err != nil || consumers > 0 {
			return err
		}
		return w.catchUp(ctx, j, j.Old(), topology.Spill)
	}
	if err := w.count(ctx, w.active(), (*job).Old); err != nil {
		return err
	}
	if slices.ContainsFunc(w.active(), func(j *job) bool { return j.Fence }) {
		if err := cmp.Or(w.forActive(ctx, movers, toHold), context.Cause(ctx)); err != nil {
			return err
		}
		if err := w.raise(ctx); err != nil {
			return err
		}
	}
	err := w.forActive(ctx, movers, func(j *job) error {
		if err := toHold(j); err != nil {
			return err
		}
		if err := w.remove(w.safe, j.gateTo(j.Old())); err != nil {
			return err
		}
		return toHold(j)
	})
	if err = cmp.Or(err, w.settle(ctx)); err != nil {
		return err
	}
	return w.forActive(ctx, movers, func(j *job) error {
		if !j.movable() {
			return nil
		}
		return cmp.Or(w.awaitConsumers(ctx, j), toHold(j))
	})
}

// depth reads the old queue's live counts, and enforces consent to cancel its
// consumers. An auto-delete queue that has vanished is empty.
func (w *wave) depth(ctx context.Context, j *job) (ready, consumers int, err error) {
	ready, consumers, err = w.broker.Depth(ctx, j.Old())
	if errors.Is(err, topology.ErrNotFound) && w.absent(ctx, j.Old()) {
		return 0, 0, nil
	}
	if j.consumed = j.consumed || consumers > 0; consumers > 0 && !j.Cancel {
		err = fmt.Errorf("it has %s, and in-use is not allowed", topology.Count(consumers, "consumer"))
	}
	return ready, consumers, err
}

// awaitConsumers waits for as long as consumers keep shrinking the backlog.
func (w *wave) awaitConsumers(ctx context.Context, j *job) error {
	least, since := -1, time.Now()
	for {
		ready, consumers, err := w.depth(ctx, j)
		switch {
		case err != nil || ready == 0 || consumers == 0:
			return err
		case least < 0 || ready < least:
			least, since = ready, time.Now()
		case time.Since(since) > w.Stall:
			return fmt.Errorf("its consumers have left %s untouched for %s; stop them, or pass --fence to disconnect them", topology.Count(ready, "message"), w.Stall)
		}
		if err := sleep(ctx, w.Settle/5); err != nil {
			return err
		}
	}
}

func (w *wave) swapQueues(ctx context.Context) error {
	if err := w.locks.confirm(); err != nil {
		return err
	}
	return w.forActive(ctx, w.Parallelism, func(j *job) error {
		own, err := foreign(w.broker.BindingsInto(ctx, j.Old()))
		if err != nil || len(own) > 0 {
			return cmp.Or(err, errAgain)
		}
		// A queue that is still fed, with consent to the loss, is never empty.
		ifEmpty := !j.Lossy
		if j.movable() && !j.Moves() {
			err = w.broker.Swap(w.safe, j.old, j.Queue, ifEmpty)
		} else if err = w.broker.DeleteQueue(w.safe, j.old, ifEmpty, !j.Cancel); err == nil {
			err = w.put(w.safe, j.Queue)
		}

		// Whatever the answer was, what exists now decides.
		live, readErr := w.broker.Get(w.safe, j.Old())
		old, remains := live.(*topology.Queue)
		switch {
		case readErr != nil:
			j.stuck = readErr
			return cmp.Or(err, readErr)
		case !remains || j.Moves() && err == nil || !j.Moves() && matches(live, j.Queue):
			j.swapped = true
			return nil
		case err == nil || errors.Is(err, topology.ErrConflict):
			j.old = old
			return errAgain
		}
		return err
	})
}

// destination is the queue that the messages and bindings return to.
func (j *job) destination() topology.ID {
	if j.swapped {
		return j.Queue.ID()
	}
	return j.Old()
}

// refill returns the messages, and opens the gate when the mover has caught up.
// The gate opens even if some cannot be returned, so that traffic flows.
func (w *wave) refill(ctx context.Context) error {
	fromHold := func(j *job) {
		if j.hold != nil && !j.Idle && j.unreturned == nil {
			j.unreturned = w.emptyHold(ctx, j)
		}
	}
	holding := slices.DeleteFunc(w.unstuck(), func(j *job) bool { return j.hold == nil })
	_ = w.count(ctx, holding, func(j *job) topology.ID { return j.hold.ID() })
	err := w.forUnstuck(ctx, movers, func(j *job) error {
		if j.swapped {
			if err := w.put(ctx, j.Queue); err != nil {
				return err
			}
		}
		if err := w.bind(ctx, []*topology.Binding{topology.Bind(j.Temp(topology.Journal), j.destination())}); err != nil {
			return err
		}
		fromHold(j)
		if err := w.bind(ctx, []*topology.Binding{j.gateTo(j.destination())}); err != nil {
			return err
		}
		fromHold(j)
		return nil
	})
	if err = cmp.Or(err, w.lift(), w.settle(ctx)); err != nil {
		return err
	}
	return w.forUnstuck(ctx, movers, func(j *job) error {
		fromHold(j)
		return nil
	})
}

func (w *wave) restoreQueues(ctx context.Context) error {
	err := w.forUnstuck(ctx, w.Parallelism, func(j *job) error {
		gate := j.Temp(topology.Gate)
		diverted, err := w.broker.BindingsInto(ctx, gate)
		if err != nil {
			return err
		}
		return each(ctx, w.Parallelism, redirect(diverted, gate, j.destination()), func(b *topology.Binding) error { return w.put(ctx, b) })
	})
	if err = cmp.Or(err, w.settle(ctx)); err != nil {
		return err
	}
	// With spill gone first, a message that meets a half-deleted gate cannot
	// leave a second copy in hold.
	return w.forUnstuck(ctx, w.Parallelism, func(j *job) error {
		return cmp.Or(w.remove(ctx, j.fanout(topology.Spill), j.fanout(topology.Gate)), j.unreturned)
	})
}

func (w *wave) cleanUpQueues(ctx context.Context) error {
	if err := cmp.Or(w.proveHolds(ctx), w.locks.confirm()); err != nil {
		return err
	}
	err := w.forUnstuck(ctx, w.Parallelism, func(j *job) error {
		if j.hold == nil {
			return nil
		}
		return w.broker.DeleteQueue(ctx, j.hold, true, false)
	})
	if shield := w.shield(); err == nil && len(w.unstuck()) == len(w.jobs) && (w.needsShield() || w.live.Has(shield.ID())) {
		err = w.remove(ctx, shield)
	}
	if err != nil {
		return err
	}
	return w.forUnstuck(ctx, w.Parallelism, func(j *job) error { return w.remove(ctx, j.fanout(topology.Journal)) })
}
