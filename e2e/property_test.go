package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"rmqtf/spec"
	"rmqtf/topology"
)

var seed = flag.Uint64("seed", 1, "the seed of the property tests")

// dice makes the random choices of one test.
type dice struct{ *rand.Rand }

func newDice(stream uint64) dice { return dice{rand.New(rand.NewPCG(*seed, stream))} } //nolint:gosec // Seeded on purpose.

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) key(longest int, words ...string) string {
	key := make([]string, d.IntN(longest+1))
	for i := range key {
		key[i] = pick(d, words...)
	}
	return strings.Join(key, ".")
}

// declareSet writes objects as main.hcl, with more text after them.
func (p *project) declareSet(objects *topology.Set, more string) *project {
	documents, _ := spec.Write(topology.NewConfig(objects))
	var text []byte
	for _, d := range documents {
		text = append(text, d.Text...)
	}
	return p.write("main.hcl", string(text)+more)
}

var awkward = []string{
	"a", "Z", "0", " ", "\t", "/", "+", "%", "%2F", "#", "?", "&", "=", "~", "*", ".", "..", ":", ";", "\\", "\"", "'", "$", "${", "%{", "}",
	"null", "undefined", "é", "e\u0301", "\u212b", "ß", "队", "🐇", "\u200b", "\u202e", "\ufdd0", "\x01", "\x7f", "<", "`",
}

func (d dice) awkward(more ...string) string {
	var b strings.Builder
	for range 1 + d.IntN(3)*d.IntN(3) {
		b.WriteString(pick(d, slices.Concat(awkward, more)...))
	}
	return b.String()
}

func TestAnyAddressableName(t *testing.T) {
	t.Parallel()
	n, d := shared(t), newDice(1)
	for range 4 {
		vhost := n.vhost(t) + d.awkward()
		t.Cleanup(func() { n.dropVhost(vhost) })
		bare := topology.NewSet(&topology.Vhost{Name: vhost})
		objects := bare.Clone()
		var names []string
		for _, name := range slices.Concat(awkward, []string{strings.Repeat("é", 127)}) {
			if name = pick(d, name, d.awkward()); name != "." && name != ".." {
				names = append(names, name)
				objects.Put(&topology.Queue{Meta: topology.Meta{Vhost: vhost, Name: name}, Durable: true})
				objects.Put(&topology.Exchange{Meta: topology.Meta{Vhost: vhost, Name: name}, Type: topology.Direct, Durable: true})
			}
		}
		unbound := objects.Clone()
		for _, key := range slices.Concat(awkward, awkward, []string{"", "a\nb"}) {
			to := topology.ID{Kind: pick(d, topology.KindQueue, topology.KindExchange), Vhost: vhost, Name: pick(d, names...)}
			b := topology.Bind(topology.ExchangeID(vhost, pick(d, names...)), to)
			if b.RoutingKey = pick(d, key, key, d.awkward("\r", "\n")); d.IntN(3) == 0 && !strings.Contains(b.RoutingKey, "~") {
				b.Arguments = topology.Table{d.awkward(): d.awkward()}
			}
			objects.Put(b)
		}

		p := newProject(t, n)
		p.declareSet(objects, "").apply()
		if live := n.names(t, "queues/"+url.PathEscape(vhost)); !cmp.Equal(slices.Sorted(slices.Values(live)), slices.Compact(slices.Sorted(slices.Values(names)))) {
			t.Fatalf("the broker has the queues %q, want %q", live, names)
		}
		p.declareSet(unbound, "").apply("--allow", "mass-delete")
		p.apply("--destroy", "--target", "*")
		if live := n.names(t, "queues/"+url.PathEscape(vhost)); live != nil {
			t.Fatalf("still there: %q", live)
		}
		p.apply("--destroy")
	}
}

// world makes and edits random topologies in one vhost.
type world struct {
	dice
	vhost string
	*topology.Set
}

const worldExchanges, worldQueues = 5, 5

func newWorld(d dice, vhost string) *world {
	w := &world{d, vhost, topology.NewSet(&topology.Vhost{Name: vhost})}
	for i := range worldExchanges {
		w.Put(w.exchange(i))
	}
	for i := range worldQueues {
		w.Put(&topology.Queue{Meta: topology.Meta{Vhost: vhost, Name: fmt.Sprint("q", i)}, Type: topology.Classic, Durable: true})
	}
	for range 8 + d.IntN(12) {
		w.Put(w.binding())
	}
	w.Put(w.policy())
	return w
}

func (w *world) anyExchange() topology.ID {
	return topology.ExchangeID(w.vhost, fmt.Sprint("x", w.IntN(worldExchanges)))
}

func (w *world) exchange(i int) *topology.Exchange {
	e := &topology.Exchange{
		Meta: topology.Meta{Vhost: w.vhost, Name: fmt.Sprint("x", i)}, Durable: true,
		Type: pick(w.dice, topology.Topic, topology.Topic, topology.Topic, topology.Direct, topology.Fanout, topology.Headers),
	}
	if w.IntN(4) == 0 {
		e.Arguments = topology.Table{topology.AlternateExchange: pick(w.dice, w.anyExchange().Name, w.anyExchange().Name, "absent", "")}
	}
	return e
}

