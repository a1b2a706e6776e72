package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// story is the state of one script in testdata/stories.
type story struct {
	*testscript.TestScript
	*stage
}

type stage struct {
	node    *node
	proxy   *proxy
	clients []*client
}

type deferrer struct{ *testscript.Env }

func (d deferrer) Cleanup(f func()) { d.Defer(f) }

// TestStories runs the scripts. Each has the vhosts and users that start with
// its own name, and these commands:
//
//	apply ARGS...             must succeed, and leave an empty plan
//	exits STATUS ARGS...      runs rmqtf, which must not write
//	aborts ARGS...            an apply that fails after its first write
//	api METHOD PATH [BODY]    a request by hand; "! api" expects a refusal
//	publish VHOST EXCHANGE KEY COUNT
//	holds VHOST QUEUE COUNT   ready messages
//	consume VHOST QUEUE       attaches a consumer that never acknowledges
//	fetch VHOST QUEUE         holds one message without a consumer
//	subscribe VHOST EXCHANGE  binds an exclusive queue
//	disconnect                closes the connections of the three above
//	gathered VHOST QUEUE      waits for the queue's statistics
//	tidy VHOST                no temporary object is left
//	json PATH VALUE           compares a member of the JSON on standard output
//
// The condition [rabbitmq:4.0] is true from that version on.
func TestStories(t *testing.T) {
	t.Parallel()
	n := shared(t)
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, command := range storyCommands {
		commands[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			s, _ := ts.Value(stageKey{}).(*stage)
			command(story{ts, s}, negated, args)
		}
	}
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join(root, "testdata", "stories"), Cmds: commands, RequireExplicitExec: true,
		UpdateScripts: os.Getenv("RMQTF_TEST_UPDATE") != "",
		Condition: func(condition string) (bool, error) {
			version, ok := strings.CutPrefix(condition, "rabbitmq:")
			if !ok {
				return false, errors.New("unknown condition")
			}
			return n.atLeast(version), nil
		},
		Setup: func(env *testscript.Env) error {
			s := &stage{node: n, proxy: newProxy(deferrer{env}, nil, n)}
			env.Values[stageKey{}] = s
			env.Setenv("RABBITMQ_ENDPOINT", s.proxy.URL)
			env.Setenv("RABBITMQ_AMQP_URL", "amqp://127.0.0.1:"+n.ports["AMQP_PORT"])
			env.Setenv("ROOT", root)
			prefix := strings.TrimPrefix(filepath.Base(env.WorkDir), "script-")
			s.sweep(t, prefix)
			env.Defer(func() { s.sweep(t, prefix) })
			return nil
		},
	})
}

type stageKey struct{}

func (s *stage) disconnect() {
	for _, c := range s.clients {
		c.leave()
	}
	s.clients = nil
}

// sweep deletes the vhosts and users of a story.
func (s *stage) sweep(t tb, story string) {
	s.disconnect()
	own := func(name string) bool { return name == story || strings.HasPrefix(name, story+".") }
	for _, name := range s.node.names(t, "vhosts") {
		if own(name) {
			s.node.dropVhost(name)
		}
	}
	for _, name := range s.node.names(t, "users") {
		if own(name) {
			s.node.api(t, "DELETE", "users/"+name)
		}
	}
}

func (s story) rmqtf(want int, args ...string) {
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](s.Exec("rmqtf", args...)); ok {
		status = exit.ExitCode()
	}
	if status != want {
		s.Fatalf("exit status %d, want %d", status, want)
	}
}

func (s story) number(text string) int {
	n, err := strconv.Atoi(text)
	s.Check(err)
	return n
}

func (s story) attach(vhost string) *client {
	s.clients = append(s.clients, s.node.connect(s, vhost))
	return s.clients[len(s.clients)-1]
}

func approved(args []string) []string {
	if slices.Contains(args, "--plan") {
		return append([]string{"apply"}, args...)
	}
	return append([]string{"apply", "--auto-approve"}, args...)
}

var storyCommands = map[string]func(s story, negated bool, args []string){
	"apply": func(s story, _ bool, args []string) {
		s.rmqtf(0, approved(args)...)
		stdout, stderr := s.ReadFile("stdout"), s.ReadFile("stderr")
		s.rmqtf(0, planFor(args)...)
		_, _ = s.Stdout().Write([]byte(stdout))
		_, _ = s.Stderr().Write([]byte(stderr))
	},
	"exits": func(s story, _ bool, args []string) {
		before := s.proxy.writes.Load()
		s.rmqtf(s.number(args[0]), args[1:]...)
		if writes := s.proxy.writes.Load() - before; writes > 0 {
			s.Fatalf("it made %d writes", writes)
		}
	},
	"aborts": func(s story, _ bool, args []string) { s.rmqtf(1, approved(args)...) },
	"api": func(s story, negated bool, args []string) {
		status, body, err := s.node.request(args[0], args[1], strings.Join(args[2:], " "))
		s.Check(err)
		if _, _ = s.Stdout().Write(body); negated != (status >= 300) {
			s.Fatalf("the broker answered %d", status)
		}
	},
	"publish": func(s story, _ bool, args []string) { s.node.fill(s, args[0], args[1], args[2], s.number(args[3])) },
	"holds":   func(s story, _ bool, args []string) { s.node.holds(s, args[0], args[1], s.number(args[2])) },
	"consume": func(s story, _ bool, args []string) { s.attach(args[0]).subscribe(args[1], false, nil) },
	"fetch": func(s story, _ bool, args []string) {
		if _, ok, err := s.attach(args[0]).Get(args[1], false); !ok {
			s.Fatalf("no message: %v", err)
		}
	},
	"subscribe":  func(s story, _ bool, args []string) { s.attach(args[0]).exclusive(args[1], "#") },
	"disconnect": func(s story, _ bool, _ []string) { s.disconnect() },
	"gathered":   func(s story, _ bool, args []string) { s.node.gathered(s, args[0], args[1]) },
	"tidy":       func(s story, _ bool, args []string) { s.node.tidy(s, args[0]) },
	"json": func(s story, _ bool, args []string) {
		var value any
		s.Check(json.Unmarshal([]byte(s.ReadFile("stdout")), &value))
		for step := range strings.SplitSeq(args[0], ".") {
			if list, ok := value.([]any); ok && s.number(step) < len(list) {
				value = list[s.number(step)]
			} else {
				members, _ := value.(map[string]any)
				value = members[step]
			}
		}
		if got, _ := json.Marshal(value); string(got) != args[1] {
			s.Fatalf("%s is %s, want %s", args[0], got, args[1])
		}
	},
}

func (n *node) gathered(t tb, vhost, queue string) {
	eventually(t, "the queue has statistics", func() bool {
		var q struct{ Messages *int }
		n.get(t, "queues/"+vhost+"/"+queue, &q)
		return q.Messages != nil
	})
}
