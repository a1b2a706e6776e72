package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"
)

// shop is a vhost with the exchange "orders" and one queue behind it.
type shop struct {
	*project
	node  *node
	vhost string
}

func newShop(t testing.TB, n *node, queue string) *shop {
	t.Helper()
	s := &shop{newProject(t, n), n, n.vhost(t)}
	s.change("direct", queue)
	s.apply()
	return s
}

// change declares the exchange's type, and the attributes of the queue "work".
func (s *shop) change(exchangeType, queue string) *shop {
	s.declare(`vhost %q {
  exchange "orders" { type = %q }
  queue "work" {
    %s
    binding {
      source       = "orders"
      routing_keys = ["new", "old"]
    }
  }
}`, s.vhost, exchangeType, strings.ReplaceAll(queue, ";", "\n"))
	return s
}

func (s *shop) traffic(backlog int) *traffic {
	return newTraffic(s.t, s.node, s.vhost).publish("orders", "new", backlog)
}

const (
	classic = `type = "classic"`
	quorum  = `type = "quorum"`
)

var consent = []string{"--allow", "replace", "--allow", "in-use"}

func applying(args ...string) []string { return append([]string{"apply", "--auto-approve"}, args...) }

func TestReplaceQueueUnderTraffic(t *testing.T) {
	t.Parallel()
	for i, c := range []struct{ name, before, after, result string }{
		{"classic to quorum", classic, quorum, "work"},
		{"quorum to classic", quorum, classic, "work"},
		{"argument", classic, `message_ttl = "1h"`, "work"},
		{"moved_from", classic, `name = "tasks"; moved_from = "work"; type = "quorum"`, "tasks"},
	} {
		for j, consumer := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, consumer %t", c.name, consumer), func(t *testing.T) {
				t.Parallel()
				if (i+j)%2 == 1 {
					soak(t)
				}
				s := newShop(t, shared(t), c.before)
				tr := s.traffic(2000)
				if consumer {
					tr.consume(nil, "work", c.result)
				}
				s.change("direct", c.after).apply(consent...)
				if account := tr.exactlyOnce(c.result); account.failures > 0 {
					t.Errorf("the publisher saw errors")
				}
				s.node.tidy(t, s.vhost)
			})
		}
	}
}

func TestReplaceKeepsProperties(t *testing.T) {
	t.Parallel()
	s := newShop(t, shared(t), classic)
	s.write("other.hcl", fmt.Sprintf(`vhost %q {
  queue "bystander" {}
}`, s.vhost)).apply()
	sent := amqp.Publishing{
		Headers:     amqp.Table{"small": int16(7), "text": "é", "nested": amqp.Table{"list": []any{1.5, true}}, "CC": []any{"bystander"}},
		ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 3, CorrelationId: "c",
		ReplyTo: "r", Expiration: "3600000", MessageId: "m", Timestamp: time.Unix(1700000000, 0), Type: "t", UserId: "guest", AppId: "a",
		Body: []byte{0, 255},
	}
	c := s.node.connect(t, s.vhost)
	c.send("orders", "old", sent)
	// AMQP clients bind with narrower integers than the management API does.
	check(t, c.QueueBind("work", "narrow", "orders", false, amqp.Table{"n": int8(1)}))
	check(t, c.QueueBind("work", "narrow", "orders", false, amqp.Table{"n": int32(1)}))
	c.leave()

	s.change("direct", `max_priority = 5`).apply(consent...)
	c = s.node.connect(t, s.vhost)
	got := c.take("work")
	if len(got) != 1 || c.ready("bystander") != 0 {
		t.Fatalf("got %d messages, and %d in the queue that CC names", len(got), c.ready("bystander"))
	}
	d := got[0]
	if diff := cmp.Diff(sent, amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
		Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}); diff != "" || d.RoutingKey != "old" {
		t.Errorf("routing key %q, properties (-sent +got):\n%s", d.RoutingKey, diff)
	}
}

func TestForeignUserID(t *testing.T) {
	t.Parallel()
	s := newShop(t, shared(t), classic)
	s.node.api(t, "PUT", "users/"+s.vhost, `{"password":"x","tags":""}`)
	defer s.node.api(t, "DELETE", "users/"+s.vhost)
	s.node.api(t, "PUT", "permissions/"+s.vhost+"/"+s.vhost, `{"configure":"","write":".*","read":""}`)
	c := s.node.as(s.vhost, "x").connect(t, s.vhost)
	messages := numbered(40, 1)
	messages[30].UserId = s.vhost
	c.send("orders", "new", messages...)
	c.leave()

	s.change("direct", quorum).run(1, applying(consent...)...).says("rolled back", "impersonator", "--strip-user-id")
	s.node.holds(t, s.vhost, "work", 40)
	s.node.tidy(t, s.vhost)
	s.apply("--allow", "replace", "--strip-user-id")
	s.node.holds(t, s.vhost, "work", 40)
}

