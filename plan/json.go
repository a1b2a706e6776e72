package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"io"

	"rmqtf/topology"
)

// FormatVersion is that of Document. Keys may be added without raising it.
const FormatVersion = 1

// Document is a plan as it is saved and shown. Its lists are never nil.
type Document struct {
	FormatVersion int `json:"format_version"`
	// Cluster is empty for a plan against a file.
	Cluster   string             `json:"cluster_name,omitempty"`
	Version   string             `json:"rabbitmq_version,omitempty"`
	Summary   Summary            `json:"summary"`
	Changes   []Entry            `json:"changes"`
	Findings  topology.Findings  `json:"findings"`
	Routing   []*topology.Impact `json:"routing"`
	Unmanaged []topology.Subject `json:"unmanaged"`
	Unchecked []Unchecked        `json:"unchecked"`
}

// Summary counts what a plan holds.
type Summary struct {
	Create    int `json:"create"`
	Update    int `json:"update"`
	Replace   int `json:"replace"`
	Move      int `json:"move"`
	Delete    int `json:"delete"`
	Resume    int `json:"resume"`
	Unmanaged int `json:"unmanaged"`
	Unchecked int `json:"unchecked"`
}

// Entry is a Change in a Document.
type Entry struct {
	Action Action `json:"action"`
	topology.Subject
	MovedFrom string `json:"moved_from,omitempty"`
	*Ends
	Fields []topology.Difference `json:"fields"`
	// Messages and Consumers are absent if they are unknown.
	Messages  *int64   `json:"messages,omitempty"`
	Consumers *int64   `json:"consumers,omitempty"`
	Notes     []string `json:"notes,omitempty"`
	// Declaration is a digest of the declared object, without its secrets.
	Declaration string `json:"declaration,omitempty"`
}

// Ends spell out the key of a binding.
type Ends struct {
	DestinationKind topology.Kind  `json:"destination_kind"`
	Destination     string         `json:"destination"`
	RoutingKey      string         `json:"routing_key"`
	Arguments       topology.Table `json:"arguments,omitempty"`
}

// Summarize counts changes by their action.
func Summarize(changes []*Change) Summary {
	counts := map[Action]int{}
	for _, c := range changes {
		counts[c.Action]++
	}
	return Summary{
		Create: counts[Create], Update: counts[Update], Replace: counts[Replace], Move: counts[Move],
		Delete: counts[Delete], Resume: counts[Resume],
	}
}

// Document returns the plan as data.
func (p *Plan) Document() *Document {
	d := &Document{
		FormatVersion: FormatVersion, Summary: Summarize(p.Changes), Changes: Entries(p.Changes),
		Findings: append(topology.Findings{}, p.Findings...), Routing: append([]*topology.Impact{}, p.Impacts...),
		Unmanaged: make([]topology.Subject, len(p.Unmanaged)), Unchecked: append([]Unchecked{}, p.Unchecked...),
	}
	if p.Broker != nil {
		d.Cluster, d.Version = p.Broker.ClusterName, p.Broker.Version.String()
	}
	d.Summary.Unmanaged, d.Summary.Unchecked = len(p.Unmanaged), len(p.Unchecked)
	for i, id := range p.Unmanaged {
		d.Unmanaged[i] = id.Subject()
	}
	return d
}

// Entries returns changes as data.
func Entries(changes []*Change) []Entry {
	entries := make([]Entry, len(changes))
	for i, c := range changes {
		entries[i] = c.entry()
	}
	return entries
}

func (c *Change) entry() Entry {
	e := Entry{Action: c.Action, Subject: c.ID.Subject(), Fields: append([]topology.Difference{}, c.Fields...), Notes: c.Notes}
	if r := c.Replacement; r != nil && r.Moves() {
		e.MovedFrom = r.From
	}
	if b, ok := c.Object().(*topology.Binding); ok {
		e.Ends = &Ends{b.DestinationKind, b.Destination, b.RoutingKey, b.Arguments}
	} else if c.declared != nil {
		e.Declaration = digest(c.declared)
	}
	if u := c.Usage; u != nil {
		e.Messages, e.Consumers = known(u.Messages), known(u.Consumers)
	}
	return e
}

func known(a topology.Amount) *int64 {
	if !a.Known {
		return nil
	}
	return &a.N
}

func digest(o topology.Object) string {
	h := sha256.New()
	for _, f := range o.ID().Kind.Info().Fields {
		if value := f.Get(o); value != nil {
			_, _ = io.WriteString(h, f.Name+"="+topology.Format(value)+"\n")
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}
