package spec

import (
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"rmqtf/topology"
)

// scope is where a block is evaluated.
type scope struct {
	ctx   *hcl.EvalContext
	vhost string
	// scale is how many times the enclosing for_each attributes repeat it.
	scale int
}

// with returns a context that has one more object. HCL suggests function names
// from the innermost context only, so each repeats them.
func with(ctx *hcl.EvalContext, name string, members map[string]cty.Value) *hcl.EvalContext {
	child := ctx.NewChild()
	child.Functions, child.Variables = functions, map[string]cty.Value{name: cty.ObjectVal(members)}
	return child
}

// eval returns an unknown value after an error.
func (l *loader) eval(ctx *hcl.EvalContext, expr hclsyntax.Expression) cty.Value {
	if l.stopped {
		return cty.DynamicVal
	}
	v, diags := expr.Value(ctx)
	if !diags.HasErrors() {
		return v
	}
	// HCL calls a misspelt var.name an unsupported attribute, and suggests nothing.
	for _, traversal := range expr.Variables() {
		for _, root := range []string{"var", "local"} {
			name, ok := member(traversal, root)
			if object, problems := traversal[:1].TraverseAbs(ctx); ok && problems == nil && !object.Type().HasAttribute(name) {
				l.undeclared(traversal, slices.Sorted(maps.Keys(object.Type().AttributeTypes())))
				return cty.DynamicVal
			}
		}
	}
	l.diagnose(topology.Invalid, diags)
	return cty.DynamicVal
}

// attribute stores an attribute's value in a field, and reports whether it did.
// It does not if the attribute is absent, null or wrong.
func (l *loader) attribute(s scope, block *hclsyntax.Block, name string, field any) bool {
	attr := block.Body.Attributes[name]
	if attr == nil {
		return false
	}
	v := l.eval(s.ctx, attr.Expr)
	if v.IsNull() {
		return false
	}
	err := assign(field, v)
	l.reject(attr, err)
	return err == nil
}

// reject reports why an attribute's value cannot be used, if err says that.
func (l *loader) reject(attr *hclsyntax.Attribute, err error) {
	if err != nil && !errors.Is(err, errUnknown) {
		l.errorf(topology.Invalid, attr.Expr.Range(), "The value of %s does not fit: %v.", attr.Name, err).Fix("Correct the value.")
	}
}

// require reports whether a block has all the named attributes.
func (l *loader) require(block *hclsyntax.Block, names ...string) bool {
	complete := true
	for _, name := range names {
		if block.Body.Attributes[name] == nil {
			l.lacks(block, name)
			complete = false
		}
	}
	return complete
}

func (l *loader) lacks(block *hclsyntax.Block, name string) {
	for other := range block.Body.Attributes {
		if topology.Nearest(other, []string{name}) != "" {
			return // checkBody suggests it.
		}
	}
	l.errorf(topology.Invalid, block.DefRange(), "This %s block needs a value for %s.", block.Type, name).Fix("Add %s = ... to it.", name)
}

func (l *loader) checkLabels(block *hclsyntax.Block, want int) bool {
	if len(block.Labels) == want {
		return true
	}
	l.incomplete = true
	l.errorf(topology.Invalid, block.DefRange(), "This %s block has %s, and takes %d.", block.Type, topology.Count(len(block.Labels), "label"), want).
		Fix("Write %s %s{ ... }.", block.Type, strings.Repeat(`"NAME" `, want))
	return false
}

// checkBody reports the attributes and blocks that do not belong in a body.
func (l *loader) checkBody(body *hclsyntax.Body, where string, attributes, blocks []string) {
	for name, attr := range body.Attributes {
		if slices.Contains(attributes, name) {
			continue
		}
		f := l.errorf(topology.Invalid, attr.NameRange, "There is no attribute %q in %s.%s", name, where, suggest(name, attributes))
		switch {
		case slices.Contains(blocks, name):
			f.Fix("It is a block: write %s { ... }, without the equals sign.", name)
		case slices.Contains(attributes, "arguments"):
			f.Fix("Correct or remove it. Custom keys go in arguments = { ... }.")
		default:
			f.Fix("Correct or remove it.")
		}
	}
	for _, block := range body.Blocks {
		if slices.Contains(blocks, block.Type) {
			continue
		}
		f := l.errorf(topology.Invalid, block.TypeRange, "There is no block %q in %s.%s", block.Type, where, suggest(block.Type, blocks))
		switch kind := topology.Kind(block.Type).Info(); {
		case slices.Contains(attributes, block.Type):
			f.Fix("It is an attribute: write %s = { ... }.", block.Type)
		case slices.Contains(topBlocks, block.Type):
			f.Fix("Move it to the top level.")
		case block.Type == string(topology.KindBinding):
			f.Fix("Move it into the queue or exchange that receives.")
		case kind != nil || block.Type == "expect":
			f.Fix("Move it directly into a vhost block.")
		default:
			f.Fix("Correct or remove it.")
		}
	}
}

// suggest also knows the broker's spelling of an attribute.
func suggest(name string, names []string) string {
	if ours := strings.ReplaceAll(strings.TrimPrefix(strings.TrimPrefix(name, "x-"), "x_"), "-", "_"); slices.Contains(names, ours) {
		return ` Did you mean "` + ours + `"?`
	}
	return topology.DidYouMean(name, names)
}

// expand yields the scope of each instance of a block: one, or one for each
// element of for_each.
func (l *loader) expand(s scope, block *hclsyntax.Block) iter.Seq[scope] {
	return func(yield func(scope) bool) {
		attr := block.Body.Attributes["for_each"]
		if attr == nil {
			if l.count(block) {
				yield(s)
			}
			return
		}
		v := l.eval(s.ctx, attr.Expr)
		if err := checkForEach(v); err != nil {
			l.reject(attr, err)
			l.incomplete = true
			return
		}
		if s.scale *= v.LengthInt(); s.scale > MaxExpansion {
			l.refuse(attr.Expr.Range(), "for_each, with those around it, expands to more than %d blocks", MaxExpansion)
			return
		}
		keyed := v.Type().IsMapType() || v.Type().IsObjectType()
		parent := s.ctx
		for key, value := range v.Elements() {
			if !keyed {
				text, err := toText(value)
				if l.reject(attr, err); err != nil {
					l.incomplete = true
					return
				}
				key = cty.StringVal(shield(text))
			}
			s.ctx = with(parent, "each", map[string]cty.Value{"key": key, "value": value})
			if !l.count(block) || !yield(s) {
				return
			}
		}
	}
}

func checkForEach(v cty.Value) error {
	switch {
	case v.IsMarked():
		return errSensitive
	case !v.IsKnown():
		return errUnknown
	case v.IsNull() || !v.CanIterateElements():
		return errors.New("it must be a map, or a set or list of strings")
	}
	return nil
}

// count reports whether there is room for one more block or routing key.
func (l *loader) count(block *hclsyntax.Block) bool {
	if l.instances++; l.instances > MaxObjects && !l.stopped {
		l.refuse(block.DefRange(), "The files expand to more than %d blocks and routing keys", MaxObjects)
	}
	return !l.stopped
}
