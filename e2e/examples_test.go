package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// tutorial is a client that declares what it uses, as tutorial code does. That
// fails unless rmqtf made exactly the same.
type tutorial struct {
	*client
	*testing.T
	again func() tutorial
	plan  func()
}

func (u tutorial) queue(name string, arguments amqp.Table) {
	_, err := u.QueueDeclare(name, true, false, false, false, arguments)
	check(u.T, err)
}

func (u tutorial) exchange(name, kind string, arguments amqp.Table) {
	check(u.T, u.ExchangeDeclare(name, kind, true, false, false, false, arguments))
}

// gets requires the next bodies of a consumer.
func (u tutorial) gets(deliveries <-chan amqp.Delivery, bodies ...string) (last amqp.Delivery) {
	u.Helper()
	for _, body := range bodies {
		if last = u.next(deliveries); string(last.Body) != body {
			u.Fatalf("got %q, want %q", last.Body, body)
		}
	}
	return last
}

// has requires all that a queue holds.
func (u tutorial) has(queue string, want ...string) {
	u.Helper()
	var got []string
	for _, d := range u.take(queue) {
		got = append(got, string(d.Body))
	}
	if !slices.Equal(got, want) {
		u.Errorf("%s holds %q, want %q", queue, got, want)
	}
}

// each publishes its keys, each with itself as the body.
func (u tutorial) each(exchange string, keys ...string) {
	for _, key := range keys {
		u.send(exchange, key, texts(key)...)
	}
}

var tutorials = map[string]func(u tutorial){
	"hello-world": func(u tutorial) {
		u.queue("hello", nil)
		u.send("", "hello", texts("Hello")...)
		u.gets(u.subscribe("hello", true, nil), "Hello")
	},
	"work-queue": func(u tutorial) {
		u.queue("tasks", nil)
		a, b := u.again(), u.again()
		first, second := a.subscribe("tasks", true, nil), b.subscribe("tasks", true, nil)
		u.send("", "tasks", texts("1", "2", "3", "4")...)
		u.gets(first, "1", "3")
		u.gets(second, "2", "4")
		a.leave()
		b.leave()

		// With a prefetch of one, the busy worker is passed over.
		busy, quick := u.again(), u.again()
		check(u.T, busy.Qos(1, 0, false))
		check(u.T, quick.Qos(1, 0, false))
		first, second = busy.subscribe("tasks", false, nil), quick.subscribe("tasks", false, nil)
		u.send("", "tasks", texts("slow", "5", "6")...)
		u.gets(first, "slow")
		check(u.T, u.gets(second, "5").Ack(false))
		check(u.T, u.gets(second, "6").Ack(false))
		if busy.leave(); !u.gets(second, "slow").Redelivered {
			u.Error("the unacknowledged task is not marked as redelivered")
		}
	},
	"publish-subscribe": func(u tutorial) {
		u.exchange("logs", "fanout", nil)
		u.queue("archive", nil)
		one, two := u.exclusive("logs", ""), u.exclusive("logs", "")
		u.each("logs", "line")
		u.plan()
		for _, queue := range []string{one, two, "archive"} {
			u.has(queue, "line")
		}
	},
	"routing": func(u tutorial) {
		u.exchange("logs", "direct", nil)
		u.queue("pager", nil)
		u.each("logs", "debug", "info", "error")
		u.has("console", "info", "error")
		u.has("pager", "error")
	},
	"topics": func(u tutorial) {
		u.exchange("releases", "topic", nil)
		u.queue("minor-versions", nil)
		u.each("releases", "1.2", "1.1.1", "2.0")
		u.has("minor-versions", "1.2")
		u.has("all-of-version-1", "1.2", "1.1.1")
	},
	"headers": func(u tutorial) {
		u.exchange("documents", "headers", nil)
		u.queue("pdf-reports", nil)
		u.send("documents", "",
			amqp.Publishing{Body: []byte("report"), Headers: amqp.Table{"format": "pdf", "kind": "report"}},
			amqp.Publishing{Body: []byte("photo"), Headers: amqp.Table{"format": "png", "print": true}},
			amqp.Publishing{Body: []byte("note"), Headers: amqp.Table{"kind": "report"}})
		u.has("pdf-reports", "report")
		u.has("print-room", "report", "photo")
	},
	"rpc": func(u tutorial) {
		server := u.again()
		server.queue("requests", amqp.Table{"x-message-ttl": int32(30000)})
		replies := u.exclusive("")
		u.send("", "requests", amqp.Publishing{Body: []byte("6*7"), ReplyTo: replies, CorrelationId: "1"})
		request := server.gets(server.subscribe("requests", true, nil), "6*7")
		server.send("", request.ReplyTo, amqp.Publishing{Body: []byte("42"), CorrelationId: request.CorrelationId})
		if u.plan(); u.gets(u.subscribe(replies, true, nil), "42").CorrelationId != "1" {
			u.Error("the reply is for another request")
		}
	},
	"dead-letter-retry": func(u tutorial) {
		u.exchange("jobs", "direct", nil)
		u.queue("jobs", amqp.Table{"x-dead-letter-exchange": "jobs.retry"})
		u.queue("jobs.waiting", amqp.Table{"x-dead-letter-exchange": "jobs", "x-message-ttl": int16(2000)})
		jobs := u.subscribe("jobs", false, nil)
		u.each("jobs", "resize")
		check(u.T, u.gets(jobs, "resize").Reject(false))
		if deaths, _ := u.gets(jobs, "resize").Headers["x-death"].([]any); len(deaths) != 2 {
			u.Errorf("x-death is %v, want a rejection and an expiry", deaths)
		}
	},
	"priority": func(u tutorial) {
		u.queue("tickets", amqp.Table{"x-max-priority": byte(5)})
		u.send("", "tickets", amqp.Publishing{Body: []byte("later"), Priority: 1}, amqp.Publishing{Body: []byte("now"), Priority: 5})
		u.has("tickets", "now", "later")
	},
	"alternate-exchange": func(u tutorial) {
		u.exchange("orders", "direct", amqp.Table{"alternate-exchange": "unrouted"})
		check(u.T, u.ExchangeDeclare("unrouted", "fanout", true, false, true, false, nil))
		u.queue("orders.eu", nil)
		u.each("orders", "eu", "moon")
		u.has("orders.eu", "eu")
		u.has("lost-and-found", "moon")
	},
	"quorum-and-stream": func(u tutorial) {
		u.exchange("payments", "topic", nil)
		u.queue("payments.settle", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 5, "x-dead-letter-exchange": "payments.failed"})
		u.queue("payments.history", amqp.Table{"x-queue-type": "stream", "x-max-age": "7D", "x-max-length-bytes": 512 << 20})
		u.each("payments", "payment.declined", "payment.authorised")
		u.has("payments.settle", "payment.authorised")
		for range 2 {
			reader := u.again()
			check(u.T, reader.Qos(10, 0, false))
			reader.gets(reader.subscribe("payments.history", false, amqp.Table{"x-stream-offset": "first"}), "payment.declined", "payment.authorised")
		}
	},
}

