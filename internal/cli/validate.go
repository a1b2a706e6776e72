package cli

import (
	"github.com/spf13/cobra"

	"rmqtf/internal/render"
	"rmqtf/spec"
	"rmqtf/topology"
)

func (a *app) validateCommand() *cobra.Command {
	var input inputFlags
	cmd := &cobra.Command{
		Use:   "validate [PATH...]",
		Short: "Check the files without a broker",
		Long:  "Run every check that needs no broker, the expect blocks included.",
		Example: `  rmqtf validate topology
  rmqtf validate topology --var-file prod.vars.hcl --format github`,
	}
	input.register(cmd)
	format := formatFlag(cmd, "text", "json", "github")
	cmd.RunE = func(_ *cobra.Command, paths []string) error {
		s, err := spec.Load(orHere(paths), input.Options)
		if err != nil {
			return err
		}
		return a.validate(s, format.value)
	}
	return cmd
}

func (a *app) validate(s *spec.Spec, format string) error {
	findings := append(topology.Findings{}, s.Findings...)
	if len(findings.Open(topology.Error)) == 0 {
		findings = append(findings, topology.Lint(s.Config, s.Config.Router())...)
	}
	for id, reason := range s.Config.Unchecked {
		findings.Add(topology.Unchecked, id, "It is unchecked: %s.", reason).Severity = topology.Warning
	}
	s.Config.Allow(findings, nil)
	s.Locate(findings)
	errs, warnings := findings.Open(topology.Error), findings.Open(topology.Warning)

	switch {
	case format == "json":
		err := render.JSON(a.stdout, struct {
			Valid    bool              `json:"valid"`
			Findings topology.Findings `json:"findings"`
		}{len(errs) == 0, findings})
		if err != nil {
			return err
		}
	case format == "github":
		render.Annotations(a.stdout, findings)
	case len(errs) > 0:
		a.err.Findings(findings)
		a.err.Line("Found %s.", topology.Count(len(errs), "error"))
	default:
		objects := 0
		for range s.Config.Objects.All() {
			objects++
		}
		a.out.Findings(findings)
		a.out.Line("The files are valid: %s, %s, %s.", topology.Count(objects, "object"),
			topology.Count(len(s.Config.Expectations), "expectation"), topology.Count(len(warnings), "warning"))
	}
	if len(errs) > 0 {
		return failed
	}
	return nil
}
