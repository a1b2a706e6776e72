package apply

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"rmqtf/topology"
)

// exchangeJob is what an exchange's replacement learns on its way.
type exchangeJob struct {
	// direct are the bindings from the old exchange, as last listed, and removed
	// those that this run has taken off it.
	direct, removed []*topology.Binding
}

// replaceExchanges follows docs/replacement.md, step for step.
//
// A shadow exchange of the new type gets the final bindings, and a policy makes
// it the alternate exchange of the name being replaced. Whatever has that name,
// old or new, bound or not yet, then sends every message through the shadow.
//
// An idle exchange takes the short way: its bindings are in the journal, and
// there is no shadow and no policy.
func (w *wave) replaceExchanges(ctx context.Context) error {
	return w.perform(ctx,
		[]step{
			{"write the journal", w.writeJournals},
			{"try the target", w.tryTargets},
			{"declare the shadow", w.prepareShadows},
		},
		[]step{
			{"divert the bindings", w.divertExchanges},
			{"swap", w.swapExchanges},
		},
		[]step{
			{"restore the bindings", w.restoreExchanges},
			{"clean up", w.cleanUpExchanges},
		})
}

// detour is the policy that is in effect on the exchange, plus the shadow as
// its alternate.
func (w *wave) detour(j *job) *topology.Policy {
	definition := topology.Table{}
	if rules := w.policies.Winners(topology.KindPolicy, j.Exchange); rules != nil {
		maps.Copy(definition, rules[0].Definition)
	}
	definition[topology.AlternateExchange] = j.Temp(topology.Shadow).Name
	return &topology.Policy{Rule: topology.Rule{
		Meta: topology.Meta{Vhost: w.vhost, Name: j.Temp(topology.Detour).Name}, Pattern: topology.ExactPattern(j.From),
		ApplyTo: "exchanges", Priority: w.topPriority(), Definition: definition,
	}}
}

func (w *wave) prepareShadows(ctx context.Context) error {
	return w.forActive(ctx, w.Parallelism, func(j *job) error {
		if j.Idle {
			// An auto-delete exchange upstream must keep some binding meanwhile.
			upstream := slices.DeleteFunc(slices.Clone(j.Add), func(b *topology.Binding) bool {
				source := topology.Find[*topology.Exchange](w.live, b.From())
				return b.From() == j.Old() || source == nil || !source.AutoDelete
			})
			return w.bind(w.safe, redirect(upstream, j.Old(), j.Temp(topology.Journal)))
		}
		shadow := topology.Find[*topology.Exchange](w.live, j.Temp(topology.Shadow))
		if shadow == nil {
			shadow = &topology.Exchange{Meta: j.fanout(topology.Shadow).Meta, Type: j.Exchange.Type, Durable: true, Internal: true}
			if alternate, ok := w.policies.Effective(j.Exchange)[0].Text(topology.AlternateExchange); ok {
				shadow.Arguments = topology.Table{topology.AlternateExchange: alternate}
			}
		}
		if err := w.put(w.safe, shadow); err != nil {
			return err
		}
		if err := w.bind(w.safe, redirect(j.Add, j.Old(), shadow.ID())); err != nil {
			return err
		}
		return w.put(w.safe, w.detour(j))
	})
}

// relist reads the old exchange's bindings, and gives the shadow those that
// clients have added since the plan.
func (w *wave) relist(ctx context.Context, j *job) error {
	var err error
	if j.direct, err = foreign(w.broker.BindingsFrom(ctx, j.Old())); err != nil {
		return err
	}
	upstream, err := foreign(w.broker.BindingsInto(ctx, j.Old()))
	if err != nil {
		return err
	}
	known := &topology.Set{}
	for _, b := range slices.Concat(j.Add, j.Drop) {
		known.Put(b)
	}
	late := slices.DeleteFunc(slices.Concat(j.direct, upstream), func(b *topology.Binding) bool { return known.Has(b.ID()) })
	if j.Idle {
		j.Add = append(j.Add, late...)
		return nil
	}
	return w.bind(w.safe, redirect(late, j.Old(), j.Temp(topology.Shadow)))
}

