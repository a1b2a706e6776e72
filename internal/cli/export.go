package cli

import (
	"github.com/spf13/cobra"

	"rmqtf/internal/definitions"
	"rmqtf/topology"
)

func (a *app) exportCommand() *cobra.Command {
	var input inputFlags
	var secrets bool
	cmd := &cobra.Command{
		Use:   "export [PATH...]",
		Short: "Write the files as definitions JSON",
		Long: `Write definitions for a broker to load at boot.

Without --include-secrets, users have no password, and other objects that hold a
secret are left out.`,
		Example: `  rmqtf export topology > definitions.json
  rmqtf export topology --include-secrets > definitions.json`,
		RunE: func(_ *cobra.Command, paths []string) error {
			s, err := a.load(paths, &input)
			if err != nil {
				return err
			}
			objects, findings := topology.Exportable(s.Config, secrets)
			s.Config.Allow(findings, nil)
			s.Locate(findings)
			if err := a.refuse(findings); err != nil {
				return err
			}
			a.err.Findings(findings)
			return definitions.Write(a.stdout, objects)
		},
	}
	input.register(cmd)
	cmd.Flags().BoolVar(&secrets, "include-secrets", false, "write password hashes and URIs with credentials")
	return cmd
}
