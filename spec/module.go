package spec

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"rmqtf/topology"
)

// call evaluates a module block.
func (l *loader) call(s scope, block *hclsyntax.Block) {
	if !l.checkLabels(block, 1) {
		return
	}
	for _, nested := range block.Body.Blocks {
		l.errorf(topology.Invalid, nested.TypeRange, "A module block holds only attributes.").Fix("Write %s = { ... }.", nested.Type)
	}
	dir, files := l.moduleFiles(s, block)
	if files == nil {
		l.incomplete = true
		return
	}
	l.calling = append(l.calling, dir)
	defer func() { l.calling = l.calling[:len(l.calling)-1] }()

	for s := range l.expand(s, block) {
		if l.moduleUses++; l.moduleUses > MaxModuleUses {
			l.refuse(block.DefRange(), "Modules are used more than %d times in all", MaxModuleUses)
			return
		}
		in := inputs{call: block, values: map[string]input{}}
		for name, attr := range block.Body.Attributes {
			if name != "source" && name != "for_each" {
				in.values[name] = input{value: l.eval(s.ctx, attr.Expr), at: &attr.NameRange}
			}
		}
		l.module(files, in, s.scale)
	}
}

// moduleFiles returns the real path of a module's folder and its parsed files,
// which are nil after an error.
func (l *loader) moduleFiles(s scope, block *hclsyntax.Block) (string, []*file) {
	var source string
	if !l.require(block, "source") || !l.attribute(s, block, "source", &source) {
		return "", nil
	}
	at := block.Body.Attributes["source"].Expr.Range()
	if !filepath.IsAbs(source) {
		source = filepath.Join(filepath.Dir(at.Filename), source)
	}
	names, err := Files([]string{source}, false)
	if err == nil && names[0] == filepath.Clean(source) {
		err = errors.New("it is a file")
	}
	if err != nil {
		l.errorf(topology.Invalid, at, "The module cannot be read: %v.", err).Fix("Name a local folder, relative to this file.")
		return "", nil
	}

	dir, _ := filepath.Abs(source)
	dir, _ = filepath.EvalSymlinks(dir)
	switch {
	case slices.Contains(l.calling, dir):
		l.errorf(topology.Invalid, at, "The module in %q uses itself, in a cycle.", source).Fix("Remove one of the module blocks.")
		l.stopped = true
		return "", nil
	case len(l.calling) >= MaxModuleDepth:
		l.refuse(at, "Modules are nested more than %d deep", MaxModuleDepth)
		return "", nil
	case l.modules[dir] == nil:
		if l.modules[dir], err = readAll(names); err != nil {
			l.errorf(topology.Invalid, at, "The module cannot be read: %v.", err).Fix("Check the file's permissions.")
		}
		l.parse(l.modules[dir])
	}
	return dir, l.modules[dir]
}
