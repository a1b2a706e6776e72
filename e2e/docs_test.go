package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"rmqtf/internal/cli"
	"rmqtf/internal/definitions"
	"rmqtf/spec"
	"rmqtf/topology"
)

var (
	fenced      = regexp.MustCompile("(?ms)^```(hcl|console|sh)\n(.*?)^```$")
	fileComment = regexp.MustCompile(`^# (\S+\.hcl)\n`)
	commandLine = regexp.MustCompile(`(?m)^[ -]*rmqtf ([^#>|\n]*)`)
	link        = regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	quotation   = regexp.MustCompile(`(?m)^> ### rmqtf.*\n(>.*\n)*`)
	codeSpan    = regexp.MustCompile("`([a-z_-]+)`")
)

func files(t *testing.T, patterns ...string) (names []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, _ := filepath.Glob(filepath.Join(root, pattern))
		if names = append(names, found...); found == nil {
			t.Fatalf("nothing matches %s", pattern)
		}
	}
	return names
}

func contents(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	check(t, err)
	return string(text)
}

// TestDocs holds each page against what the program does; see CONTRIBUTING.md.
func TestDocs(t *testing.T) {
	t.Parallel()
	n := shared(t)
	for _, name := range files(t, "*.md", "docs/*.md") {
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Cleanup(func() { n.dropVhost("shop") })
			p, page := newProject(t, n), contents(t, name)
			fresh := fenced.ReplaceAllStringFunc(page, func(block string) string {
				m := fenced.FindStringSubmatch(block)
				return "```" + m[1] + "\n" + p.perform(t, m[1], m[2]) + "```"
			})
			fresh = quotation.ReplaceAllStringFunc(fresh, func(string) string { return p.sampleComment(n) })
			if os.Getenv("RMQTF_TEST_UPDATE") != "" {
				check(t, os.WriteFile(name, []byte(fresh), 0o600))
			} else if diff := cmp.Diff(page, fresh); diff != "" {
				t.Errorf("the page (-) is not what the program writes (+):\n%s", diff)
			}
			checkLinks(t, name, page)
		})
	}
}

// perform checks a block of a page, and returns it as it should be.
func (p *project) perform(t *testing.T, language, block string) string {
	t.Helper()
	switch language {
	case "hcl":
		name := "block.hcl"
		if m := fileComment.FindStringSubmatch(block); m != nil {
			name = m[1]
		}
		p.write(name, block).run(0, "fmt", "--check", name)
		d := p.run(0, "validate", name)
		if strings.Count(d.stdout, "Warning") != strings.Count(d.stdout, "Warning [unchecked]") {
			t.Errorf("the example has warnings: %s", d)
		}
	case "console":
		command, _, _ := strings.Cut(block, "\n")
		return command + "\n" + p.run(0, strings.Fields(command)[2:]...).stdout
	default:
		checkCommandLines(t, block)
	}
	return block
}

// sampleComment is the one in the README.
func (p *project) sampleComment(n *node) string {
	p.apply("topology")
	n.fill(p.t, "shop", "orders", "order.placed", 100)
	eventually(p.t, "the publisher has left", func() bool { return !slices.Contains(n.connected(p.t), "shop") })
	p.write("topology/shop.hcl", strings.NewReplacer(`"24h"`, `"7d"`, "order.#", "order.*").Replace(p.read("topology/shop.hcl")))
	var quoted strings.Builder
	for line := range strings.Lines(p.run(3, "plan", "topology", "--format", "markdown").stdout) {
		quoted.WriteString(strings.TrimSpace("> "+line) + "\n")
	}
	return quoted.String()
}

// connected lists the vhost of each connection.
func (n *node) connected(t tb) (vhosts []string) {
	var rows []struct{ Vhost string }
	n.get(t, "connections?disable_stats=true", &rows)
	for _, row := range rows {
		vhosts = append(vhosts, row.Vhost)
	}
	return vhosts
}

func checkCommandLines(t *testing.T, text string) {
	t.Helper()
	for _, m := range commandLine.FindAllStringSubmatch(text, -1) {
		cmd, args, err := cli.Command().Find(strings.Fields(m[1]))
		if err == nil {
			err = cmd.ParseFlags(args)
		}
		if err != nil || cmd.ValidateArgs(cmd.Flags().Args()) != nil {
			t.Errorf("rmqtf %s: %v", m[1], err)
		}
	}
}

