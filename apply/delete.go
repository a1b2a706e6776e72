package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rmqtf/plan"
	"rmqtf/topology"
)

// proveAndDelete deletes queues and vhosts. The broker has no deletion that is
// conditional on a queue being empty, so it cuts the queues off, lets messages
// land, watches them all in one window, and binds them again if one is not.
func (r *run) proveAndDelete(ctx context.Context, changes []*plan.Change) error {
	guarded, cut, window, settle := r.scopeOfProof(changes)
	r.markWritten()
	err := r.unbind(ctx, cut)
	if err == nil && settle {
		r.Reporter.Step(fmt.Sprintf("Proving that what is to be deleted is empty (%s)", r.Settle+window))
		err = sleep(ctx, r.Settle)
	}
	if err == nil {
		err = r.guard(ctx, guarded, window)
	}

	const batch = 500
	proven := time.Now()
	for rest := changes; len(rest) > 0 && err == nil; rest = rest[min(batch, len(rest)):] {
		next := rest[:min(batch, len(rest))]
		// A long run of deletions outlasts its proof.
		if time.Since(proven) > r.StatsAge {
			guarded, _, _, _ = r.scopeOfProof(rest)
			err, proven = r.guard(ctx, guarded, 0), time.Now()
		}
		if err = errors.Join(err, r.locks.confirm()); err == nil {
			err = each(ctx, r.Parallelism, next, r.deleteProven)
		}
	}
	if err != nil && len(cut) > 0 {
		r.Reporter.Step("Binding the remaining queues again")
		err = errors.Join(err, r.rebind(cut))
	}
	return err
}

// scopeOfProof returns the changes to guard, the bindings to cut, how long
// counts may lag, and whether there is anything to prove.
func (r *run) scopeOfProof(changes []*plan.Change) (guarded []*plan.Change, cut []*topology.Binding, window time.Duration, prove bool) {
	for _, c := range changes {
		kept := map[topology.ID]bool{}
		for _, d := range append([]*plan.Change{c}, c.Covers...) {
			if q, isQueue := d.Before.(*topology.Queue); isQueue || d == c {
				guarded = append(guarded, d)
				if kept[d.ID] = isQueue && !d.Lossy; kept[d.ID] {
					prove = true
					if q.Type != topology.Classic {
						window = r.StatsAge
					}
				}
			}
		}
		// Nothing can reach the empty queues of a vhost without clients.
		if a := r.snap.Activity[c.ID.Name]; c.ID.Kind == topology.KindVhost && a != nil && a.Clients.None() && !a.Passing {
			continue
		}
		for _, d := range c.Covers {
			if b, ok := d.Before.(*topology.Binding); ok && kept[b.To()] {
				cut = append(cut, b)
			}
		}
	}
	return guarded, cut, window, prove
}

func (r *run) deleteProven(c *plan.Change) error {
	q, isQueue := c.Before.(*topology.Queue)
	if !isQueue {
		r.locks.forget(c.ID.Name)
		return r.write(c)
	}
	err := r.broker.DeleteQueue(r.safe, q, !c.Lossy, !c.Disruptive)
	if errors.Is(err, topology.ErrConflict) {
		return fmt.Errorf("%w; a client has just begun to use it, so it was kept; run plan again", err)
	}
	if err == nil {
		r.markDone(c)
	}
	return err
}

// rebind undoes a cut. An auto-delete exchange will have gone with its last
// binding, and taken the bindings into it along.
func (r *run) rebind(cut []*topology.Binding) error {
	inbound := topology.Inbound(r.snap.Objects)
	seen := map[topology.ID]bool{}
	bindings := slices.Clone(cut)
	for i := 0; i < len(bindings); i++ {
		e := topology.Find[*topology.Exchange](r.snap.Objects, bindings[i].From())
		if e == nil || !e.AutoDelete || seen[e.ID()] {
			continue
		}
		seen[e.ID()] = true
		live, err := r.broker.Get(r.safe, e.ID())
		if live == nil && err == nil {
			bindings, err = append(bindings, inbound[e.ID()]...), r.put(r.safe, e)
		}
		if err != nil {
			return err
		}
	}
	return r.bind(r.safe, bindings)
}
