package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/creack/pty"
)

func unusedAddress(t tb) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	return l.Addr().String()
}

// on applies a fault to the requests whose path holds the text.
func on(text string, f fault) fault {
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if strings.Contains(r.URL.Path, text) {
			f(w, r, pass)
		} else {
			pass.ServeHTTP(w, r)
		}
	}
}

func halved(declareLength bool) fault {
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		whole := httptest.NewRecorder()
		pass.ServeHTTP(whole, r)
		if declareLength {
			w.Header().Set("Content-Length", strconv.Itoa(whole.Body.Len()))
		}
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	}
}

// No failure may read as an empty broker, which would plan to create everything.
func TestFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	n := shared(t)
	vhost := n.vhost(t) + "/a"
	t.Cleanup(func() { n.dropVhost(vhost) })
	declared := func(t *testing.T) *project { return newProject(t, n).declare(manyQueues, vhost, 3) }
	declared(t).apply()

	for name, c := range map[string]struct {
		env   string
		fault fault
		says  string
	}{
		"wrong password":   {env: "RABBITMQ_PASSWORD=wrong", says: `refused the login of "guest"`},
		"unreachable host": {env: "RABBITMQ_ENDPOINT=http://" + unusedAddress(t), says: "cannot reach http://127.0.0.1"},
		"wrong path":       {env: "RABBITMQ_ENDPOINT=" + n.endpoint + "/rabbit", says: "there is no management API at"},
		"AMQP port":        {env: "RABBITMQ_ENDPOINT=http://127.0.0.1:" + n.ports["AMQP_PORT"], says: "use the management port"},
		"not a URL":        {env: "RABBITMQ_ENDPOINT=127.0.0.1:15672", says: "is not a URL"},
		"login page": {says: "answers with a web page", fault: func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			_, _ = io.WriteString(w, "<!DOCTYPE html><form>Sign in</form>")
		}},
		"decoded slash": {says: "decodes %2F", fault: func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
			r.URL.RawPath = ""
			pass.ServeHTTP(w, r)
		}},
		"cut-off listing":   {says: "cut off", fault: on("/bindings", halved(true))},
		"shortened listing": {says: "cut off", fault: on("/queues", halved(false))},
		"a proxy's 404": {says: "404 Not Found and no reason", fault: on("/queues", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.NotFound(w, r)
		})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := declared(t).with(c.env)
			if c.fault != nil {
				p, _ = declared(t).through(c.fault, n)
			}
			p.try("plan").failsInOneLine(c.says)
		})
	}
}

func TestWrongPasswordIsTriedOnce(t *testing.T) {
	t.Parallel()
	n := shared(t)
	p, between := newProject(t, n).declare(manyQueues, "any", 1).with("RABBITMQ_PASSWORD=wrong").through(nil, n)
	if p.run(1, "plan"); between.requests.Load() != 1 {
		t.Errorf("%d requests", between.requests.Load())
	}
}

func TestPlanMakesNoRequestPerObject(t *testing.T) {
	t.Parallel()
	n := shared(t)
	var counts []int64
	for _, size := range []int{1, 60} {
		p := newProject(t, n).declare(manyQueues, n.vhost(t), size)
		p.apply()
		p, between := p.through(nil, n)
		p.settled()
		counts = append(counts, between.requests.Load())
	}
	if counts[0] != counts[1] {
		t.Errorf("the requests grow with the topology: %v", counts)
	}
}

// Replacing exchanges under traffic writes a policy for each.
func TestPoliciesAreWrittenOneAtATime(t *testing.T) {
	t.Parallel()
	n := shared(t)
	const text = "vhost %q {\n exchange \"e\" {\n for_each = range(5)\n name = \"e${each.key}\"\n type = %q\n }\n}"
	var inFlight, writes atomic.Int64
	vhost := n.vhost(t)
	p, _ := newProject(t, n).through(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if isWrite(r) && strings.Contains(r.URL.Path, "/policies/") {
			if writes.Add(1); inFlight.Add(1) > 1 {
				t.Error("two writes overlap")
			}
			time.Sleep(20 * time.Millisecond)
			inFlight.Add(-1)
		}
		pass.ServeHTTP(w, r)
	}, n)
	p.declare(text, vhost, "direct").apply()
	defer n.connect(t, vhost).leave()
	if p.declare(text, vhost, "topic").apply(consent...); writes.Load() != 10 {
		t.Errorf("%d writes to policies", writes.Load())
	}
}

