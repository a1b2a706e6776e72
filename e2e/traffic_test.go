package e2e

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// traffic is a numbered, confirming publisher and the accounting of what
// arrives. Its clients reconnect, as those of a careful application do.
type traffic struct {
	t     testing.TB
	node  *node
	vhost string

	publishing, consuming         sync.WaitGroup
	stopPublishing, stopConsuming context.CancelFunc

	mu        sync.Mutex
	next      int
	confirmed map[int]bool
	received  map[int]int
	// late counts messages that came after one with a higher number.
	highest, late int
	failures      int
}

func newTraffic(t testing.TB, n *node, vhost string) *traffic {
	tr := &traffic{t: t, node: n, vhost: vhost, confirmed: map[int]bool{}, received: map[int]int{}, stopPublishing: func() {}, stopConsuming: func() {}}
	t.Cleanup(tr.stop)
	return tr
}

func (tr *traffic) stop() {
	tr.stopPublishing()
	tr.publishing.Wait()
	tr.stopConsuming()
	tr.consuming.Wait()
}

// reconnecting calls session with a new channel whenever the last one fails.
func (tr *traffic) reconnecting(ctx context.Context, session func(*amqp.Channel)) {
	for ctx.Err() == nil {
		if conn, err := tr.node.dial(tr.vhost); err == nil {
			for !conn.IsClosed() && ctx.Err() == nil {
				if ch, err := conn.Channel(); err == nil {
					session(ch)
					_ = ch.Close()
				}
				time.Sleep(20 * time.Millisecond)
			}
			_ = conn.Close()
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// burst publishes messages, and reports whether all were confirmed.
func (tr *traffic) burst(ch *amqp.Channel, exchange, key string, count int) bool {
	first, ok := tr.next, true
	var confirms []*amqp.DeferredConfirmation
	for range count {
		m := amqp.Publishing{MessageId: strconv.Itoa(tr.next), DeliveryMode: amqp.Persistent, Body: make([]byte, 256)}
		tr.next++
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
		if ok = err == nil; !ok {
			break
		}
		confirms = append(confirms, confirm)
	}
	for i, confirm := range confirms {
		// A quorum queue that is deleted with a publish in flight never answers.
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		acked, _ := confirm.WaitContext(ctx)
		cancel()
		tr.mu.Lock()
		if ok = ok && acked; acked {
			tr.confirmed[first+i] = true
		} else {
			tr.failures++
		}
		tr.mu.Unlock()
	}
	return ok
}

// publish sends a backlog, and then goes on at about 200 messages a second.
func (tr *traffic) publish(exchange, key string, backlog int) *traffic {
	c := tr.node.connect(tr.t, tr.vhost)
	if !tr.burst(c.Channel, exchange, key, backlog) {
		tr.t.Fatalf("the backlog was refused")
	}
	c.leave()
	var ctx context.Context
	ctx, tr.stopPublishing = context.WithCancel(context.Background())
	tr.publishing.Go(func() {
		tr.reconnecting(ctx, func(ch *amqp.Channel) {
			_ = ch.Confirm(false)
			for ctx.Err() == nil && tr.burst(ch, exchange, key, 2) {
				time.Sleep(8 * time.Millisecond)
			}
		})
	})
	eventually(tr.t, "the publisher runs", func() bool { return tr.count() > backlog })
	return tr
}

func (tr *traffic) count() int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return len(tr.confirmed)
}

// consume subscribes to the first of the queues that exists, and again when it
// is cancelled. It calls prepare, if given, before each time.
func (tr *traffic) consume(prepare func(*amqp.Channel) error, queues ...string) *traffic {
	var ctx context.Context
	ctx, tr.stopConsuming = context.WithCancel(context.Background())
	subscribed := make(chan struct{})
	started := sync.OnceFunc(func() { close(subscribed) })
	turn := 0
	tr.consuming.Go(func() {
		tr.reconnecting(ctx, func(ch *amqp.Channel) {
			if prepare != nil && prepare(ch) != nil {
				return
			}
			_ = ch.Qos(50, 0, false)
			deliveries, err := ch.ConsumeWithContext(ctx, queues[turn], "", false, false, false, false, nil)
			if err != nil {
				turn = (turn + 1) % len(queues)
				return
			}
			started()
			for d := range deliveries {
				tr.record(d)
				_ = d.Ack(false)
			}
		})
	})
	<-subscribed
	return tr
}

func (tr *traffic) record(d amqp.Delivery) {
	n, _ := strconv.Atoi(d.MessageId)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.received[n]++; n < tr.highest && tr.received[n] == 1 {
		tr.late++
	}
	tr.highest = max(tr.highest, n)
}

// tally is the account of a run of traffic.
type tally struct{ confirmed, lost, duplicated, late, failures int }

func (t tally) String() string {
	return fmt.Sprintf("%d confirmed, %d lost, %d duplicated, %d late, %d unconfirmed", t.confirmed, t.lost, t.duplicated, t.late, t.failures)
}

// finish stops the clients, reads what is left in a queue, and requires that
// nothing was lost.
func (tr *traffic) finish(queue string) tally {
	tr.t.Helper()
	tr.stop()
	c := tr.node.connect(tr.t, tr.vhost)
	defer c.leave()
	deliveries := c.subscribe(queue, true, nil)
	for silent := 0; silent < 20; {
		select {
		case d := <-deliveries:
			silent = 0
			tr.record(d)
		case <-time.After(500 * time.Millisecond):
			if silent++; tr.tally().lost == 0 && c.ready(queue) == 0 {
				silent = 20
			}
		}
	}
	t := tr.tally()
	if tr.t.Log(t); t.lost > 0 {
		tr.t.Fatalf("messages were lost")
	}
	return t
}

func (tr *traffic) tally() tally {
	t := tally{confirmed: len(tr.confirmed), late: tr.late, failures: tr.failures}
	for n := range tr.confirmed {
		if tr.received[n] == 0 {
			t.lost++
		}
		t.duplicated += max(0, tr.received[n]-1)
	}
	return t
}

// exactlyOnce is finish for a run that must not duplicate either.
func (tr *traffic) exactlyOnce(queue string) tally {
	tr.t.Helper()
	t := tr.finish(queue)
	if t.duplicated > 0 {
		tr.t.Fatalf("messages were duplicated")
	}
	return t
}
