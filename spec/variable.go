package spec

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"rmqtf/topology"
)

// EnvPrefix starts the environment variables that set variables.
const EnvPrefix = "RMQTF_VAR_"

// inputs are the values given to the variables of the root or of a module.
type inputs struct {
	values map[string]input
	// call is the module block. It is nil for the root.
	call *hclsyntax.Block
}

// input is a value from a file, or else text from a flag or the environment.
type input struct {
	value cty.Value
	at    *hcl.Range
	text  string
	env   bool
}

func (l *loader) rootInputs(varFiles []*file) inputs {
	values := map[string]input{}
	for _, pair := range l.options.Env {
		if pair, ok := strings.CutPrefix(pair, EnvPrefix); ok {
			name, text, _ := strings.Cut(pair, "=")
			values[name] = input{text: text, env: true}
		}
	}
	for _, f := range varFiles {
		if f.body == nil {
			continue
		}
		for _, block := range f.body.Blocks {
			l.errorf(topology.Invalid, block.TypeRange, "A file of values holds no blocks.").Fix("Write NAME = VALUE on each line.")
		}
		for name, attr := range f.body.Attributes {
			values[name] = input{value: l.eval(&hcl.EvalContext{Functions: functions}, attr.Expr), at: &attr.NameRange}
		}
	}
	for _, pair := range l.options.Vars {
		if name, text, ok := strings.Cut(pair, "="); ok {
			values[name] = input{text: text}
		} else {
			l.Findings.Add(topology.Invalid, topology.ID{}, `A --var has no "=".`).Fix("Write --var NAME=VALUE.")
		}
	}
	return inputs{values: values}
}

// defineVariables sets var in ctx.
func (l *loader) defineVariables(ctx *hcl.EvalContext, blocks []*hclsyntax.Block, in inputs) {
	values := map[string]cty.Value{}
	var declared []*hclsyntax.Block
	for _, block := range blocks {
		if block.Type != "variable" || !l.checkLabels(block, 1) {
			continue
		}
		name := block.Labels[0]
		if _, twice := values[name]; twice {
			l.errorf(topology.Duplicate, block.DefRange(), "The variable %q is declared twice.", name).Fix("Remove one.")
			continue
		}
		l.checkBody(block.Body, "a variable", []string{"type", "default", "description", "sensitive", "nullable"}, []string{"validation"})
		values[name], declared = l.variable(scope{ctx: ctx}, block, in), append(declared, block)
	}
	for _, name := range slices.Sorted(maps.Keys(in.values)) {
		given := in.values[name]
		if _, ok := values[name]; ok || given.env || in.call == nil && l.options.Lenient {
			continue
		}
		var at hcl.Range
		if given.at != nil {
			at = *given.at
		}
		l.errorf(topology.Undeclared, at, "There is no variable %q to set.%s", name, topology.DidYouMean(name, slices.Sorted(maps.Keys(values)))).
			Fix("Declare it with a variable block, or remove the value.")
	}
	ctx.Variables = map[string]cty.Value{"var": cty.ObjectVal(values)}
	for _, block := range declared {
		l.validateVariable(scope{ctx: ctx}, block)
	}
}

// variable returns a variable's value, which is unknown if there is none.
func (l *loader) variable(s scope, block *hclsyntax.Block, in inputs) cty.Value {
	name := block.Labels[0]
	t, defaults := cty.DynamicPseudoType, (*typeexpr.Defaults)(nil)
	if attr := block.Body.Attributes["type"]; attr != nil {
		var diags hcl.Diagnostics
		t, defaults, diags = typeexpr.TypeConstraintWithDefaults(attr.Expr)
		l.diagnose(topology.Invalid, diags)
	}
	sensitive, nullable := false, true
	l.attribute(s, block, "sensitive", &sensitive)
	l.attribute(s, block, "nullable", &nullable)

	given, ok := in.values[name]
	// CI systems pass a secret that they withhold as an empty string.
	withheld := sensitive && given.env && given.text == ""
	ok = ok && !withheld
	v, at := given.value, block.DefRange()
	if given.at != nil {
		at = *given.at
	} else if ok {
		v = l.parseText(name, given.text, t, at)
	}
	if attr := block.Body.Attributes["default"]; attr != nil && (!ok || !nullable && v.IsNull()) {
		v, ok, at = l.eval(s.ctx, attr.Expr), true, attr.NameRange
	}
	if !ok {
		v = l.missing(block, in, sensitive)
	}

	if sensitive {
		plain, _ := v.UnmarkDeep()
		value, _ := toValue("", plain.Mark(sensitiveMark{}))
		l.secrets = append(l.secrets, topology.Secrets(value)...)
	}
	if defaults != nil && !v.IsNull() {
		v = defaults.Apply(v)
	}
	v, err := convertValue(v, t)
	if err != nil {
		l.errorf(topology.Invalid, at, "The value does not fit the variable %q: %v.", name, err).
			Fix("Give it a value of type %s.", typeexpr.TypeString(t))
		v = cty.DynamicVal
	}
	if sensitive {
		return v.Mark(sensitiveMark{})
	}
	return v
}

