package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"rmqtf/plan"
	"rmqtf/topology"
)

// job is one replacement under way.
type job struct {
	*topology.Replacement
	change *plan.Change
	// swapped says that the old object is gone, so that the only way is forward.
	swapped bool
	// err is why the replacement is rolled back, and stuck why its temporary
	// objects have to stay for the next run.
	err, stuck error

	queueJob
	exchangeJob
}

// wave is replacements in one vhost that take each step together, and so share
// the pauses, the observation windows and the fence.
type wave struct {
	*run
	vhost string
	jobs  []*job
	// live is the vhost as the wave found it.
	live     *topology.Set
	policies *topology.Policies

	fence fence
	moved movement
}

// step is one named, idempotent step of a protocol.
type step struct {
	name string
	do   func(context.Context) error
}

// errAgain sends a job back to the step that diverts its traffic.
var errAgain = errors.New("a client keeps declaring or binding the old one")

// replace carries out replacements of one kind, vhosts side by side.
func (r *run) replace(ctx context.Context, changes []*plan.Change) error {
	return each(ctx, r.Parallelism, byVhost(changes), func(pending []*plan.Change) error {
		for len(pending) > 0 {
			w, err := r.newWave(ctx, pending[0].ID.Vhost)
			if err != nil {
				return err
			}
			pending = w.admit(pending)
			r.markWritten()
			if w.jobs[0].Queue != nil {
				err = w.replaceQueues(ctx)
			} else {
				err = w.replaceExchanges(ctx)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// resume finishes the work of earlier runs, after lifting their fences.
func (r *run) resume(ctx context.Context, changes []*plan.Change) error {
	byKind := map[topology.Kind][]*plan.Change{}
	for _, c := range changes {
		byKind[c.ID.Kind] = append(byKind[c.ID.Kind], c)
	}
	for _, c := range byKind[topology.KindVhost] {
		r.markWritten()
		if err := r.liftFence(c.ID.Name); err != nil {
			return err
		}
		r.markDone(c)
	}
	if err := r.replace(ctx, byKind[topology.KindExchange]); err != nil {
		return err
	}
	return r.replace(ctx, byKind[topology.KindQueue])
}

func byVhost(changes []*plan.Change) (groups [][]*plan.Change) {
	index := map[string]int{}
	for _, c := range changes {
		if _, ok := index[c.ID.Vhost]; !ok {
			index[c.ID.Vhost], groups = len(groups), append(groups, nil)
		}
		groups[index[c.ID.Vhost]] = append(groups[index[c.ID.Vhost]], c)
	}
	return groups
}

func (r *run) newWave(ctx context.Context, vhost string) (*wave, error) {
	snap, err := r.broker.Read(ctx, []string{vhost})
	if err != nil {
		return nil, err
	}
	return &wave{run: r, vhost: vhost, live: snap.Objects, policies: topology.NewPolicies(snap.Objects, snap.Version())}, nil
}

// admit takes as many changes as can go together, and returns the rest. Queues
// are limited by the vhost's room, and exchanges must not be bound to each other.
func (w *wave) admit(changes []*plan.Change) (rest []*plan.Change) {
	room := int64(1000)
	if v := topology.Find[*topology.Vhost](w.live, topology.VhostID(w.vhost)); v != nil {
		if limit, ok := topology.Settings(v.Limits).Limit(topology.MaxQueues); ok {
			for range w.live.Of(topology.KindQueue) {
				limit--
			}
			room = min(room, limit)
		}
	}
	neighbours := map[topology.ID]bool{}
	for _, c := range changes {
		r := c.Replacement
		needs := int64(0)
		if r.Queue != nil && !w.live.Has(r.Temp(topology.Journal)) {
			// Its holding queue, and in a move the new queue beside the old.
			if needs = 1; r.Moves() {
				needs = 2
			}
		}
		if len(w.jobs) > 0 && (needs > max(room, 0) || neighbours[c.ID]) {
			rest = append(rest, c)
			continue
		}
		room -= needs
		for _, b := range slices.Concat(r.Add, r.Drop) {
			neighbours[b.From()], neighbours[b.To()] = true, true
		}
		old := w.live.Get(r.Old())
		w.jobs = append(w.jobs, &job{Replacement: r, change: c, swapped: old == nil || !r.Moves() && matches(old, r.Target())})
	}
	return rest
}

// active returns the jobs that are still heading for their swap.
func (w *wave) active() []*job {
	return slices.DeleteFunc(slices.Clone(w.jobs), func(j *job) bool { return j.swapped || j.err != nil })
}

// unstuck returns the jobs that can still be finished, or rolled back.
func (w *wave) unstuck() []*job {
	return slices.DeleteFunc(slices.Clone(w.jobs), func(j *job) bool { return j.stuck != nil })
}

// forActive calls f for each active job. A job whose call fails drops out, and
// the others go on.
func (w *wave) forActive(ctx context.Context, limit int, f func(*job) error) error {
	return each(ctx, limit, w.active(), func(j *job) error {
		j.err = f(j)
		return nil
	})
}

// forUnstuck is forActive for the steps after the swap.
func (w *wave) forUnstuck(ctx context.Context, limit int, f func(*job) error) error {
	return each(ctx, limit, w.unstuck(), func(j *job) error {
		j.stuck = f(j)
		return nil
	})
}

// settle lets the messages land that were being routed, if any job has traffic.
func (w *wave) settle(ctx context.Context) error {
	if !slices.ContainsFunc(w.jobs, func(j *job) bool { return !j.Idle }) {
		return nil
	}
	return sleep(ctx, w.Settle)
}

// perform runs a protocol. The steps towards the swap are repeated for jobs that
// lost a race with a client, and end early on an interrupt. The steps that
// follow always run: against the new object they finish the replacement, and
// against the old one they roll it back.
func (w *wave) perform(ctx context.Context, once, towards, following []step) error {
	const rounds = 5
	title := w.jobs[0].Old().String()
	if len(w.jobs) > 1 {
		title = fmt.Sprintf("%s in vhost %q", topology.Count(len(w.jobs), string(w.jobs[0].Old().Kind)), w.vhost)
	}
	take := func(ctx context.Context, s step) error {
		w.Reporter.Step("Replacing " + title + ": " + s.name)
		return s.do(ctx)
	}

	var stopped error
	for round, steps := 1, slices.Concat(once, towards); round <= rounds && stopped == nil; round, steps = round+1, towards {
		for _, j := range w.jobs {
			if errors.Is(j.err, errAgain) {
				j.err = nil
			}
		}
		for _, s := range steps {
			if stopped = cmp.Or(stopped, context.Cause(ctx)); stopped == nil && len(w.active()) > 0 {
				stopped = take(ctx, s)
			}
		}
	}
	for _, j := range w.active() {
		j.err = stopped
	}
	if stopped != nil {
		stopped = errors.Join(stopped, w.lift())
	}
	defer context.AfterFunc(ctx, func() { _ = w.lift() })()
	for _, s := range following {
		if err := take(w.safe, s); err != nil {
			for _, j := range w.unstuck() {
				j.stuck = err
			}
			break
		}
	}
	return w.conclude(errors.Join(stopped, w.lift()))
}

// conclude reports what became of the jobs.
func (w *wave) conclude(stopped error) error {
	errs := []error{stopped}
	for _, j := range w.jobs {
		switch {
		case j.stuck != nil:
			errs = append(errs, fmt.Errorf("the replacement of %s is unfinished: %w; no message is lost, and the next apply resumes it", j.Old(), joinLine(j.err, j.stuck)))
		case !j.swapped:
			errs = append(errs, fmt.Errorf("the replacement of %s was rolled back: %w", j.Old(), j.err))
		default:
			w.markDone(j.change)
		}
	}
	const shown = 6
	if len(errs) > shown {
		errs = append(errs[:shown], fmt.Errorf("and %d more", len(errs)-shown))
	}
	return errors.Join(errs...)
}

func joinLine(first, then error) error {
	if first == nil || first.Error() == then.Error() {
		return then
	}
	return fmt.Errorf("%w; then %w", first, then)
}

// writeJournals records each job before anything else of it exists.
func (w *wave) writeJournals(ctx context.Context) error {
	return w.forActive(ctx, w.Parallelism, func(j *job) error {
		journal, err := j.Journal()
		if err != nil {
			return err
		}
		return w.put(w.safe, journal)
	})
}

// tryTargets declares and deletes each distinct target under a scratch name, so
// that a refusal does not first show when the old object is gone.
func (w *wave) tryTargets(ctx context.Context) error {
	var mu sync.Mutex
	trials := map[string]func() error{}
	return w.forActive(ctx, w.Parallelism, func(j *job) error {
		id := j.Temp(topology.Scratch)
		var scratch topology.Object
		if j.Queue != nil {
			q := topology.Clone(j.Queue)
			q.Name, scratch = id.Name, q
		} else {
			e := topology.Clone(j.Exchange)
			e.Name, scratch = id.Name, e
		}
		if w.live.Has(id) {
			if err := w.remove(w.safe, scratch); err != nil {
				return err
			}
		}
		shape := fmt.Sprint(topology.Diff(id.Kind.Info(), nil, scratch))
		mu.Lock()
		if trials[shape] == nil {
			trials[shape] = sync.OnceValue(func() error { return errors.Join(w.put(w.safe, scratch), w.remove(w.safe, scratch)) })
		}
		trial := trials[shape]
		mu.Unlock()
		return trial()
	})
}

// foreign drops the bindings that have a temporary object at one end.
func foreign(bindings []*topology.Binding, err error) ([]*topology.Binding, error) {
	return slices.DeleteFunc(bindings, func(b *topology.Binding) bool {
		return strings.HasPrefix(b.Name, topology.TempPrefix) || strings.HasPrefix(b.Destination, topology.TempPrefix)
	}), err
}

// redirect returns copies of bindings, with one object in the place of another.
func redirect(bindings []*topology.Binding, old, current topology.ID) []*topology.Binding {
	swap := func(id topology.ID) topology.ID {
		if id == old {
			return current
		}
		return id
	}
	copies := make([]*topology.Binding, len(bindings))
	for i, b := range bindings {
		copies[i] = b.Between(swap(b.From()), swap(b.To()))
	}
	return copies
}

// topPriority returns a priority that outranks the vhost's own policies.
func (w *wave) topPriority() (priority int64) {
	for p := range topology.Each[*topology.Policy](w.live) {
		if p.Vhost == w.vhost && !topology.System(p) {
			priority = max(priority, p.Priority+1)
		}
	}
	return priority
}

func (j *job) fanout(part topology.Part) *topology.Exchange {
	return topology.NewFanout(j.Temp(part), nil)
}
