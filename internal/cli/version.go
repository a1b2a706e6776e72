package cli

import (
	"cmp"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// A release sets these with the linker's -X.
var release, commit string

// version falls back on what the Go toolchain recorded.
func version() string {
	name, revision := release, commit
	if info, ok := debug.ReadBuildInfo(); ok {
		name = cmp.Or(name, strings.Trim(info.Main.Version, "()"))
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				revision = cmp.Or(revision, s.Value)
			}
		}
	}
	return cmp.Or(name, "devel") + " (commit " + cmp.Or(revision, "unknown") + ")"
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Show the version and commit", Example: "  rmqtf version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { a.out.Line("rmqtf %s", version()) },
	}
}
