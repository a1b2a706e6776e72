package plan_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rmqtf/plan"
	"rmqtf/spec"
	"rmqtf/topology"
)

// config loads the contents of the vhost "v". A semicolon stands for a line break.
func config(t testing.TB, text string) *topology.Config {
	t.Helper()
	name := filepath.Join(t.TempDir(), "main.hcl")
	text = strings.NewReplacer(";", "\n", "[[", "{\n", "]]", "\n}\n").Replace("vhost \"v\" [[" + text + " ]]")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := spec.Load([]string{name}, spec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range s.Findings.Open(topology.Error) {
		t.Fatalf("%s\n%s", f.Message, text)
	}
	return s.Config
}

// snapshot is of a broker that holds what the text declares, in which each queue
// has the given usage.
func snapshot(t testing.TB, text string, usage topology.Usage, activity topology.Activity) *topology.Snapshot {
	t.Helper()
	objects := config(t, text).Objects
	topology.SetQueueTypes(objects)
	activity.Queues, activity.Statistics = map[string]topology.Usage{}, true
	for id := range objects.Of(topology.KindQueue) {
		activity.Queues[id.Name] = usage
	}
	return &topology.Snapshot{
		Objects: objects, Activity: map[string]*topology.Activity{"v": &activity},
		Broker: &topology.Broker{
			Version: topology.Version{4, 2, 5}, ClusterName: "c", User: "ci", Role: topology.RoleOf([]string{"administrator"}),
			ExchangeTypes: []string{"direct", "fanout", "topic", "headers"},
		},
	}
}

var (
	none    = topology.Exactly(0)
	empty   = topology.Usage{Messages: none, Bytes: none, Consumers: none}
	full    = topology.Usage{Messages: topology.Exactly(50), Bytes: topology.Exactly(5000), Consumers: none}
	nobody  = topology.Activity{Clients: none, DefaultExchange: none}
	clients = topology.Activity{Clients: topology.Exactly(1), DefaultExchange: none}
)

func steps(p *plan.Plan) (stages []string) {
	for _, stage := range p.Stages {
		var changes []string
		for _, c := range stage.Changes {
			changes = append(changes, fmt.Sprint(c.Action, " ", c.ID.Kind, " ", c.ID.Name))
		}
		stages = append(stages, strings.Join(changes, ", "))
	}
	return stages
}

func blockers(p *plan.Plan) string {
	var codes []string
	for _, f := range slices.Concat(p.Findings.Open(topology.Error), p.Findings.Open(topology.Blocker)) {
		codes = append(codes, string(f.Code))
	}
	slices.Sort(codes)
	return strings.Join(slices.Compact(codes), " ")
}

const shovel = `definition = { src-uri = "amqp:///v", src-queue = "%s", dest-uri = "amqp://elsewhere" }`

// Consent to cancel consumers says nothing about publishers.
func TestAYoungClientMayPublishUnseen(t *testing.T) {
	cfg := config(t, `allow = { replace = ["q"], in-use = ["q"] }; queue "q" [[ message_ttl = "1h"; binding { source = "amq.fanout" } ]]`)
	for _, young := range []bool{false, true} {
		activity := clients
		activity.Young = young
		p := plan.Build(cfg, snapshot(t, `queue "q" [[ binding { source = "amq.fanout" } ]]`, full, activity), plan.Options{})
		if blockers(p) != "" || p.Lagging != young {
			t.Errorf("young %t: blockers %q, lagging %t", young, blockers(p), p.Lagging)
		}
	}
}

func TestOrder(t *testing.T) {
	live := snapshot(t, `
		exchange "old" { type = "fanout" }
		queue "kept" [[ binding { source = "old" } ]]
		queue "gone" [[ binding { source = "old" } ]]
		shovel "old" [[ `+fmt.Sprintf(shovel, "gone")+` ]]`, empty, nobody)
	cfg := config(t, `
		prune = ["*", "shovel:*"]
		exchange "new" { type = "fanout" }
		queue "kept" [[ message_ttl = "1h"; binding { source = "new" } ]]
		queue "added" [[ binding { source = "new" } ]]
		shovel "new" [[ `+fmt.Sprintf(shovel, "added")+` ]]`)
	p := plan.Build(cfg, live, plan.Options{})
	want := []string{
		"create exchange new", "create queue added", "create binding new", "delete shovel old", "replace queue kept",
		"create binding new", "create shovel new", "delete binding old", "delete queue gone", "delete exchange old",
	}
	if diff := cmp.Diff(want, steps(p)); diff != "" {
		t.Error(diff)
	}

	first, _ := json.Marshal(p.Document())
	for range 5 {
		if again, _ := json.Marshal(plan.Build(cfg, live, plan.Options{}).Document()); string(again) != string(first) {
			t.Fatalf("the same input gave another plan:\n%s\n%s", first, again)
		}
	}
}

func policy(name string, priority int, definition string) string {
	return fmt.Sprintf(`policy %q [[ pattern = ""; priority = %d; definition = { %s } ]]`, name, priority, definition)
}

func TestPolicySteps(t *testing.T) {
	const reject = `overflow = "reject-publish"`
	for name, c := range map[string]struct {
		queue, before, after string
		steps                int
		blocked              bool
	}{
		"a limit trims":                    {``, ``, policy("a", 0, `max-length = 10`), 1, true},
		"one that is not reached does not": {``, ``, policy("a", 0, `max-length = 50`), 1, false},
		"bytes":                            {``, ``, policy("a", 0, `max-length-bytes = 4999`), 1, true},
		"a TTL spares what is queued":      {``, ``, policy("a", 0, `message-ttl = 1`), 1, false},
		"expiry":                           {``, ``, policy("a", 0, `expires = 1`), 1, true},
		"classic needs overflow first":     {``, ``, policy("a", 0, `max-length = 10, `+reject), 2, false},
		"quorum takes both at once":        {`type = "quorum"`, ``, policy("a", 0, `max-length = 10, `+reject), 1, false},
		"quorum has no reject-publish-dlx": {`type = "quorum"`, ``, policy("a", 0, `max-length = 10, overflow = "reject-publish-dlx"`), 1, true},
		"an argument's overflow wins":      {`overflow = "drop-head"`, ``, policy("a", 0, `max-length = 10, `+reject), 1, true},
		"a skipped policy is harmless":     {``, ``, policy("a", 0, `max-length = 10, delivery-limit = 1`), 1, false},
		"until the foreign key goes":       {``, policy("a", 0, `max-length = 10, delivery-limit = 1`), policy("a", 0, `max-length = 10`), 1, true},
		"losing overflow trims":            {`max_length = 10`, policy("a", 0, reject), ``, 1, true},
		"a tie may go either way":          {``, policy("a", 0, reject), policy("a", 0, reject) + policy("b", 0, `max-length = 1`), 1, true},
		"the cover is written first":       {``, ``, policy("a", 0, `max-length = 1`) + policy("b", 1, reject), 2, false},
		"a cover that sinks waits": {
			``, policy("a", 9, reject) + policy("b", 5, `max-length = 1`), policy("a", 1, reject), 2, false,
		},
		"a stream's retention": {`type = "stream"`, policy("a", 0, `max-age = "2D"`), policy("a", 0, `max-age = "47h"`), 1, true},
		"a longer one":         {`type = "stream"`, policy("a", 0, `max-age = "2D"`), policy("a", 0, `max-age = "49h"`), 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			live := snapshot(t, `queue "theirs" [[ `+c.queue+` ]]`+c.before, full, nobody)
			p := plan.Build(config(t, `prune = ["policy:*"];`+c.after), live, plan.Options{})
			if len(p.Stages[0].Changes) != c.steps || (blockers(p) == "data-loss") != c.blocked {
				t.Errorf("steps %q, blockers %q", steps(p), blockers(p))
			}
		})
	}
}