func (w *world) policy() *topology.Policy {
	return &topology.Policy{Rule: topology.Rule{
		Meta: topology.Meta{Vhost: w.vhost, Name: "alternate"}, Pattern: pick(w.dice, "^x0", "1|2", "^none"), ApplyTo: "all",
		Definition: topology.Table{topology.AlternateExchange: w.anyExchange().Name},
	}}
}

func (w *world) headers() topology.Table {
	headers := topology.Table{}
	for _, key := range []string{"h", "i", "x-j"} {
		if w.IntN(2) == 0 {
			headers[key] = pick[any](w.dice, int64(1), "1", true)
		}
	}
	return headers
}

func (w *world) binding() *topology.Binding {
	to := topology.QueueID(w.vhost, fmt.Sprint("q", w.IntN(worldQueues)))
	b := topology.Bind(w.anyExchange(), pick(w.dice, to, to, w.anyExchange()))
	b.RoutingKey = w.key(3, "a", "b", "*", "#", "a", "*", "#", "", "a*")
	if topology.Find[*topology.Exchange](w.Set, b.From()).Type == topology.Headers {
		b.Arguments = w.headers()
		if mode := pick(w.dice, "", "all", "any", "all-with-x", "any-with-x"); mode != "" {
			b.Arguments["x-match"] = mode
		}
	}
	return b
}

// edit makes a few changes.
func (w *world) edit() {
	for range 1 + w.IntN(3) {
		switch bindings := slices.Collect(topology.Each[*topology.Binding](w.Set)); w.IntN(8) {
		case 0:
			w.Put(w.exchange(w.IntN(worldExchanges)))
		case 1:
			w.Put(w.policy())
		case 2, 3, 4:
			w.Put(w.binding())
		default:
			if len(bindings) > 0 {
				w.Remove(pick(w.dice, bindings...).ID())
			}
		}
	}
}

// probe is a message, and the exchange that it is published to.
type probe struct {
	exchange string
	topology.Message
}

// destinations publishes the probes, and returns the queues that each reached.
func (w *world) destinations(t *testing.T, n *node, probes []probe) [][]string {
	t.Helper()
	c := n.connect(t, w.vhost)
	defer c.leave()
	var last *amqp.DeferredConfirmation
	for i, p := range probes {
		var err error
		last, err = c.PublishWithDeferredConfirm(p.exchange, p.Key, false, false, amqp.Publishing{MessageId: strconv.Itoa(i), Headers: amqp.Table(p.Headers)})
		check(t, err)
	}
	if last != nil {
		last.Wait()
	}
	reached := make([][]string, len(probes))
	for q := range topology.Each[*topology.Queue](w.Set) {
		// A last message, sent straight to the queue, says that all have come.
		c.send("", q.Name, texts("end")...)
		deliveries := c.subscribe(q.Name, true, nil)
		for d := c.next(deliveries); string(d.Body) != "end"; d = c.next(deliveries) {
			i, _ := strconv.Atoi(d.MessageId)
			reached[i] = append(reached[i], q.Name)
		}
	}
	return reached
}

func TestRoutingModelAgreesWithTheBroker(t *testing.T) {
	t.Parallel()
	n, d := shared(t), newDice(2)
	for range 25 {
		w := newWorld(d, n.vhost(t))
		newProject(t, n).declareSet(w.Set, "").apply()
		probes := make([]probe, 500)
		for i := range probes {
			probes[i] = probe{w.anyExchange().Name, topology.Message{Key: d.key(4, "a", "b", "a", "c", "", "*", "#", "a*"), Headers: w.headers()}}
			switch d.IntN(20) {
			case 0:
				probes[i].Headers["CC"] = []any{d.key(2, "a", "b"), "q1"}
			case 1:
				probes[i].exchange, probes[i].Key = "", pick(d, "q0", "x0", "")
			}
		}
		router := topology.NewRouter(w.Set, n.version)
		for i, reached := range w.destinations(t, n, probes) {
			if route := router.Publish(topology.ExchangeID(w.vhost, probes[i].exchange), probes[i].Message); !slices.Equal(route.Queues, reached) {
				t.Fatalf("%+v reached %v, but the model says\n%s", probes[i], reached, route)
			}
		}
		n.dropVhost(w.vhost)
	}
}

// everyProbe tries each key of up to three words on each exchange.
func (w *world) everyProbe() (probes []probe) {
	keys := []string{""}
	for _, a := range []string{"a", "b", "c"} {
		keys = append(keys, a, a+".", "."+a)
		for _, b := range []string{"a", "b", "c"} {
			keys = append(keys, a+"."+b, a+"."+b+".a", a+"."+b+".b", a+"."+b+".c")
		}
	}
	for i := range worldExchanges {
		for _, key := range keys {
			probes = append(probes, probe{fmt.Sprint("x", i), topology.Message{Key: key, Headers: w.headers()}})
		}
	}
	return probes
}

