package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"rmqtf/internal/cli"
	"rmqtf/plan"
)

var (
	// root is the project's folder.
	root, _ = filepath.Abs("..")
	// program is the test binary under another name, unless a benchmark has built
	// the real one.
	program = "rmqtf"
)

type suite struct{ *testing.M }

func (s suite) Run() int {
	flag.Parse()
	// Most of these tests wait for a broker's statistics, not for a processor.
	if !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.parallel") }) {
		_ = flag.Set("test.parallel", "12")
	}
	defer stopShared()
	return s.M.Run()
}

func TestMain(m *testing.M) {
	testscript.Main(suite{m}, map[string]func(){"rmqtf": func() { os.Exit(cli.Main()) }})
}

// soak skips a test that only make soak runs.
func soak(t *testing.T) {
	t.Helper()
	if !soaking() {
		t.Skip("make soak runs this")
	}
}

func soaking() bool { return os.Getenv("RMQTF_TEST_SOAK") != "" }

// tb is what the helpers need of a test, a benchmark, a property or a story.
type tb interface {
	Fatalf(format string, args ...any)
}

func check(t tb, err error) {
	if h, ok := t.(interface{ Helper() }); ok {
		h.Helper()
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// project is a folder of HCL files, and the environment that rmqtf runs in there.
type project struct {
	t   testing.TB
	dir string
	env []string
}

func newProject(t testing.TB, n *node) *project {
	t.Helper()
	p := &project{t: t, dir: t.TempDir()}
	if n != nil {
		p.env = n.env()
	}
	return p
}

// with returns the project with more environment variables.
func (p *project) with(env ...string) *project {
	return &project{p.t, p.dir, slices.Concat(p.env, env)}
}

// declare writes main.hcl.
func (p *project) declare(format string, args ...any) *project {
	p.t.Helper()
	return p.write("main.hcl", fmt.Sprintf(format, args...))
}

func (p *project) write(name, text string) *project {
	p.t.Helper()
	name = filepath.Join(p.dir, name)
	check(p.t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)))
	return p
}

// result is what a run of rmqtf gave.
type result struct {
	t              testing.TB
	stdout, stderr string
	status         int
	seconds        float64
	process        *os.ProcessState
}

func (r result) String() string {
	return fmt.Sprintf("exit status %d\n--- stdout\n%.6000s\n--- stderr\n%.6000s", r.status, r.stdout, r.stderr)
}

// cleanEnv is the environment without settings that are meant for another broker.
func cleanEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(pair), "=")
		return strings.HasPrefix(name, "RABBITMQ_") || strings.HasPrefix(name, "RMQTF_VAR_") || strings.HasSuffix(name, "_PROXY")
	})
}

func (p *project) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = p.dir, append(cleanEnv(), p.env...)
	return cmd
}

// start runs rmqtf in the background, and returns the function that waits for it.
func (p *project) start(args ...string) (*os.Process, func() result) {
	p.t.Helper()
	return p.launch(program, args...)
}

func (p *project) launch(name string, args ...string) (*os.Process, func() result) {
	p.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := p.command(name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	started := time.Now()
	check(p.t, cmd.Start())
	return cmd.Process, func() result {
		_ = cmd.Wait()
		return result{p.t, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), time.Since(started).Seconds(), cmd.ProcessState}
	}
}

func (p *project) try(args ...string) result {
	p.t.Helper()
	_, wait := p.start(args...)
	return wait()
}

// run requires an exit status.
func (p *project) run(status int, args ...string) result {
	p.t.Helper()
	return p.try(args...).exits(status)
}

func (r result) exits(status int) result {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("want exit status %d, got %s", status, r)
	}
	return r
}

// says requires that the output holds each phrase.
func (r result) says(phrases ...string) result {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.stdout+r.stderr, phrase) {
			r.t.Fatalf("want %q in the output, got %s", phrase, r)
		}
	}
	return r
}

// failsInOneLine requires an error that holds a phrase, and nothing else.
func (r result) failsInOneLine(phrase string) {
	r.t.Helper()
	if r.exits(1).says(phrase); r.stdout != "" || strings.Count(r.stderr, "\n") != 1 {
		r.t.Fatalf("want one line, got %s", r)
	}
}

// apply requires that an apply succeeds and leaves an empty plan.
func (p *project) apply(args ...string) result {
	p.t.Helper()
	r := p.run(0, append([]string{"apply", "--auto-approve"}, args...)...)
	p.settled(args...)
	return r
}

// settled requires an empty plan, given the arguments of an apply.
func (p *project) settled(args ...string) {
	p.t.Helper()
	p.run(0, planFor(args)...)
}

// planFor turns the arguments of an apply into the plan that must then be empty.
func planFor(args []string) []string {
	planned := []string{"plan", "--detailed-exitcode"}
	for i := 0; i < len(args); i++ {
		switch name, _, joined := strings.Cut(args[i], "="); name {
		case "--plan", "--parallelism", "--stats-age":
			if !joined {
				i++
			}
		case "--auto-approve", "--strip-user-id":
		default:
			planned = append(planned, args[i])
		}
	}
	return planned
}

// plan returns the JSON plan, whatever its verdict.
func (p *project) plan(args ...string) *plan.Document {
	p.t.Helper()
	r := p.try(append([]string{"plan", "--format", "json"}, args...)...)
	d := &plan.Document{}
	if err := json.Unmarshal([]byte(r.stdout), d); err != nil {
		p.t.Fatalf("%v in %s", err, r)
	}
	return d
}
