package cli

import (
	"os"

	"github.com/spf13/cobra"

	"rmqtf/spec"
)

func (a *app) fmtCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "fmt [PATH...]",
		Short: "Format the files",
		Long:  "Rewrite files in the canonical style, and list those that changed. If any has a syntax error, none is written.",
		Example: `  rmqtf fmt topology
  rmqtf fmt --check topology topology/modules/*`,
		RunE: func(_ *cobra.Command, paths []string) error {
			changed, findings, err := spec.Format(orHere(paths))
			if err != nil {
				return err
			}
			if err := a.refuse(findings); err != nil {
				return err
			}
			for _, f := range changed {
				if a.out.Line("%s", f.Name); check {
					continue
				}
				if err := os.WriteFile(f.Name, f.Text, 0); err != nil {
					return err
				}
			}
			if check && len(changed) > 0 {
				return failed
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "only list the files that are not formatted, and exit with 1 if there are any")
	return cmd
}
