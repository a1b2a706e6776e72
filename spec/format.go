package spec

import (
	"bytes"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"rmqtf/topology"
)

// Formatted is the canonical text of a file that differs from it.
type Formatted struct {
	Name string
	Text []byte
}

// Format returns the files under paths that are not formatted. A file keeps its
// CRLF line ends, so that a checkout on Windows does not count as unformatted.
// If any file has a syntax error, only the findings are returned.
func Format(paths []string) ([]Formatted, topology.Findings, error) {
	names, err := Files(paths, true)
	if err != nil {
		return nil, nil, err
	}
	files, err := readAll(names)
	if err != nil {
		return nil, nil, err
	}
	l := newLoader(Options{})
	for _, f := range files {
		f.secret = strings.HasSuffix(f.name, varsSuffix)
	}
	if l.parse(files); len(l.Findings) > 0 {
		l.Locate(l.Findings)
		return nil, l.Findings, nil
	}

	var changed []Formatted
	for _, f := range files {
		text := hclwrite.Format(f.src)
		if bytes.Equal(text, f.src) {
			continue
		}
		stored, err := os.ReadFile(f.name)
		if err != nil {
			return nil, nil, err
		}
		if bytes.Contains(stored, []byte("\r\n")) {
			text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
		}
		changed = append(changed, Formatted{f.name, text})
	}
	return changed, nil, nil
}
