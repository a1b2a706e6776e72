//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"rmqtf/spec"
	"rmqtf/topology"
)

// The benchmarks time whole processes, and report medians of their own samples.
// Run them with make bench, which passes -benchtime 1x.

var build = sync.OnceValue(func() error {
	program = filepath.Join(root, "bin", "rmqtf")
	return exec.Command("make", "-C", root, "build").Run()
})

func median(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// race takes turns among the contestants, and returns the median of each.
func race(samples int, contestants ...func() float64) []float64 {
	times := make([][]float64, len(contestants))
	for range samples {
		for i, f := range contestants {
			times[i] = append(times[i], f())
		}
	}
	medians := make([]float64, len(times))
	for i := range times {
		medians[i] = median(times[i])
	}
	return medians
}

func report(name, format string, args ...any) {
	fmt.Printf("%-58s "+format+"\n", append([]any{name}, args...)...)
}

func compare(name string, times []float64, rival string, target float64) {
	report(name, "%7.3f s  %s %7.3f s  ratio %.2f  target %.2f", times[0], rival, times[1], times[0]/times[1], target)
}

// megabytes returns the peak memory of a run. The kernel's own figure would
// include that of this process, from which the run was forked.
func (p *project) megabytes(args ...string) (peak float64) {
	process, wait := p.start(args...)
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
		_, line, running := strings.Cut(string(status), "VmHWM:")
		if !running {
			wait()
			return peak / 1024
		}
		_, _ = fmt.Sscan(line, &peak)
		time.Sleep(2 * time.Millisecond)
	}
}

func (p *project) timed(status int, args ...string) func() float64 {
	return func() float64 { return p.run(status, args...).seconds }
}

func (n *node) curl(b *testing.B, args ...string) func() float64 {
	b.Helper()
	return func() float64 {
		started := time.Now()
		check(b, exec.Command("curl", append(args, "--silent", "--fail", "--output", os.DevNull, "--user", "guest:guest", n.endpoint+"/api/definitions")...).Run())
		return time.Since(started).Seconds()
	}
}

// estate returns one vhost of the standard topology: a tenth as many exchanges
// as queues, and for each queue three arguments and two bindings.
func estate(vhost string, queues int, queueType string) string {
	var b strings.Builder
	exchanges := max(queues/10, 1)
	fmt.Fprintf(&b, "vhost %q {\n", vhost)
	for i := range exchanges {
		fmt.Fprintf(&b, "  exchange \"events.%d\" {\n    type = \"topic\"\n  }\n\n", i)
	}
	for i := range queues {
		fmt.Fprintf(&b, `  queue "service.%[1]d" {
    type        = %[3]q
    message_ttl = "1h"
    max_length  = 100000
    overflow    = "reject-publish"

    binding {
      source       = "events.%[2]d"
      routing_keys = ["entity%[1]d.created.*", "entity%[1]d.deleted.#"]
    }
  }

`, i, i%exchanges, queueType)
	}
	return strings.TrimSuffix(b.String(), "\n") + "}\n"
}

// estates writes a file for each vhost.
func (p *project) estates(vhosts, queues int) *project {
	for i := range vhosts {
		p.write(fmt.Sprintf("v%d.hcl", i), estate(fmt.Sprint("v", i), queues, "classic"))
	}
	return p
}

// standard has one vhost for every 200 queues.
func (p *project) standard(queues int) *project {
	return p.estates(max(queues/200, 1), min(queues, 200))
}

func (n *node) empty(b *testing.B) {
	b.Helper()
	for _, name := range n.names(b, "vhosts") {
		if name != "/" {
			n.dropVhost(name)
		}
	}
	// The broker goes on removing files for a while.
	syscall.Sync()
	time.Sleep(2 * time.Second)
}

func BenchmarkCreate(b *testing.B) {
	check(b, build())
	n := private(b, "")
	for _, queues := range []int{1000, 10_000} {
		p := newProject(b, n).standard(queues)
		p.write("definitions.json", p.run(0, "export").stdout)
		afresh := func(f func() float64) func() float64 {
			return func() float64 {
				n.empty(b)
				return f()
			}
		}
		post := n.curl(b, "--header", "Content-Type: application/json", "--data-binary", "@"+filepath.Join(p.dir, "definitions.json"))
		compare(fmt.Sprintf("create all, %d queues", queues), race(map[int]int{1000: 7, 10_000: 3}[queues], afresh(p.timed(0, applying()...)), afresh(post)), "import", 0.85)
	}
}