func TestReplaceExchangeUnderTraffic(t *testing.T) {
	t.Parallel()
	s := newShop(t, shared(t), classic)
	s.node.api(t, "PUT", "queues/"+s.vhost+"/theirs", `{"durable":true}`)
	s.node.api(t, "POST", "bindings/"+s.vhost+"/e/orders/q/theirs", `{"routing_key":"new"}`)
	subscriber := s.node.connect(t, s.vhost)
	own := subscriber.exclusive("orders", "new")
	tr := s.traffic(10)

	s.change("topic", classic).run(3, applying("--allow", "replace")...).says("Blocker [in-use]", "404")
	s.apply(consent...)
	after := tr.count()
	eventually(t, "the new exchange has carried traffic", func() bool { return tr.count() > after+10 })
	tr.exactlyOnce("work")
	for _, queue := range []string{own, "theirs"} {
		tr.received = map[int]int{}
		for _, d := range subscriber.take(queue) {
			tr.record(d)
		}
		if account := tr.tally(); account.lost+account.duplicated > 0 {
			t.Errorf("%s: %s", queue, account)
		}
	}
	s.node.tidy(t, s.vhost)
}

func TestDefaultExchangePublisher(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, before, after string }{{"classic", classic, quorum}, {"quorum", quorum, classic}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if c.before == quorum {
				soak(t)
			}
			s := newShop(t, shared(t), c.before)
			s.node.api(t, "PUT", "vhost-limits/"+s.vhost+"/max-connections", `{"value":40}`)
			tr := newTraffic(t, s.node, s.vhost).publish("", "work", 1000)

			s.change("direct", c.after).run(3, applying(consent...)...).says("Blocker [default-exchange]", "--fence")
			s.run(1, applying("--allow", "replace", "--allow", "default-exchange")...).says("rolled back", "through the default exchange")
			s.node.tidy(t, s.vhost)
			s.apply("--allow", "replace", "--fence").says("The fence closes every connection")

			after := tr.count()
			eventually(t, "the publisher is back", func() bool { return tr.count() > after })
			tr.exactlyOnce("work")
			s.node.tidy(t, s.vhost)
			if limits := string(s.node.api(t, "GET", "vhost-limits/"+s.vhost)); !strings.Contains(limits, `"max-connections":40`) {
				t.Errorf("the limit was not restored: %s", limits)
			}
		})
	}
}

// A consumer takes such messages at once, so only the counters show them.
func TestDefaultExchangePublisherWithConsumer(t *testing.T) {
	t.Parallel()
	soak(t)
	s := newShop(t, shared(t), classic)
	tr := newTraffic(t, s.node, s.vhost).publish("", "work", 10).consume(nil, "work")
	s.change("direct", quorum).run(1, applying(append(consent, "--allow", "default-exchange")...)...).says("through the default exchange")
	tr.exactlyOnce("work")
}

// Tutorial code declares and binds its queue whenever it subscribes.
func TestConsumerThatRedeclares(t *testing.T) {
	t.Parallel()
	s := newShop(t, shared(t), classic)
	tr := s.traffic(100).consume(func(ch *amqp.Channel) error {
		if _, err := ch.QueueDeclare("work", true, false, false, false, nil); err != nil {
			return err
		}
		return ch.QueueBind("work", "new", "orders", false, nil)
	}, "work")
	s.change("direct", quorum).apply(consent...)
	tr.finish("work")
	s.node.tidy(t, s.vhost)
}

// when calls f, once, before the first write whose path holds the text passes.
func when(method, text string, f func()) fault {
	var once sync.Once
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.Method == method && strings.Contains(r.URL.Path, text) {
			once.Do(f)
		}
		pass.ServeHTTP(w, r)
	}
}

func TestRefusedTargetChangesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, shared(t), classic)
	s.node.fill(t, s.vhost, "orders", "new", 10)
	p, _ := s.change("direct", quorum).through(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "rmqtf.scratch") {
			http.Error(w, `{"error":"bad_request","reason":"invalid arg"}`, http.StatusBadRequest)
			return
		}
		pass.ServeHTTP(w, r)
	}, s.node)
	p.run(1, applying(consent...)...).says("rolled back", "invalid arg", "Not done (1)")
	s.node.holds(t, s.vhost, "work", 10)
	s.node.tidy(t, s.vhost)
	s.change("direct", classic).settled()
}

