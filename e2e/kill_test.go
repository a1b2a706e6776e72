package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"rmqtf/plan"
)

// killAfter runs an apply and kills it once the broker has taken a number of
// its writes. It reports false if the apply ended before that.
func (p *project) killAfter(n *node, writes int64, args ...string) bool {
	p.t.Helper()
	var seen atomic.Int64
	process := make(chan *os.Process, 1)
	through, _ := p.through(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if !isWrite(r) || seen.Add(1) != writes {
			pass.ServeHTTP(w, r)
			return
		}
		pass.ServeHTTP(httptest.NewRecorder(), r)
		_ = (<-process).Kill()
	}, n)
	running, wait := through.start(applying(args...)...)
	process <- running
	r := wait()
	if r.status != -1 {
		r.exits(0)
	}
	return r.status == -1
}

// A scenario is a replacement under traffic. Writes bounds how many it makes.
type scenario struct {
	name                      string
	before, exchange, after   string
	publishTo, key, result    string
	flags                     []string
	writes, usual, duplicates int
}

var scenarios = []scenario{
	{"classic to quorum", classic, "direct", quorum, "orders", "new", "work", nil, 23, 13, 1000},
	{"quorum to classic", quorum, "direct", classic, "orders", "new", "work", nil, 23, 0, 1000},
	{"move", classic, "direct", `name = "tasks"; moved_from = "work"`, "orders", "new", "tasks", nil, 26, 15, 1000},
	{"fenced", classic, "direct", quorum, "", "work", "work", []string{"--fence"}, 28, 15, 1000},
	{"exchange", classic, "topic", classic, "orders", "new", "work", nil, 22, 12, 0},
}

func (c scenario) start(t *testing.T) (*shop, *traffic, []string) {
	t.Helper()
	s := newShop(t, shared(t), c.before)
	tr := newTraffic(t, s.node, s.vhost).publish(c.publishTo, c.key, 500)
	// The brokers of these tests are single nodes that gather every five seconds.
	return s.change(c.exchange, c.after), tr, slices.Concat(consent, c.flags, []string{"--stats-age", "7s"})
}

// TestKilledAtEveryStep kills a replacement after each of its writes in turn.
// Without make soak it takes one write in the middle.
func TestKilledAtEveryStep(t *testing.T) {
	t.Parallel()
	for _, c := range scenarios {
		for write := 1; write <= c.writes; write++ {
			if write != c.usual && !soaking() {
				continue
			}
			t.Run(fmt.Sprint(c.name, " ", write), func(t *testing.T) {
				t.Parallel()
				s, tr, flags := c.start(t)
				if killed := s.killAfter(s.node, int64(write), flags...); killed && write == c.writes {
					t.Errorf("the scenario has more writes than this test covers")
				}
				s.apply(flags...)
				if account := tr.finish(c.result); account.duplicated > c.duplicates {
					t.Errorf("more than one batch was duplicated")
				}
				s.node.tidy(t, s.vhost)
			})
		}
	}
}

func TestKilledAtRandom(t *testing.T) {
	t.Parallel()
	soak(t)
	for i, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, tr, flags := c.start(t)
			random := rand.New(rand.NewPCG(uint64(i), 1)) //nolint:gosec // Seeded on purpose.
			for range 8 {
				process, wait := s.start(applying(flags...)...)
				eventually(t, "the run has the lock, or has ended", func() bool {
					return s.node.lockedBy(t, s.vhost, process.Pid) || len(s.plan(consent...).Changes) == 0
				})
				time.Sleep(time.Duration(random.Float64() * random.Float64() * float64(14*time.Second)))
				_ = process.Kill()
				wait()
			}
			s.apply(flags...)
			tr.finish(c.result)
			s.node.tidy(t, s.vhost)
		})
	}
}

func (n *node) lockedBy(t tb, vhost string, pid int) bool {
	_, body, err := n.request("GET", "queues/"+vhost+"/rmqtf.lock?disable_stats=true", "")
	check(t, err)
	return bytes.Contains(body, fmt.Appendf(nil, `process %d"`, pid))
}

// The journal holds the target and the consent, so the next run needs neither.
func TestResumeWithChangedFiles(t *testing.T) {
	t.Parallel()
	s := newShop(t, shared(t), classic)
	s.node.fill(t, s.vhost, "orders", "new", 300)
	s.change("direct", quorum).killAfter(s.node, 13, consent...)

	s.change("direct", `message_ttl = "1h"`)
	d := s.plan()
	if d.Summary.Resume != 1 || d.Changes[0].Action != plan.Resume || d.Summary.Create != 0 {
		t.Errorf("the plan does not show the unfinished work alone: %+v", d.Changes)
	}
	s.run(1, applying()...).says("unfinished", "Done (1)", "Blocker [replace]")
	s.node.tidy(t, s.vhost)
	s.node.holds(t, s.vhost, "work", 300)
	s.change("direct", quorum).settled()
}

func TestKilledWhileCreating(t *testing.T) {
	t.Parallel()
	n := shared(t)
	p := newProject(t, n).declare(manyQueues, n.vhost(t), 40)
	for _, writes := range []int64{1, 3, 20, 30} {
		if !p.killAfter(n, writes, "--parallelism", "2") {
			t.Fatalf("the apply ended before write %d", writes)
		}
	}
	p.apply()
}

const manyQueues = `vhost %q {
  prune = ["*"]
  exchange "all" { type = "topic" }
  queue "q" {
    for_each = range(%d)
    name     = "q${each.key}"
    binding {
      source       = "all"
      routing_keys = ["a.${each.key}", "b.${each.key}"]
    }
  }
}`
