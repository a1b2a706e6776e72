package plan

import (
	"slices"

	"rmqtf/topology"
)

// findUnfinished plans to resume each replacement that has a journal, and from
// then on treats the broker as if that were done.
func (p *planner) findUnfinished() {
	for _, vhost := range p.cfg.Vhosts() {
		if p.live.Has(topology.QueueID(vhost, topology.LockName)) {
			p.locked = append(p.locked, vhost)
		}
	}
	for e := range topology.Each[*topology.Exchange](p.snap.Objects) {
		r, err := topology.ReadJournal(e)
		switch {
		case !p.cfg.Objects.Has(topology.VhostID(e.Vhost)):
		case err != nil:
			p.Findings.Add(topology.Unsupported, e.ID(), "This journal of an unfinished replacement cannot be read: %v.", err).
				Fix("Finish the replacement with the rmqtf that began it.")
		case r != nil:
			p.finish(r)
		case e.Name == topology.FenceName:
			if v := topology.Find[*topology.Vhost](p.live, topology.VhostID(e.Vhost)); v != nil {
				p.resume(&Change{After: v.Unfenced(e), Notes: []string{"A fence is keeping clients out of this vhost. Apply lifts it first of all."}})
			}
		}
	}
}

func (p *planner) resume(c *Change) {
	if p.live == p.snap.Objects {
		p.live = p.live.Clone()
	}
	c.Action, c.ID = Resume, c.After.ID()
	p.Changes = append(p.Changes, c)
	p.live.Put(c.After)
}

func (p *planner) finish(r *topology.Replacement) {
	p.resume(&Change{After: r.Target(), Replacement: r, Notes: []string{
		"Another run began to replace it, and is still at work or was interrupted. Apply finishes that first.",
	}})
	old, target := r.Old(), r.Target().ID()
	if r.Moves() {
		p.live.Remove(old)
	}
	for b := range topology.Each[*topology.Binding](p.snap.Objects) {
		if r.Queue != nil && slices.Contains([]topology.ID{old, r.Temp(topology.Gate)}, b.To()) {
			p.live.Remove(b.ID())
			p.live.Put(b.Between(b.From(), target))
		}
	}
	for _, b := range r.Add {
		if p.live.Has(b.To()) {
			p.live.Put(b)
		}
	}
	for _, b := range r.Drop {
		p.live.Remove(b.ID())
	}
}

// Unfinished returns the changes that resume earlier work.
func (p *Plan) Unfinished() []*Change {
	return slices.DeleteFunc(slices.Clone(p.Changes), func(c *Change) bool { return c.Action != Resume })
}
