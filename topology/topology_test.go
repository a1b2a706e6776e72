package topology

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestKindsAreInDependencyOrder(t *testing.T) {
	for _, o := range []Object{
		Bind(ExchangeID("v", "e"), QueueID("v", "q")),
		&Queue{Arguments: Table{"x-dead-letter-exchange": "e"}},
		&Permission{}, &TopicPermission{},
		&Policy{Rule{Definition: Table{"federation-upstream": "u", AlternateExchange: "e"}}},
		&Shovel{Definition: Table{"src-uri": "amqp://", "src-queue": "q"}},
	} {
		if o.Refs() == nil {
			t.Errorf("%s refers to nothing", o.ID())
		}
		for _, ref := range o.Refs() {
			if ref.To.Kind.Info().Rank >= o.ID().Kind.Info().Rank {
				t.Errorf("%s comes before %s, which it needs", o.ID().Kind, ref.To.Kind)
			}
		}
	}
}

func FuzzAddress(f *testing.F) {
	for _, c := range [][2]string{{"a*", "a"}, {"*a*b", "xaab"}, {"a*a", "a"}, {"a.b", "axb"}, {"*", ""}, {"[a]?", "[a]?"}, {"orders:eu*", "orders:eu1"}} {
		f.Add(c[0], c[1])
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		re, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
		if err != nil || strings.ToValidUTF8(name, "") != name {
			t.Skip("the oracle reads only UTF-8")
		}
		a, err := ParseAddress("queue:" + pattern)
		if err != nil || a.Matches(QueueID("v", name)) != re.MatchString(name) || a.Matches(ExchangeID("v", name)) {
			t.Errorf("%q on %q: %v", pattern, name, err)
		}
	})
}

func TestAllowance(t *testing.T) {
	queue, vhost := QueueID("v", "orders"), VhostID("orders")
	for _, c := range []struct {
		text    string
		finding Finding
		want    bool
	}{
		{"data-loss", Finding{Code: DataLoss, ID: queue}, true},
		{"data-loss=orders", Finding{Code: DataLoss, ID: queue}, true},
		{"data-loss=orders", Finding{Code: DataLoss, ID: vhost}, false},
		{"data-loss=orders", Finding{Code: InUse, ID: queue}, false},
		{"data-loss=vhost:v", Finding{Code: DataLoss, ID: queue}, false},
		{"data-loss=vhost:v", Finding{Code: DataLoss, ID: queue, WithVhost: true}, true},
		{"mass-delete=*", Finding{Code: MassDelete, ID: vhost}, true},
		{"replace=exchange:orders", Finding{Code: Replace, ID: queue}, false},
	} {
		if a, err := ParseAllowance(c.text); err != nil || a.Covers(&c.finding) != c.want {
			t.Errorf("%s on %+v: want %t, error %v", c.text, c.finding, c.want, err)
		}
	}
}

func TestPatternsArePCRE(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"", "any", true}, {"der", "orders", true}, {`^(?!amq\.)`, "amq.x", false}, {`^(?!amq\.)`, "x", true},
		{"^.$", "é", false}, {"^..$", "é", true}, {"^é", "é", true}, {"(?i)^ab", "AB", true}, {"^a|b", "xb", true}, {"^ab?", "a", true},
		{`^(?=a)\Qa.\E$`, "ab", false}, {"^a++b", "aab", true}, {`^(a)\1`, "aa", true},
		{`\.a$`, "x.a.a", true}, {`\.a$`, "x.a.b", false}, {"^a.*bcd", "axbcd", true}, {"^.ab", "xab", true}, {"aé", "xaé", true},
	} {
		if p, err := CompilePattern(c.pattern); err != nil || p.Match(c.name) != c.want {
			t.Errorf("%q on %q: want %t, error %v", c.pattern, c.name, c.want, err)
		}
		index := NewPolicies(NewSet(&Policy{Rule{Pattern: c.pattern, ApplyTo: "all"}}), assumedVersion)
		if found := len(index.Selecting(KindPolicy, &Queue{Meta: Meta{Name: c.name}})); found != map[bool]int{true: 1}[c.want] {
			t.Errorf("%q on %q: the index finds it %d times", c.pattern, c.name, found)
		}
	}
}

