package apply

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"rmqtf/topology"
)

// movers is how many queues of a wave are moved at once.
const movers = 8

// movement counts the messages of one step, for the reporter.
type movement struct{ done, total atomic.Int64 }

// count starts the tally of a step with what the jobs' queues hold.
func (w *wave) count(ctx context.Context, jobs []*job, queue func(*job) topology.ID) error {
	w.moved.done.Store(0)
	w.moved.total.Store(0)
	return each(ctx, w.Parallelism, jobs, func(j *job) error {
		if !j.Idle {
			ready, _, _ := w.broker.Depth(ctx, queue(j))
			w.moved.total.Add(int64(ready))
		}
		return nil
	})
}

// catchUp moves a queue's messages until it has caught up with the publishers,
// or finds that it cannot.
func (w *wave) catchUp(ctx context.Context, j *job, from topology.ID, through topology.Part) error {
	return w.moveWithin(ctx, j, from, through, &room{messages: math.MaxInt64, bytes: math.MaxInt64})
}

func (w *wave) moveWithin(ctx context.Context, j *job, from topology.ID, through topology.Part, space *room) error {
	const caughtUp = 8
	admit := func(size int) bool {
		if !space.take(size) {
			return false
		}
		if done := w.moved.done.Add(1); done%256 == 0 || done == w.moved.total.Load() {
			w.Reporter.Progress(int(done), int(max(done, w.moved.total.Load())), "message")
		}
		return true
	}
	for previous := math.MaxInt; ; {
		// Only a full destination may cost messages, and hold is never full.
		moved, err := w.broker.Move(ctx, from, j.Temp(through), j.Lossy && through == topology.Journal, admit)
		if errors.Is(err, topology.ErrNotFound) && w.absent(ctx, from) {
			return nil
		}
		if err != nil || moved <= caughtUp || moved >= previous || space.full {
			return err
		}
		previous = moved
	}
}

// room is what a queue can still take before it drops its oldest messages.
type room struct {
	messages, bytes int64
	largest         int64
	full            bool
}

func (r *room) take(size int) bool {
	r.largest = max(r.largest, int64(size))
	if r.full = r.messages < 1 || r.bytes < int64(size); !r.full {
		r.messages, r.bytes = r.messages-1, r.bytes-int64(size)
	}
	return !r.full
}

// capacity returns the length limits of a job's new queue.
func (w *wave) capacity(j *job) room {
	r := room{messages: math.MaxInt64, bytes: math.MaxInt64}
	for _, s := range w.policies.Effective(j.Queue) {
		if limit, ok := s.Limit(topology.MaxLength); ok && !j.Lossy {
			r.messages = min(r.messages, limit)
		}
		if limit, ok := s.Limit(topology.MaxLengthBytes); ok && !j.Lossy {
			r.bytes = min(r.bytes, limit)
		}
	}
	return r
}

// emptyHold returns hold's messages. A new queue with a length limit confirms
// what it then drops, so it is fed only as fast as consumers make room.
func (w *wave) emptyHold(ctx context.Context, j *job) error {
	limits := w.capacity(j)
	if !j.swapped || limits.messages == math.MaxInt64 && limits.bytes == math.MaxInt64 {
		return w.catchUp(ctx, j, j.hold.ID(), topology.Journal)
	}
	for since := time.Now(); ; {
		queued, _, err := w.broker.Depth(ctx, j.Queue.ID())
		if err != nil {
			return err
		}
		// The live count has no sizes, so each message counts as the largest seen.
		space := room{messages: limits.messages - int64(queued), bytes: limits.bytes - int64(queued)*j.largest, largest: j.largest}
		before := space.messages
		err = w.moveWithin(ctx, j, j.hold.ID(), topology.Journal, &space)
		if j.largest = space.largest; err != nil || !space.full {
			return err
		}
		if space.messages < before {
			since = time.Now()
		} else if time.Since(since) > w.Stall {
			return fmt.Errorf("the new queue is at its length limit, so messages wait in %q; let consumers make room", j.hold.Name)
		}
		// Consumers cannot make room from behind a fence.
		if err := errors.Join(w.lift(), sleep(ctx, w.Settle)); err != nil {
			return err
		}
	}
}
