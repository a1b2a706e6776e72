package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"rmqtf/spec"
)

// loadRevision loads the paths as they are in a commit. It checks the commit's
// HCL files out through an index of its own, so the work tree is not touched.
func (c *planCommand) loadRevision(ctx context.Context, ref string, paths []string) (*spec.Spec, error) {
	scratch, err := os.MkdirTemp("", "rmqtf")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	tree := filepath.Join(scratch, "tree")

	dir := paths[0]
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		dir = filepath.Dir(dir)
	}
	git := func(input string, args ...string) string {
		if err != nil {
			return ""
		}
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, "git", args...)
		cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(input), &stderr
		cmd.Env = append(os.Environ(), "GIT_INDEX_FILE="+filepath.Join(scratch, "index"))
		out, runErr := cmd.Output()
		if runErr != nil {
			reason, _, _ := strings.Cut(cmp.Or(stderr.String(), runErr.Error()), "\n")
			err = fmt.Errorf("git cannot read %q (%s); in a shallow clone, fetch that revision first", ref, reason)
		}
		return string(out)
	}
	dir = strings.TrimSpace(git("", "rev-parse", "--show-toplevel"))
	git("", "read-tree", strings.TrimSpace(git("", "rev-parse", "--verify", "--end-of-options", ref+"^{tree}")))

	relative := func(path string) (string, bool) {
		abs, _ := filepath.Abs(path)
		if resolved, err := filepath.EvalSymlinks(abs); err == nil {
			abs = resolved
		}
		rel, err := filepath.Rel(dir, abs)
		return rel, err == nil && filepath.IsLocal(rel)
	}
	wanted := []string{"ls-files", "-z", "--", "*.hcl"}
	for _, path := range slices.Concat(paths, c.VarFiles) {
		if rel, inside := relative(path); inside && rel != "." {
			wanted = append(wanted, ":(literal)"+filepath.ToSlash(rel))
		}
	}
	git(git("", wanted...), "checkout-index", "-z", "--stdin", "--prefix="+filepath.ToSlash(tree)+"/")
	if err != nil {
		return nil, err
	}

	then := func(path string) string {
		if rel, inside := relative(path); inside {
			return filepath.Join(tree, rel)
		}
		return path
	}
	var old []string
	for _, path := range paths {
		old = append(old, then(path))
	}
	base, err := c.loadBase(old, then)
	if err != nil {
		return nil, err
	}
	for _, f := range base.Findings {
		if f.Place != nil {
			f.Place.File = strings.Replace(f.Place.File, tree+string(filepath.Separator), ref+":", 1)
		}
	}
	return base, nil
}
