package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rmqtf/topology"
)

var (
	errDefaultExchange = errors.New("messages reach it through the default exchange; pass --fence to lock their publishers out meanwhile")
	errDisturbed       = errors.New("it is no longer idle, as it was when planned; run apply again")
)

// watch samples a vhost's activity until judge has settled every job.
func (w *wave) watch(ctx context.Context, jobs []*job, judge func(j *job, a *topology.Activity, elapsed time.Duration) (settled bool)) error {
	for started := time.Now(); len(jobs) > 0; {
		elapsed := time.Since(started)
		a, err := w.broker.Activity(ctx, w.vhost)
		if err != nil {
			return err
		}
		if jobs = slices.DeleteFunc(jobs, func(j *job) bool { return judge(j, a, elapsed) }); len(jobs) > 0 {
			if err := sleep(ctx, min(sampleEvery, w.StatsAge/4)); err != nil {
				return err
			}
		}
	}
	return nil
}

// absent reports whether a queue is known not to exist. That a listing lacks it
// does not show that: a node that is starting lists none.
func (w *wave) absent(ctx context.Context, id topology.ID) bool {
	live, err := w.broker.Get(ctx, id)
	return live == nil && err == nil
}

// age returns how old the count of a queue's messages may be.
func (w *wave) age(q *topology.Queue) time.Duration {
	if q.Type == topology.Quorum {
		return w.StatsAge
	}
	return 0
}

// prove shows that the old queues are empty, unacknowledged messages included,
// and that nothing arrives in them now that their gates are closed.
//
// Whatever does arrive has come through the default exchange. In a queue without
// consumers it stays, and is seen at once. With consumers only a counter shows
// it, and counters lag, so they are watched for one window, or for two if the
// default exchange is busy with some queue or other.
func (w *wave) prove(ctx context.Context) error {
	var first, baseline *topology.Activity
	var baselineAt time.Duration
	exposed := false
	// Jobs wait for one another, and are watched until the last is proven.
	proven := map[*job]bool{}
	return w.watch(ctx, w.active(), func(j *job, a *topology.Activity, elapsed time.Duration) bool {
		if first == nil {
			first = a
		}
		if baseline == nil && elapsed >= w.StatsAge {
			baseline, baselineAt = a, elapsed
		}
		exposed = exposed || !w.fence.raised() && (!a.Clients.None() || a.Passing)

		need := w.age(j.old)
		if exposed && j.movable() {
			need = w.StatsAge
			if j.consumed && baseline != nil && (!a.DefaultExchange.Known || a.DefaultExchange != first.DefaultExchange) {
				need += baselineAt
				if a.Queues[j.From].Published != baseline.Queues[j.From].Published {
					j.err = errDefaultExchange
				}
			}
		}
		empty := false
		if j.err == nil {
			empty, j.err = w.examine(ctx, j, a, elapsed > need+w.Stall)
		}
		proven[j] = empty && elapsed >= need
		return j.err != nil || !slices.ContainsFunc(w.jobs, func(other *job) bool { return !other.swapped && other.err == nil && !proven[other] })
	})
}

// examine reports whether one sample shows an old queue as empty.
func (w *wave) examine(ctx context.Context, j *job, a *topology.Activity, overdue bool) (bool, error) {
	usage, listed := a.Queues[j.From]
	switch {
	case j.old.Type == topology.Stream || !listed && w.absent(ctx, j.Old()):
		return true, nil
	case j.Idle && !j.Lossy && (usage.Messages.N > 0 || !a.Clients.None() || a.Queues[j.hold.Name].Messages.N > 0):
		return false, errDisturbed
	case !j.Idle:
		ready, consumers, err := w.depth(ctx, j)
		switch {
		case err != nil:
			return false, err
		case ready > 0 && !j.consumed && !w.fence.raised() && !j.Lossy:
			return false, errDefaultExchange
		case ready > 0 && consumers == 0:
			// A consumer has left, and given back what it held.
			if err := w.catchUp(ctx, j, j.Old(), topology.Spill); err != nil {
				return false, err
			}
		}
		if held := a.Queues[j.hold.Name].Messages.N; held > w.capacity(j).messages {
			return false, fmt.Errorf("its backlog has grown to %s, more than the new queue's max-length", topology.Count(held, "message"))
		}
	}
	switch {
	case usage.Messages.None(), j.Lossy && (overdue || j.Idle || !a.Statistics && !usage.Messages.Known):
		return true, nil
	case overdue:
		return false, fmt.Errorf("it still holds %s, which its consumers have not acknowledged", usage.Messages.Of("message"))
	}
	return false, nil
}

// proveHolds shows that nothing is left in the holding queues, and returns what
// is. A killed mover's messages come back once the broker misses its connection.
func (w *wave) proveHolds(ctx context.Context) error {
	jobs := slices.DeleteFunc(w.unstuck(), func(j *job) bool { return j.hold == nil })
	return w.watch(ctx, jobs, func(j *job, a *topology.Activity, elapsed time.Duration) bool {
		usage, listed := a.Queues[j.hold.Name]
		left := usage.Messages
		if !a.Statistics && !left.Known && listed {
			// Only the mover consumes from hold, so the ready count will do.
			ready, consumers, err := w.broker.Depth(ctx, j.hold.ID())
			left = topology.Amount{N: int64(ready + consumers), Known: err == nil}
		}
		switch {
		case !listed && w.absent(ctx, j.hold.ID()), left.None() && elapsed >= w.age(j.hold):
			return true
		case elapsed > w.age(j.hold)+w.Stall:
			j.stuck = fmt.Errorf("%q still holds %s", j.hold.Name, left.Of("message"))
		case left.N > 0:
			j.stuck = w.emptyHold(ctx, j)
		}
		return j.stuck != nil
	})
}