func BenchmarkPlan(b *testing.B) {
	check(b, build())
	n := private(b, "")
	small := newProject(b, n).write("main.hcl", estate("small", 20, "classic"))
	small.apply()
	alone := race(21, small.timed(0, "plan"))[0]

	var p *project
	for _, c := range []struct {
		queues, samples int
		target          float64
	}{{1000, 41, 2}, {10_000, 11, 0.75}} {
		p = newProject(b, n).standard(c.queues)
		p.apply()
		time.Sleep(10 * time.Second) // New queues keep the broker busy with their first statistics.
		compare(fmt.Sprintf("empty plan, %d queues", c.queues), race(c.samples, p.timed(0, "plan", "--detailed-exitcode"), n.curl(b)), "export", c.target)
	}
	report("empty plan, 10000 queues, memory", "%7.0f MB  target 300", p.megabytes("plan"))
	compare("plan of 20 queues beside 10000", []float64{race(21, small.timed(0, "plan"))[0], alone}, "alone ", 2)

	added := 0
	compare("apply of one new queue among 10000", race(7, func() float64 {
		added++
		p.write(fmt.Sprintf("new%d.hcl", added), fmt.Sprintf("vhost \"v0\" {\n queue \"new%d\" {\n binding { source = \"events.0\" }\n }\n}", added))
		return p.run(0, applying()...).seconds
	}, p.timed(0, "plan", "--detailed-exitcode")), "plan  ", 1.5)

	routingImpact(b, p)
}

// BenchmarkLifecycle takes topologies of several shapes from creation to deletion, once.
func BenchmarkLifecycle(b *testing.B) {
	check(b, build())
	n := private(b, "")
	report("seconds", "%9s%9s%9s%16s%17s", "apply", "plan", "import", "plan --destroy", "apply --destroy")
	row := func(name string, p *project) {
		report(name, "%9.2f%9.2f%9.2f%16.2f%17.2f", p.run(0, applying()...).seconds, p.run(0, "plan").seconds, p.run(0, "import").seconds,
			p.try("plan", "--destroy").seconds, p.run(0, applying("--destroy")...).seconds)
	}
	for _, queues := range []int{20, 1000, 10_000} {
		row(fmt.Sprint(queues, " queues"), newProject(b, n).standard(queues))
	}
	row("1000 vhosts of one queue", newProject(b, n).estates(1000, 1))
	row("1000 quorum queues", newProject(b, n).write("main.hcl", estate("quorum", 1000, "quorum")))
}

// routingImpact narrows ten bindings. It times the search for witnesses in this
// process, since the command cannot be run without it.
func routingImpact(b *testing.B, p *project) {
	b.Helper()
	load := func() *topology.Set {
		s, err := spec.Load([]string{p.dir}, spec.Options{})
		check(b, err)
		return s.Config.Objects
	}
	before := load()
	for i := range 5 {
		p.write(fmt.Sprintf("v%d.hcl", i), strings.Replace(estate(fmt.Sprint("v", i), 200, "classic"), "deleted.#", "deleted.*", 1))
	}
	after := load()
	var touched []topology.Object
	for id, o := range topology.NewSet(slices.Concat(before.Sorted(), after.Sorted())...).All() {
		if before.Has(id) != after.Has(id) {
			touched = append(touched, o)
		}
	}
	times := race(7, func() float64 {
		started := time.Now()
		if v := (topology.Version{4, 2}); len(touched) != 10 || len(topology.Impacts(topology.NewRouter(before, v), topology.NewRouter(after, v), touched)) != 5 {
			b.Fatal("want ten changes and five impacts")
		}
		return time.Since(started).Seconds()
	}, p.timed(2, "plan", "--detailed-exitcode"))
	compare("routing impact of ten changes among 10000 queues", []float64{times[0], times[1] - times[0]}, "rest  ", 0.2)
}

// delayed relays TCP to an address, with a round trip for connecting and half
// of one for data in each direction.
func delayed(b *testing.B, address string, roundTrip time.Duration) string {
	b.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(b, err)
	b.Cleanup(func() { _ = l.Close() })
	relay := func(from io.Reader, to net.Conn, connected time.Time) {
		type packet struct {
			data []byte
			due  time.Time
		}
		wire := make(chan packet, 1024)
		go func() {
			defer to.Close()
			for p := range wire {
				time.Sleep(time.Until(p.due))
				_, _ = to.Write(p.data)
			}
		}()
		defer close(wire)
		for buffer := make([]byte, 1<<16); ; {
			size, err := from.Read(buffer)
			if err != nil {
				return
			}
			wire <- packet{slices.Clone(buffer[:size]), time.Now().Add(max(time.Until(connected), 0) + roundTrip/2)}
		}
	}
	go func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", address); err == nil {
				go relay(near, far, time.Now().Add(roundTrip))
				go relay(far, near, time.Now())
			}
		}
	}()
	return l.Addr().String()
}

