package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const varsSuffix = ".vars.hcl"

// ErrNoFiles says that a folder holds no topology.
var ErrNoFiles = errors.New("no .hcl files")

// file is one parsed source file.
type file struct {
	name string
	src  []byte
	// body is nil if the file could not be read or parsed.
	body  *hclsyntax.Body
	diags hcl.Diagnostics
	// secret files hold values of variables.
	secret bool
	lines  []line
}

// Files returns the files that paths name: each file, and the *.hcl files of
// each folder, without subfolders, hidden files and, unless vars, *.vars.hcl.
func Files(paths []string, vars bool) ([]string, error) {
	var names []string
	seen := map[string]bool{}
	for _, path := range paths {
		found, err := filesAt(filepath.Clean(path), vars)
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			if abs, _ := filepath.Abs(name); !seen[abs] {
				seen[abs], names = true, append(names, name)
			}
		}
	}
	return names, nil
}

func filesAt(path string, vars bool) ([]string, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q: %w; name a file or a folder of .hcl files", path, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		if strings.HasSuffix(path, varsSuffix) && !vars {
			return nil, fmt.Errorf("%q holds values of variables; pass it with --var-file", path)
		}
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, e := range entries {
		name := e.Name()
		if !e.IsDir() && strings.HasSuffix(name, ".hcl") && name[0] != '.' && (vars || !strings.HasSuffix(name, varsSuffix)) {
			names = append(names, filepath.Join(path, name))
		}
	}
	if names == nil {
		return nil, fmt.Errorf("%w in the folder %q; name the files or their folder, or start with rmqtf import", ErrNoFiles, path)
	}
	return names, nil
}

// read returns a file as UTF-8 with LF line ends, up to one byte past the limit.
func read(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	src, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), MaxFileSize+1))
	if len(src) > MaxFileSize {
		return src, err
	}
	// To HCL a lone CR ends no line, so a first comment would hide the whole file.
	return bytes.ReplaceAll(bytes.ReplaceAll(src, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), err
}

// readAll reads files without parsing them.
func readAll(names []string) ([]*file, error) {
	files := make([]*file, len(names))
	for i, name := range names {
		src, err := read(name)
		if err != nil {
			return nil, err
		}
		files[i] = &file{name: name, src: src}
	}
	return files, nil
}

// parseAll parses files side by side. Their for expressions share one count.
func parseAll(files []*file, iterations *int) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, f := range files {
		group.Go(func() error {
			f.parse(iterations)
			return nil
		})
	}
	_ = group.Wait()
}

func (f *file) parse(iterations *int) {
	if len(f.src) > MaxFileSize {
		f.src = nil
		f.diags = f.diags.Append(limitExceeded(rangeAt(f.name, nil, 0), "The file is larger than %d MiB", MaxFileSize>>20))
		return
	}
	if diag := checkNesting(f.name, f.src); diag != nil {
		f.diags = f.diags.Append(diag)
		return
	}
	parsed, diags := hclsyntax.ParseConfig(f.src, f.name, hcl.InitialPos)
	if f.diags = diags; !diags.HasErrors() {
		f.body, _ = parsed.Body.(*hclsyntax.Body)
		f.diags = prepare(f.body, f.src, iterations)
	}
}
