package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rmqtf/topology"
)

// node is a running RabbitMQ node from scripts/broker.
type node struct {
	dir, endpoint  string
	ports          map[string]string
	user, password string
	version        topology.Version
}

var (
	sharedDir  string
	sharedNode = sync.OnceValues(func() (*node, error) {
		if dir := os.Getenv("RMQTF_TEST_BROKER"); dir != "" {
			return attach(dir)
		}
		var err error
		if sharedDir, err = os.MkdirTemp("", "rmqtf"); err != nil {
			return nil, err
		}
		if err := brokerScript("start", sharedDir); err != nil {
			return nil, err
		}
		return attach(sharedDir)
	})
	// booting keeps nodes from starting at once, which would starve the others.
	booting sync.Mutex
)

// shared returns the node that tests share. Each keeps to vhosts and users of
// its own there.
func shared(t tb) *node {
	n, err := sharedNode()
	check(t, err)
	return n
}

func stopShared() {
	if sharedDir != "" {
		discard(sharedDir)
	}
}

func brokerScript(args ...string) error {
	if args[0] == "start" {
		booting.Lock()
		defer booting.Unlock()
	}
	if out, err := exec.Command(filepath.Join(root, "scripts", "broker"), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("scripts/broker %s: %w\n%s", args[0], err, out)
	}
	return nil
}

func discard(dirs ...string) {
	cmd := exec.Command(filepath.Join(root, "scripts", "broker"), append([]string{"stop"}, dirs...)...)
	cmd.Env = append(os.Environ(), "BROKER_SIGNAL=KILL")
	_ = cmd.Run()
	for _, dir := range dirs {
		_ = os.RemoveAll(dir)
	}
}

// cluster starts nodes for one test, with more settings and plugins.
func cluster(t testing.TB, size int, settings string, plugins ...string) (nodes []*node) {
	t.Helper()
	var dirs []string
	t.Cleanup(func() { discard(dirs...) })
	for range size {
		dir, err := os.MkdirTemp("", "rmqtf") //nolint:usetesting // It must outlive the node, and a short path suits Erlang.
		dirs = append(dirs, dir)
		check(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "extra.conf"), []byte(settings+"\n"), 0o600)))
		if plugins != nil {
			check(t, os.WriteFile(filepath.Join(dir, "extra.plugins"), []byte(strings.Join(plugins, "\n")+"\n"), 0o600))
		}
	}
	check(t, brokerScript(append([]string{"start"}, dirs...)...))
	for _, dir := range dirs {
		n, err := attach(dir)
		check(t, err)
		nodes = append(nodes, n)
	}
	return nodes
}

func private(t testing.TB, settings string, plugins ...string) *node {
	t.Helper()
	return cluster(t, 1, settings, plugins...)[0]
}

var pathPrefix = regexp.MustCompile(`management.path_prefix = (\S+)`)

func attach(dir string) (*node, error) {
	text, err := os.ReadFile(filepath.Join(dir, "env"))
	if err != nil {
		return nil, err
	}
	n := &node{dir: dir, ports: map[string]string{}, user: "guest", password: "guest"}
	for _, line := range strings.Fields(string(text)) {
		name, value, _ := strings.Cut(line, "=")
		n.ports[name] = value
	}
	n.endpoint = n.ports["RABBITMQ_ENDPOINT"]
	settings, _ := os.ReadFile(filepath.Join(dir, "extra.conf"))
	if m := pathPrefix.FindSubmatch(settings); m != nil {
		n.endpoint += string(m[1])
	}
	for range 50 {
		var overview struct {
			Version string `json:"rabbitmq_version"`
		}
		var body []byte
		if _, body, err = n.request("GET", "overview?disable_stats=true", ""); err == nil {
			if err = json.Unmarshal(body, &overview); err == nil {
				n.version = topology.ParseVersion(overview.Version)
				break
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	return n, err
}

// as returns the node as another user sees it.
func (n *node) as(user, password string) *node {
	other := *n
	other.user, other.password = user, password
	return &other
}

func (n *node) env() []string {
	return []string{"RABBITMQ_ENDPOINT=" + n.endpoint, "RABBITMQ_USERNAME=" + n.user, "RABBITMQ_PASSWORD=" + n.password}
}

func (n *node) atLeast(version string) bool { return !n.version.Before(topology.ParseVersion(version)) }

func (n *node) restart() error {
	return cmp.Or(brokerScript("stop", n.dir), brokerScript("start", n.dir))
}

var direct = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32, DisableCompression: true}}

func (n *node) request(method, path, body string) (int, []byte, error) {
	req, err := http.NewRequest(method, n.endpoint+"/api/"+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.SetBasicAuth(n.user, n.password)
	req.Header.Set("Content-Type", "application/json")
	res, err := direct.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer res.Body.Close()
	answer, err := io.ReadAll(res.Body)
	return res.StatusCode, answer, err
}

// api makes a request by hand, and requires that it succeeds.
func (n *node) api(t tb, method, path string, body ...string) []byte {
	status, answer, err := n.request(method, path, strings.Join(body, ""))
	if err != nil || status >= 300 {
		t.Fatalf("%s %s: %d %s %v", method, path, status, answer, err)
	}
	return answer
}

func (n *node) get(t tb, path string, into any) {
	d := json.NewDecoder(bytes.NewReader(n.api(t, "GET", path)))
	check(t, d.Decode(into))
}

func (n *node) has(t tb, path string) bool {
	status, _, err := n.request("GET", path+"?disable_stats=true", "")
	check(t, err)
	return status == http.StatusOK
}

// names lists the names at a path.
func (n *node) names(t tb, path string) (names []string) {
	var rows []any
	n.get(t, path+"?disable_stats=true", &rows)
	for _, row := range rows {
		// What another test is deleting is listed as [].
		if members, ok := row.(map[string]any); ok {
			names = append(names, fmt.Sprint(members["name"]))
		}
	}
	return names
}

var (
	serial    atomic.Int64
	notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// vhost returns a name that no other test has, and deletes that vhost afterwards.
func (n *node) vhost(t testing.TB) string {
	name := fmt.Sprintf("%s-%d-%d", notInName.ReplaceAllString(t.Name(), "-"), os.Getpid(), serial.Add(1))
	t.Cleanup(func() { n.dropVhost(name) })
	return name
}

func (n *node) dropVhost(name string) {
	_, _, _ = n.request("DELETE", "vhosts/"+url.PathEscape(name)+"/deletion/protection", "")
	_, _, _ = n.request("DELETE", "vhosts/"+url.PathEscape(name), "")
}

// leftovers lists rmqtf's temporary objects in a vhost, and a fence's limit.
func (n *node) leftovers(t tb, vhost string) (found []string) {
	for _, kind := range []string{"queues", "exchanges", "policies"} {
		for _, name := range n.names(t, kind+"/"+url.PathEscape(vhost)) {
			if strings.HasPrefix(name, topology.TempPrefix) {
				found = append(found, name)
			}
		}
	}
	if bytes.Contains(n.api(t, "GET", "vhost-limits/"+url.PathEscape(vhost)), []byte(`"max-connections":0`)) {
		found = append(found, "the fence")
	}
	return found
}

func (n *node) tidy(t tb, vhost string) {
	if left := n.leftovers(t, vhost); left != nil {
		t.Fatalf("left on the broker: %v", left)
	}
}

// eventually waits for something that the broker does in its own time.
func eventually(t tb, what string, condition func() bool) {
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