func BenchmarkRoundTrips(b *testing.B) {
	check(b, build())
	const roundTrip = 40 * time.Millisecond
	dir, _ := pki(b)
	n := private(b, strings.ReplaceAll(tlsSettings, "DIR", dir))
	far := delayed(b, "127.0.0.1:"+n.ports["HTTPS_PORT"], roundTrip)
	for _, vhosts := range []int{1, 50} {
		p := newProject(b, n).estates(vhosts, 20)
		p.apply()
		seconds := race(11, p.with("RABBITMQ_ENDPOINT=https://"+far, "RABBITMQ_CACERT="+dir+"/ca.pem").timed(0, "plan", "--detailed-exitcode"))[0]
		report(fmt.Sprintf("empty plan over TLS at 40 ms, %d vhosts of 20 queues", vhosts), "%7.3f s  %.1f round trips  target 8", seconds, seconds/roundTrip.Seconds())
	}
}

// BenchmarkPublisherLatency shows what a large apply costs a client.
func BenchmarkPublisherLatency(b *testing.B) {
	check(b, build())
	n := private(b, "")
	n.api(b, "PUT", "queues/%2F/live", `{"durable":true}`)
	c := n.connect(b, "/")
	p := newProject(b, n).standard(2000)
	during := func(name string, work func() float64) {
		n.empty(b)
		done := make(chan float64)
		go func() { done <- work() }()
		var waits []float64
		for {
			started := time.Now()
			c.send("", "live", texts("ping")...)
			waits = append(waits, time.Since(started).Seconds()*1000)
			select {
			case seconds := <-done:
				slices.Sort(waits)
				report("confirm latency "+name, "%7.1f ms median  %6.1f ms p99  over %.1f s", median(waits), waits[len(waits)*99/100], seconds)
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	}
	during("at rest", func() float64 { time.Sleep(3 * time.Second); return 3 })
	for _, parallelism := range []string{"1", "4", "8", "16", "32", "64"} {
		during("creating 2000 queues, --parallelism "+parallelism, p.timed(0, applying("--parallelism", parallelism)...))
	}
}

// BenchmarkOffline times the commands that need no broker, on the standard
// topology and on other shapes, at sizes that differ tenfold.
func BenchmarkOffline(b *testing.B) {
	check(b, build())
	repeat := func(count int, format string) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, format+"\n", i)
		}
		return text.String()
	}
	against := []string{"plan", "--against", "empty.json"}
	row := func(name string, status int, fill func(p *project, size int), args ...string) {
		line := ""
		for _, size := range []int{20, 1000, 10_000} {
			p := newProject(b, nil).write("empty.json", `{"vhosts":[{"name":"v0"}]}`)
			fill(p, size)
			line += fmt.Sprintf("%7.3f s %4.0f MB  ", race(3, p.timed(status, args...))[0], p.megabytes(args...))
		}
		report(name, "%s", line)
	}
	report("queues", "%-19s%-19s%s", "     20", "   1000", "  10000")
	standard := func(p *project, size int) { p.standard(size).write("all.json", p.run(0, "export").stdout) }
	for _, args := range [][]string{
		{"validate"}, {"export"}, {"import", "all.json"}, {"fmt", "--check"}, {"route", "--vhost", "v0", "--exchange", "events.0", "--key", "entity0.deleted"},
		{"graph"}, {"graph", "--format", "dot"}, {"plan", "--against", "all.json"}, {"plan", "--against", "."},
		against, append(against, "--format", "json"), append(against, "--format", "markdown"),
	} {
		row(strings.Join(args[:min(5, len(args))], " "), 0, standard, args...)
	}
	row("plan --against . --destroy", 3, standard, "plan", "--against", ".", "--destroy")

	row("one huge file", 0, func(p *project, size int) { p.estates(1, size) }, against...)
	row("one huge for_each", 0, func(p *project, size int) { p.declare(manyQueues, "v0", size) }, against...)
	row("for_each over a huge map, with lookup", 0, func(p *project, size int) {
		p.declare("variable \"q\" {\n type = map(object({ n = number }))\n default = {\n%s}\n}\nvhost \"v0\" {\n queue \"q\" {\n"+
			" for_each = toset(keys(var.q))\n name = each.key\n max_length = lookup(var.q, each.key, { n = 1 }).n + length(var.q)\n }\n}", repeat(size, "q%d = { n = 1 }"))
	}, against...)
	row("a vhost for every ten queues", 0, func(p *project, size int) { p.estates(size/10, 10) }, against...)
	row("quorum queues", 0, func(p *project, size int) { p.write("main.hcl", estate("v0", size, "quorum")) }, against...)
	for name, pattern := range map[string]string{"anchored": `^service\\.%[1]d$`, "unanchored": `\\.%[1]d$`} {
		row("a policy for every ten queues, "+name, 0, func(p *project, size int) {
			p.estates(1, size).write("empty.json", p.run(0, "export").stdout)
			p.declare("vhost \"v0\" {\n%s}", repeat(size/10, "policy \"p%[1]d\" {\n pattern = \""+pattern+"\"\n definition = { message-ttl = 1 }\n}"))
		}, against...)
	}
	row("an error in every queue", 1, func(p *project, size int) {
		p.write("main.hcl", strings.ReplaceAll(estate("v0", size, "classic"), "message_ttl", "mesage_ttl"))
	}, "validate")
}
