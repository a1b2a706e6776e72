//go:build linux

package e2e

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"rmqtf/internal/broker"
	"rmqtf/internal/cli"
	"rmqtf/topology"
)

func BenchmarkReplaceMany(b *testing.B) {
	check(b, build())
	n := private(b, "")
	const text = `vhost "many" {
  exchange "all" { type = "fanout" }
  queue "q" {
    for_each = range(200)
    name     = "q${each.key}"
    type     = %q
    binding { source = "all" }
  }
}`
	p := newProject(b, n)
	p.declare(text, "classic").apply()
	n.fill(b, "many", "all", "", 100)
	report("200 queues of 100 messages, classic to quorum", "%7.1f s  target 120", p.declare(text, "quorum").apply("--allow", "replace").seconds)
	for i := range 200 {
		n.holds(b, "many", fmt.Sprint("q", i), 100)
	}
	report("deleting those 200 quorum queues with their vhost", "%7.1f s", p.apply("--destroy", "--allow", "data-loss").seconds)
}

func (n *node) backlog(b *testing.B, vhost, exchange, key string, count int) {
	b.Helper()
	c := n.connect(b, vhost)
	defer c.leave()
	for range count / 10_000 {
		c.send(exchange, key, numbered(10_000, 1024)...)
	}
}

// BenchmarkMover moves persistent messages of 1 KiB between two classic queues.
func BenchmarkMover(b *testing.B) {
	check(b, build())
	const count = 100_000
	n := private(b, "")
	n.api(b, "PUT", "exchanges/%2F/through", `{"type":"fanout","durable":true}`)
	watcher := n.connect(b, "/")
	timed := func(move func()) func() float64 {
		return func() float64 {
			for _, queue := range []string{"from", "to"} {
				_, _, _ = n.request("DELETE", "queues/%2F/"+queue, "")
				n.api(b, "PUT", "queues/%2F/"+queue, `{"durable":true}`)
			}
			n.api(b, "POST", "bindings/%2F/e/through/q/to", `{}`)
			n.backlog(b, "/", "", "from", count)
			started := time.Now()
			move()
			for watcher.ready("to") < count {
				time.Sleep(20 * time.Millisecond)
			}
			defer func() { _, _, _ = n.request("DELETE", "parameters/shovel/%2F/rival", "") }()
			return time.Since(started).Seconds()
		}
	}
	mover, err := broker.New(broker.Settings{Endpoint: n.endpoint})
	check(b, err)
	defer mover.Close()
	_, err = mover.Read(context.Background(), nil)
	check(b, err)
	shovel := func(uri string) func() float64 {
		return timed(func() {
			n.api(b, "PUT", "parameters/shovel/%2F/rival",
				fmt.Sprintf(`{"value":{"src-uri":%[1]q,"src-queue":"from","dest-uri":%[1]q,"dest-exchange":"through","ack-mode":"on-confirm"}}`, uri))
		})
	}
	headroom := make([]byte, cli.Headroom)
	times := race(5, timed(func() {
		_, err := mover.Move(context.Background(), topology.QueueID("/", "from"), topology.ExchangeID("/", "through"), false, func(int) bool { return true })
		check(b, err)
	}), shovel("amqp://"), shovel("amqp://127.0.0.1:"+n.ports["AMQP_PORT"]))
	runtime.KeepAlive(headroom)
	compare(fmt.Sprintf("moving %d messages, shovel inside the broker", count), times, "shovel", 1)
	compare(fmt.Sprintf("moving %d messages, shovel over AMQP", count), []float64{times[0], times[2]}, "shovel", 1)

	for _, backlog := range []int{20_000, 200_000} {
		s := newShop(b, n, classic)
		n.backlog(b, s.vhost, "orders", "new", backlog)
		report(fmt.Sprintf("replacing a queue of %d messages, memory", backlog), "%7.0f MB", s.change("direct", `message_ttl = "1h"`).megabytes(applying(consent...)...))
		s.settled()
		n.holds(b, s.vhost, "work", backlog)
	}
}
