package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

type author struct {
	ID   int    `json:"id"`
	Type string `json:"type,omitempty"`
}

// comment has GitHub's name for its author, or GitLab's.
type comment struct {
	ID     int     `json:"id"`
	Body   string  `json:"body"`
	User   *author `json:"user,omitempty"`
	Author *author `json:"author,omitempty"`
}

// forge stands in for the comment API of GitHub and of GitLab.
type forge struct {
	*httptest.Server
	mu       sync.Mutex
	comments []comment
}

const forgeToken = "made-up"

func newForge(t *testing.T) *forge {
	t.Helper()
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("the script needs jq")
	}
	f, mux := &forge{}, http.NewServeMux()
	list := func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		size, _ := strconv.Atoi(r.FormValue("per_page"))
		_ = json.NewEncoder(w).Encode(append([]comment{}, f.comments[min((page-1)*size, len(f.comments)):min(page*size, len(f.comments))]...))
	}
	create := func(c comment) http.HandlerFunc {
		return func(_ http.ResponseWriter, r *http.Request) {
			_ = json.NewDecoder(r.Body).Decode(&c)
			c.ID = len(f.comments)
			f.comments = append(f.comments, c)
		}
	}
	update := func(_ http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		_ = json.NewDecoder(r.Body).Decode(&f.comments[id])
	}
	mux.HandleFunc("GET /github/repos/o/r/issues/7/comments", list)
	mux.HandleFunc("POST /github/repos/o/r/issues/7/comments", create(comment{User: &author{1, "Bot"}}))
	mux.HandleFunc("PATCH /github/repos/o/r/issues/comments/{id}", update)
	mux.HandleFunc("GET /gitlab/user", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(author{ID: 1}) })
	mux.HandleFunc("GET /gitlab/projects/3/merge_requests/7/notes", list)
	mux.HandleFunc("POST /gitlab/projects/3/merge_requests/7/notes", create(comment{Author: &author{ID: 1}}))
	mux.HandleFunc("PUT /gitlab/projects/3/merge_requests/7/notes/{id}", update)
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if r.Header.Get("Authorization") != "Bearer "+forgeToken {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(f.Close)
	return f
}

// bury puts more than a page of other people's comments first, each a copy of
// the first of ours.
func (f *forge) bury() {
	f.mu.Lock()
	defer f.mu.Unlock()
	ours := f.comments[0]
	f.comments = nil
	for ours.ID = 0; ours.ID < 120; ours.ID++ {
		f.comments = append(f.comments, comment{ID: ours.ID, Body: ours.Body, User: &author{2, "User"}})
	}
	f.comments = append(f.comments, ours)
}

// ends requires a number of comments, of which the last holds a phrase.
func (f *forge) ends(t *testing.T, count int, phrase string) {
	t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.comments) != count || !strings.Contains(f.comments[count-1].Body, phrase) {
		t.Fatalf("want %d comments and %q in the last, got %d and %q", count, phrase, len(f.comments), f.comments[len(f.comments)-1].Body)
	}
}

func (p *project) script(name string, args ...string) result {
	p.t.Helper()
	_, wait := p.launch(filepath.Join(root, "scripts", name), args...)
	return wait()
}

func (p *project) read(name string) string {
	p.t.Helper()
	return contents(p.t, filepath.Join(p.dir, name))
}

func TestAction(t *testing.T) {
	t.Parallel()
	f, n := newForge(t), shared(t)
	vhost := n.vhost(t)
	p := newProject(t, n).with("CI_MERGE_REQUEST_IID=", "GITHUB_API_URL="+f.URL+"/github", "GITHUB_REPOSITORY=o/r", "PULL_REQUEST=7",
		"FORGE_TOKEN="+forgeToken, "GITHUB_STEP_SUMMARY=summary", "GITHUB_OUTPUT=outputs", "RUNNER_TEMP=.",
		"INPUT_PATH=my topology\n", "INPUT_ARGUMENTS=--var=name=::error::a b\r\n", "INPUT_NAME=topology", "INPUT_COMMENT=true")
	declare := func(ttl string) {
		p.write("my topology/main.hcl", fmt.Sprintf("variable \"name\" {}\nvhost %q {\n queue \"q\" {\n  name = var.name\n  message_ttl = %q\n }\n}", vhost, ttl))
	}
	act := func(p *project, status int, reported string) result {
		t.Helper()
		r := p.write("summary", "").write("outputs", "").script("action").exits(status)
		if outputs := p.read("outputs"); !strings.HasPrefix(outputs, "status="+reported+"\n") {
			t.Fatalf("the outputs are %q", outputs)
		}
		return r
	}

	declare("1h")
	act(p, 0, "2")
	f.ends(t, 1, p.read("summary"))
	f.ends(t, 1, "ready to apply")
	_, saved, _ := strings.Cut(strings.TrimSpace(p.read("outputs")), "plan=")
	p.run(0, "apply", "my topology", "--var=name=::error::a b", "--plan", saved)

	f.bury()
	declare("2h")
	if r := act(p, 3, "3").says("::error file=my topology/main.hcl,line=5,"); strings.Count(r.stdout, "\n") != 1 {
		t.Errorf("want one annotation, got %s", r)
	}
	f.ends(t, 121, "rmqtf: blocked")

	act(p.with("RABBITMQ_PASSWORD=wrong"), 1, "1").says("refused the login")
	f.ends(t, 121, "no plan could be made")

	declare("1h")
	act(p.with("FORGE_TOKEN=read-only"), 0, "0").says("::warning title=rmqtf::")
	act(p.with("INPUT_COMMENT=false"), 0, "0")
	f.ends(t, 121, "no plan could be made")
	act(p.with("INPUT_NAME=staging"), 0, "0")
	f.ends(t, 122, "rmqtf: no changes")
}

func TestCommentOnGitLab(t *testing.T) {
	t.Parallel()
	f := newForge(t)
	p := newProject(t, nil).with("CI_API_V4_URL="+f.URL+"/gitlab", "CI_MERGE_REQUEST_PROJECT_ID=3", "CI_MERGE_REQUEST_IID=7", "FORGE_TOKEN="+forgeToken)
	p.write("plan.md", "first").script("comment", "plan.md").exits(0)
	f.bury()
	p.write("plan.md", `"second" \ $HOME`).script("comment", "plan.md").exits(0)
	f.ends(t, 121, `"second" \ $HOME`)
}