func TestApplyReusesConnections(t *testing.T) {
	t.Parallel()
	n := shared(t)
	var peers sync.Map
	p, _ := newProject(t, n).declare(manyQueues, n.vhost(t), 100).through(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		peers.Store(r.RemoteAddr, true)
		pass.ServeHTTP(w, r)
	}, n)
	p.run(0, applying()...)
	count := 0
	for range peers.Range {
		count++
	}
	if count > 64 {
		t.Errorf("%d connections for 300 writes", count)
	}
}

func TestConvergesThroughAFlakyProxy(t *testing.T) {
	t.Parallel()
	n := shared(t)
	var mu sync.Mutex
	d := newDice(5)
	vhost := n.vhost(t)
	p, _ := newProject(t, n).through(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		mu.Lock()
		roll := d.IntN(40)
		mu.Unlock()
		switch roll {
		case 0:
			w.WriteHeader(http.StatusTooManyRequests)
		case 1:
			w.WriteHeader(http.StatusBadGateway)
		case 2, 3:
			// The broker acts, and its answer is lost.
			pass.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			pass.ServeHTTP(w, r)
		}
	}, n)
	p.declare(manyQueues, vhost, 60).apply()
	n.fill(t, vhost, "all", "a.1", 30)
	p.declare(strings.Replace(manyQueues, "name  ", "type = each.key == \"1\" ? \"quorum\" : null\nname", 1), vhost, 50).apply("--allow", "replace")
	n.holds(t, vhost, "q1", 30)
	n.tidy(t, vhost)
}

func TestWaitsForABrokerThatIsStarting(t *testing.T) {
	t.Parallel()
	n, address := shared(t), unusedAddress(t)
	_, wait := newProject(t, n).declare(manyQueues, n.vhost(t), 1).with("RABBITMQ_ENDPOINT=http://" + address).start("plan")
	time.Sleep(time.Second)
	l, err := net.Listen("tcp", address)
	check(t, err)
	server := &httptest.Server{Listener: l, Config: &http.Server{Handler: forwardTo(n), ReadHeaderTimeout: time.Minute}}
	server.Start()
	defer server.Close()
	wait().exits(0).says("5 to create")
}

// A node of 3.13 answers so in its first second.
func TestEmptyListingOfAStartingBroker(t *testing.T) {
	t.Parallel()
	n := shared(t)
	p := newProject(t, n).declare(manyQueues, n.vhost(t), 2)
	p.apply()
	var listings atomic.Int64
	starting, _ := p.through(on("/queues", func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if listings.Add(1) > 2 {
			pass.ServeHTTP(w, r)
		} else {
			_, _ = io.WriteString(w, "[]")
		}
	}), n)
	starting.settled()
}

func TestEasesOffWhenTheBrokerIsOverloaded(t *testing.T) {
	t.Parallel()
	n := shared(t)
	var inFlight, refused atomic.Int64
	p, between := newProject(t, n).declare(manyQueues, n.vhost(t), 100).through(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if isWrite(r) {
			defer inFlight.Add(-1)
			if inFlight.Add(1) > 4 {
				refused.Add(1)
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
		}
		pass.ServeHTTP(w, r)
	}, n)
	if p.apply("--parallelism", "64"); refused.Load()*2 > between.writes.Load() {
		t.Errorf("%d of %d writes were too many", refused.Load(), between.writes.Load())
	}
}

