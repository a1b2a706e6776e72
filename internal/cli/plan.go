package cli

import (
	"bytes"
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"rmqtf/apply"
	"rmqtf/internal/broker"
	"rmqtf/internal/render"
	"rmqtf/plan"
	"rmqtf/spec"
	"rmqtf/topology"
)

type planCommand struct {
	*app
	planFlags
	format          *choice
	saveTo, against string
	detailed        bool
}

func (a *app) planCommand() *cobra.Command {
	c := &planCommand{app: a}
	cmd := &cobra.Command{
		Use:   "plan [PATH...]",
		Short: "Show what apply would change",
		Long: `Compare the files with the broker, and show the changes, their effect on routing,
and whatever stands in their way. It only reads.

PATH names files or folders, and defaults to the current folder.`,
		Example: `  rmqtf plan topology
  rmqtf plan topology --out plan.json --format markdown
  rmqtf plan topology --against git:main     # needs no broker
  rmqtf plan topology --detailed-exitcode    # exits with 2 on drift`,
		RunE: func(cmd *cobra.Command, paths []string) error { return c.run(cmd.Context(), orHere(paths)) },
	}
	c.register(cmd)
	c.format = formatFlag(cmd, "text", "json", "markdown", "github")
	cmd.Flags().StringVar(&c.saveTo, "out", "", "also write the JSON plan to `FILE`, for apply --plan")
	cmd.Flags().StringVar(&c.against, "against", "", "compare with `SOURCE`, not a broker: a definitions file, a folder of HCL, or git:REF")
	cmd.Flags().BoolVar(&c.detailed, "detailed-exitcode", false, "exit with 2 if there are changes")
	return cmd
}

func (c *planCommand) run(ctx context.Context, paths []string) error {
	options, err := c.options()
	if err != nil {
		return err
	}
	s, p, err := c.build(ctx, paths, options)
	if err != nil {
		return err
	}
	if p == nil {
		if c.format.value == "text" {
			return c.refuse(s.Findings)
		}
		p = &plan.Plan{}
	}
	annotate(s, p, options.Allow)

	if c.saveTo != "" && !p.Failed() {
		var saved bytes.Buffer
		if err := render.JSON(&saved, p.Document()); err != nil {
			return err
		}
		if err := os.WriteFile(c.saveTo, saved.Bytes(), 0o666); err != nil { //nolint:gosec // It holds no secrets.
			return err
		}
	}
	switch c.format.value {
	case "json":
		err = render.JSON(c.stdout, p.Document())
	case "markdown":
		err = render.Markdown(c.stdout, p)
	case "github":
		render.Annotations(c.stdout, p.Findings)
	default:
		c.out.Plan(p)
	}
	switch {
	case err != nil:
		return err
	case p.Failed():
		return failed
	case p.Blocked():
		return blocked
	case c.detailed && len(p.Changes) > 0:
		return pending
	}
	return nil
}

// build returns no plan if the files have errors.
func (c *planCommand) build(ctx context.Context, paths []string, options plan.Options) (*spec.Spec, *plan.Plan, error) {
	if c.against != "" {
		return c.buildAgainst(ctx, paths, options)
	}
	client, err := c.client()
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	s, snap, err := loadAndRead(ctx, client, paths, c.Options)
	if snap == nil || err != nil {
		return s, nil, err
	}
	p, err := apply.Preview(ctx, client, s.Config, snap, options)
	return s, p, err
}

// loadAndRead reads the broker while it parses the files. There is no snapshot
// if the files have errors.
func loadAndRead(ctx context.Context, client *broker.Client, paths []string, options spec.Options) (*spec.Spec, *topology.Snapshot, error) {
	sources, err := spec.Open(paths, options)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader := client.NewReader(ctx)
	reader.Prefetch(append([]string{}, sources.Vhosts()...), sources.Size() > 1<<20)
	s := sources.Load()
	if len(s.Findings.Open(topology.Error)) > 0 {
		return s, nil, nil
	}
	snap, err := reader.Snapshot(s.Config.Reach())
	return s, snap, err
}

// annotate adds the findings of loading to a plan's own, and places them all.
func annotate(s *spec.Spec, p *plan.Plan, allow []topology.Allowance) {
	s.Config.Allow(s.Findings, allow)
	if len(s.Findings) > 0 && !slices.Contains(p.Findings, s.Findings[0]) {
		p.Findings = append(p.Findings, s.Findings...)
	}
	s.Locate(p.Findings)
}