// toShadow returns bindings from the exchange to its shadow, with the keys and
// arguments of the given ones. They matter while the real ones come or go: an
// exchange skips its alternate as soon as any one binding matches.
func (j *job) toShadow(bindings []*topology.Binding) (copies []*topology.Binding) {
	distinct := &topology.Set{}
	for _, b := range bindings {
		if c := b.Between(j.Old(), j.Temp(topology.Shadow)); distinct.Put(c) == nil {
			copies = append(copies, c)
		}
	}
	return copies
}

func (w *wave) divertExchanges(ctx context.Context) error {
	err := w.forActive(ctx, w.Parallelism, func(j *job) error {
		if j.Idle {
			return nil
		}
		if err := w.relist(ctx, j); err != nil {
			return err
		}
		return w.bind(w.safe, j.toShadow(j.direct))
	})
	if err = cmp.Or(err, w.settle(ctx), w.locks.confirm()); err != nil {
		return err
	}
	err = w.forActive(ctx, w.Parallelism, func(j *job) error {
		if j.Idle {
			return nil
		}
		j.removed = append(j.removed, j.direct...)
		return each(w.safe, w.Parallelism, j.direct, func(b *topology.Binding) error {
			// The binding of an exclusive queue cannot be removed.
			if err := w.remove(w.safe, b); !errors.Is(err, topology.ErrConflict) {
				return err
			}
			return nil
		})
	})
	return cmp.Or(err, w.settle(ctx))
}

func (w *wave) swapExchanges(ctx context.Context) error {
	if err := w.locks.confirm(); err != nil {
		return err
	}
	return w.forActive(ctx, w.Parallelism, func(j *job) error {
		if err := w.relist(ctx, j); err != nil {
			return err
		}
		err := w.remove(w.safe, j.Exchange)
		if err == nil {
			err = w.put(w.safe, j.Exchange)
		}
		if errors.Is(err, topology.ErrConflict) {
			// A client has declared the old one again, without its bindings.
			j.removed = slices.Concat(j.removed, j.direct, j.Add)
			return errAgain
		}
		// After an error it is unknown which exchange has the name, if any.
		j.swapped, j.stuck = err == nil, err
		return err
	})
}

// final returns the bindings from and to the exchange that it is to have.
func (w *wave) final(ctx context.Context, j *job) (from, into []*topology.Binding, err error) {
	all := j.Add
	if shadow := j.Temp(topology.Shadow); !j.Idle {
		out, err := w.broker.BindingsFrom(ctx, shadow)
		if err != nil {
			return nil, nil, err
		}
		in, err := w.broker.BindingsInto(ctx, shadow)
		if err != nil {
			return nil, nil, err
		}
		in = slices.DeleteFunc(in, func(b *topology.Binding) bool { return b.From() == j.Old() })
		all = redirect(slices.Concat(out, in), shadow, j.Old())
	}
	if !j.swapped && j.change.Before != nil {
		all = j.removed
	}
	for _, b := range all {
		if b.From() == j.Old() {
			from = append(from, b)
		} else {
			into = append(into, b)
		}
	}
	return from, into, nil
}

func (w *wave) restoreExchanges(ctx context.Context) error {
	err := w.forUnstuck(ctx, w.Parallelism, func(j *job) error {
		if j.swapped {
			if err := w.put(ctx, j.Exchange); err != nil {
				return err
			}
		} else if j.change.Before == nil {
			// What an earlier run removed is not known, so there is no way back.
			return j.err
		}
		from, into, err := w.final(ctx, j)
		if j.direct = slices.Concat(from, into); err != nil || j.Idle {
			return err
		}
		return w.bind(ctx, j.toShadow(from))
	})
	if err = cmp.Or(err, w.settle(ctx)); err != nil {
		return err
	}
	err = w.forUnstuck(ctx, w.Parallelism, func(j *job) error { return w.bind(ctx, j.direct) })
	return cmp.Or(err, w.settle(ctx))
}

func (w *wave) cleanUpExchanges(ctx context.Context) error {
	return w.forUnstuck(ctx, w.Parallelism, func(j *job) error {
		if j.Idle {
			return w.remove(ctx, j.fanout(topology.Journal))
		}
		return w.remove(ctx, w.detour(j), j.fanout(topology.Shadow), j.fanout(topology.Journal))
	})
}
