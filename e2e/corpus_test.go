package e2e

import (
	"bytes"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// reset leaves a node with nothing but the default vhost, the guest, and the
// administrator that it is reached as.
func (n *node) reset(t tb) {
	// A shovel can outlive its vhost, and declare queues in the next of that name.
	var parameters []struct{ Component, Vhost, Name string }
	n.get(t, "parameters", &parameters)
	for _, p := range parameters {
		if p.Component == "shovel" {
			n.api(t, "DELETE", "parameters/shovel/"+url.PathEscape(p.Vhost)+"/"+url.PathEscape(p.Name))
		}
	}
	for _, name := range n.names(t, "vhosts") {
		n.dropVhost(name)
	}
	for _, name := range n.names(t, "users") {
		if name != n.user {
			n.api(t, "DELETE", "users/"+url.PathEscape(name))
		}
	}
	for _, name := range n.names(t, "global-parameters") {
		if name != "internal_cluster_id" {
			n.api(t, "DELETE", "global-parameters/"+url.PathEscape(name))
		}
	}
	n.api(t, "PUT", "vhosts/%2F", `{}`)
	n.api(t, "PUT", "users/guest", `{"password":"guest","tags":"administrator"}`)
}

var secretVariable = regexp.MustCompile(`Set (RMQTF_VAR_\w+)`)

// adopt imports into a new project, and sets the variables that stand for URIs.
func adopt(t *testing.T, n *node, args ...string) (*project, result) {
	t.Helper()
	p := newProject(t, n)
	r := p.try(append([]string{"import", "--out", "."}, args...)...)
	for _, m := range secretVariable.FindAllStringSubmatch(r.stderr, -1) {
		p = p.with(m[1] + "=amqp://example:example@127.0.0.1:1")
	}
	return p, r
}

// TestRealDefinitions takes every file of the folder in RMQTF_TEST_DEFINITIONS
// through import and export.
func TestRealDefinitions(t *testing.T) {
	t.Parallel()
	folder := os.Getenv("RMQTF_TEST_DEFINITIONS")
	if folder == "" {
		t.Skip("RMQTF_TEST_DEFINITIONS does not name a folder of definitions files")
	}
	files, _ := filepath.Glob(filepath.Join(folder, "*.json"))
	if len(files) == 0 {
		t.Fatalf("no files in %s", folder)
	}
	n := private(t, "")
	n.api(t, "PUT", "users/tester", `{"password":"tester","tags":"administrator"}`)
	n = n.as("tester", "tester")

	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			check(t, err)
			n.reset(t)
			path, args := "definitions", []string{file}
			if !bytes.Contains(text, []byte(`"vhost"`)) && bytes.Contains(text, []byte(`"durable"`)) {
				n.api(t, "PUT", "vhosts/single", `{}`)
				path, args = "definitions/single", append(args, "--vhost", "single")
			}
			status, _, err := n.request("POST", path, string(text))
			check(t, err)
			fromFile, imported := adopt(t, n, args...)
			if status >= 300 {
				// Whatever the broker objects to is named, by import or by plan.
				imported.exits(0)
				if r := fromFile.try("plan"); !strings.Contains(imported.stderr, "Warning [") && r.status == 0 && !bytes.HasPrefix(text, []byte("\ufeff")) {
					t.Errorf("the broker refuses the file, and nothing says why: %s", r)
				}
				return
			}

			live, r := adopt(t, n)
			r.exits(0)
			live.run(0, "fmt", "--check")
			newProject(t, n).run(0, "plan", "--detailed-exitcode", live.dir)

			// The file's own import is the same, apart from what a broker has anyway.
			imported.exits(0)
			d := newProject(t, n).plan(fromFile.dir)
			for _, u := range d.Unmanaged {
				if u.Name != "tester" && !strings.Contains(r.stderr, "auto-delete") {
					t.Errorf("importing the file misses %+v", u)
				}
			}
			for _, c := range d.Changes {
				// Before 4.0 a broker's import drops some of a vhost's metadata.
				if c.Kind != "vhost" || c.Action != "update" || n.atLeast("4.0") {
					t.Errorf("importing the file differs: %+v", c)
				}
			}

			// Loading an export erases the password of a user who has none in it.
			users, err := os.ReadFile(filepath.Join(live.dir, "cluster.hcl"))
			check(t, err)
			live.write("cluster.hcl", strings.Replace(string(users), `user "tester" {`, "user \"tester\" {\npassword = \"tester\"", 1))
			exported := live.run(0, "export", "--include-secrets").stdout
			n.reset(t)
			if !n.atLeast("3.11") && strings.Contains(exported, "default_queue_type") {
				live.run(1, "plan").says("needs RabbitMQ 3.11")
				return
			}
			live.apply()
			n.reset(t)
			n.api(t, "POST", "definitions", exported)
			live.settled()
		})
	}
}

const everyKind = `
user "app" {
  password = "pässword"
  tags     = ["management"]
  limits   = { max-channels = 5 }
}
user "guest" {
  password = "guest"
  tags     = ["administrator"]
}
global_parameter "région" { value = { name = "北" } }
vhost "büro" {
  description = "Été"
  tags        = ["a"]
  limits      = { max-queues = 50 }
  permission "each" {
    for_each  = ["app", "guest"]
    name      = each.key
    configure = ".*"
    write     = ".*"
    read      = ".*"
  }
  topic_permission "app" {
    exchange = "события"
    write    = "^a"
    read     = "^b"
  }
  exchange "события" { type = "topic" }
  queue "注文" {
    type        = "quorum"
    message_ttl = "1h"
    binding {
      source       = "события"
      routing_keys = ["a.#", "é"]
    }
  }
  federation_upstream "up" { definition = { uri = "amqp://127.0.0.1:1" } }
  parameter "set" {
    component = "federation-upstream-set"
    value     = [{ upstream = "up" }]
  }
  operator_policy "cap" {
    pattern    = ".*"
    apply_to   = "queues"
    definition = { max-length = 1000 }
  }
  policy "ttl" {
    pattern    = "^注"
    definition = { expires = 86400000 }
  }
  shovel "out" {
    definition = { src-uri = "amqp://127.0.0.1:1", src-queue = "a", dest-uri = "amqp://127.0.0.1:1" }
  }
}
`

func TestExportLoadsAtBoot(t *testing.T) {
	t.Parallel()
	p := newProject(t, nil).write("main.hcl", everyKind)
	exported := p.run(0, "export", "--include-secrets").stdout
	p.write("definitions.json", exported)
	n := private(t, "load_definitions = "+filepath.Join(p.dir, "definitions.json"))
	eventually(t, "the definitions are loaded", func() bool { return p.with(n.env()...).try("plan", "--detailed-exitcode").status == 0 })
	if !n.as("app", "pässword").has(t, "whoami") {
		t.Error("the exported password does not work")
	}

	// Files as Windows saves them give the same as clean ones.
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	p.write("main.hcl", windows(everyKind)).with(n.env()...).settled()
	clean := p.run(0, "import", "definitions.json").stdout
	if diff := cmp.Diff(clean, p.write("windows.json", windows(exported)).run(0, "import", "windows.json").stdout); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(clean, p.with(n.env()...).run(0, "import").stdout); diff != "" {
		t.Errorf("importing the broker differs from importing its file:\n%s", diff)
	}
}
