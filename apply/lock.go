package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"rmqtf/topology"
)

const (
	// lease is how long a lock outlives a run that was killed.
	lease = 10 * time.Second
	// lockWait is how long a run waits for another.
	lockWait = 30 * time.Minute
	ownerKey = "rmqtf-owner"
)

// locks are the vhost locks of one run.
//
// A lock is a classic queue. Its x-expires is the lease, and its
// x-max-length-bytes a random token: the broker compares that, so declaring the
// queue creates it for one run, renews it for the same run, and fails for others.
type locks struct {
	run   *run
	token int64
	// interrupt stops the run in good order, and abandon at once.
	interrupt, abandon context.CancelCauseFunc

	mu sync.Mutex
	// held maps a vhost to false where the run does without the lock.
	held     map[string]bool
	renewing sync.WaitGroup
	released chan struct{}
}

func newLocks(r *run, interrupt, abandon context.CancelCauseFunc) *locks {
	l := &locks{
		run: r, interrupt: interrupt, abandon: abandon, held: map[string]bool{}, released: make(chan struct{}),
		token: 1<<50 + rand.Int64N(1<<50), //nolint:gosec // It has to be unique, not secret.
	}
	l.renewing.Go(func() {
		for {
			select {
			case <-l.released:
				return
			case <-time.After(lease / 5):
				_ = l.confirm()
			}
		}
	})
	return l
}

func (l *locks) queue(vhost string) *topology.Queue {
	return &topology.Queue{
		Meta: topology.Meta{Vhost: vhost, Name: topology.LockName}, Type: topology.Classic, Durable: true,
		Arguments: topology.Table{"x-expires": lease.Milliseconds(), "x-max-length-bytes": l.token, ownerKey: l.run.Owner},
	}
}

// acquire takes the locks that the run lacks, and reports whether there were
// any. Runs take them in the same order, so that they cannot deadlock.
func (l *locks) acquire(ctx context.Context, vhosts []string) (taken bool, err error) {
	for _, vhost := range vhosts {
		l.mu.Lock()
		_, settled := l.held[vhost]
		l.mu.Unlock()
		if settled {
			continue
		}
		held, err := l.await(ctx, vhost)
		if err != nil {
			return taken, err
		}
		l.mu.Lock()
		l.held[vhost], taken = held, true
		l.mu.Unlock()
	}
	return taken, nil
}

func (l *locks) await(ctx context.Context, vhost string) (held bool, err error) {
	q := l.queue(vhost)
	for started, told := time.Now(), ""; ; {
		live, err := l.run.broker.Get(ctx, q.ID())
		if err != nil {
			return false, err
		}
		if rival, ok := live.(*topology.Queue); ok {
			owner := topology.Format(rival.Arguments[ownerKey])
			if time.Since(started) > lockWait {
				return false, fmt.Errorf("the vhost %q is still locked by %s after %s; try again when that run has ended", vhost, owner, lockWait)
			}
			if owner != told {
				l.run.Reporter.Step(fmt.Sprintf("Waiting for the lock on vhost %q, held by %s", vhost, owner))
			}
			told = owner
		} else {
			switch _, err := l.run.broker.Claim(l.run.safe, q); {
			case err == nil:
				return true, nil
			case errors.Is(err, topology.ErrDenied), errors.Is(err, topology.ErrNotFound):
				// The vhost is full, or the user may not declare the lock. A
				// replacement would fail likewise, but a deletion must be
				// possible, and nobody holds the lock now.
				return false, nil
			case !errors.Is(err, topology.ErrConflict):
				return false, fmt.Errorf("locking the vhost %q: %w", vhost, err)
			}
		}
		if err := sleep(ctx, lease/40); err != nil {
			return false, err
		}
	}
}

func (l *locks) holds(vhost string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[vhost]
}

func (l *locks) vhosts() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.held)), func(vhost string) bool { return !l.held[vhost] })
}

// confirm renews every lease. It is called before each destructive step.
func (l *locks) confirm() error {
	return each(l.run.safe, l.run.Parallelism, l.vhosts(), func(vhost string) error {
		created, err := l.run.broker.Claim(l.run.safe, l.queue(vhost))
		switch {
		case !l.holds(vhost):
			return nil
		case created:
			err = fmt.Errorf("the lock on vhost %q expired, so another run may have changed it; run apply again", vhost)
			l.interrupt(err)
		case errors.Is(err, topology.ErrConflict):
			err = fmt.Errorf("another run has taken the lock on vhost %q, and will finish the work", vhost)
			l.forget(vhost)
			l.interrupt(err)
			l.abandon(err)
		}
		return err
	})
}

// forget stops renewing a lock that is lost, or that goes with its vhost.
func (l *locks) forget(vhost string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[vhost] = false
}

// release gives up the locks that are still the run's. One that it cannot give
// up expires.
func (l *locks) release() {
	close(l.released)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.run.safe), lease/2)
	defer cancel()
	defer context.AfterFunc(ctx, func() { l.abandon(nil) })()
	l.renewing.Wait()
	_ = each(ctx, l.run.Parallelism, l.vhosts(), func(vhost string) error {
		if _, err := l.run.broker.Claim(ctx, l.queue(vhost)); err == nil {
			_ = l.run.remove(ctx, l.queue(vhost))
		}
		return nil
	})
}
