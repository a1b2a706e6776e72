// Package spec reads HCL files into a topology, and writes a topology as HCL.
package spec

import (
	"maps"
	"regexp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"rmqtf/topology"
)

// Options are the values of variables. Later sources win.
type Options struct {
	// Env holds NAME=VALUE pairs, as os.Environ does.
	Env      []string
	VarFiles []string
	// Vars holds NAME=VALUE pairs.
	Vars []string
	// Lenient accepts values for variables that are not declared, as happens
	// when the same values serve an older revision of the files.
	Lenient bool
}

// Sources are files that have been read, but not yet parsed.
type Sources struct {
	files, varFiles []*file
	options         Options
}

// Open reads the files that paths name; see Files.
func Open(paths []string, options Options) (*Sources, error) {
	names, err := Files(paths, false)
	if err != nil {
		return nil, err
	}
	s := &Sources{options: options}
	if s.files, err = readAll(names); err != nil {
		return nil, err
	}
	s.varFiles, err = readAll(options.VarFiles)
	return s, err
}

var vhostHeader = regexp.MustCompile(`^vhost "([^"\\]+)" \{$`)

// Vhosts guesses the declared vhosts without parsing, so that a broker can be
// read in the meantime. It may miss some and invent others.
func (s *Sources) Vhosts() []string {
	names := map[string]bool{}
	for _, f := range s.files {
		for text := range f.linesWithPrefix("vhost ") {
			if m := vhostHeader.FindSubmatch(text); m != nil {
				names[string(m[1])] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Size returns the length of the files in bytes.
func (s *Sources) Size() (size int) {
	for _, f := range s.files {
		size += len(f.src)
	}
	return size
}

// Spec is a loaded set of files.
type Spec struct {
	// Config is complete only if Findings holds no error.
	Config *topology.Config
	// Findings are those of loading and of topology.Validate.
	Findings topology.Findings

	files   map[string]*file
	origins []origin
	byID    map[topology.ID][]*hclsyntax.Block
	// secrets are the values of sensitive variables.
	secrets []topology.Secret
}

// origin is the block that declares an object.
type origin struct {
	object topology.Object
	block  *hclsyntax.Block
}

// Load evaluates the sources, and reports all their errors in one run.
func (s *Sources) Load() *Spec {
	l := newLoader(s.options)
	for _, f := range s.varFiles {
		f.secret = true
	}
	l.parse(slices.Concat(s.files, s.varFiles))
	l.module(s.files, l.rootInputs(s.varFiles), 1)

	if !l.stopped {
		for _, f := range topology.Validate(l.Config) {
			if !l.failed[failure{f.ID, f.Field}] {
				l.Findings = append(l.Findings, f)
			}
		}
	}
	if l.incomplete {
		// What seems undeclared may be in the part that could not be read.
		l.Findings = slices.DeleteFunc(l.Findings, func(f *topology.Finding) bool {
			return (f.Code == topology.Undeclared || f.Code == topology.MissingExchange) && (f.ID.Kind != "" || l.unparsed)
		})
	}
	l.Locate(l.Findings)
	return l.Spec
}

// Load reads and evaluates the files that paths name.
func Load(paths []string, options Options) (*Spec, error) {
	sources, err := Open(paths, options)
	if err != nil {
		return nil, err
	}
	return sources.Load(), nil
}

// loader is the state of one Load.
type loader struct {
	*Spec
	options Options
	// modules holds parsed folders, and calling the ones being evaluated.
	modules map[string][]*file
	calling []string
	// unset names the sensitive variables that have no value.
	unset []string

	reported map[report]bool
	failed   map[failure]bool
	// incomplete says that some objects could not be read, unparsed that a whole
	// file could not, and stopped that a limit was passed.
	incomplete, unparsed, stopped bool

	iterations, moduleUses, instances int
}

func newLoader(options Options) *loader {
	return &loader{
		Spec:    &Spec{Config: topology.NewConfig(&topology.Set{}), files: map[string]*file{}},
		options: options, modules: map[string][]*file{}, reported: map[report]bool{}, failed: map[failure]bool{},
	}
}

// failure is an attribute that could not be evaluated, so that whatever a later
// check says of it is noise.
type failure struct {
	id    topology.ID
	field string
}

func (l *loader) parse(files []*file) {
	parseAll(files, &l.iterations)
	for _, f := range files {
		l.files[f.name] = f
		if f.body == nil {
			l.incomplete, l.unparsed = true, true
		}
		l.diagnose(topology.Syntax, f.diags)
	}
}

var topBlocks = append(blockNames(true), "settings", "variable", "locals", "module")

// module evaluates the files of the root or of one use of a module. The scale
// is how many times for_each repeats that use.
func (l *loader) module(files []*file, inputs inputs, scale int) {
	var blocks []*hclsyntax.Block
	for _, f := range files {
		if f.body != nil {
			l.checkBody(f.body, "the top level", nil, topBlocks)
			blocks = append(blocks, f.body.Blocks...)
		}
	}
	ctx := &hcl.EvalContext{Functions: functions}
	l.defineVariables(ctx, blocks, inputs)
	l.defineLocals(ctx, blocks)
	for _, block := range blocks {
		s := scope{ctx: ctx, scale: scale}
		switch kind := topology.Kind(block.Type).Info(); {
		case block.Type == "settings":
			l.settings(s, block)
		case block.Type == "module":
			l.call(s, block)
		case kind != nil && kind.TopLevel:
			l.objects(s, kind, block)
		}
	}
}
