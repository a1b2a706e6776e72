package spec

import (
	"fmt"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

var functions = map[string]function.Function{
	"abs":             stdlib.AbsoluteFunc,
	"can":             tryfunc.CanFunc,
	"ceil":            stdlib.CeilFunc,
	"chomp":           stdlib.ChompFunc,
	"chunklist":       linear(stdlib.ChunklistFunc, nil),
	"coalesce":        stdlib.CoalesceFunc,
	"coalescelist":    stdlib.CoalesceListFunc,
	"compact":         linear(stdlib.CompactFunc, nil),
	"concat":          stdlib.ConcatFunc,
	"contains":        stdlib.ContainsFunc,
	"csvdecode":       stdlib.CSVDecodeFunc,
	"distinct":        linear(distinctFunc, nil),
	"element":         stdlib.ElementFunc,
	"endswith":        testFunc(strings.HasSuffix),
	"flatten":         stdlib.FlattenFunc,
	"floor":           stdlib.FloorFunc,
	"format":          linear(stdlib.FormatFunc, boundWidth),
	"formatlist":      linear(stdlib.FormatListFunc, boundWidth),
	"join":            linear(stdlib.JoinFunc, nil),
	"jsondecode":      linear(stdlib.JSONDecodeFunc, boundJSON),
	"jsonencode":      stdlib.JSONEncodeFunc,
	"keys":            stdlib.KeysFunc,
	"length":          lengthFunc,
	"lookup":          stdlib.LookupFunc,
	"lower":           stdlib.LowerFunc,
	"max":             stdlib.MaxFunc,
	"merge":           stdlib.MergeFunc,
	"min":             stdlib.MinFunc,
	"parseint":        stdlib.ParseIntFunc,
	"pow":             stdlib.PowFunc,
	"range":           rangeFunc,
	"regex":           stdlib.RegexFunc,
	"regexall":        stdlib.RegexAllFunc,
	"regexreplace":    linear(stdlib.RegexReplaceFunc, boundGrowth),
	"replace":         linear(stdlib.ReplaceFunc, boundGrowth),
	"reverse":         stdlib.ReverseListFunc,
	"sensitive":       sensitiveFunc,
	"setintersection": linear(stdlib.SetIntersectionFunc, nil),
	"setproduct":      linear(stdlib.SetProductFunc, boundProduct),
	"setsubtract":     linear(stdlib.SetSubtractFunc, nil),
	"setunion":        linear(stdlib.SetUnionFunc, nil),
	"slice":           stdlib.SliceFunc,
	"sort":            linear(stdlib.SortFunc, nil),
	"split":           stdlib.SplitFunc,
	"startswith":      testFunc(strings.HasPrefix),
	"strcontains":     testFunc(strings.Contains),
	"substr":          stdlib.SubstrFunc,
	"title":           stdlib.TitleFunc,
	"tobool":          toFunc(cty.Bool),
	"tolist":          toFunc(cty.List(cty.DynamicPseudoType)),
	"tomap":           toFunc(cty.Map(cty.DynamicPseudoType)),
	"tonumber":        toFunc(cty.Number),
	"toset":           toFunc(cty.Set(cty.DynamicPseudoType)),
	"tostring":        toFunc(cty.String),
	"trim":            stdlib.TrimFunc,
	"trimprefix":      stdlib.TrimPrefixFunc,
	"trimspace":       stdlib.TrimSpaceFunc,
	"trimsuffix":      stdlib.TrimSuffixFunc,
	"try":             tryfunc.TryFunc,
	"upper":           stdlib.UpperFunc,
	"urlencode":       urlencodeFunc,
	"values":          stdlib.ValuesFunc,
	"zipmap":          linear(stdlib.ZipmapFunc, nil),
}

// Functions lists the names of the functions that expressions may call.
func Functions() []string { return slices.Sorted(maps.Keys(functions)) }

// untyped returns a function that takes its arguments as they are.
func untyped(params int, variadic bool, impl func(args []cty.Value) (cty.Value, error)) function.Function {
	param := function.Parameter{Name: "value", Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true}
	spec := &function.Spec{
		Params: slices.Repeat([]function.Parameter{param}, params),
		Type:   function.StaticReturnType(cty.DynamicPseudoType),
		Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args) },
	}
	if variadic {
		spec.VarParam = &param
	}
	return function.New(spec)
}

// linear converts a function's arguments with convertValue, and lets bound
// refuse those whose result would be too large.
func linear(f function.Function, bound func(args []cty.Value) bool) function.Function {
	params := f.Params()
	return untyped(len(params), f.VarParam() != nil, func(args []cty.Value) (cty.Value, error) {
		for i := range args {
			param := f.VarParam()
			if i < len(params) {
				param = &params[i]
			}
			var err error
			if args[i], err = convertValue(args[i], param.Type); err != nil {
				return cty.NilVal, function.NewArgError(i, err)
			}
		}
		if bound != nil && !slices.ContainsFunc(args, cty.Value.IsNull) && !bound(args) {
			return cty.NilVal, errResultTooLarge
		}
		return f.Call(args)
	})
}

