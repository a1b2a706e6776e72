package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"rmqtf/internal/definitions"
	"rmqtf/spec"
	"rmqtf/topology"
)

type importCommand struct {
	*app
	connectionFlags
	dir, vhost string
}

func (a *app) importCommand() *cobra.Command {
	c := &importCommand{app: a}
	cmd := &cobra.Command{
		Use:   "import [FILE]",
		Short: "Write HCL for a running broker or a definitions file",
		Long: `Write HCL that declares what the broker holds, or what a definitions file does.

Passwords are left out, so they stay as they are, and URIs with credentials become
sensitive variables. Nothing on the broker is changed, and no file is overwritten.`,
		Example: `  rmqtf import --out topology
  rmqtf import --vhost shop > shop.hcl
  rmqtf import definitions.json --out topology`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.register(cmd)
	cmd.Flags().StringVar(&c.dir, "out", "", "write a file for each vhost into `DIR`, not to standard output")
	cmd.Flags().StringVar(&c.vhost, "vhost", "", "import only the vhost `NAME`; for the export of a single vhost, its name")
	return cmd
}

func (c *importCommand) run(ctx context.Context, args []string) error {
	snap, err := c.read(ctx, args)
	if err != nil {
		return err
	}
	if c.vhost != "" {
		if !snap.Objects.Has(topology.VhostID(c.vhost)) {
			return fmt.Errorf("there is no vhost %q to import", c.vhost)
		}
		for id := range snap.Objects.All() {
			if id.Scope() != c.vhost {
				snap.Objects.Remove(id)
			}
		}
	}
	cfg, findings := topology.Adopt(snap.Objects)
	for _, kind := range topology.Kinds {
		if snap.Unreadable[kind.Kind] && (c.vhost == "" || !kind.TopLevel) {
			findings.Add(topology.Skipped, topology.ID{}, "No %s is imported, because the user %q may not read them.", kind.Kind, snap.Broker.User)
		}
	}
	// What the source holds is written as it is, even if no broker would take it.
	for _, f := range topology.Validate(cfg).Open(topology.Error) {
		f.Severity, findings = topology.Warning, append(findings, f)
	}

	documents, variables := spec.Write(cfg)
	if err := c.write(documents); err != nil {
		return err
	}
	for _, f := range findings {
		c.err.Findings(topology.Findings{f})
	}
	for _, name := range variables {
		c.err.Line("A secret became a variable. Set %s%s before you apply.", spec.EnvPrefix, name)
	}
	return nil
}

func (c *importCommand) read(ctx context.Context, args []string) (*topology.Snapshot, error) {
	if len(args) == 1 {
		objects, err := readDefinitions(args[0], c.vhost)
		if errors.Is(err, definitions.ErrNoVhost) {
			err = fmt.Errorf("%w; name it with --vhost", err)
		}
		return &topology.Snapshot{Objects: objects}, err
	}
	client, err := c.client()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if c.vhost != "" {
		return client.Read(ctx, []string{c.vhost})
	}
	return client.Read(ctx, nil)
}

func readDefinitions(name, vhost string) (*topology.Set, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	objects, err := definitions.Read(f, vhost)
	if err != nil {
		return nil, fmt.Errorf("%q cannot be read as definitions: %w", name, err)
	}
	return objects, nil
}

func (c *importCommand) write(documents []spec.Document) error {
	if c.dir == "" {
		for i, d := range documents {
			if i > 0 {
				_ = c.stdout.WriteByte('\n')
			}
			_, _ = c.stdout.Write(d.Text)
		}
		return c.stdout.Flush()
	}
	names := fileNames(c.dir, documents)
	for _, name := range names {
		if _, err := os.Lstat(name); err == nil {
			return fmt.Errorf("%q exists, and import never overwrites; choose another folder with --out", name)
		}
	}
	if err := os.MkdirAll(c.dir, 0o777); err != nil { //nolint:gosec // The umask decides, as for any source file.
		return err
	}
	for i, d := range documents {
		f, err := os.OpenFile(names[i], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // As above.
		if err != nil {
			return err
		}
		_, err = f.Write(d.Text)
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
		c.out.Line("Wrote %s", names[i])
	}
	return c.stdout.Flush()
}

var unsafeInFileName = regexp.MustCompile(`[^\pL\pN_-]+`)

// fileNames returns names that every file system takes and tells apart.
func fileNames(dir string, documents []spec.Document) (names []string) {
	const longest = 50
	taken := map[string]bool{}
	for _, d := range documents {
		stem := []rune(strings.Trim(unsafeInFileName.ReplaceAllString(strings.ToLower(d.Vhost), "-"), "-"))
		base := "vhost-" + string(stem[:min(len(stem), longest)])
		if d.Vhost == "" {
			base = "cluster"
		} else if len(stem) == 0 {
			base = "vhost-default"
		}
		name := base
		for i := 2; taken[name]; i++ {
			name = fmt.Sprintf("%s-%d", base, i)
		}
		taken[name], names = true, append(names, filepath.Join(dir, name+".hcl"))
	}
	return names
}
