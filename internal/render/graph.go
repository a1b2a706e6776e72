package render

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"rmqtf/plan"
	"rmqtf/topology"
)

// Graph is a drawing of queues, exchanges and the ways between them.
type Graph struct {
	// vhosts and the nodes of each are in the order of their first mention.
	vhosts []string
	nodes  map[string][]*node
	byID   map[topology.ID]*node
	edges  []*edge
	// between merges the edges that differ only in their label.
	between map[edge]*edge
}

type node struct {
	name   string
	id     topology.ID
	note   string
	action plan.Action
}

type edge struct {
	from, to *node
	// indirect edges are those of alternate and dead-letter exchanges.
	indirect bool
	action   plan.Action
	labels   *[]string
}

func newGraph() *Graph {
	return &Graph{nodes: map[string][]*node{}, byID: map[topology.ID]*node{}, between: map[edge]*edge{}}
}

func (g *Graph) node(id topology.ID) *node {
	if g.byID[id] == nil {
		if g.nodes[id.Vhost] == nil {
			g.vhosts = append(g.vhosts, id.Vhost)
		}
		g.byID[id] = &node{name: fmt.Sprint("n", len(g.byID)), id: id}
		g.nodes[id.Vhost] = append(g.nodes[id.Vhost], g.byID[id])
	}
	return g.byID[id]
}

func (g *Graph) link(key edge, label string) {
	e := g.between[key]
	if e == nil {
		e = &edge{key.from, key.to, key.indirect, key.action, new([]string)}
		g.between[key], g.edges = e, append(g.edges, e)
	}
	if label != "" {
		*e.labels = append(*e.labels, label)
	}
}

func (g *Graph) bind(b *topology.Binding, action plan.Action) {
	label := b.RoutingKey
	if len(b.Arguments) > 0 {
		label = strings.TrimSpace(label + " " + topology.Format(b.Arguments))
	}
	g.link(edge{from: g.node(b.From()), to: g.node(b.To()), action: action}, label)
}

func (g *Graph) add(o topology.Object) *node {
	n := g.node(o.ID())
	switch t := o.(type) {
	case *topology.Exchange:
		n.note = t.Type
	case *topology.Queue:
		n.note = t.Type
	}
	return n
}

// Draw returns the graph of a whole topology.
func Draw(r *topology.Router) *Graph {
	g := newGraph()
	for _, o := range r.Objects.Sorted() {
		switch t := o.(type) {
		case *topology.Binding:
			g.bind(t, "")
		case *topology.Exchange:
			n := g.add(t)
			for _, name := range r.Alternates(t) {
				if name != "" {
					g.link(edge{from: n, to: g.node(topology.ExchangeID(t.Vhost, name)), indirect: true}, "alternate")
				}
			}
		case *topology.Queue:
			n := g.add(t)
			if to, letter, ok := r.DeadLetter(t, topology.Message{}); ok {
				if to.Name == "" && letter.Key != "" {
					to = topology.QueueID(t.Vhost, letter.Key)
				}
				g.link(edge{from: n, to: g.node(to), indirect: true}, "dead letters")
			}
		}
	}
	return g
}

// neighbourhood draws the first changes, and what they are bound to.
func neighbourhood(p *plan.Plan, changes []*plan.Change) *Graph {
	const mostNodes, mostEdges = 16, 24
	g := newGraph()
	full := func() bool { return len(g.byID) >= mostNodes || len(g.edges) >= mostEdges }
	var drawn []*plan.Change
	for _, c := range changes {
		if b, ok := c.Object().(*topology.Binding); ok && (!full() || g.byID[b.From()] != nil && g.byID[b.To()] != nil && len(g.edges) < mostEdges) {
			g.bind(b, c.Action)
		} else if c.ID.Kind.Info().Immutable && (len(g.byID) < mostNodes/2 || g.byID[c.ID] != nil) {
			g.add(c.Object())
		} else {
			continue
		}
		drawn = append(drawn, c)
	}
	for _, c := range changes {
		if n := g.byID[c.ID]; n != nil {
			g.add(c.Object()).action = c.Action
		}
	}
	seen := map[*topology.Binding]bool{}
	for _, c := range drawn[:min(len(drawn), mostEdges)] {
		for _, b := range p.Context(c) {
			if !full() && !seen[b] {
				seen[b] = true
				g.bind(b, "")
			}
		}
	}
	return g
}

