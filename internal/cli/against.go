package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"rmqtf/plan"
	"rmqtf/spec"
	"rmqtf/topology"
)

// buildAgainst plans without a broker.
func (c *planCommand) buildAgainst(ctx context.Context, paths []string, options plan.Options) (*spec.Spec, *plan.Plan, error) {
	ref, isRef := strings.CutPrefix(c.against, "git:")
	info, _ := os.Stat(c.against)
	if info == nil && !isRef {
		return nil, nil, fmt.Errorf("--against %q is no file or folder; for a revision, write %q", c.against, "git:"+c.against)
	}
	var s, base *spec.Spec
	var group errgroup.Group
	group.Go(func() (err error) {
		s, err = spec.Load(paths, c.Options)
		return err
	})
	group.Go(func() (err error) {
		if isRef {
			base, err = c.loadRevision(ctx, ref, paths)
		} else if info.IsDir() || strings.HasSuffix(c.against, ".hcl") {
			base, err = c.loadFolder(paths)
		}
		return err
	})
	if err := group.Wait(); err != nil || len(s.Findings.Open(topology.Error)) > 0 {
		return s, nil, err
	}

	snap := &topology.Snapshot{}
	if base == nil {
		// A file that names no vhost can only be about the one that is declared.
		var vhost string
		if vhosts := s.Config.Vhosts(); len(vhosts) == 1 {
			vhost = vhosts[0]
		}
		var err error
		if snap.Objects, err = readDefinitions(c.against, vhost); err != nil {
			return nil, nil, err
		}
		return s, plan.Build(s.Config, snap, options), nil
	}
	// The change under review may be what corrects an invalid object.
	unreadable := slices.DeleteFunc(base.Findings, func(f *topology.Finding) bool { return f.ID.Kind != "" })
	if err := c.refuse(unreadable); err != nil {
		return nil, nil, fmt.Errorf("the files of %q cannot be loaded, so there is nothing to compare with", c.against)
	}
	snap.Objects = s.Config.Supersede(base.Config)
	return s, plan.Build(s.Config, snap, options), nil
}

// loadBase loads another version of the files, with its own version of each
// file of values that it has.
func (c *planCommand) loadBase(paths []string, counterpart func(varFile string) string) (*spec.Spec, error) {
	options := c.Options
	options.Lenient, options.VarFiles = true, slices.Clone(options.VarFiles)
	for i, name := range options.VarFiles {
		if info, err := os.Stat(counterpart(name)); err == nil && !info.IsDir() {
			options.VarFiles[i] = counterpart(name)
		}
	}
	// What did not exist yet held nothing.
	paths = slices.DeleteFunc(paths, func(path string) bool {
		_, err := spec.Files([]string{path}, false)
		return errors.Is(err, fs.ErrNotExist) || errors.Is(err, spec.ErrNoFiles)
	})
	return spec.Load(paths, options)
}

func (c *planCommand) loadFolder(paths []string) (*spec.Spec, error) {
	return c.loadBase([]string{c.against}, func(varFile string) string {
		for _, path := range paths {
			if rel, err := filepath.Rel(path, varFile); err == nil && filepath.IsLocal(rel) {
				return filepath.Join(c.against, rel)
			}
		}
		return varFile
	})
}
