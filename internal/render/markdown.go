package render

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"rmqtf/plan"
	"rmqtf/topology"
)

// CommentLimit is the longest comment that GitHub takes. Markdown counts bytes
// against it, which is never fewer than characters.
const CommentLimit = 65_536

// section is a part of the comment. Its items are in the order of their risk.
type section struct {
	noun  string
	count int
	item  func(i int) string
	// shown holds the items that fit.
	shown []string
}

// fill takes items while they fit in the room, and returns the room used.
func (s *section) fill(upTo, room int) (used int) {
	for len(s.shown) < min(upTo, s.count) {
		text := s.item(len(s.shown))
		if used+len(text) > room {
			break
		}
		s.shown, used = append(s.shown, text), used+len(text)
	}
	return used
}

func (s *section) cut() string {
	if left := s.count - len(s.shown); left > 0 {
		return fmt.Sprintf("\n_%s not shown; the JSON plan has everything._\n", topology.Count(left, "more "+s.noun))
	}
	return ""
}

func sectionOf[T any](noun string, items []T, text func(T) string) *section {
	return &section{noun: noun, count: len(items), item: func(i int) string { return text(items[i]) }}
}

// Markdown writes a plan as a comment for a pull request. If it is too long, the
// least risky parts are cut and counted.
func Markdown(w io.Writer, p *plan.Plan) error {
	grave := slices.DeleteFunc(slices.Clone(p.Findings), func(f *topology.Finding) bool { return f.Severity == topology.Warning })
	slices.SortStableFunc(grave, func(a, b *topology.Finding) int { return cmp.Compare(findingRisk(a), findingRisk(b)) })
	changes := slices.Clone(p.Changes)
	slices.SortStableFunc(changes, func(a, b *plan.Change) int { return cmp.Compare(changeRisk(a), changeRisk(b)) })
	bullet := func(text string) string { return "- " + prose(text) + "\n" }

	blockers := sectionOf("finding", grave, findingItem)
	routing := sectionOf("routing change", p.Impacts, func(i *topology.Impact) string { return bullet(impact(i)) })
	diff := sectionOf("change", changes, diffItem)
	warnings := sectionOf("warning", p.Findings.Open(topology.Warning), findingItem)
	unknown := sectionOf("unchecked object", p.Unchecked, func(u plan.Unchecked) string { return bullet(unchecked(u)) })
	unmanaged := sectionOf("unmanaged object", p.Unmanaged, func(id topology.ID) string { return bullet(id.String()) })
	picture := neighbourhood(p, changes).mermaid()

	// Each risky part gets a share first, so that none can crowd out another.
	const frame = 2000 // The headings, and the notes on what was cut.
	room := CommentLimit - frame - len(picture)
	risky := len(changes) - plan.Summarize(changes).Create
	lost := len(slices.DeleteFunc(slices.Clone(p.Impacts), func(i *topology.Impact) bool { return len(i.Lost) == 0 && i.Unknown == "" }))
	for _, share := range []int{room / 4, room} {
		room -= blockers.fill(blockers.count, min(room, share))
		room -= diff.fill(risky, min(room, share))
		room -= routing.fill(lost, min(room, share))
	}
	room -= unknown.fill(20, room)
	room -= warnings.fill(20, room)
	room -= routing.fill(lost+20, room)
	room -= unmanaged.fill(10, room)
	diff.fill(diff.count, room)

	var b strings.Builder
	fmt.Fprintf(&b, "### rmqtf: %s\n\n**%s**\n", verdict(p), Summary(p))
	for _, part := range []struct {
		heading string
		*section
	}{{"Blockers and errors", blockers}, {"Routing", routing}, {"Changes", diff}, {"Warnings", warnings}, {"Unchecked", unknown}, {"Unmanaged, and left alone", unmanaged}} {
		if part.count == 0 {
			continue
		}
		fmt.Fprintf(&b, "\n#### %s\n\n", part.heading)
		if part.section != diff {
			b.WriteString(strings.Join(part.shown, "") + part.cut())
			continue
		}
		writeDiff(&b, changes, diff)
		if picture != "" {
			b.WriteString("\n```mermaid\n" + picture + "```\n")
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func findingRisk(f *topology.Finding) int {
	return slices.Index([]bool{f.Severity == topology.Error, f.Code == topology.DataLoss, !f.Allowed, true}, true)
}

// changeRisk puts a binding after the other objects of its action.
func changeRisk(c *plan.Change) int {
	if c.ID.Kind == topology.KindBinding {
		return 2*looks[c.Action].risk + 1
	}
	return 2 * looks[c.Action].risk
}

func verdict(p *plan.Plan) string {
	switch {
	case p.Failed():
		return "cannot be applied"
	case p.Blocked():
		return "blocked"
	case len(p.Changes) == 0:
		return "no changes"
	case slices.ContainsFunc(p.Impacts, func(i *topology.Impact) bool { return len(i.Lost) > 0 }):
		return "ready, and some messages will go elsewhere"
	}
	return "ready to apply"
}

func findingItem(f *topology.Finding) string {
	text := "- **" + string(f.Code) + "**"
	if f.Allowed {
		text += " (allowed)"
	}
	if f.ID.Kind != "" {
		text += " on " + prose(f.ID.String())
	}
	if p := f.Place; p != nil {
		text += " (" + code(fmt.Sprintf("%s:%d", p.File, p.Line)) + ")"
	}
	text += ": " + prose(f.Message)
	if !f.Allowed && f.Remedy != "" {
		text += " " + prose(f.Remedy)
	}
	if f.Severity == topology.Blocker && !f.Allowed {
		text += " To go ahead, add " + code(fmt.Sprintf("allow = { %s = %s }", f.Code, topology.AddressOf(f.ID).List())) + "."
	}
	return text + "\n"
}

// diffItem is the lines of one change, after the heading of its vhost. Every
// line starts with a mark of ours, so none can close the fence around them.
func diffItem(c *plan.Change) string {
	l := looks[c.Action]
	lines := []string{"@@ " + strings.TrimSuffix(scopeHeading(c.ID), ":") + " @@", l.diff + " " + headline(c)}
	if l.diff != l.sign {
		lines[1] = l.diff + " " + string(c.Action) + " " + headline(c)
	}
	for _, line := range details(c) {
		lines = append(lines, l.diff+"     "+line)
	}
	for i, line := range lines {
		lines[i] = clip(printable(line))
	}
	return strings.Join(lines, "\n") + "\n"
}

// writeDiff puts the changes that fit back in the plan's order.
func writeDiff(b *strings.Builder, byRisk []*plan.Change, diff *section) {
	order := make([]int, len(diff.shown))
	for i := range order {
		order[i] = i
	}
	if diff.count == len(diff.shown) {
		slices.SortFunc(order, func(x, y int) int { return byRisk[x].ID.Compare(byRisk[y].ID) })
	}
	b.WriteString("```diff\n")
	previous := ""
	for _, i := range order {
		heading, lines, _ := strings.Cut(diff.shown[i], "\n")
		if heading != previous {
			b.WriteString(heading + "\n")
		}
		b.WriteString(lines)
		previous = heading
	}
	b.WriteString("```\n")
	if cut := byRisk[len(diff.shown):]; len(cut) > 0 {
		fmt.Fprintf(b, "\n_%s not shown (%s); the JSON plan has everything._\n", topology.Count(len(cut), "more change"),
			tally(cut, "to create", "to update", "to replace", "to move", "to delete", "to resume"))
	}
}

func clip(line string) string {
	const longest = 1000
	if len(line) <= longest {
		return line
	}
	return strings.ToValidUTF8(line[:longest], "") + "..."
}

var (
	quoted  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	ticks   = regexp.MustCompile("`+")
	special = regexp.MustCompile("[\\\\`*_\\[\\]<>&~|$]")
	// A forge links mentions, references, addresses and emoji after it has read
	// the Markdown, so a backslash does not stop it. A zero-width space does.
	linkable = regexp.MustCompile(`(?i)([@#:]|www|gh)([\w/.-])`)
)

// prose turns a message into Markdown in which nothing is markup, and each
// quoted name is code.
func prose(text string) string {
	text = clip(strings.ReplaceAll(printable(text), "\n", " "))
	plain := func(part string) string {
		return linkable.ReplaceAllStringFunc(special.ReplaceAllString(part, `\$0`), func(m string) string {
			if last := m[len(m)-1]; m[0]|0x20 == 'g' && last != '-' || m[0]|0x20 == 'w' && last != '.' {
				return m
			}
			return m[:len(m)-1] + "\u200b" + m[len(m)-1:]
		})
	}
	var b strings.Builder
	end := 0
	for _, m := range quoted.FindAllStringIndex(text, -1) {
		name := text[m[0]:m[1]]
		if inner := name[1 : len(name)-1]; inner != "" && strings.TrimSpace(inner) == inner {
			name = inner
		}
		// Two code spans must not touch, or their backticks would merge.
		b.WriteString(cmp.Or(plain(text[end:m[0]]), strings.Repeat(" ", min(end, 1))) + code(name))
		end = m[1]
	}
	return b.String() + plain(text[end:])
}

// code returns a code span, fenced by more backticks than it holds in a row.
func code(text string) string {
	text = clip(strings.ReplaceAll(printable(text), "\n", " "))
	fence, pad := "`", ""
	for _, run := range ticks.FindAllString(text, -1) {
		if pad = " "; len(run) >= len(fence) {
			fence = run + "`"
		}
	}
	return fence + pad + text + pad + fence
}