func TestAnUnnamedClusterGoesByEachNode(t *testing.T) {
	for _, c := range []struct {
		reported, nodes, asked string
		want                   bool
	}{
		{"rabbit@a", "rabbit@a rabbit@b", "rabbit@b", true},
		{"rabbit@a.prod.local", "rabbit@a.prod rabbit@b.prod", "rabbit@b.prod.local", true},
		{"rabbit@a.prod.local", "rabbit@a.prod rabbit@b.prod", "rabbit@b.staging.local", false},
		{"one@pc", "one@localhost two@localhost", "two@pc", true},
		{"rabbit@a", "rabbit@a rabbit@b", "rabbit@bc", false},
		{"production", "rabbit@a rabbit@b", "rabbit@b", false},
		{"rabbit@a", "rabbit@a", "rabbit@a.staging", false},
	} {
		if b := (&Broker{ClusterName: c.reported, Nodes: strings.Fields(c.nodes)}); b.IsCluster(c.asked) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestEffectiveSettings(t *testing.T) {
	policy := func(priority int64, definition Table) Object {
		return &Policy{Rule{Meta{"v", fmt.Sprint(definition)}, "", "all", priority, definition}}
	}
	one, five, nine := int64(1), int64(5), int64(9)
	for name, c := range map[string]struct {
		version, queueType string
		arguments          Table
		policies           []Object
		want               []Settings
	}{
		"policies do not merge": {"4.2", Classic, nil, []Object{policy(1, Table{MaxLength: nine}), policy(0, Table{Expires: one})}, []Settings{{MaxLength: nine}}},
		"a tie has two outcomes": {"4.2", Classic, nil, []Object{policy(0, Table{MaxLength: nine}), policy(0, Table{MaxLength: one})},
			[]Settings{{MaxLength: nine}, {MaxLength: one}}},
		"one foreign key skips a policy": {"4.2", Classic, nil, []Object{policy(1, Table{MaxLength: nine, DeliveryLimit: one}), policy(0, Table{MaxLength: one})},
			[]Settings{{MaxLength: one}}},
		"the lowest limit wins": {"4.2", Classic, Table{"x-max-length": nine},
			[]Object{policy(0, Table{MaxLength: five}), &OperatorPolicy{Rule{Meta{"v", "cap"}, "", "queues", 0, Table{MaxLength: int64(7)}}}}, []Settings{{MaxLength: five}}},
		"classic overflow is the argument's": {"4.2", Classic, Table{"x-overflow": DropHead}, []Object{policy(0, Table{Overflow: RejectPublish})}, []Settings{{Overflow: DropHead}}},
		"quorum overflow is the policy's":    {"4.2", Quorum, Table{"x-overflow": DropHead}, []Object{policy(0, Table{Overflow: RejectPublish})}, []Settings{{Overflow: RejectPublish}}},
		"a stream's size is the policy's":    {"4.2", Stream, Table{"x-max-length-bytes": one}, []Object{policy(0, Table{MaxLengthBytes: nine})}, []Settings{{MaxLengthBytes: nine}}},
		"quorum expiry on 3.13":              {"3.13", Quorum, Table{"x-expires": one}, []Object{policy(0, Table{Expires: nine})}, []Settings{{Expires: nine}}},
		"no limit loses to any":              {"4.2", Quorum, Table{"x-delivery-limit": -one}, []Object{policy(0, Table{DeliveryLimit: nine})}, []Settings{{DeliveryLimit: nine}}},
	} {
		got := NewPolicies(NewSet(c.policies...), ParseVersion(c.version)).Effective(&Queue{Meta: Meta{"v", "q"}, Type: c.queueType, Arguments: c.arguments})
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func FuzzUnit(f *testing.F) {
	for _, text := range []string{"90s", "7d", "1d1ms", "512MiB", "1e3", "99999d", "-1s", "2M"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, u := range []Unit{Duration, Size, Age} {
			if value, err := u.Parse(text); err == nil {
				if again, err := u.Parse(u.Readable(value)); err != nil || again != value {
					t.Errorf("%q gives %v, and then %v, %v", text, value, again, err)
				}
			}
		}
	})
}

func TestSecretsPrintRedacted(t *testing.T) {
	var table Table
	text := `{"uri":["amqp://u:hunter2@h","amqps://h?password=hunter2"],"api_key":"hunter2","plain":"amqp://h","n":9007199254740993}` //nolint:gosec // Made up.
	if err := json.Unmarshal([]byte(text), &table); err != nil {
		t.Fatal(err)
	}
	encoded, _ := json.Marshal(table)
	shown := fmt.Sprintf("%v %+v %#v %s %s %s", table, table, table, Format(table), encoded, (&Binding{Arguments: table}).ID())
	if strings.Contains(shown, "hunter2") || !strings.Contains(shown, `"amqp://h"`) || !strings.Contains(shown, "9007199254740993") {
		t.Error(shown)
	}
	if revealed, _ := json.Marshal(table.Reveal()); strings.Count(string(revealed), "hunter2") != 3 {
		t.Errorf("%s", revealed)
	}
	if echoed := Scrub(`{bad_port,"hunter2"} in <<"amqp://u:hunter2/x@h">>`, NewSecret("amqp://u:hunter2/x@h")); strings.Contains(echoed, "hunter2") {
		t.Error(echoed)
	}
}

// testdata/formats holds what released versions have left on brokers.
func TestJournalFormat(t *testing.T) {
	text, err := os.ReadFile("../testdata/formats/journal-1.json")
	if err != nil {
		t.Fatal(err)
	}
	var stored []*Exchange
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	b := Bind(ExchangeID("shop", "orders"), QueueID("shop", "work"))
	b.RoutingKey, b.Arguments = "a.#", Table{"n": int64(1)}
	for i, want := range []*Replacement{
		{From: "old", Queue: &Queue{Meta: Meta{"shop", "work"}, Type: Quorum, Durable: true, Arguments: Table{"x-hook": NewSecret("https://u:p@h")}}, Fence: true, Cancel: true, Lossy: true},
		{From: "orders", Exchange: &Exchange{Meta: Meta{"shop", "orders"}, Type: Topic, Durable: true, Arguments: Table{}}, Add: []*Binding{b}, Drop: []*Binding{b}, Idle: true},
	} {
		written, _ := want.Journal()
		for _, journal := range []*Exchange{stored[i], written} {
			if got, err := ReadJournal(journal); err != nil || !cmp.Equal(want, got, cmp.AllowUnexported(Secret{})) {
				t.Errorf("%v: got %+v from %v", err, got, journal.Arguments)
			}
		}
		written.Arguments[formatKey] = int64(journalFormat + 1)
		if _, err := ReadJournal(written); err == nil {
			t.Error("a newer format was read")
		}
	}
}

func topicWith(keys ...string) *Router {
	s := NewSet(&Exchange{Meta: Meta{"v", "e"}, Type: Topic}, &Queue{Meta: Meta{"v", "q"}})
	for _, key := range keys {
		b := Bind(ExchangeID("v", "e"), QueueID("v", "q"))
		b.RoutingKey = key
		s.Put(b)
	}
	return NewRouter(s, assumedVersion)
}

func TestImpactsWorkFromWildcards(t *testing.T) {
	explosive := "#.a" + strings.Repeat(".*", 24)
	for _, c := range []struct{ before, after, want string }{
		{"order.#", "order.*", `lost "order.x.x"`},
		{"order.*", "order.#", `gained "order.x.x"`},
		{"a.*.#", "a.#.*", ""},
		{"#", "#.#", ""},
		{"a.#", "a a.*.#", ""},
		{"a.b a.*", "a.*", ""},
		{"#", "*.#", `lost ""`},
		{"*.x", "x.x", `lost "x2.x"`},
		{explosive, explosive + " #." + explosive, "unknown"},
	} {
		before, after := topicWith(strings.Fields(c.before)...), topicWith(strings.Fields(c.after)...)
		var touched []Object
		for id, o := range NewSet(slices.Concat(before.Objects.Sorted(), after.Objects.Sorted())...).All() {
			if before.Objects.Has(id) != after.Objects.Has(id) {
				touched = append(touched, o)
			}
		}
		var got []string
		for _, i := range Impacts(before, after, touched) {
			switch {
			case i.Unknown != "":
				got = append(got, "unknown")
			case i.Unroutable:
				got = append(got, fmt.Sprintf("lost %q", i.Key))
			default:
				got = append(got, fmt.Sprintf("gained %q", i.Key))
			}
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("from %q to %q: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
}
