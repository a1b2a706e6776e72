package render

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/fatih/color"

	"rmqtf/plan"
	"rmqtf/topology"
)

// look is how an action is marked.
type look struct {
	sign  string
	style style
	// diff is the first column in a Markdown diff, and risk ranks the action for
	// when not all can be shown: 0 is the gravest.
	diff string
	risk int
}

var looks = map[plan.Action]look{
	plan.Delete:  {"-", style{color.FgRed}, "-", 0},
	plan.Replace: {"-/+", style{color.FgMagenta}, "!", 1},
	plan.Move:    {"->", style{color.FgMagenta}, "!", 1},
	plan.Resume:  {"...", style{color.FgCyan}, "!", 1},
	plan.Update:  {"~", style{color.FgYellow}, "!", 2},
	plan.Create:  {"+", style{color.FgGreen}, "+", 3},
}

// Plan writes a plan, with its verdict last.
func (t Terminal) Plan(p *plan.Plan) {
	for i, c := range p.Changes {
		if i == 0 || c.ID.Scope() != p.Changes[i-1].ID.Scope() {
			if i > 0 {
				t.Line("")
			}
			t.styled(strong, "%s", scopeHeading(c.ID))
		}
		t.styled(looks[c.Action].style, "%3s %s", looks[c.Action].sign, headline(c))
		for _, line := range details(c) {
			t.Line("      %s", line)
		}
	}
	if len(p.Changes) > 0 {
		t.Line("")
	}
	list(t, "Routing", p.Impacts, 10, impact)
	list(t, "Unchecked", p.Unchecked, 10, unchecked)
	list(t, "Unmanaged, and left alone unless prune or moved_from names them", p.Unmanaged, 5, topology.ID.String)
	t.Findings(p.Findings)
	t.styled(strong, "%s", Summary(p))
	if verdict := obstacle(p); verdict != "" {
		t.styled(alarm, "%s", verdict)
	}
}

// Changes lists changes under a heading.
func (t Terminal) Changes(heading string, changes []*plan.Change) {
	list(t, fmt.Sprintf("%s (%d)", heading, len(changes)), changes, 20, func(c *plan.Change) string { return looks[c.Action].sign + " " + c.ID.String() })
}

func list[T any](t Terminal, heading string, items []T, shown int, text func(T) string) {
	if len(items) == 0 {
		return
	}
	t.styled(strong, "%s:", heading)
	for _, item := range items[:min(shown, len(items))] {
		t.Line("  %s", text(item))
	}
	if len(items) > shown {
		t.Line("  and %s more; --format json lists them all", humanize.Comma(int64(len(items)-shown)))
	}
	t.Line("")
}

func scopeHeading(id topology.ID) string {
	if id.Scope() == "" {
		return "In the cluster:"
	}
	return fmt.Sprintf("In vhost %q:", id.Scope())
}

func headline(c *plan.Change) string {
	line := c.ID.Label()
	if r := c.Replacement; r != nil && r.Moves() {
		line += fmt.Sprintf(", moved from %q", r.From)
	}
	if c.Action == plan.Resume {
		line += ", unfinished"
	}
	if u := c.Usage; u != nil {
		line += " (" + u.Messages.Of("message") + ", " + u.Consumers.Of("consumer") + ")"
	}
	return line
}

// details returns the fields of a change, aligned, and then its notes.
func details(c *plan.Change) (lines []string) {
	width := 0
	for _, d := range c.Fields {
		width = max(width, len(topology.FormatKey(d.Name)))
	}
	for _, d := range c.Fields {
		value := func(v any) string {
			if a := c.ID.Kind.Info().Argument(d.Argument); a != nil && !topology.Equal(a.Unit.Readable(v), v) {
				return fmt.Sprintf("%s (%s)", topology.Format(v), a.Unit.Readable(v))
			}
			return topology.Format(v)
		}
		text := value(d.After)
		if c.Action != plan.Create {
			text = value(d.Before) + " -> " + text
		}
		lines = append(lines, fmt.Sprintf("%-*s = %s", width, topology.FormatKey(d.Name), text))
	}
	for _, note := range c.Notes {
		lines = append(lines, "# "+note)
	}
	return lines
}

func impact(i *topology.Impact) string {
	exchange := fmt.Sprintf("%q", i.Exchange)
	if i.Exchange == "" {
		exchange = "the default exchange"
	}
	if i.Unknown != "" {
		return fmt.Sprintf("In %q, cannot tell what changes for %s: %s.", i.Vhost, exchange, i.Unknown)
	}
	message := fmt.Sprintf("%q", i.Key)
	if len(i.Headers) > 0 {
		message += " with the headers " + topology.Format(i.Headers)
	}
	if i.DeadLetterOf != "" {
		message += fmt.Sprintf(" dead-lettered by %q", i.DeadLetterOf)
	} else {
		message += " published to " + exchange
	}
	lost, gained := topology.Few(topology.Quoted(i.Lost)), topology.Few(topology.Quoted(i.Gained))
	effect := "now reaches " + gained
	switch {
	case i.Unroutable:
		effect = "reached " + lost + "; now it reaches no queue"
	case lost != "" && gained != "":
		effect = "reached " + lost + "; now it reaches " + gained + " instead"
	case lost != "":
		effect = "no longer reaches " + lost
	}
	return fmt.Sprintf("In %q, %s %s.", i.Vhost, message, effect)
}

func unchecked(u plan.Unchecked) string {
	id := topology.ID{Kind: u.Kind, Vhost: u.Vhost, Name: u.Name, Key: u.Key}
	if u.Undeclared {
		return "any undeclared " + id.String() + ": " + u.Reason
	}
	return id.String() + ": " + u.Reason
}

// Summary returns the line that counts a plan's changes.
func Summary(p *plan.Plan) string {
	switch {
	case len(p.Changes) > 0:
		return "Plan: " + tally(p.Changes, "to create", "to update", "to replace", "to move", "to delete", "to resume") + "."
	case p.Failed():
		return "No plan could be made."
	case len(p.Unchecked) > 0:
		return fmt.Sprintf("No changes to what could be checked; %d unchecked.", len(p.Unchecked))
	case p.Broker == nil:
		return "No changes."
	}
	return "No changes. The broker matches the files."
}

// Applied returns the line that counts the changes made.
func Applied(changes []*plan.Change) string {
	return "Applied and verified: " + tally(changes, "created", "updated", "replaced", "moved", "deleted", "resumed") + "."
}

func tally(changes []*plan.Change, words ...string) string {
	s := plan.Summarize(changes)
	var parts []string
	for i, n := range []int{s.Create, s.Update, s.Replace, s.Move, s.Delete, s.Resume} {
		if rare := i == 3 || i == 5; n > 0 || !rare {
			parts = append(parts, fmt.Sprintf("%d %s", n, words[i]))
		}
	}
	return strings.Join(parts, ", ")
}

// obstacle says why a plan cannot be applied, or returns "".
func obstacle(p *plan.Plan) string {
	if n := len(p.Findings.Open(topology.Error)); n > 0 {
		return "It cannot be applied: " + topology.Count(n, "error") + "."
	}
	switch n := len(p.Findings.Open(topology.Blocker)); n {
	case 0:
		return ""
	case 1:
		return "Blocked: apply writes nothing until the blocker is resolved or allowed."
	default:
		return fmt.Sprintf("Blocked: apply writes nothing until all %d blockers are resolved or allowed.", n)
	}
}