func TestRoutingImpactIsTrueAndComplete(t *testing.T) {
	t.Parallel()
	n, d := shared(t), newDice(3)
	witnesses := 0
	for range 6 {
		w := newWorld(d, n.vhost(t))
		p := newProject(t, n)
		p.declareSet(w.Set, "").apply()
		for range 6 {
			w.edit()
			impacts := p.declareSet(w.Set, "").plan().Routing
			var probes []probe
			reported := map[string]bool{}
			for _, i := range impacts {
				if i.Unknown != "" {
					t.Fatalf("no witness: %+v", i)
				}
				probes, reported[i.Exchange] = append(probes, probe{i.Exchange, topology.Message{Key: i.Key, Headers: i.Headers}}), true
			}
			probes, witnesses = append(probes, w.everyProbe()...), witnesses+len(impacts)

			before := w.destinations(t, n, probes)
			p.apply("--allow", "replace", "--allow", "in-use", "--allow", "data-loss")
			after := w.destinations(t, n, probes)
			for i, probe := range probes {
				lost := slices.DeleteFunc(slices.Clone(before[i]), func(q string) bool { return slices.Contains(after[i], q) })
				gained := slices.DeleteFunc(slices.Clone(after[i]), func(q string) bool { return slices.Contains(before[i], q) })
				if i >= len(impacts) {
					if len(lost)+len(gained) > 0 && !reported[probe.exchange] {
						t.Fatalf("%+v went from %v to %v, and the plan said nothing", probe, before[i], after[i])
					}
				} else if w := impacts[i]; !slices.Equal(lost, w.Lost) || !slices.Equal(gained, w.Gained) || w.Unroutable != (after[i] == nil) {
					t.Fatalf("the plan said %+v, but it went from %v to %v", w, before[i], after[i])
				}
			}
		}
		n.dropVhost(w.vhost)
	}
	if t.Logf("%d witnesses", witnesses); witnesses < 20 {
		t.Error("the edits hardly changed the routing")
	}
}

// Whatever the files and the drift, each apply converges, and what is unmanaged
// stays as it was.
func TestRandomEditsAndDrift(t *testing.T) {
	t.Parallel()
	n, d := shared(t), newDice(4)
	w := newWorld(d, n.vhost(t))
	at := func(path string) string { return strings.ReplaceAll(path, "V", w.vhost) }
	rules := fmt.Sprintf("vhost %q { prune = [\"q*\", \"x*\", \"policy:*\"] }\n", w.vhost)
	p := newProject(t, n)
	p.declareSet(w.Set, rules).apply()

	n.api(t, "PUT", at("exchanges/V/theirs"), `{"type":"fanout","durable":true}`)
	n.api(t, "PUT", at("queues/V/theirs"), `{"durable":true,"arguments":{"x-note":1}}`)
	n.api(t, "POST", at("bindings/V/e/theirs/q/theirs"), `{}`)
	n.api(t, "POST", at("bindings/V/e/x0/q/theirs"), `{"routing_key":"kept"}`)
	n.fill(t, w.vhost, "theirs", "", 7)
	n.fill(t, w.vhost, "", "q0", 5)
	unmanaged := func() string {
		return string(n.api(t, "GET", at("queues/V/theirs/bindings"))) + string(n.api(t, "GET", at("queues/V/theirs?disable_stats=true&columns=arguments")))
	}
	want := unmanaged()

	drifts := map[string]func(){
		"a binding is added": func() {
			_, _, _ = n.request("POST", at("bindings/V/e/"+w.anyExchange().Name+"/q/q1"), `{"routing_key":"stray"}`)
		},
		"a queue is deleted": func() { _, _, _ = n.request("DELETE", at(fmt.Sprint("queues/V/q", 1+d.IntN(4))), "") },
		"a queue is added":   func() { n.api(t, "PUT", at("queues/V/q9"), `{"durable":true}`) },
		"a policy is added":  func() { n.api(t, "PUT", at("policies/V/stray"), `{"pattern":"^q","definition":{"max-length":100}}`) },
		"an exchange differs": func() {
			n.api(t, "DELETE", at("exchanges/V/x3"))
			n.api(t, "PUT", at("exchanges/V/x3"), `{"type":"fanout"}`)
		},
	}
	rounds := 12
	if soaking() {
		rounds = 60
	}
	for range rounds {
		w.edit()
		if d.IntN(3) == 0 {
			q := topology.Clone(topology.Find[*topology.Queue](w.Set, topology.QueueID(w.vhost, pick(d, "q0", "q2"))))
			q.Arguments = topology.Table{"x-revision": d.Int64N(1000)}
			w.Put(q)
		}
		drifts[pick(d, slices.Sorted(maps.Keys(drifts))...)]()
		p.declareSet(w.Set, rules).apply("--allow", "replace")
		if got := unmanaged(); got != want {
			text, _ := os.ReadFile(p.dir + "/main.hcl")
			t.Fatalf("the unmanaged queue changed:\n%s\nwas\n%s\nwith\n%s", got, want, text)
		}
	}
	n.holds(t, w.vhost, "theirs", 7)
	n.holds(t, w.vhost, "q0", 5)
	n.tidy(t, w.vhost)
}
