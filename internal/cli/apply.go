package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"rmqtf/apply"
	"rmqtf/internal/render"
	"rmqtf/plan"
	"rmqtf/spec"
	"rmqtf/topology"
)

type applyCommand struct {
	*app
	planFlags
	apply.Timing
	format      *choice
	autoApprove bool
	planFile    string
	parallelism int

	spec     *spec.Spec
	reviewed *plan.Document
	// approved is the last plan that was shown and agreed to.
	approved *plan.Plan
}

func (a *app) applyCommand() *cobra.Command {
	c := &applyCommand{app: a}
	cmd := &cobra.Command{
		Use:   "apply [PATH...]",
		Short: "Make the broker match the files",
		Long: `Plan, ask, make the changes, and read them back.

A change that could lose messages or break a client is blocked until it is
allowed, in the files or with --allow. --auto-approve allows nothing.`,
		Example: `  rmqtf apply topology
  rmqtf apply topology --plan plan.json          # only what was reviewed
  rmqtf apply topology --allow replace=orders    # replace a queue, keeping its messages
  rmqtf apply preview --destroy --auto-approve`,
		RunE: func(cmd *cobra.Command, paths []string) error { return c.run(cmd.Context(), orHere(paths)) },
	}
	c.register(cmd)
	c.format = formatFlag(cmd, "text", "json")
	flags := cmd.Flags()
	flags.BoolVar(&c.autoApprove, "auto-approve", false, "do not ask")
	flags.StringVar(&c.planFile, "plan", "", "do not ask, and refuse any change that is not in the JSON plan in `FILE`")
	flags.IntVar(&c.parallelism, "parallelism", apply.DefaultParallelism, "make up to `N` writes at once")
	flags.BoolVar(&c.stripUserID, "strip-user-id", false, "drop another user's user_id from messages that are moved")
	flags.DurationVar(&c.StatsAge, "stats-age", apply.DefaultStatsAge, "the greatest age of the broker's statistics; three times its collect_statistics_interval")
	return cmd
}

func (c *applyCommand) run(ctx context.Context, paths []string) error {
	options, err := c.options()
	if err != nil {
		return err
	}
	if c.parallelism < 1 || c.parallelism > 256 || c.StatsAge <= 0 {
		return errors.New("--parallelism must be from 1 to 256, and --stats-age above zero")
	}
	if c.planFile != "" {
		if c.reviewed, err = readPlan(c.planFile); err != nil {
			return fmt.Errorf("--plan %q: %w", c.planFile, err)
		}
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	defer client.Close()
	var snap *topology.Snapshot
	if c.spec, snap, err = loadAndRead(ctx, client, paths, c.Options); err != nil {
		return err
	}
	if snap == nil {
		if c.format.value == "text" {
			return c.refuse(c.spec.Findings)
		}
		return c.report(&apply.Result{Plan: &plan.Plan{}}, apply.ErrRefused, options)
	}

	ctx, stop := c.interruptible(ctx)
	defer stop()
	progress := render.NewProgress(c.err, isTerminal(os.Stderr))
	result, err := apply.Run(ctx, client, c.spec.Config, snap, apply.Options{
		Options: options, Timing: c.Timing, Parallelism: c.parallelism, Owner: owner(), Reporter: progress,
		Approve: func(p *plan.Plan) error {
			progress.Clear()
			annotate(c.spec, p, options.Allow)
			return c.approve(ctx, p)
		},
	})
	progress.Clear()
	return c.report(result, err, options)
}

func readPlan(name string) (*plan.Document, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer f.Close()
	data, err := io.ReadAll(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	return plan.ParseDocument(data)
}

// owner describes this run to one that waits for its lock.
func owner() string {
	host, _ := os.Hostname()
	name := "someone"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	return fmt.Sprintf("%s on %s, process %d", name, host, os.Getpid())
}

// approve shows a plan and gets consent to it.
func (c *applyCommand) approve(ctx context.Context, p *plan.Plan) error {
	asks := len(p.Changes) > 0 && !c.autoApprove && c.reviewed == nil
	if c.format.value == "text" {
		c.out.Plan(p)
	} else if asks {
		c.err.Plan(p)
	}
	if err := c.stdout.Flush(); err != nil {
		return err
	}
	var err error
	if c.reviewed != nil {
		err = c.checkReviewed(p)
	} else if asks {
		err = c.ask(ctx)
	}
	if err == nil {
		c.approved = p
	}
	return err
}

func (c *applyCommand) checkReviewed(p *plan.Plan) error {
	switch {
	case p.Broker.IsCluster(c.reviewed.Cluster):
	case c.reviewed.Cluster == "":
		return errors.New("the reviewed plan was not made against a broker; make one with rmqtf plan --out, without --against")
	default:
		return fmt.Errorf("the reviewed plan is for the cluster %q, but the endpoint is of %q", c.reviewed.Cluster, p.Broker.ClusterName)
	}
	if unreviewed := c.reviewed.Unreviewed(p); len(unreviewed) > 0 {
		c.err.Changes("Not in the reviewed plan", unreviewed)
		return errors.New("the files or the broker have changed since the review; make a new plan and review that")
	}
	return nil
}

func (c *applyCommand) ask(ctx context.Context) error {
	if !isTerminal(os.Stdin) {
		return errors.New("there is no terminal to ask at; pass --auto-approve, or --plan with a reviewed plan")
	}
	fmt.Fprint(os.Stderr, "\nApply these changes? Only \"yes\" goes ahead: ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answer <- strings.TrimSpace(line)
	}()
	select {
	case text := <-answer:
		if text == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("not approved, so the plan was not applied")
}

// report says what was and was not done, and picks the exit status.
func (c *applyCommand) report(result *apply.Result, err error, options plan.Options) error {
	p, exit := c.approved, failed
	refused := errors.Is(err, apply.ErrRefused)
	if refused || p == nil {
		if p = result.Plan; p == nil {
			return err
		}
		annotate(c.spec, p, options.Allow)
	}
	var late topology.Findings
	if guard, ok := errors.AsType[*apply.BlockedError](err); ok {
		late = guard.Findings
		c.spec.Locate(late)
	}
	if !result.Wrote && (late != nil || refused && !p.Failed()) {
		exit = blocked
	}

	switch {
	case c.format.value == "json":
		p.Findings = append(late, p.Findings...)
		if writeErr := render.JSON(c.stdout, newOutcome(p, result, err)); writeErr != nil {
			return writeErr
		}
	case refused:
		c.out.Plan(p)
	case err == nil && len(result.Done) > 0:
		c.out.Line("%s", render.Applied(result.Done))
	}
	if flushErr := c.stdout.Flush(); err == nil {
		return flushErr
	}

	c.err.Findings(late)
	if result.Wrote {
		c.err.Changes("Done", result.Done)
		c.err.Changes("Not done", result.NotDone)
	}
	if !refused || result.Wrote {
		c.err.Error(err)
	}
	return exit
}

// outcome is the JSON plan, with what became of it.
type outcome struct {
	*plan.Document
	Applied    []plan.Entry `json:"applied"`
	NotApplied []plan.Entry `json:"not_applied"`
	Error      string       `json:"error,omitempty"`
}

func newOutcome(p *plan.Plan, result *apply.Result, err error) outcome {
	o := outcome{Document: p.Document(), Applied: plan.Entries(result.Done), NotApplied: plan.Entries(result.NotDone)}
	if err != nil {
		o.Error = err.Error()
	}
	if !result.Wrote {
		o.NotApplied = o.Changes
	}
	return o
}
