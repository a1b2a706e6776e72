package definitions_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"rmqtf/internal/definitions"
	"rmqtf/topology"
)

//nolint:gosec // The password is made up.
const sample = `{
  "users": [{"name": "u", "password_hash": "", "tags": "b, a", "limits": []}],
  "vhosts": [{"name": "v", "description": "outer", "metadata": {"description": "inner", "default_queue_type": "quorum"}}],
  "parameters": [
    {"component": "vhost-limits", "vhost": "v", "name": "limits", "value": {"max-queues": 3}},
    {"component": "operator_policy", "vhost": "v", "name": "cap", "value": {"pattern": "", "definition": {"max-length": 1}}},
    {"component": "shovel", "vhost": "v", "name": "s", "value": {"src-uri": "amqp://u:p@h", "reconnect-delay": 0}},
    {"component": "other", "vhost": "v", "name": "p", "value": [1.0]}
  ],
  "queues": [
    {"vhost": "v", "name": "q", "durable": true, "arguments": {"x-id": 9007199254740993}},
    {"vhost": "v", "name": "q", "durable": false},
    {"vhost": "/", "name": "t", "arguments": {"x-queue-type": "stream"}}
  ],
  "bindings": [{"vhost": "v", "source": "amq.topic", "destination": "q", "destination_type": "queue", "routing_key": "k", "arguments": []}]
}`

func describe(s *topology.Set) string {
	var b strings.Builder
	for _, o := range s.Sorted() {
		b.WriteString(o.ID().Label())
		for _, d := range topology.Diff(o.ID().Kind.Info(), nil, o) {
			b.WriteString(" " + d.Name + "=" + topology.Format(d.After))
		}
		b.WriteString("\n")
	}
	return b.String()
}

func TestRead(t *testing.T) {
	s, err := definitions.Read(strings.NewReader(sample), "")
	if err != nil {
		t.Fatal(err)
	}
	const want = `user "u" password_hash=(sensitive) hashing_algorithm="rabbit_password_hashing_sha256" tags=["a", "b"]
vhost "/"
queue "t" type="stream"
vhost "v" description="inner" default_queue_type="quorum" limits.max-queues=3
queue "q" type="quorum" arguments.x-id=9007199254740993
binding "amq.topic" to queue "q" on "k"
parameter "p" of "other" value=[1.0]
operator_policy "cap" pattern="" definition.max-length=1
shovel "s" definition.reconnect-delay=0 definition.src-uri=(sensitive)
`
	if got := describe(s); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestBadFilesNameTheirCause(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"queues\": [\n}": "at line 3",
		"{\n\"caf\xe9\": 1}":  "not UTF-8, at line 2",
		`[]`:                  "not a JSON object",
		`{"name": "package"}`: "none of the lists",
		`{"queues": {}}`:      "in queues: expected a JSON array",
		`{"queues": [{"vhost": "v", "name": "q", "durable": "true"}]}`: `in queues: item 1: "durable" cannot be a JSON string`,
		`{"queues": [{"vhost": "v"}]}`:                                 "item 1 has no name",
		`{"bindings": [{"vhost": "v", "source": "e"}]}`:                "destination_type",
		`{"queues": ` + strings.Repeat("[", 1e6):                       "nested too deeply",
	} {
		if _, err := definitions.Read(strings.NewReader(text), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
	if _, err := definitions.Read(strings.NewReader(`{"queues": [{"name": "q"}]}`), ""); !errors.Is(err, definitions.ErrNoVhost) {
		t.Errorf("got %v", err)
	}
}

func TestListingWithAnUndefinedFlag(t *testing.T) {
	objects, err := definitions.List(topology.KindExchange.Info(), []byte(`[{"vhost":"v","name":"e","auto_delete":"undefined","type":"topic"}]`))
	if got := describe(topology.NewSet(objects...)); err != nil || got != "exchange \"e\" type=\"topic\"\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

// FuzzRead shows that what has been written reads back as it is.
func FuzzRead(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(`{"original_vhost_name": "v", "metadata": {"tags": ["a"]}, "limits": [], "policies": [{"name": "p", "pattern": "", "definition": {"a": 1}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var texts [2]string
		for i := range texts {
			s, err := definitions.Read(bytes.NewReader(data), "")
			if err != nil && i == 0 {
				return
			}
			if err != nil {
				t.Fatalf("%v in %s", err, data)
			}
			cfg, _ := topology.Adopt(s)
			if topology.Validate(cfg).Open(topology.Error) != nil {
				return
			}
			var written bytes.Buffer
			objects, _ := topology.Exportable(cfg, true)
			if err := definitions.Write(&written, objects); err != nil {
				t.Fatal(err)
			}
			texts[i], data = written.String(), written.Bytes()
		}
		if texts[0] != texts[1] {
			t.Errorf("first\n%s\nthen\n%s", texts[0], texts[1])
		}
	})
}
