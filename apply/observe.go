package apply

import (
	"context"
	"slices"
	"sync"
	"time"

	"rmqtf/plan"
	"rmqtf/topology"
)

// sampleEvery is the pause between two readings of activity.
const sampleEvery = time.Second

// Preview builds a plan, and reads the activity of the vhosts that it asks for.
func Preview(ctx context.Context, b Reader, cfg *topology.Config, snap *topology.Snapshot, o plan.Options) (*plan.Plan, error) {
	p := plan.Build(cfg, snap, o)
	if len(p.Wants) == 0 {
		return p, nil
	}
	var err error
	if snap.Activity, err = sample(ctx, b, p.Wants); err != nil {
		return nil, err
	}
	return plan.Build(cfg, snap, o), nil
}

// sample reads the activity of vhosts.
func sample(ctx context.Context, b Reader, vhosts []string) (map[string]*topology.Activity, error) {
	var mu sync.Mutex
	activity := map[string]*topology.Activity{}
	err := each(ctx, 8, vhosts, func(vhost string) error {
		a, err := b.Activity(ctx, vhost)
		mu.Lock()
		defer mu.Unlock()
		activity[vhost] = a
		return err
	})
	return activity, err
}

// replan is Preview for a run that is about to write. Where the verdict rests on
// statistics that are missing or some seconds old, it waits for current ones.
func (r *run) replan(ctx context.Context) error {
	p, err := Preview(ctx, r.broker, r.cfg, r.snap, r.Options.Options)
	if err != nil {
		return err
	}
	r.plan = p
	var vhosts []string
	for vhost := range r.snap.Activity {
		vhosts = append(vhosts, vhost)
	}
	for said := false; time.Since(r.began) < r.patience(r.plan); said = true {
		if !said {
			r.Reporter.Step("Waiting for the broker's statistics to catch up")
		}
		if err := sleep(ctx, min(sampleEvery, r.StatsAge)); err != nil {
			return err
		}
		if r.snap.Activity, err = sample(ctx, r.broker, vhosts); err != nil {
			return err
		}
		r.plan = plan.Build(r.cfg, r.snap, r.Options.Options)
	}
	return nil
}

// patience returns for how long after its start the run waits for statistics.
func (r *run) patience(p *plan.Plan) time.Duration {
	settled := func(f *topology.Finding) bool {
		return !slices.Contains([]topology.Code{topology.DataLoss, topology.InUse, topology.DefaultExchange}, f.Code)
	}
	switch {
	case p.Failed() || len(p.Unfinished()) > 0 || slices.ContainsFunc(p.Findings.Open(topology.Blocker), settled):
	case p.Pending, p.Lagging && !p.Blocked():
		return r.StatsAge
	case p.Provisional && !p.Blocked():
		// One round of statistics usually shows a message that has just come,
		// and spares a queue in use from being unbound for the proof.
		return r.StatsAge * 2 / 5
	}
	return 0
}

// guard runs the guards of some changes on fresh facts, again and again until
// the window has passed.
func (r *run) guard(ctx context.Context, changes []*plan.Change, window time.Duration) error {
	_, vhosts := r.plan.Recheck(changes, nil)
	for started := time.Now(); len(vhosts) > 0; {
		last := time.Since(started) >= window
		activity, err := sample(ctx, r.broker, vhosts)
		if err != nil {
			return err
		}
		if blockers, _ := r.plan.Recheck(changes, activity); len(blockers) > 0 {
			return &BlockedError{blockers}
		}
		if last {
			break
		}
		if err := sleep(ctx, min(sampleEvery, window-time.Since(started))); err != nil {
			return err
		}
	}
	return nil
}
