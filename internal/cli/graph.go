package cli

import (
	"github.com/spf13/cobra"

	"rmqtf/internal/render"
)

func (a *app) graphCommand() *cobra.Command {
	var input inputFlags
	cmd := &cobra.Command{
		Use:   "graph [PATH...]",
		Short: "Draw the topology",
		Long:  "Draw the declared exchanges, queues and bindings, with alternate and dead-letter routes dashed.",
		Example: `  rmqtf graph topology > topology.mmd
  rmqtf graph topology --format dot | dot -Tsvg > topology.svg`,
	}
	input.register(cmd)
	format := formatFlag(cmd, "mermaid", "dot")
	cmd.RunE = func(_ *cobra.Command, paths []string) error {
		s, err := a.load(paths, &input)
		if err != nil {
			return err
		}
		g := render.Draw(s.Config.Router())
		if format.value == "dot" {
			return g.Dot(a.stdout)
		}
		return g.Mermaid(a.stdout)
	}
	return cmd
}
