package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"rmqtf/internal/broker"
	"rmqtf/plan"
	"rmqtf/spec"
	"rmqtf/topology"
)

// choice is a flag with a fixed set of values, of which the first is the default.
type choice struct {
	value   string
	choices []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.choices, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.choices, value) {
		return fmt.Errorf("choose from %s", strings.Join(c.choices, ", "))
	}
	c.value = value
	return nil
}

func formatFlag(cmd *cobra.Command, choices ...string) *choice {
	c := &choice{choices[0], choices}
	cmd.Flags().Var(c, "format", "the form of the output")
	complete(cmd, "format", choices)
	return c
}

func complete(cmd *cobra.Command, flag string, choices []string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// inputFlags choose the files' variables.
type inputFlags struct{ spec.Options }

func (f *inputFlags) register(cmd *cobra.Command) {
	f.Env = os.Environ()
	cmd.Flags().StringArrayVar(&f.Vars, "var", nil, "set a variable, as `NAME=VALUE`; RMQTF_VAR_NAME does too")
	cmd.Flags().StringArrayVar(&f.VarFiles, "var-file", nil, "read variables from a `FILE` such as prod.vars.hcl")
}

func orHere(paths []string) []string {
	if len(paths) == 0 {
		return []string{"."}
	}
	return paths
}

// load reads the files, and ends the command if they have errors.
func (a *app) load(paths []string, f *inputFlags) (*spec.Spec, error) {
	s, err := spec.Load(orHere(paths), f.Options)
	if err != nil {
		return nil, err
	}
	return s, a.refuse(s.Findings)
}

// refuse shows the errors among findings, and fails if there are any.
func (a *app) refuse(findings topology.Findings) error {
	errs := findings.Open(topology.Error)
	if len(errs) == 0 {
		return nil
	}
	a.err.Findings(errs)
	a.err.Line("Found %s.", topology.Count(len(errs), "error"))
	return failed
}

// connectionFlags override the environment.
type connectionFlags struct {
	endpoint, username string
	stripUserID        bool
}

func (f *connectionFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.endpoint, "endpoint", "", "the `URL` of the management API (default RABBITMQ_ENDPOINT, or http://localhost:15672)")
	cmd.Flags().StringVar(&f.username, "username", "", "the user's `NAME` (default RABBITMQ_USERNAME, or guest); the password is RABBITMQ_PASSWORD")
}

func (f *connectionFlags) client() (*broker.Client, error) {
	s, err := broker.SettingsFromEnv(os.Getenv)
	if err != nil {
		return nil, err
	}
	s.Endpoint, s.Username, s.StripUserID = cmp.Or(f.endpoint, s.Endpoint), cmp.Or(f.username, s.Username), f.stripUserID
	return broker.New(s)
}

// planFlags are those that plan and apply share.
type planFlags struct {
	inputFlags
	connectionFlags
	targets, allow []string
	destroy, fence bool
}

func (f *planFlags) register(cmd *cobra.Command) {
	f.inputFlags.register(cmd)
	f.connectionFlags.register(cmd)
	cmd.Flags().StringArrayVar(&f.targets, "target", nil, "only the objects at `[KIND:]PATTERN`, and what they need")
	cmd.Flags().StringArrayVar(&f.allow, "allow", nil, "allow a blocker or silence a warning, as `CODE[=ADDRESS]`")
	cmd.Flags().BoolVar(&f.destroy, "destroy", false, "delete what is declared and not external")
	cmd.Flags().BoolVar(&f.fence, "fence", false, "lock a vhost's clients out while its queues are swapped")
	complete(cmd, "allow", topology.AllowableCodes())
}

func (f *planFlags) options() (plan.Options, error) {
	o := plan.Options{Destroy: f.destroy, Fence: f.fence}
	for _, text := range f.targets {
		address, err := topology.ParseAddress(text)
		if err != nil {
			return o, fmt.Errorf("--target: %w", err)
		}
		o.Targets = append(o.Targets, address)
	}
	for _, text := range f.allow {
		allowance, err := topology.ParseAllowance(text)
		if err != nil {
			return o, fmt.Errorf("--allow: %w", err)
		}
		o.Allow = append(o.Allow, allowance)
	}
	return o, nil
}
