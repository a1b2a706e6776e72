package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"rmqtf/topology"
)

// sensitiveMark is on every value that derives from a sensitive variable.
type sensitiveMark struct{}

var (
	// errUnknown is for a value that depends on an unset sensitive variable, or
	// on an error that is already reported.
	errUnknown   = errors.New("the value is not known")
	errSensitive = errors.New("a sensitive value cannot be used here, where it would be shown")
)

// toValue converts to one of the broker's free-form values. Null is absent, and
// key is the name that the value stands under.
func toValue(key string, v cty.Value) (any, error) {
	v, marks := v.Unmark()
	switch t := v.Type(); {
	case !v.IsKnown():
		return nil, errUnknown
	case v.IsNull():
		return nil, nil
	case t == cty.String && len(marks) > 0:
		return topology.NewSecret(unshield(v.AsString())), nil
	case t == cty.String:
		return topology.Classify(key, unshield(v.AsString())), nil
	case t.IsPrimitiveType() && len(marks) > 0:
		return nil, errors.New("only text can be sensitive")
	case t == cty.Bool:
		return v.True(), nil
	case t == cty.Number:
		return toNumber(v.AsBigFloat())
	case t.IsObjectType() || t.IsMapType():
		table := make(topology.Table, v.LengthInt())
		for k, element := range v.Elements() {
			name := unshield(k.AsString())
			item, err := toValue(name, element.WithMarks(marks))
			if err != nil {
				return nil, err
			}
			if item != nil {
				table[name] = item
			}
		}
		return table, nil
	}
	list := make([]any, 0, v.LengthInt())
	for _, element := range v.Elements() {
		item, err := toValue(key, element.WithMarks(marks))
		if err != nil {
			return nil, err
		}
		if item != nil {
			list = append(list, item)
		}
	}
	return list, nil
}

func toNumber(n *big.Float) (any, error) {
	f, _ := n.Float64()
	if math.IsInf(f, 0) {
		return nil, errors.New("the number is too large")
	}
	if !n.IsInt() || n.Prec() == floatPrecision {
		return topology.Float(f), nil
	}
	if i, accuracy := n.Int64(); accuracy == big.Exact {
		return i, nil
	}
	return json.Number(n.Text('f', 0)), nil
}

// toPlain converts a value that will be shown to a type.
func toPlain(v cty.Value, t cty.Type) (cty.Value, error) {
	switch {
	case v.ContainsMarked():
		return v, errSensitive
	case !v.IsWhollyKnown():
		return v, errUnknown
	}
	converted, err := convertValue(v, t)
	if err != nil {
		return v, fmt.Errorf("it must be a %s, not a %s", t.FriendlyName(), v.Type().FriendlyName())
	}
	return converted, nil
}

func toText(v cty.Value) (string, error) {
	if v.Type() != cty.String || v.IsMarked() || !v.IsKnown() {
		var err error
		if v, err = toPlain(v, cty.String); err != nil {
			return "", err
		}
	}
	if v.IsNull() {
		return "", errors.New("it holds a null")
	}
	return unshield(v.AsString()), nil
}

func toTexts(v cty.Value) ([]string, error) {
	switch t := v.Type(); {
	case v.IsMarked():
		return nil, errSensitive
	case !v.IsKnown():
		return nil, errUnknown
	case !t.IsTupleType() && !t.IsListType() && !t.IsSetType():
		return nil, fmt.Errorf(`it must be a list such as ["a"], not a %s`, t.FriendlyName())
	}
	texts := make([]string, 0, v.LengthInt())
	for _, element := range v.Elements() {
		text, err := toText(element)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}

func toBool(v cty.Value) (bool, error) {
	v, err := toPlain(v, cty.Bool)
	return err == nil && v.True(), err
}

func toTable(v cty.Value) (topology.Table, error) {
	value, err := toValue("", v)
	table, ok := value.(topology.Table)
	if err == nil && !ok {
		err = fmt.Errorf("it must be a map such as { key = 1 }, not a %s", v.Type().FriendlyName())
	}
	return table, err
}

// assign stores a value that is not null in a field; see topology.Field.
func assign(field any, v cty.Value) (err error) {
	switch p := field.(type) {
	case *string:
		*p, err = toText(v)
	case **string:
		*p = new(string)
		return assign(*p, v)
	case *bool:
		*p, err = toBool(v)
	case **bool:
		*p = new(bool)
		return assign(*p, v)
	case *int64:
		if v, err = toPlain(v, cty.Number); err != nil {
			return err
		}
		var accuracy big.Accuracy
		if *p, accuracy = v.AsBigFloat().Int64(); accuracy != big.Exact {
			return errors.New("it must be a whole number")
		}
	case **topology.Secret:
		plain, _ := v.Unmark()
		var text string
		if text, err = toText(plain); err == nil {
			*p = new(topology.NewSecret(text))
		}
	case *[]string:
		*p, err = toTexts(v)
	case *topology.Tags:
		*p, err = toTexts(v)
	case *topology.Table:
		*p, err = toTable(v)
	case *topology.Value:
		p.V, err = toValue("", v)
	}
	return err
}

// convertValue is convert.Convert without its cost of comparing every pair of
// elements when a large tuple or object becomes a collection.
func convertValue(v cty.Value, t cty.Type) (cty.Value, error) {
	from := v.Type()
	isList := from.IsTupleType() && (t.IsListType() || t.IsSetType())
	isMap := from.IsObjectType() && t.IsMapType()
	if !isList && !isMap || v.IsMarked() || !v.IsKnown() || v.IsNull() || v.LengthInt() == 0 {
		return convert.Convert(v, t)
	}
	var elements []cty.Value
	byKey := map[string]cty.Value{}
	for key, element := range v.Elements() {
		element, err := convertValue(element, t.ElementType())
		if err != nil || len(elements) > 0 && !element.Type().Equals(elements[0].Type()) {
			return convert.Convert(v, t)
		}
		if elements = append(elements, element); isMap {
			byKey[key.AsString()] = element
		}
	}
	switch {
	case isMap:
		return cty.MapVal(byKey), nil
	case t.IsSetType():
		return cty.SetVal(elements), nil
	}
	return cty.ListVal(elements), nil
}
