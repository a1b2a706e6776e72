package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"rmqtf/topology"
)

// fence keeps a vhost's clients out, by a connection limit of zero. The limit
// that it replaces is recorded on the broker first, for a run that is killed.
type fence struct {
	mu sync.Mutex
	up bool
}

func (f *fence) raised() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.up
}

// raise puts the fence up, and closes connections until none is left.
func (w *wave) raise(ctx context.Context) error {
	if w.fence.raised() {
		return nil
	}
	if slices.ContainsFunc(w.jobs, func(j *job) bool { return !j.Idle }) {
		if err := w.broker.Connect(ctx, w.vhost); err != nil {
			return err
		}
	}
	err := w.until(ctx, "rmqtf cannot tell its own connection from those of clients; set RABBITMQ_AMQP_URL to a node, not a proxy",
		func() (bool, error) { return w.broker.Identified(ctx, w.vhost) })
	if err != nil {
		return err
	}

	w.Reporter.Step(fmt.Sprintf("Raising the fence: vhost %q takes no clients", w.vhost))
	v := topology.Find[*topology.Vhost](w.live, topology.VhostID(w.vhost))
	w.fence.mu.Lock()
	w.fence.up = true
	if err = w.put(w.safe, topology.FenceMarker(v)); err == nil {
		err = w.broker.Put(w.safe, v.Fenced(), v)
	}
	w.fence.mu.Unlock()
	if err != nil {
		return err
	}
	// A client that was let in just before may take a moment to be listed.
	var empty time.Time
	return w.until(ctx, "some connections do not close", func() (bool, error) {
		closed, err := w.broker.Evict(ctx, w.vhost)
		if closed > 0 || empty.IsZero() {
			empty = time.Now()
		}
		return time.Since(empty) >= w.Settle, err
	})
}

// until polls for a condition, and fails with a reason if it stalls.
func (w *wave) until(ctx context.Context, reason string, condition func() (bool, error)) error {
	for started := time.Now(); time.Since(started) < w.Stall+w.StatsAge; {
		if met, err := condition(); met || err != nil {
			return err
		}
		if err := sleep(ctx, w.Settle/5); err != nil {
			return err
		}
	}
	return errors.New(reason)
}

// lift takes the wave's fence down, if it is up.
func (w *wave) lift() error {
	w.fence.mu.Lock()
	defer w.fence.mu.Unlock()
	if !w.fence.up {
		return nil
	}
	if err := w.liftFence(w.vhost); err != nil {
		return fmt.Errorf("the vhost %q is still closed to clients, until the next apply: %w", w.vhost, err)
	}
	w.fence.up = false
	return nil
}

// liftFence restores the limit that a vhost's marker records.
func (r *run) liftFence(vhost string) error {
	live, err := r.broker.Get(r.safe, topology.ExchangeID(vhost, topology.FenceName))
	marker, ok := live.(*topology.Exchange)
	if !ok {
		return err
	}
	r.Reporter.Step(fmt.Sprintf("Lifting the fence: vhost %q takes clients again", vhost))
	fenced := (&topology.Vhost{Name: vhost}).Fenced()
	if err := r.broker.Put(r.safe, fenced.Unfenced(marker), fenced); err != nil {
		return err
	}
	return r.remove(r.safe, marker)
}
