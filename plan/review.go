package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"rmqtf/topology"
)

// ParseDocument reads a saved plan.
func ParseDocument(data []byte) (*Document, error) {
	d := &Document{}
	err := json.Unmarshal(data, d)
	switch {
	case d.FormatVersion > FormatVersion:
		return nil, fmt.Errorf("its format_version is %d, and this rmqtf reads %d; upgrade rmqtf", d.FormatVersion, FormatVersion)
	case err != nil:
		return nil, fmt.Errorf("it is not a JSON plan (%w); write one with rmqtf plan --out", err)
	case d.FormatVersion < 1:
		return nil, errors.New("it has no format_version; write a plan with rmqtf plan --out")
	}
	return d, nil
}

// Unreviewed returns the changes of a fresh plan that a reviewed one does not
// hold. Changes that are already made, wholly or in part, are no obstacle.
func (d *Document) Unreviewed(fresh *Plan) (changes []*Change) {
	reviewed := make(map[topology.Subject]*Entry, len(d.Changes))
	for i := range d.Changes {
		if e := &d.Changes[i]; e.Action != Resume {
			reviewed[e.Subject] = e
		}
	}
	unchecked := map[topology.Subject]bool{}
	for _, u := range d.Unchecked {
		unchecked[u.Subject] = !u.Undeclared
	}
	for _, c := range fresh.Changes {
		e := c.entry()
		if c.Action != Resume && !unchecked[e.Subject] && !reviewed[e.Subject].covers(&e) && !d.couldNotSee(c) {
			changes = append(changes, c)
		}
	}
	return changes
}

func (e *Entry) covers(fresh *Entry) bool {
	switch {
	case e == nil || e.Declaration != fresh.Declaration || e.MovedFrom != fresh.MovedFrom:
		return false
	case e.Action == Create && fresh.Action == Update:
		// A vhost or a policy may take several requests to create.
		return true
	}
	return e.Action == fresh.Action && !slices.ContainsFunc(fresh.Fields, func(f topology.Difference) bool {
		return !slices.ContainsFunc(e.Fields, func(seen topology.Difference) bool { return seen.Name == f.Name })
	})
}

// couldNotSee reports whether a deletion is one that the review names as
// unchecked, because its user could not list that kind.
func (d *Document) couldNotSee(c *Change) bool {
	return c.Action == Delete && slices.ContainsFunc(d.Unchecked, func(u Unchecked) bool {
		return u.Undeclared && (u.Vhost == "" || u.Vhost == c.ID.Vhost) && topology.Address{Kind: u.Kind, Pattern: u.Name}.Matches(c.ID)
	})
}
