package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// These tests change a whole node, so each has its own.

func TestWithoutStatistics(t *testing.T) {
	t.Parallel()
	settings := "management_agent.disable_metrics_collector = true"
	if shared(t).atLeast("3.13") {
		settings += "\ndeprecated_features.permit.transient_nonexcl_queues = false"
	}
	n := private(t, settings)
	s := newShop(t, n, classic)
	// Such a broker does not report its listeners either.
	s.project = s.with("RABBITMQ_AMQP_URL=amqp://127.0.0.1:" + n.ports["AMQP_PORT"])
	n.fill(t, s.vhost, "orders", "new", 20)

	// A classic queue has a live count, and nothing else has any.
	s.run(3, applying("--destroy")...).says("It holds 20 messages")
	c := n.connect(t, s.vhost)
	s.change("direct", quorum).run(3, applying("--allow", "replace")...).says("an unknown number of consumers", "nobody can tell")
	c.leave()
	s.apply("--allow", "replace")
	n.holds(t, s.vhost, "work", 20)
	s.change("direct", classic).run(3, applying("--allow", "replace")...).says("gathers no statistics")
	s.apply("--allow", "replace", "--allow", "data-loss")
	if c = n.connect(t, s.vhost); len(c.take("work")) != 20 {
		t.Error("messages were lost")
	}
	c.leave()
	s.apply("--destroy")
	s.change("direct", quorum).apply()
	s.run(3, applying("--destroy")...).says("no count of its messages")

	if n.atLeast("4.0") {
		s.change("direct", quorum).write("more.hcl", fmt.Sprintf("vhost %q {\n queue \"t\" { durable = false }\n}", s.vhost))
		s.run(1, "plan").says("denies the deprecated feature transient_nonexcl_queues")
	}

	// A binding that breaks listings breaks them for everyone, so it comes last.
	_, _, err := n.request("POST", "bindings/"+s.vhost+"/e/orders/q/work", `{"routing_key":"a~b","arguments":{"k":1}}`)
	check(t, err)
	s.try("plan").failsInOneLine(`has a "~" inside its routing key`)
}

func TestBrokerRestartedMidway(t *testing.T) {
	t.Parallel()
	soak(t)
	n := private(t, "")
	restart := func() { check(t, n.restart()) }

	p := newProject(t, n).declare(manyQueues, "many", 200)
	restarting, _ := p.through(when("PUT", "/q150", restart), n)
	restarting.try(applying()...)
	p.apply()

	for _, step := range []string{"/e/rmqtf.gate", "/e/rmqtf.journal"} {
		s := newShop(t, n, classic)
		tr := s.traffic(2000)
		restarting, _ = s.change("direct", quorum).through(when(map[bool]string{true: "DELETE", false: "POST"}[strings.HasSuffix(step, "gate")], step, restart), n)
		t.Log(restarting.try(applying(consent...)...).stderr)
		s.apply(consent...)
		tr.finish("work")
		n.tidy(t, s.vhost)
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	soak(t)
	nodes := cluster(t, 3, "")
	var members []struct{ Name string }
	if nodes[0].get(t, "nodes", &members); len(members) != 3 {
		t.Fatalf("the cluster has the nodes %v", members)
	}

	t.Run("round-robin proxy", func(t *testing.T) {
		p, _ := newProject(t, nodes[0]).through(nil, nodes...)
		for _, size := range []int{100, 101, 90} {
			p.declare(manyQueues, "balanced", size).apply()
		}
		// Each node of this cluster calls it by its own name.
		for i, n := range nodes {
			p.declare(manyQueues, "balanced", 91+i).with(n.env()...).run(0, "plan", "--out", "plan.json")
			p.with(nodes[(i+1)%3].env()...).run(0, "apply", "--plan", "plan.json")
		}
		p.apply("--destroy")

		s := newShop(t, nodes[0], classic)
		tr := newTraffic(t, nodes[1], s.vhost).publish("orders", "new", 500)
		p, _ = s.change("direct", quorum).through(nil, nodes...)
		p.apply(consent...)
		tr.exactlyOnce("work")
	})

	for _, c := range []struct{ name, before, after, exchange string }{
		{"classic to quorum", classic, quorum, "direct"}, {"quorum to classic", quorum, classic, "direct"}, {"exchange", quorum, quorum, "topic"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newShop(t, nodes[0], c.before)
			tr := newTraffic(t, nodes[1], s.vhost).publish("orders", "new", 2000)
			s.change(c.exchange, c.after).apply(consent...)
			tr.exactlyOnce("work")
			s.node.tidy(t, s.vhost)
		})
	}

	// Node 0 is the endpoint and holds the classic queues, and 1 has the publisher.
	for _, c := range []struct {
		restarted     int
		before, after string
	}{{2, quorum, classic}, {1, classic, quorum}, {0, quorum, classic}, {0, classic, quorum}} {
		t.Run(fmt.Sprint("node ", c.restarted, " restarts, from ", c.before), func(t *testing.T) {
			s := newShop(t, nodes[0], c.before)
			tr := newTraffic(t, nodes[1], s.vhost).publish("orders", "new", 2000)
			restarted := make(chan error, 1)
			p, _ := s.change("direct", c.after).through(when(http.MethodDelete, "/e/rmqtf.gate", func() {
				go func() { restarted <- nodes[c.restarted].restart() }()
			}), nodes[0])
			t.Log(p.try(applying(consent...)...).stderr)
			select {
			case err := <-restarted:
				check(t, err)
			case <-time.After(3 * time.Minute):
				t.Fatal("the node was never restarted")
			}
			s.apply(consent...)
			tr.finish("work")
			s.node.tidy(t, s.vhost)
		})
	}
}