func TestInterruptLiftsTheFenceAndRollsBack(t *testing.T) {
	t.Parallel()
	s := newShop(t, shared(t), quorum)
	tr := newTraffic(t, s.node, s.vhost).publish("", "work", 500)
	process := make(chan *os.Process, 1)
	p, _ := s.change("direct", classic).through(when("DELETE", "/e/rmqtf.gate", func() { _ = (<-process).Signal(os.Interrupt) }), s.node)
	running, wait := p.start(applying("--allow", "replace", "--fence")...)
	process <- running
	wait().exits(1).says("Lifting the fence", "rolled back: interrupted")
	s.node.tidy(t, s.vhost)
	s.change("direct", quorum).settled()
	tr.exactlyOnce("work")
}

func TestTwoAppliesAtOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, shared(t), classic)
	tr := s.traffic(2000)
	s.change("direct", quorum)
	_, first := s.start(applying(consent...)...)
	_, second := s.start(applying(consent...)...)
	a, b := first().exits(0), second().exits(0)
	if both := a.String() + b.String(); strings.Count(both, "1 replaced") != 1 || !strings.Contains(both, "Waiting for the lock") {
		t.Errorf("want one run to replace and one to wait, got %s", both)
	}
	s.settled()
	tr.exactlyOnce("work")
	s.node.tidy(t, s.vhost)
}

func TestWavesKeepWithinMaxQueues(t *testing.T) {
	t.Parallel()
	n := shared(t)
	p, vhost := newProject(t, n), n.vhost(t)
	const text = `vhost %q {
  limits = { max-queues = 11 }
  exchange "all" { type = "fanout" }
  queue "q" {
    for_each = range(7)
    name     = "q${each.key}"
    type     = %q
    binding { source = "all" }
  }
}`
	p.declare(text, vhost, "classic").apply()
	n.fill(t, vhost, "all", "", 20)
	r := p.declare(text, vhost, "quorum").apply("--allow", "replace").says("Replacing 3 queues")
	if waves := strings.Count(r.stderr, ": swap"); waves != 3 {
		t.Errorf("%d waves, want 3: %s", waves, r)
	}
	for i := range 7 {
		n.holds(t, vhost, fmt.Sprint("q", i), 20)
	}
	n.tidy(t, vhost)
}

// A message's own expiration keeps running in the holding queue.
func TestExpiryWhileHeld(t *testing.T) {
	t.Parallel()
	s := newShop(t, shared(t), `dead_letter_exchange = "amq.fanout"`)
	s.write("dead.hcl", fmt.Sprintf(`vhost %q {
  queue "dead" {
    binding { source = "amq.fanout" }
  }
}`, s.vhost)).apply()
	s.node.fill(t, s.vhost, "orders", "new", 1)
	p, _ := s.change("direct", `dead_letter_exchange = "amq.fanout"; type = "quorum"`).through(when("POST", "/e/rmqtf.journal", func() {
		c := s.node.connect(t, s.vhost)
		defer c.leave()
		c.take(leftover(t, s, "hold"))
		c.send("orders", "new", amqp.Publishing{Expiration: "1"})
		s.node.holds(t, s.vhost, "dead", 1)
	}), s.node)
	p.apply("--allow", "replace")
	s.node.holds(t, s.vhost, "dead", 1)
}

func leftover(t tb, s *shop, part string) string {
	for _, name := range s.node.leftovers(t, s.vhost) {
		if strings.Contains(name, part) {
			return name
		}
	}
	t.Fatalf("there is no %s", part)
	return ""
}

// The backlog fitted when planned. What came during the swap must not push the
// oldest messages out of the new queue.
func TestMoverRespectsMaxLength(t *testing.T) {
	t.Parallel()
	s := newShop(t, shared(t), classic)
	tr := newTraffic(t, s.node, s.vhost)
	send := func(count int) {
		c := s.node.connect(t, s.vhost)
		defer c.leave()
		tr.burst(c.Channel, "orders", "new", count)
	}
	send(40)
	p, _ := s.change("direct", `max_length = 50`).through(when("POST", "/e/rmqtf.journal", func() { send(100) }), s.node)
	_, wait := p.start(applying("--allow", "replace")...)
	c := func() *client {
		eventually(t, "the new queue is full", func() bool {
			return strings.Contains(string(s.node.api(t, "GET", "queues/"+s.vhost+"?disable_stats=true&enable_queue_totals=true&columns=messages")), `"messages":90`)
		})
		return s.node.connect(t, s.vhost)
	}()
	if got := c.ready("work"); got != 50 {
		t.Errorf("the new queue holds %d", got)
	}
	tr.consume(nil, "work")
	wait().exits(0)
	tr.exactlyOnce("work")
}