var (
	errResultTooLarge = fmt.Errorf("the result would pass the limit of %d elements, %d MiB or %d levels", MaxExpansion, MaxFileSize>>20, MaxNesting)
	wideVerb          = regexp.MustCompile(`%[-+# .\d]*[1-9]\d{3}`)
)

func boundWidth(args []cty.Value) bool { return !wideVerb.MatchString(args[0].AsString()) }

func boundJSON(args []cty.Value) bool {
	return checkNesting("", []byte(strings.NewReplacer("$", "", "%", "").Replace(args[0].AsString()))) == nil
}

func boundGrowth(args []cty.Value) bool {
	return (len(args[0].AsString())+1)*len(args[2].AsString()) <= MaxFileSize
}

func boundProduct(args []cty.Value) bool {
	size := 1.0
	for _, arg := range args {
		if arg.CanIterateElements() {
			size *= float64(arg.LengthInt())
		}
	}
	return size <= MaxExpansion
}

func toFunc(t cty.Type) function.Function {
	return untyped(1, false, func(args []cty.Value) (cty.Value, error) { return convertValue(args[0], t) })
}

func testFunc(test func(text, part string) bool) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "text", Type: cty.String}, {Name: "part", Type: cty.String}},
		Type:   function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			return cty.BoolVal(test(args[0].AsString(), args[1].AsString())), nil
		},
	})
}

var sensitiveFunc = untyped(1, false, func(args []cty.Value) (cty.Value, error) { return args[0].Mark(sensitiveMark{}), nil })

// lengthFunc also takes the strings and objects that cty's own does not.
var lengthFunc = untyped(1, false, func(args []cty.Value) (cty.Value, error) {
	switch v := args[0]; {
	case v.Type() == cty.String:
		return stdlib.Strlen(v)
	case v.Type().IsObjectType():
		return cty.NumberIntVal(int64(len(v.Type().AttributeTypes()))), nil
	}
	return stdlib.Length(args[0])
})

// urlencodeFunc writes a space as %20, since a URI's password is not a query.
var urlencodeFunc = function.New(&function.Spec{
	Params: []function.Parameter{{Name: "text", Type: cty.String}},
	Type:   function.StaticReturnType(cty.String),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		return cty.StringVal(strings.ReplaceAll(url.QueryEscape(unshield(args[0].AsString())), "+", "%20")), nil
	},
})

// distinctFunc takes linear time, where cty's own compares every pair.
var distinctFunc = function.New(&function.Spec{
	Params: []function.Parameter{{Name: "list", Type: cty.List(cty.DynamicPseudoType)}},
	Type:   func(args []cty.Value) (cty.Type, error) { return args[0].Type(), nil },
	Impl: func(args []cty.Value, t cty.Type) (cty.Value, error) {
		if !args[0].IsWhollyKnown() || args[0].LengthInt() == 0 {
			return args[0], nil
		}
		seen := cty.NewValueSet(t.ElementType())
		var kept []cty.Value
		for _, element := range args[0].Elements() {
			if !seen.Has(element) {
				seen.Add(element)
				kept = append(kept, element)
			}
		}
		return cty.ListVal(kept), nil
	},
})

// rangeFunc goes on where cty's own stops, at 1,024 numbers.
var rangeFunc = function.New(&function.Spec{
	Params:   []function.Parameter{{Name: "limit", Type: cty.Number}},
	VarParam: &function.Parameter{Name: "more", Type: cty.Number},
	Type:     function.StaticReturnType(cty.List(cty.Number)),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		if len(args) == 1 {
			args = []cty.Value{cty.Zero, args[0]}
		}
		step := cty.NumberIntVal(1)
		if len(args) > 2 {
			step = args[2]
		} else if args[1].LessThan(args[0]).True() {
			step = step.Negate()
		}
		if len(args) > 3 || step.RawEquals(cty.Zero) {
			return cty.NilVal, fmt.Errorf("write range(limit), range(start, limit) or range(start, limit, step), with a step other than 0")
		}
		count, _ := args[1].Subtract(args[0]).Divide(step).AsBigFloat().Float64()
		if count > MaxExpansion {
			return cty.NilVal, errResultTooLarge
		}
		if count <= 0 {
			return cty.ListValEmpty(cty.Number), nil
		}
		numbers := []cty.Value{args[0]}
		for len(numbers) < int(math.Ceil(count)) {
			numbers = append(numbers, numbers[len(numbers)-1].Add(step))
		}
		return cty.ListVal(numbers), nil
	},
})
