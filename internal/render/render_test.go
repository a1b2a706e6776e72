package render

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"rmqtf/plan"
	"rmqtf/topology"
)

// queues returns a vhost with one exchange, and a bound queue of each name.
func queues(names ...string) *topology.Set {
	exchange := &topology.Exchange{Meta: topology.Meta{Vhost: "v", Name: "events"}, Type: topology.Direct}
	s := topology.NewSet(&topology.Vhost{Name: "v"}, exchange)
	for _, name := range names {
		q := &topology.Queue{Meta: topology.Meta{Vhost: "v", Name: name}, Type: topology.Classic, Arguments: topology.Table{name: name}}
		b := topology.Bind(exchange.ID(), q.ID())
		b.RoutingKey = name
		s.Put(q)
		s.Put(b)
	}
	return s
}

func planOf(before, after []string) *plan.Plan {
	cfg := topology.NewConfig(queues(after...))
	cfg.Rules["v"] = topology.Rules{Prune: topology.Addresses{{Pattern: "*"}}}
	return plan.Build(cfg, &topology.Snapshot{Objects: queues(before...)}, plan.Options{})
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func markdown(t *testing.T, p *plan.Plan) string {
	t.Helper()
	var b strings.Builder
	if err := Markdown(&b, p); err != nil || b.Len() > CommentLimit {
		t.Fatalf("%d bytes, %v", b.Len(), err)
	}
	return b.String()
}

func TestCommentKeepsTheRiskyPart(t *testing.T) {
	comment := markdown(t, planOf([]string{"zz-gone"}, numbered("new-", 3000)))
	for _, want := range []string{"### rmqtf: blocked", "6000 to create", "\n- queue \"zz-gone\"", "reached `zz-gone`; now it reaches no queue"} {
		if !strings.Contains(comment, want) {
			t.Errorf("the comment lacks %q", want)
		}
	}
	shown := len(regexp.MustCompile(`(?m)^\+ (queue|binding)`).FindAllString(comment, -1))
	if want := fmt.Sprintf("not shown (%d to create, 0 to update, 0 to replace, 0 to delete)", 6000-shown); !strings.Contains(comment, want) {
		t.Errorf("the comment lacks %q", want)
	}
}

func TestCommentAlwaysFits(t *testing.T) {
	long := strings.Repeat("`队*", 50)
	comment := markdown(t, planOf(numbered(long, 2000), numbered("x"+long, 2000)))
	for _, part := range []string{"finding", "routing change", "change"} {
		if !regexp.MustCompile(`_[\d,]+ more ` + part + `s not shown`).MatchString(comment) {
			t.Errorf("what was cut of the %ss is not counted", part)
		}
	}
}

var hostile = []string{
	"@octocat", "#1", "GH-2", "`", "``a`", "```\n# heading", "<img src=x onerror=alert(1)>", "[a](https://example.com)", "www.example.com", "**b**", "|",
	"\"] --> x[\"", "%%{init}%%", "\x1b[31m", "\r::error::x", "\n::error::x", "##[error]x", "\u202e", ":tada:", "$x$", "\\", " a ",
}

func hostilePlan() *plan.Plan {
	p := planOf(hostile, nil)
	for _, name := range hostile {
		p.Findings.Add(topology.Invalid, topology.ID{}, "%s and %q%q", name, name, name).Place = &topology.Place{File: name, Line: 1, Snippet: name}
	}
	p.Findings.Sort()
	return p
}

func TestNamesStayTextInMarkdown(t *testing.T) {
	source := []byte(markdown(t, hostilePlan()))
	ours := []ast.NodeKind{
		ast.KindDocument, ast.KindHeading, ast.KindParagraph, ast.KindList, ast.KindListItem, ast.KindTextBlock, ast.KindText,
		ast.KindCodeSpan, ast.KindFencedCodeBlock, ast.KindEmphasis,
	}
	linked := regexp.MustCompile(`@\w|#\d|GH-\d|:\w+:`)
	fences := 0
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if !slices.Contains(ours, n.Kind()) {
			t.Errorf("a name became a %s", n.Kind())
		}
		if words, ok := n.(*ast.Text); ok && n.Parent().Kind() != ast.KindCodeSpan {
			if value := words.Value(source); linked.Match(value) || string(value) == "b" {
				t.Errorf("%q is markup", value)
			}
		}
		if entering && n.Kind() == ast.KindFencedCodeBlock {
			fences++
		}
		return ast.WalkContinue, nil
	})
	if fences != 2 {
		t.Errorf("%d code blocks, want the diff and the picture:\n%s", fences, source)
	}
}

func TestNamesStayTextElsewhere(t *testing.T) {
	var terminal, annotations, mermaid bytes.Buffer
	p := hostilePlan()
	Terminal{W: &terminal}.Plan(p)
	if out := terminal.String(); regexp.MustCompile(`(?m)^\s*::|##\[`).MatchString(out) ||
		strings.ContainsFunc(out, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' }) {
		t.Errorf("the terminal gets %q", out)
	}

	Annotations(&annotations, p.Findings)
	if lines := strings.Count(annotations.String(), "\n"); lines != len(p.Findings) || strings.Contains(annotations.String(), "\r") {
		t.Errorf("%d lines for %d findings", lines, len(p.Findings))
	}

	_ = Draw(topology.NewConfig(queues(hostile...)).Router()).Mermaid(&mermaid)
	const label = `"(?:[\pL\pN ,.-]|#\d+;)*"`
	grammar := regexp.MustCompile(`^(flowchart LR|  subgraph v0\[` + label + `\]|    direction LR|    n\d+(\[` + label + `\]|\{\{` + label + `\}\})|  end|  n\d+ -->(\|` + label + `\|)? n\d+)\n$`)
	for line := range strings.Lines(mermaid.String()) {
		if !grammar.MatchString(line) {
			t.Errorf("Mermaid gets %q", line)
		}
	}
}