func (n *node) label() string {
	name := n.id.Name
	if name == "" {
		name = "default exchange"
	}
	if n.note != "" {
		name += " (" + n.note + ")"
	}
	return strings.TrimSpace(looks[n.action].sign + " " + name)
}

func (e *edge) label() string {
	const shown = 3
	labels := *e.labels
	if len(labels) > shown {
		labels = append(labels[:shown:shown], fmt.Sprintf("%d more", len(labels)-shown))
	}
	return strings.TrimSpace(looks[e.action].sign + " " + strings.Join(labels, ", "))
}

func short(label string) string {
	const longest = 80
	runes := []rune(strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(printable(label)))
	if len(runes) > longest {
		return string(runes[:longest]) + "..."
	}
	return string(runes)
}

// mermaidText writes all but letters and digits as entities. Mermaid reads a
// label as Markdown after that, so marks are kept from starting anything.
func mermaidText(label string) string {
	var b strings.Builder
	for i, r := range short(label) {
		harmless := i > 0 && strings.ContainsRune(" ,-", r) || r == '.' && i > 3 && !strings.HasSuffix(b.String(), "www")
		if unicode.IsLetter(r) || unicode.IsDigit(r) || harmless {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return `"` + b.String() + `"`
}

var colours = map[plan.Action]string{
	plan.Create: "#1a7f37", plan.Delete: "#cf222e", plan.Replace: "#bf8700", plan.Move: "#bf8700", plan.Resume: "#bf8700",
}

func (g *Graph) mermaid() string {
	if len(g.byID) == 0 {
		return ""
	}
	var b, styles strings.Builder
	b.WriteString("flowchart LR\n")
	for i, vhost := range g.vhosts {
		fmt.Fprintf(&b, "  subgraph v%d[%s]\n    direction LR\n", i, mermaidText("vhost "+vhost))
		for _, n := range g.nodes[vhost] {
			shape := "    %s[%s]\n"
			if n.id.Kind == topology.KindExchange {
				shape = "    %s{{%s}}\n"
			}
			fmt.Fprintf(&b, shape, n.name, mermaidText(n.label()))
			if colour := colours[n.action]; colour != "" {
				fmt.Fprintf(&styles, "  style %s stroke:%s,stroke-width:3px\n", n.name, colour)
			}
		}
		b.WriteString("  end\n")
	}
	for i, e := range g.edges {
		arrow := "-->"
		if e.indirect || e.action == plan.Delete {
			arrow = "-.->"
		}
		if label := e.label(); label != "" {
			arrow += "|" + mermaidText(label) + "|"
		}
		fmt.Fprintf(&b, "  %s %s %s\n", e.from.name, arrow, e.to.name)
		if colour := colours[e.action]; colour != "" {
			fmt.Fprintf(&styles, "  linkStyle %d stroke:%s,stroke-width:2px\n", i, colour)
		}
	}
	return b.String() + styles.String()
}

// Mermaid writes the graph as a Mermaid flowchart.
func (g *Graph) Mermaid(w io.Writer) error {
	text := g.mermaid()
	if text == "" {
		text = "flowchart LR\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

// Dot writes the graph for Graphviz.
func (g *Graph) Dot(w io.Writer) error {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	text := func(label string) string { return `"` + escape.Replace(short(label)) + `"` }
	var b strings.Builder
	b.WriteString("digraph topology {\n  rankdir=LR\n")
	for i, vhost := range g.vhosts {
		fmt.Fprintf(&b, "  subgraph cluster_%d {\n    label=%s\n", i, text("vhost "+vhost))
		for _, n := range g.nodes[vhost] {
			shape := map[topology.Kind]string{topology.KindExchange: "hexagon", topology.KindQueue: "box"}[n.id.Kind]
			fmt.Fprintf(&b, "    %s [shape=%s, label=%s]\n", n.name, shape, text(n.label()))
		}
		b.WriteString("  }\n")
	}
	for _, e := range g.edges {
		line := "solid"
		if e.indirect {
			line = "dashed"
		}
		fmt.Fprintf(&b, "  %s -> %s [style=%s, label=%s]\n", e.from.name, e.to.name, line, text(e.label()))
	}
	_, err := io.WriteString(w, b.String()+"}\n")
	return err
}
