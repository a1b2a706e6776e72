package spec_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"rmqtf/spec"
	"rmqtf/topology"
)

// folder writes files, given as a txtar archive whose comment is main.hcl.
func folder(t testing.TB, archive string) string {
	t.Helper()
	a, dir := txtar.Parse([]byte(archive)), t.TempDir()
	a.Files = append(a.Files, txtar.File{Name: "main.hcl", Data: a.Comment})
	if err := txtar.Write(a, dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func load(t testing.TB, dir string, options spec.Options) *spec.Spec {
	t.Helper()
	s, err := spec.Load([]string{dir}, options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func valid(t testing.TB, archive string, options spec.Options) *topology.Config {
	t.Helper()
	s := load(t, folder(t, archive), options)
	for _, f := range s.Findings.Open(topology.Error) {
		t.Fatalf("%+v at %+v", f, f.Place)
	}
	return s.Config
}

var wanted = regexp.MustCompile(`# want ([a-z-]+): (.*)`)

// TestFindings loads each file of testdata/findings. Every finding must be on a
// line that ends in "# want CODE: TEXT", and every such line must have one.
func TestFindings(t *testing.T) {
	files, _ := filepath.Glob("../testdata/findings/*.hcl")
	if len(files) == 0 {
		t.Fatal("no files")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			s := load(t, file, spec.Options{})
			findings := s.Findings
			if findings.Open(topology.Error) == nil {
				findings = append(findings, topology.Lint(s.Config, s.Config.Router())...)
				s.Locate(findings)
			}
			text, _ := os.ReadFile(file)
			for i, line := range strings.Split(string(text), "\n") {
				m := wanted.FindStringSubmatch(line)
				if m == nil {
					continue
				}
				before := len(findings)
				findings = slices.DeleteFunc(findings, func(f *topology.Finding) bool {
					return f.Place.Line == i+1 && f.Place.Snippet != "" && string(f.Code) == m[1] && strings.Contains(f.Message+" "+f.Remedy, m[2])
				})
				if len(findings) != before-1 {
					t.Errorf("line %d: %d findings match %q", i+1, before-len(findings), m[0])
				}
			}
			for _, f := range findings {
				t.Errorf("line %d: unexpected %s: %s %s", f.Place.Line, f.Code, f.Message, f.Remedy)
			}
		})
	}
}

func TestArguments(t *testing.T) {
	for attributes, want := range map[string]topology.Table{
		`message_ttl = "1d12h"`:                          {"x-message-ttl": int64(129_600_000)},
		`message_ttl = 6e4`:                              {"x-message-ttl": int64(60_000)},
		`message_ttl = 1.5 * 1000`:                       {"x-message-ttl": int64(1500)},
		`message_ttl = "250"`:                            {"x-message-ttl": int64(250)},
		`message_ttl = null`:                             nil,
		`max_length_bytes = "1.5KiB"`:                    {"x-max-length-bytes": int64(1536)},
		`max_age = "7d"`:                                 {"x-max-age": "7D"},
		`max_age = "1h30m"`:                              {"x-max-age": "90m"},
		`max_age = "2M"`:                                 {"x-max-age": "2M"},
		`dead_letter_exchange = ""`:                      {"x-dead-letter-exchange": ""},
		`single_active_consumer = false`:                 {"x-single-active-consumer": false},
		`arguments = { x-queue-type = "quorum" }`:        {},
		`arguments = { a = 1, b = 1.0, c = "1" }`:        {"a": int64(1), "b": topology.Float(1), "c": "1"},
		`arguments = merge({ a = 2.0 }, { b = null })`:   {"a": topology.Float(2)},
		`arguments = { a = pow(2, 3), b = [{ c = 1 }] }`: {"a": int64(8), "b": []any{topology.Table{"c": int64(1)}}},
		`arguments = { a = 18446744073709551617 }`:       {"a": json.Number("18446744073709551617")},
		`arguments = { "e\u0301" = "${"\u212b"}-é" }`:    {"e\u0301": "\u212b-é"},
	} {
		cfg := valid(t, "vhost \"v\" {\nqueue \"q\" {\n"+attributes+"\n}\n}", spec.Options{})
		if diff := cmp.Diff(want, topology.Find[*topology.Queue](cfg.Objects, topology.QueueID("v", "q")).Arguments); diff != "" {
			t.Errorf("%s (-want +got):\n%s", attributes, diff)
		}
	}
}

func labels(cfg *topology.Config) (labels []string) {
	for _, o := range cfg.Objects.Sorted() {
		labels = append(labels, o.ID().Label())
	}
	return labels
}

func TestExpansion(t *testing.T) {
	cfg := valid(t, `
locals {
  names = [for n in local.numbers : format("q%02d", n)]
}
vhost "v" {
  prune = ["a"]
  exchange "e" {
    for_each = { one = "direct", two = "topic" }
    name     = each.key
    type     = each.value
  }
  queue "q" {
    for_each = toset(distinct(concat(local.names, local.names)))
    name     = each.value
    binding {
      for_each     = { one = [each.key], two = [] }
      source       = each.key
      routing_keys = each.value
    }
  }
}
module "m" {
  source   = "./outer"
  for_each = ["x"]
  suffix   = upper(each.key)
}
-- more.hcl --
locals { numbers = range(2, 0) }
vhost "v" { prune = ["b"] }
-- .hidden.hcl --
broken
-- prod.vars.hcl --
not = "loaded"
-- outer/main.hcl --
variable "suffix" {}
module "inner" {
  source = "../inner"
  name   = "user-${var.suffix}"
}
-- inner/main.hcl --
variable "name" {}
user "u" { name = var.name }
`, spec.Options{})
	want := []string{
		`user "user-X"`, `vhost "v"`, `exchange "one"`, `exchange "two"`, `queue "q01"`, `queue "q02"`,
		`binding "one" to queue "q01" on "q01"`, `binding "one" to queue "q02" on "q02"`,
	}
	if diff := cmp.Diff(want, labels(cfg)); diff != "" {
		t.Error(diff)
	}
	if got := fmt.Sprint(cfg.Rules["v"].Prune); got != "[a b]" {
		t.Errorf("prune is %s", got)
	}
}

// Large collections take a shortcut, which must not show in the results.
func TestQuestionsAboutLargeCollections(t *testing.T) {
	for _, size := range []int{3, 40} {
		for _, wrap := range [][2]string{{"", ""}, {"tomap", "tolist"}} {
			cfg := valid(t, fmt.Sprintf(`
locals {
  byName = %s({ for i in range(%d) : "k${i}" => "v${i}" })
  names  = %s([for i in range(%[2]d) : "k${i}"])
}
vhost "v" {
  queue "q" {
    for_each = { k1 = 1, none = %[2]d + 2 }
    name = join(" ", [
      lookup(local.byName, each.key, "default"), element(local.names, each.value), element(local.names, -1) == "k${%[2]d - 1}",
      contains(keys(local.byName), each.key), contains(toset(local.names), each.key), contains(range(%[2]d), each.value),
      length(local.names) == %[2]d, length(each.key), join("", [for n in ["a", "bb"] : length(n)]),
    ])
  }
}`, wrap[0], size, wrap[1]), spec.Options{})
			for _, name := range []string{"v1 k1 true true true true true 2 12", "default k2 true false false false true 4 12"} {
				if !cfg.Objects.Has(topology.QueueID("v", name)) {
					t.Errorf("size %d, %v: want %q among %v", size, wrap, name, labels(cfg))
				}
			}
		}
	}
}

func TestVariablePrecedence(t *testing.T) {
	dir := folder(t, `
variable "a" { default = "default" }
variable "b" { default = "default" }
variable "c" { default = "default" }
variable "d" { default = "default" }
variable "list" { type = list(number) }
vhost "v" { name = join(" ", [var.a, var.b, var.c, var.d, var.list[1]]) }
-- x.vars.hcl --
c = "file"
d = "file"
`)
	s := load(t, dir, spec.Options{
		Env:      []string{"RMQTF_VAR_b=env", "RMQTF_VAR_c=env", "RMQTF_VAR_d=env", "RMQTF_VAR_unknown=x"},
		VarFiles: []string{filepath.Join(dir, "x.vars.hcl")}, Vars: []string{"d=a=flag", "list=[1, 2]"},
	})
	if got := s.Config.Vhosts(); len(s.Findings) > 0 || got[0] != "default env file a=flag 2" {
		t.Errorf("got %q and %v", got, s.Findings)
	}
	s = load(t, dir, spec.Options{Vars: []string{"lsit=[1, 2]"}})
	if len(s.Findings) != 2 || !strings.Contains(s.Findings[0].Message+s.Findings[1].Message, `Did you mean "list"`) {
		t.Errorf("got %v", s.Findings)
	}
}

func TestUnsetSecretLeavesObjectsUnchecked(t *testing.T) {
	cfg := valid(t, `
variable "secret" { sensitive = true }
user "with" { password = var.secret }
user "without" {}
vhost "v" {
  federation_upstream "u" { definition = { uri = "amqp://u:${urlencode(var.secret)}@host" } }
}`, spec.Options{Env: []string{"RMQTF_VAR_secret="}})
	if len(cfg.Unchecked) != 2 || cfg.Unchecked[topology.UserID("with")] == "" {
		t.Errorf("unchecked: %v", cfg.Unchecked)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "vhost \"büro\" {\n  description = <<-EOT\n    一\n    two\n  EOT\n}\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	write := func(text string) string {
		name := filepath.Join(t.TempDir(), "main.hcl")
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	for _, text := range []string{clean, crlf, "# old Mac\r" + strings.ReplaceAll(clean, "\n", "\r"), "\ufeff" + crlf, utf16, strings.TrimSpace(clean)} {
		name := write(text)
		v := topology.Find[*topology.Vhost](load(t, name, spec.Options{}).Config.Objects, topology.VhostID("büro"))
		if v == nil || *v.Description != "一\ntwo\n" {
			t.Errorf("%q gives %+v", text, v)
		}
		if changed, _, _ := spec.Format([]string{name}); changed != nil {
			t.Errorf("%q does not count as formatted", text)
		}
	}
	if s := load(t, write("vhost \"b\xfcro\" {}"), spec.Options{}); len(s.Findings) == 0 || !strings.Contains(s.Findings[0].Message, "UTF-8") {
		t.Errorf("Latin-1 gives %v", s.Findings)
	}
}

func TestASyntaxErrorHidesNoOtherAndCausesNone(t *testing.T) {
	s := load(t, folder(t, `
vhost "v" {
  queue "q" {
    max_length = -1
    binding { source = "declared-in-the-broken-file" }
  }
}
-- broken.hcl --
vhost "v" {
`), spec.Options{})
	if len(s.Findings) != 2 || s.Findings[0].Code != topology.Syntax || s.Findings[1].Code != topology.Invalid {
		t.Errorf("got %v", s.Findings)
	}
}

func TestLimits(t *testing.T) {
	local := func(expression string) string { return "locals {\n a = " + expression + "\n}" }
	doubling := func(form string) string {
		text := "locals {\n l0 = \"xx\"\n"
		for i := 1; i < 60; i++ {
			text += fmt.Sprintf("l%d = "+form+"\n", i, i-1, i-1)
		}
		return text + "}"
	}
	chain, fan := `module "m" { source = "./m0" }`+"\n", `module "m" { source = "./m0" }`+"\n"
	for i := range 20 {
		chain += fmt.Sprintf("-- m%d/main.hcl --\nmodule \"m\" { source = \"../m%d\" }\n", i, i+1)
		if fan += fmt.Sprintf("-- m%d/main.hcl --\n", i); i < 10 {
			fan += strings.Repeat(fmt.Sprintf("module \"m\" { source = \"../m%d\" }\n", i+1), 10)
		}
	}
	for name, c := range map[string]struct{ text, says string }{
		"size":          {strings.Repeat("#", spec.MaxFileSize+1), "larger than 16 MiB"},
		"brackets":      {local(strings.Repeat(`["]", `, 1e6)), "nested more than"},
		"templates":     {local(strings.Repeat(`"${`, 1e6)), "nested more than"},
		"heredocs":      {local("<<A\n${" + strings.Repeat("(", 1e6)), "nested more than"},
		"directives":    {local(`"` + strings.Repeat("%{ if true }", 1e5) + `"`), "operators"},
		"negations":     {local(strings.Repeat("!", 1e6) + "true"), "operators"},
		"sums":          {local("(" + strings.Repeat("1 +\n", 1e6) + "1)"), "operators"},
		"strings":       {doubling(`"${local.l%d}${local.l%d}"`), "larger than 16 MiB"},
		"lists":         {doubling(`[local.l%d, local.l%d]`), "larger than 16 MiB"},
		"loops":         {local(`[for a in range(9999) : [for b in range(9999) : 0]]`), "loop more than"},
		"range":         {local(`range(1e12)`), "pass the limit"},
		"product":       {local(`setproduct(range(999), range(999))`), "pass the limit"},
		"width":         {local(`format("%999999999s", "")`), "pass the limit"},
		"exponent":      {local(`"${1e999999999}"`), "number"},
		"for_each":      {"vhost \"v\" {\nfor_each = range(999)\nname = \"v${each.key}\"\nqueue \"q\" {\nfor_each = range(999)\n}\n}", "expands to more than"},
		"module depth":  {chain, "nested more than 16"},
		"module fanout": {fan, "used more than"},
		"module cycle":  {"module \"m\" { source = \"./a\" }\n-- a/main.hcl --\nmodule \"m\" { source = \"..\" }", "in a cycle"},
	} {
		t.Run(name, func(t *testing.T) {
			s := load(t, folder(t, c.text), spec.Options{})
			if len(s.Findings) != 1 || !strings.Contains(s.Findings[0].Message, c.says) || s.Findings[0].Place == nil {
				t.Errorf("got %d findings: %.300s", len(s.Findings), fmt.Sprint(s.Findings[:min(1, len(s.Findings))][0]))
			}
		})
	}
	// What only looks deep is fine.
	valid(t, local(`"`+strings.Repeat("([{ $${", 200)+`" # `+strings.Repeat("(", 200)+"\n b = <<A\n"+strings.Repeat(`("`, 200)+"\nA\n/*"+strings.Repeat("[", 200)+"*/"), spec.Options{})
}

func FuzzLoad(f *testing.F) {
	files, _ := filepath.Glob("../examples/*.hcl")
	more, _ := filepath.Glob("../testdata/findings/*.hcl")
	for _, file := range append(files, more...) {
		text, _ := os.ReadFile(file)
		f.Add(text)
	}
	name := filepath.Join(f.TempDir(), "main.hcl")
	f.Fuzz(func(t *testing.T, text []byte) {
		if strings.Contains(string(text), "module") {
			t.Skip("a module would read other folders")
		}
		if err := os.WriteFile(name, text, 0o600); err != nil {
			t.Fatal(err)
		}
		s := load(t, name, spec.Options{})
		for _, finding := range s.Findings {
			if finding.Message == "" || finding.Place == nil {
				t.Errorf("%+v has no message or no place", finding)
			}
		}
		if s.Findings.Open(topology.Error) == nil {
			topology.Lint(s.Config, s.Config.Router())
		}
	})
}

// FuzzWrite shows that any text comes back from HCL as it went in.
func FuzzWrite(f *testing.F) {
	for _, text := range []string{"plain", "${a}", "$${a}", "%%{", `"\`, "e\u0301", "\ufdd00000065", "for", "\x00\U000e0001", "a.b"} {
		f.Add(text)
	}
	name := filepath.Join(f.TempDir(), "main.hcl")
	f.Fuzz(func(t *testing.T, text string) {
		if text = strings.ToValidUTF8(text, ""); topology.Classify(text, text) != any(text) {
			t.Skip("it would become a variable")
		}
		want := &topology.GlobalParameter{Name: text, Value: topology.Value{V: topology.Table{text: []any{text}}}}
		documents, _ := spec.Write(topology.NewConfig(topology.NewSet(want)))
		if err := os.WriteFile(name, documents[0].Text, 0o600); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, load(t, name, spec.Options{}).Config.Objects.Get(want.ID())); diff != "" {
			t.Errorf("%s\n%s", documents[0].Text, diff)
		}
	})
}