func (l *loader) missing(block *hclsyntax.Block, in inputs, sensitive bool) cty.Value {
	switch name := block.Labels[0]; {
	case in.call != nil:
		l.errorf(topology.Invalid, in.call.DefRange(), "The module needs a value for its variable %q.", name).Fix("Add %s = ... to this block.", name)
	case sensitive:
		l.unset = append(l.unset, "var."+name)
	case !l.unparsed:
		l.errorf(topology.Invalid, block.DefRange(), "The variable %q has no value.", name).
			Fix("Pass --var %[1]s=VALUE or --var-file FILE, set %[2]s%[1]s, or give it a default.", name, EnvPrefix)
	}
	return cty.DynamicVal
}

// parseText reads a value from the command line: as it stands for a simple
// type, and as HCL for any other.
func (l *loader) parseText(name, text string, t cty.Type, at hcl.Range) cty.Value {
	if t.IsPrimitiveType() || t == cty.DynamicPseudoType {
		return cty.StringVal(shield(text))
	}
	f := &file{src: []byte("value = " + text)}
	if f.parse(&l.iterations); !f.diags.HasErrors() {
		if v, diags := f.body.Attributes["value"].Expr.Value(nil); !diags.HasErrors() {
			return v
		}
	}
	l.errorf(topology.Invalid, at, "The value given for %q is not an HCL literal of type %s.", name, typeexpr.TypeString(t)).
		Fix(`Write it as in a file, such as '["a", "b"]' or '{ a = 1 }'.`)
	return cty.DynamicVal
}

func (l *loader) validateVariable(s scope, variable *hclsyntax.Block) {
	for _, block := range variable.Body.Blocks {
		l.checkBody(block.Body, "a validation", []string{"condition", "error_message"}, nil)
		if !l.require(block, "condition", "error_message") {
			continue
		}
		attr := block.Body.Attributes["condition"]
		result, _ := l.eval(s.ctx, attr.Expr).Unmark()
		holds, err := toBool(result)
		l.reject(attr, err)
		var message string
		if err == nil && !holds && l.attribute(s, block, "error_message", &message) {
			l.errorf(topology.Invalid, attr.Expr.Range(), "The variable %q is not valid: %s", variable.Labels[0], message).Fix("Change its value.")
		}
	}
}

// defineLocals sets local in ctx. Each is evaluated after those it refers to.
func (l *loader) defineLocals(ctx *hcl.EvalContext, blocks []*hclsyntax.Block) {
	attrs := map[string]*hclsyntax.Attribute{}
	for _, block := range blocks {
		if block.Type != "locals" || !l.checkLabels(block, 0) {
			continue
		}
		l.checkBody(&hclsyntax.Body{Blocks: block.Body.Blocks}, "locals", nil, nil)
		for name, attr := range block.Body.Attributes {
			if attrs[name] != nil {
				l.errorf(topology.Duplicate, attr.NameRange, "The local %q is set twice.", name).Fix("Remove one.")
			}
			attrs[name] = attr
		}
	}

	values := map[string]cty.Value{}
	pending := map[string]bool{}
	var resolve func(name string) cty.Value
	resolve = func(name string) cty.Value {
		attr := attrs[name]
		if v, done := values[name]; done {
			return v
		}
		if pending[name] {
			l.errorf(topology.Invalid, attr.NameRange, "The local %q refers to itself, in a cycle.", name).Fix("Break the cycle.")
			return cty.DynamicVal
		}
		pending[name] = true
		needed := map[string]cty.Value{}
		for _, traversal := range attr.Expr.Variables() {
			if other, ok := member(traversal, "local"); ok && attrs[other] != nil {
				needed[other] = resolve(other)
			} else if ok {
				needed[other] = cty.DynamicVal
				l.undeclared(traversal, slices.Sorted(maps.Keys(attrs)))
			}
		}
		if values[name] = l.eval(with(ctx, "local", needed), attr.Expr); !fits(values[name]) {
			l.refuse(attr.NameRange, "The local %q is larger than %d MiB, or nested more than %d deep", name, MaxFileSize>>20, MaxNesting)
			values[name] = cty.DynamicVal
		}
		return values[name]
	}
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		resolve(name)
	}
	ctx.Variables["local"] = cty.ObjectVal(values)
}

// member returns NAME if a traversal starts with root.NAME.
func member(traversal hcl.Traversal, root string) (string, bool) {
	if len(traversal) < 2 || traversal.RootName() != root {
		return "", false
	}
	attr, ok := traversal[1].(hcl.TraverseAttr)
	return attr.Name, ok
}

func (l *loader) undeclared(traversal hcl.Traversal, declared []string) {
	root := traversal.RootName()
	name, _ := member(traversal, root)
	l.errorf(topology.Undeclared, traversal.SourceRange(), "%s.%s is not declared.%s", root, name, topology.DidYouMean(name, declared)).
		Fix("Correct the name, or declare it. A module sees only its own variables and locals.")
}
