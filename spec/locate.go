package spec

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"rmqtf/topology"
)

// report tells apart the errors of a load, which for_each would repeat.
type report struct {
	at      hcl.Range
	message string
}

func place(r hcl.Range) *topology.Place {
	if r.Filename == "" {
		return nil
	}
	return &topology.Place{File: r.Filename, Line: r.Start.Line, Column: r.Start.Column}
}

func (l *loader) errorf(code topology.Code, at hcl.Range, format string, args ...any) *topology.Finding {
	r := report{at, strings.Replace(fmt.Sprintf(format, args...), "?.", "?", 1)}
	if l.reported[r] {
		return &topology.Finding{}
	}
	l.reported[r] = true
	f := l.Findings.Add(code, topology.ID{}, "%s", r.message)
	f.Place = place(at)
	return f
}

// refuse reports a limit, and ends the load.
func (l *loader) refuse(at hcl.Range, format string, args ...any) {
	l.diagnose(topology.TooLarge, hcl.Diagnostics{limitExceeded(at, format, args...)})
}

func (l *loader) diagnose(code topology.Code, diags hcl.Diagnostics) {
	for _, d := range diags {
		var at hcl.Range
		if d.Subject != nil {
			at = *d.Subject
		}
		switch f := l.files[at.Filename]; {
		case d.Extra == tooLarge{}:
			l.stopped, l.incomplete = true, true
			l.errorf(topology.TooLarge, at, "%s.", d.Summary).Fix("Split the topology, or simplify it.")
		case f != nil && f.line(at.Start.Line).masked:
			// The detail may quote a piece of the secret.
			l.errorf(code, at, "%s.", d.Summary).Fix("Check the line's quotes and escapes. A secret is best passed as a sensitive variable.")
		default:
			l.errorf(code, at, "%s. %s", d.Summary, d.Detail)
		}
	}
}

// blocks returns the blocks that declare an object. The zero ID stands for the
// settings.
func (s *Spec) blocks(id topology.ID) []*hclsyntax.Block {
	if s.byID == nil {
		s.byID = map[topology.ID][]*hclsyntax.Block{}
	}
	for _, o := range s.origins {
		var declared topology.ID
		if o.object != nil {
			declared = o.object.ID()
		}
		s.byID[declared] = append(s.byID[declared], o.block)
	}
	s.origins = nil
	return s.byID[id]
}

// Locate gives each finding its place in the files and that line's text, takes
// the values of sensitive variables out of it, and sorts the findings.
func (s *Spec) Locate(findings topology.Findings) {
	for _, f := range findings {
		if f.Place == nil {
			f.Place = s.place(f)
		}
		if f.Place != nil && s.files[f.Place.File] != nil {
			f.Place.Snippet = s.files[f.Place.File].line(f.Place.Line).snippet(s.secrets)
		}
		if f.ID.Kind == "" {
			f.Message = topology.Scrub(f.Message, s.secrets...)
		}
	}
	findings.Sort()
}

// place returns the attribute at fault, or else the object's block, or else,
// for an undeclared object, the rule that reaches it.
func (s *Spec) place(f *topology.Finding) *topology.Place {
	if f.ID.Kind == "" && f.Field == "" {
		return nil
	}
	blocks, fields := s.blocks(cmp.Or(f.Cause, f.ID)), []string{f.Field}
	if blocks == nil {
		container := topology.ID{}
		if f.ID.Vhost != "" {
			container = topology.VhostID(f.ID.Vhost)
		}
		blocks, fields = s.blocks(container), []string{"prune"}
	} else if schema := Schemas[string(f.ID.Kind)]; schema != nil && schema.arguments[f.Field] != nil {
		fields = append(fields, "arguments")
	}
	for _, field := range fields {
		for _, block := range blocks {
			if attr := block.Body.Attributes[field]; attr != nil {
				return place(attr.NameRange)
			}
		}
	}
	if blocks == nil {
		return nil
	}
	return place(blocks[0].DefRange())
}