func TestGuards(t *testing.T) {
	const bound = `exchange "e" { type = "fanout" }; queue "q" [[ binding { source = "e" };`
	consumed := topology.Usage{Messages: none, Consumers: topology.Exactly(2)}
	busy := topology.Activity{Clients: topology.Exactly(1), DefaultExchange: topology.Exactly(9)}
	changed := bound + `max_priority = 1 ]]`
	for name, c := range map[string]struct {
		before, after string
		usage         topology.Usage
		activity      topology.Activity
		fence         bool
		want          string
	}{
		"delete, empty":         {`queue "q" {}`, ``, empty, clients, false, ""},
		"delete, unknown":       {`queue "q" {}`, ``, topology.Usage{}, topology.Activity{}, false, "data-loss in-use"},
		"delete, consumed":      {`queue "q" {}`, ``, consumed, clients, false, "in-use"},
		"delete, stale count":   {`queue "q" {}`, ``, consumed, nobody, false, ""},
		"delete, empty stream":  {`queue "q" { type = "stream" }`, ``, empty, nobody, false, "data-loss"},
		"replace":               {bound + `]]`, changed, full, clients, false, "replace"},
		"replace, consumed":     {bound + `]]`, changed, consumed, clients, false, "in-use replace"},
		"replace, traffic":      {bound + `]]`, changed, full, busy, false, "default-exchange replace"},
		"replace, cannot tell":  {bound + `]]`, changed, full, topology.Activity{}, false, "default-exchange replace"},
		"replace, fenced":       {bound + `]]`, changed, full, busy, true, "replace"},
		"replace, unbound":      {`queue "q" {}`, `queue "q" { max_priority = 1 }`, empty, clients, false, "default-exchange replace"},
		"move":                  {`queue "q" {}`, `queue "r" { moved_from = "q" }`, full, nobody, false, ""},
		"move into a different": {`queue "q" {}; queue "r" {}`, `queue "r" [[ moved_from = "q"; max_priority = 1 ]]`, full, nobody, false, "cannot-replace replace"},
		"exchange, idle":        {`exchange "e" [[ type = "topic"; alternate_exchange = "" ]]`, `exchange "e" { type = "direct" }`, empty, nobody, false, "replace"},
		"exchange, alternate":   {`exchange "e" [[ type = "topic"; alternate_exchange = "" ]]`, `exchange "e" { type = "direct" }`, empty, clients, false, "data-loss in-use replace"},
		"exchange, is an alternate": {
			`exchange "e" { type = "topic" }; exchange "f" [[ type = "topic"; alternate_exchange = "e" ]]`,
			`exchange "e" { type = "direct" }; exchange "f" [[ type = "topic"; alternate_exchange = "e" ]]`, empty, clients, false, "data-loss in-use replace",
		},
		"exchange, federated": {
			`exchange "e" { type = "topic" };` + policy("f", 0, `federation-upstream-set = "all"`), `exchange "e" { type = "direct" }`, empty, clients, false, "data-loss in-use replace",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := plan.Build(config(t, `prune = ["q"];`+c.after), snapshot(t, c.before, c.usage, c.activity), plan.Options{Fence: c.fence})
			if got := blockers(p); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestActivityIsAskedForOnlyWhereItMatters(t *testing.T) {
	live := snapshot(t, `queue "q" {}`, empty, nobody)
	live.Activity = nil
	if p := plan.Build(config(t, `queue "r" {}`), live, plan.Options{}); p.Wants != nil {
		t.Errorf("a creation wants %v", p.Wants)
	}
	if p := plan.Build(config(t, `prune = ["q"]`), live, plan.Options{}); !slices.Equal(p.Wants, []string{"v"}) || !p.Blocked() {
		t.Errorf("a deletion wants %v, and has the blockers %q", p.Wants, blockers(p))
	}
}

func TestDeadLetterImpact(t *testing.T) {
	const rest = `exchange "dead" { type = "fanout" }; queue "q" {}; queue "parked" [[ binding { source = "dead" } ]]`
	dlx := `policy "p" [[ pattern = "^q"; definition = { dead-letter-exchange = "dead" } ]]`
	p := plan.Build(config(t, `prune = ["policy:p"];`+rest), snapshot(t, rest+dlx, empty, nobody), plan.Options{})
	want := []*topology.Impact{{Vhost: "v", DeadLetterOf: "q", Key: "q", Lost: []string{"parked"}, Gained: []string{}, Unroutable: true}}
	if diff := cmp.Diff(want, p.Impacts); diff != "" {
		t.Error(diff)
	}
}

// testdata/formats holds what released versions have saved.
func TestSavedPlanFormat(t *testing.T) {
	text, err := os.ReadFile("../testdata/formats/plan-1.json")
	if err != nil {
		t.Fatal(err)
	}
	saved, err := plan.ParseDocument(text)
	if err != nil {
		t.Fatal(err)
	}
	const files = `prune = ["gone"]; description = "%s"; queue "q" [[ message_ttl = "1h"; binding { source = "amq.topic" } ]]; queue "r" { moved_from = "old" }`
	live := snapshot(t, `queue "q" {}; queue "gone" {}; queue "old" {}`, empty, nobody)
	same := plan.Build(config(t, fmt.Sprintf(files, "reviewed")), live, plan.Options{})
	if left := saved.Unreviewed(same); len(same.Changes) != 5 || left != nil {
		fresh, _ := json.MarshalIndent(same.Document(), "", "  ")
		t.Errorf("%d changes are not recognised in\n%s", len(left), fresh)
	}
	if left := saved.Unreviewed(plan.Build(config(t, fmt.Sprintf(files, "other")), live, plan.Options{})); len(left) != 1 {
		t.Errorf("another value gives %d unreviewed changes", len(left))
	}
	for _, bad := range []string{`{"format_version": 2}`, `{}`, `Plan: 1 to create`} {
		if _, err := plan.ParseDocument([]byte(bad)); err == nil {
			t.Errorf("%s was read", bad)
		}
	}
}