func checkLinks(t *testing.T, name, page string) {
	t.Helper()
	for _, m := range link.FindAllStringSubmatch(page, -1) {
		target := name
		if m[1] != "" {
			target = filepath.Join(filepath.Dir(name), m[1])
		}
		_, err := os.Stat(target)
		isAnchor := func(h []string) bool {
			return "#"+strings.NewReplacer(" ", "-", ",", "", "`", "").Replace(strings.ToLower(h[1])) == m[2]
		}
		if err != nil || m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(contents(t, target), -1), isAnchor) {
			t.Errorf("the link %s%s leads nowhere", m[1], m[2])
		}
	}
}

func TestRecipesAndHelp(t *testing.T) {
	t.Parallel()
	for _, name := range files(t, "examples/ci/*.yml", "examples/ci/*/*.yml", "scripts/action") {
		checkCommandLines(t, contents(t, name))
	}
	for _, cmd := range append([]*cobra.Command{cli.Command()}, cli.Command().Commands()...) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		checkCommandLines(t, cmd.Example)
	}
	p := newProject(t, nil)
	p.run(0, "__complete", "apply", "--allow", "").says("data-loss\n", "policy-tie\n")
	p.run(0, "__complete", "plan", "--format", "").says("markdown\n")
}

// section returns the text under the first heading that holds a title.
func section(t *testing.T, page, title string) string {
	t.Helper()
	text := contents(t, filepath.Join(root, "docs", page))
	bodies := heading.Split(text, -1)
	for i, h := range heading.FindAllString(text, -1) {
		if strings.Contains(h, title) {
			return bodies[i+1]
		}
	}
	t.Fatalf("%s has no section %s", page, title)
	return ""
}

// spans returns the distinct names that a text sets as code.
func spans(text string) (names []string) {
	for _, m := range codeSpan.FindAllStringSubmatch(text, -1) {
		names = append(names, m[1])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var firstCell = regexp.MustCompile(`(?m)^\| [^|]*`)

func firstColumn(text string) []string {
	return spans(strings.Join(firstCell.FindAllString(text, -1), ""))
}

func TestReferenceMatchesTheCode(t *testing.T) {
	t.Parallel()
	for block, schema := range spec.Schemas {
		text := section(t, "language.md", "`"+block+"`")
		for _, name := range schema.Attributes {
			if name != "for_each" && name != "name" && !slices.Contains(spans(text), name) {
				t.Errorf("the reference lacks %s of %s", name, block)
			}
		}
		for _, name := range firstColumn(text) {
			if !slices.Contains(schema.Attributes, name) {
				t.Errorf("the reference invents %s of %s", name, block)
			}
		}
	}
	if diff := cmp.Diff(spec.Functions(), spans(section(t, "language.md", "Functions"))); diff != "" {
		t.Errorf("functions: %s", diff)
	}

	limits := []string{fmt.Sprint(spec.MaxFileSize>>20, " MiB")}
	for _, n := range []int64{spec.MaxNesting, spec.MaxOperators, spec.MaxModuleDepth, spec.MaxModuleUses, spec.MaxExpansion, spec.MaxObjects, spec.MaxIterations} {
		limits = append(limits, humanize.Comma(n))
	}
	limits = append(limits, fmt.Sprint(definitions.MaxSize>>20, " MiB"))
	if !regexp.MustCompile(`\| ` + strings.Join(limits, ` \|\n.*\| `) + ` \|`).MatchString(section(t, "language.md", "Limits")) {
		t.Errorf("the limits are %q", limits)
	}

	for severity, title := range map[topology.Severity]string{topology.Error: "Errors", topology.Blocker: "Blockers", topology.Warning: "Warnings"} {
		if got, want := fmt.Sprint(firstColumn(section(t, "findings.md", title))), fmt.Sprint(slices.Sorted(slices.Values(topology.Codes[severity]))); got != want {
			t.Errorf("%s: the page has %s, and the code %s", title, got, want)
		}
	}
}
