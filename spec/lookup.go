package spec

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// shortcut rewrites a call that asks one thing of a collection. cty walks every
// argument of every call whole, so inside a loop over that collection such a
// call would take quadratic time.
func shortcut(call *hclsyntax.FunctionCallExpr) {
	switch {
	case call.ExpandFinal:
	case call.Name == "length":
		call.Args, call.Name = []hclsyntax.Expression{remember(new(*call))}, "tonumber"
	case len(call.Args) > 1 && slices.Contains([]string{"lookup", "element", "contains"}, call.Name):
		call.Args[1] = remember(call.Args[1])
		call.Args[0] = narrowed{remember(call.Args[0]), call.Name, call.Args[1]}
	}
}

// visible keeps an expression in sight of walks of the tree when it is embedded.
func visible(expr hclsyntax.Expression) hclsyntax.Expression {
	return &hclsyntax.ParenthesesExpr{Expression: expr, SrcRange: expr.Range()}
}

// remembered is an expression that is evaluated once for each scope that gives
// a value to something in it.
type remembered struct {
	hclsyntax.Expression
	uses []hcl.Traversal

	scope *hcl.EvalContext
	value cty.Value
	diags hcl.Diagnostics
	// texts has the elements of the value, once they are asked for.
	texts map[string]bool
}

func remember(expr hclsyntax.Expression) *remembered {
	return &remembered{Expression: visible(expr), uses: expr.Variables()}
}

func (r *remembered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	scope := ctx
	defines := func(use hcl.Traversal) bool {
		_, ok := scope.Variables[use.RootName()]
		return ok
	}
	for scope != nil && scope.Parent() != nil && !slices.ContainsFunc(r.uses, defines) {
		scope = scope.Parent()
	}
	if scope == nil || scope != r.scope {
		r.scope, r.texts = scope, nil
		r.value, r.diags = r.Expression.Value(ctx)
	}
	return r.value, slices.Clip(r.diags)
}

// holds reports whether the value has a text among its elements, and whether
// that is certain.
func (r *remembered) holds(text string) (found, certain bool) {
	if r.texts == nil {
		r.texts = map[string]bool{}
		for _, element := range r.value.Elements() {
			if !isPlain(element, cty.String) {
				clear(r.texts)
				break
			}
			r.texts[element.AsString()] = true
		}
	}
	return r.texts[text], len(r.texts) > 0
}

func isPlain(v cty.Value, t cty.Type) bool {
	return v.Type() == t && !v.IsMarked() && v.IsKnown() && !v.IsNull()
}

// narrowed is a collection, cut down to the element that a function asks about.
type narrowed struct {
	*remembered
	function string
	key      hclsyntax.Expression
}

func (n narrowed) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	const small = 16
	v, diags := n.remembered.Value(ctx)
	if v.IsMarked() || !v.IsKnown() || v.IsNull() || !v.CanIterateElements() || v.LengthInt() <= small {
		return v, diags
	}
	key, _ := n.key.Value(ctx)
	t := v.Type()
	keyed := t.IsMapType() || t.IsObjectType()
	switch {
	case n.function == "lookup" && keyed && isPlain(key, cty.String):
		if t.IsObjectType() && !t.HasAttribute(key.AsString()) {
			return cty.EmptyObjectVal, diags
		}
		if t.IsObjectType() {
			return cty.ObjectVal(map[string]cty.Value{key.AsString(): v.GetAttr(key.AsString())}), diags
		}
		if v.HasIndex(key).False() {
			return cty.MapValEmpty(t.ElementType()), diags
		}
		return cty.MapVal(map[string]cty.Value{key.AsString(): v.Index(key)}), diags
	case n.function == "element" && (t.IsListType() || t.IsTupleType()) && isPlain(key, cty.Number):
		if element, problems := hcl.Index(v, key.Modulo(v.Length()), nil); problems == nil {
			return cty.TupleVal([]cty.Value{element}), diags
		}
	case n.function == "contains" && !keyed && isPlain(key, cty.String):
		if found, certain := n.holds(key.AsString()); found {
			return cty.TupleVal([]cty.Value{key}), diags
		} else if certain {
			return cty.EmptyTupleVal, diags
		}
	}
	return v, diags
}