func TestFailureSaysWhatWasDone(t *testing.T) {
	t.Parallel()
	n := shared(t)
	p := newProject(t, n).declare(manyQueues, n.vhost(t), 3)
	failing, _ := p.through(on("/q1", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, `{"error":"bad_request","reason":["not","text"]}`, http.StatusBadRequest)
	}), n)
	failing.run(1, applying("--parallelism", "1")...).says("Done (3)", "Not done (8)", `queue "q1"`, `400: ["not", "text"]`)

	var outcome struct {
		Applied    []json.RawMessage
		NotApplied []json.RawMessage `json:"not_applied"`
		Error      string
	}
	check(t, json.Unmarshal([]byte(failing.run(1, applying("--parallelism", "1", "--format", "json")...).stdout), &outcome))
	if len(outcome.Applied) != 0 || len(outcome.NotApplied) != 8 || outcome.Error == "" {
		t.Errorf("%+v", outcome)
	}
	p.apply()
}

func TestAWriteThatHasNoEffectIsNoticed(t *testing.T) {
	t.Parallel()
	n := shared(t)
	p, _ := newProject(t, n).declare(manyQueues, n.vhost(t), 1).through(on("/q/q0", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusCreated)
	}), n)
	p.run(1, applying()...).says("but does not hold it", "Not done (2)")
}

func TestInterruptStopsCleanly(t *testing.T) {
	t.Parallel()
	n := shared(t)
	process := make(chan *os.Process, 1)
	vhost := n.vhost(t)
	p := newProject(t, n).declare(manyQueues, vhost, 50)
	through, _ := p.through(when("PUT", "/q10", func() {
		_ = (<-process).Signal(os.Interrupt)
		time.Sleep(200 * time.Millisecond)
	}), n)
	running, wait := through.start(applying("--parallelism", "1")...)
	process <- running
	r := wait().exits(1).says("interrupted")
	r.says(fmt.Sprintf("Done (%d)", 2+len(n.names(t, "queues/"+vhost))))
	p.apply()
}

// The plan saw an empty queue, and a message comes before it is cut off.
func TestDeletionBindsAgainIfTheProofFails(t *testing.T) {
	t.Parallel()
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			t.Parallel()
			n := shared(t)
			vhost := n.vhost(t)
			p := newProject(t, n).declare(`vhost %q {
  exchange "in" {
    type        = "fanout"
    auto_delete = true
    binding { source = "amq.fanout" }
  }
  queue "work" {
    type = %q
    binding { source = "in" }
  }
}`, vhost, queueType)
			p.apply()
			late, _ := p.through(when("DELETE", "/bindings/", func() { n.fill(t, vhost, "in", "", 1) }), n)
			late.run(1, applying("--destroy", "--target", "work", "--allow", "in-use")...).says("Blocker [data-loss]", "Binding the remaining queues again")
			n.holds(t, vhost, "work", 1)
			p.settled()
		})
	}
}

func TestDeleteExchangesBoundToOneAnother(t *testing.T) {
	t.Parallel()
	n := shared(t)
	p := newProject(t, n).declare(`vhost %q {
  exchange "x" {
    for_each = range(300)
    name     = "x${each.key}"
    type     = "fanout"
    binding { source = "x${(each.value + 1) %% 300}" }
    binding { source = "x${(each.value + 299) %% 300}" }
  }
}`, n.vhost(t))
	p.apply()
	p.apply("--destroy", "--target", "exchange:*").says("900 deleted")
}

func TestAtATerminal(t *testing.T) {
	t.Parallel()
	n := shared(t)
	p := newProject(t, n).declare(manyQueues, n.vhost(t), 1).with("TERM=xterm", "NO_COLOR=")
	session := func(p *project, answer string) string {
		cmd := p.command(program, "apply")
		terminal, err := pty.Start(cmd)
		check(t, err)
		defer terminal.Close()
		_, _ = io.WriteString(terminal, answer+"\n")
		screen, _ := io.ReadAll(terminal)
		_ = cmd.Wait()
		return string(screen)
	}
	if screen := session(p, "y"); !strings.Contains(screen, "\x1b[32m  + queue") || !strings.Contains(screen, "not approved") {
		t.Errorf("want colour and a refusal, got %q", screen)
	}
	p.run(2, "plan", "--detailed-exitcode")
	if screen := session(p.with("NO_COLOR=1"), "yes"); strings.Contains(screen, "\x1b[3") || !strings.Contains(screen, "Applied and verified") {
		t.Errorf("want no colour and an apply, got %q", screen)
	}
	p.settled()
}
