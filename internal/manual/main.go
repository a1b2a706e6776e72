// Command manual writes the man pages and shell completions of a release into
// the folder that it is given.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"rmqtf/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual DIR")
	}
	man, completions := filepath.Join(os.Args[1], "man"), filepath.Join(os.Args[1], "completions")
	root := cli.Command()
	err := errors.Join(
		os.MkdirAll(man, 0o750),
		os.MkdirAll(completions, 0o750),
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "rmqtf", Manual: "rmqtf manual"}, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "rmqtf.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_rmqtf")),
		root.GenFishCompletionFile(filepath.Join(completions, "rmqtf.fish"), true),
		root.GenPowerShellCompletionFileWithDesc(filepath.Join(completions, "rmqtf.ps1")),
	)
	if err != nil {
		log.Fatal(err)
	}
}