func TestExamples(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(root, "examples", "*.hcl"))
	if check(t, err); len(files) != len(tutorials) {
		t.Fatalf("%d examples, and tests for %d", len(files), len(tutorials))
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".hcl")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := shared(t)
			t.Cleanup(func() { n.dropVhost(name) })
			p := newProject(t, n)
			p.apply(file)
			u := tutorial{T: t, plan: func() {
				if d := p.plan(file); len(d.Changes)+len(d.Unmanaged)+len(d.Findings) > 0 {
					t.Errorf("the plan is not empty and quiet: %+v", d)
				}
			}}
			u.again = func() tutorial {
				other := u
				other.client = n.connect(t, name)
				return other
			}
			tutorials[name](u.again())
			u.plan()
		})
	}
}

func TestModuleExample(t *testing.T) {
	t.Parallel()
	n, dir := shared(t), filepath.Join(root, "examples", "services")
	for _, environment := range []string{"staging", "production"} {
		t.Cleanup(func() { n.dropVhost("services-" + environment) })
		if r := newProject(t, n).apply(dir, "--var-file", filepath.Join(dir, environment+".vars.hcl")); strings.Contains(r.stdout, "Warning") {
			t.Errorf("the example is not quiet: %s", r)
		}
	}
	u := tutorial{client: n.connect(t, "services-staging"), T: t}
	billing := u.subscribe("billing", false, nil)
	u.each("events", "order.placed")
	check(t, u.gets(billing, "order.placed").Ack(false))
	u.send("billing.retry", "1s", texts("retried")...)
	check(t, u.gets(billing, "retried").Reject(false))
	u.gets(u.subscribe("billing.dead", true, nil), "retried")
	u.has("mailer", "order.placed")
	n.connect(t, "services-production").ready("shipping.retry.15m")
}

func TestTransientObjectsInAVhostWithASlash(t *testing.T) {
	t.Parallel()
	n := shared(t)
	t.Cleanup(func() { n.dropVhost("/transient") })
	p := newProject(t, n).declare(`vhost "/transient" {
  exchange "logs" {
    type    = "fanout"
    durable = false
  }
  queue "hello" {
    durable = false
    binding { source = "logs" }
  }
}`)
	p.apply()
	u := tutorial{client: n.connect(t, "/transient"), T: t}
	check(t, u.ExchangeDeclare("logs", "fanout", false, false, false, false, nil))
	_, err := u.QueueDeclare("hello", false, false, false, false, nil)
	check(t, err)
	u.each("logs", "line")
	u.has("hello", "line")
	u.leave()
	p.apply("--destroy")
}
