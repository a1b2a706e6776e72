package topology

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// Severity says what a finding does to a run.
type Severity string

// An Error cannot be allowed, a Blocker stops apply until it is allowed, and a
// Warning only informs.
const (
	Error   Severity = "error"
	Blocker Severity = "blocker"
	Warning Severity = "warning"
)

// Finding is the result of a check.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Allowed  bool     `json:"allowed"`
	// ID is zero if the finding is about no object.
	ID      ID     `json:"-"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
	Place   *Place `json:"place,omitempty"`
	// Field is the attribute at fault, from which spec derives Place.
	Field string `json:"-"`
	// Cause, if set, is the object whose change harms this one. Place is then its.
	Cause ID `json:"-"`
	// WithVhost says that the object goes with its vhost, so that consent for
	// the vhost covers it.
	WithVhost bool `json:"-"`
}

// Place is a position in the files. Lines and columns count from 1.
type Place struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	// Snippet is the line's text, with secrets redacted.
	Snippet string `json:"snippet,omitempty"`
}

// Fix sets the remedy.
func (f *Finding) Fix(format string, args ...any) *Finding {
	f.Remedy = fmt.Sprintf(format, args...)
	return f
}

// At sets the attribute at fault.
func (f *Finding) At(field string) *Finding {
	f.Field = field
	return f
}

// Subject is an ID as JSON output spells it.
type Subject struct {
	Kind  Kind   `json:"kind"`
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	Key   string `json:"key,omitempty"`
}

// Subject returns the ID for JSON output. A vhost is its own vhost there.
func (id ID) Subject() Subject { return Subject{id.Kind, id.Scope(), id.Name, id.Detail()} }

// MarshalJSON implements json.Marshaler.
func (f *Finding) MarshalJSON() ([]byte, error) {
	type plain Finding
	return json.Marshal(struct {
		*plain
		Subject
	}{(*plain)(f), f.ID.Subject()})
}

// Findings is a list of findings.
type Findings []*Finding

// Add appends a finding with its code's usual severity, and returns it.
func (fs *Findings) Add(code Code, id ID, format string, args ...any) *Finding {
	f := &Finding{Code: code, Severity: code.Severity(), ID: id, Message: fmt.Sprintf(format, args...)}
	*fs = append(*fs, f)
	return f
}

// Open returns the findings of one severity that are not allowed.
func (fs Findings) Open(severity Severity) Findings {
	var open Findings
	for _, f := range fs {
		if f.Severity == severity && !f.Allowed {
			open = append(open, f)
		}
	}
	return open
}

// Sort puts the gravest findings first, in a stable order.
func (fs Findings) Sort() {
	rank := map[Severity]int{Error: 0, Blocker: 1, Warning: 2}
	slices.SortStableFunc(fs, func(a, b *Finding) int {
		if c := cmp.Compare(rank[a.Severity], rank[b.Severity]); c != 0 {
			return c
		}
		if a.Severity == Error && a.Place != nil && b.Place != nil {
			return cmp.Or(cmp.Compare(a.Place.File, b.Place.File), cmp.Compare(a.Place.Line, b.Place.Line))
		}
		if a.ID.Kind == "" || b.ID.Kind == "" {
			return cmp.Compare(a.ID.Kind, b.ID.Kind)
		}
		return cmp.Or(a.ID.Compare(b.ID), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	})
}
