package broker

import (
	"context"
	"sync"
	"time"
)

// slowWrite is how long a write may take before the broker counts as strained.
const slowWrite = 500 * time.Millisecond

// pace limits the writes in flight. The limit halves when the broker is slow or
// says that it is overloaded, and creeps back up, as TCP's window does.
type pace struct {
	mu       sync.Mutex
	room     *sync.Cond
	limit    float64
	inFlight int
	// eased is when the limit last fell; only later writes can lower it again.
	eased time.Time
}

const unpaced = 1 << 10

func newPace() *pace {
	p := &pace{limit: unpaced}
	p.room = sync.NewCond(&p.mu)
	return p
}

// enter waits for room, and returns the function that gives it back.
func (p *pace) enter(ctx context.Context) (done func(overloaded bool), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// There is always a write in flight to wake a waiter.
	for p.inFlight >= int(p.limit) {
		p.room.Wait()
	}
	if err := ctx.Err(); err != nil {
		p.room.Signal()
		return nil, err
	}
	p.inFlight++
	started := time.Now()
	return func(overloaded bool) { p.leave(started, overloaded || time.Since(started) > slowWrite) }, nil
}

func (p *pace) leave(started time.Time, strained bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !strained:
		p.limit = min(p.limit+1/p.limit, unpaced)
	case started.After(p.eased):
		p.limit, p.eased = max(1, min(p.limit, float64(p.inFlight))/2), time.Now()
	}
	p.inFlight--
	p.room.Broadcast()
}
