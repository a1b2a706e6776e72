package spec

import (
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"rmqtf/topology"
)

// Schema is what a block may hold.
type Schema struct {
	Attributes, Blocks []string
	// arguments are the named ones, by attribute.
	arguments map[string]*topology.Argument
}

var ruleAttributes = []string{"prune", "ignore", "allow"}

// Schemas describes each block that has fixed attributes.
var Schemas = func() map[string]*Schema {
	schemas := map[string]*Schema{
		"settings": {Attributes: append([]string{"cluster_name"}, ruleAttributes...)},
		"expect":   {Attributes: []string{"for_each", "name", "exchange", "routing_key", "headers", "queues"}},
	}
	for _, kind := range topology.Kinds {
		s := &Schema{Attributes: []string{"for_each", "name"}, arguments: map[string]*topology.Argument{}}
		switch kind.Kind {
		case topology.KindVhost:
			s.Attributes, s.Blocks = append(s.Attributes, ruleAttributes...), append(blockNames(false), "expect")
		case topology.KindQueue, topology.KindExchange:
			s.Blocks = []string{string(topology.KindBinding)}
		case topology.KindBinding:
			s.Attributes = []string{"for_each", "source", "routing_keys"}
		default:
		}
		if kind.MayBeExternal {
			s.Attributes = append(s.Attributes, "external")
		}
		for _, f := range kind.Fields {
			s.Attributes = append(s.Attributes, f.Name)
		}
		for i := range kind.Arguments {
			a := &kind.Arguments[i]
			s.Attributes, s.arguments[a.Attribute()] = append(s.Attributes, a.Attribute()), a
		}
		schemas[string(kind.Kind)] = s
	}
	return schemas
}()

// blockNames lists the kinds that stand at the top level, or else in a vhost.
func blockNames(topLevel bool) (names []string) {
	for _, kind := range topology.Kinds {
		if kind.TopLevel == topLevel && kind.Kind != topology.KindBinding {
			names = append(names, string(kind.Kind))
		}
	}
	return names
}

func (l *loader) checkBlock(block *hclsyntax.Block, labels int) bool {
	schema := Schemas[block.Type]
	l.checkBody(block.Body, "this "+block.Type+" block", schema.Attributes, schema.Blocks)
	return l.checkLabels(block, labels)
}

// name returns the name of one instance of a block.
func (l *loader) name(s scope, block *hclsyntax.Block) (string, bool) {
	name := block.Labels[0]
	attr := block.Body.Attributes["name"]
	if attr == nil {
		return name, true
	}
	var err error
	if v := l.eval(s.ctx, attr.Expr); !v.IsNull() {
		name, err = toText(v)
	}
	l.reject(attr, err)
	l.incomplete = l.incomplete || err != nil
	return name, err == nil
}

// objects declares each instance of a block, and what it holds.
func (l *loader) objects(s scope, kind *topology.KindInfo, block *hclsyntax.Block) {
	if !l.checkBlock(block, 1) {
		return
	}
	for s := range l.expand(s, block) {
		name, ok := l.name(s, block)
		if !ok {
			continue
		}
		o := kind.New(s.vhost, name)
		external := topology.Builtin(o.ID())
		if kind.MayBeExternal && !external {
			l.attribute(s, block, "external", &external)
		}
		unset := l.fill(s, kind, block, o, external)
		if vhost, isVhost := o.(*topology.Vhost); isVhost {
			l.openVhost(s, block, vhost)
		} else {
			l.declare(block, o)
		}
		id := o.ID()
		if external {
			l.Config.External[id] = true
		}
		l.markUnset(id, unset)
		for _, nested := range block.Body.Blocks {
			if nested.Type == string(topology.KindBinding) && !kind.TopLevel {
				l.bindings(s, nested, id)
			}
		}
	}
}

// fill sets an object's fields from a block, and returns the attributes that
// have no usable value.
func (l *loader) fill(s scope, kind *topology.KindInfo, block *hclsyntax.Block, o topology.Object, external bool) (unset map[string]error) {
	fail := func(name string, err error) {
		if unset == nil {
			unset = map[string]error{}
		}
		unset[name] = err
	}
	var arguments *topology.Table
	for _, f := range kind.Fields {
		if f.Name == "arguments" {
			arguments, _ = f.Addr(o).(*topology.Table)
		}
		if attr := block.Body.Attributes[f.Name]; attr != nil {
			if v := l.eval(s.ctx, attr.Expr); !v.IsNull() {
				if err := assign(f.Addr(o), v); err != nil {
					l.reject(attr, err)
					fail(f.Name, err)
				}
				continue
			}
		}
		if f.Required && !external {
			l.lacks(block, f.Name)
			fail(f.Name, errRequired)
		}
	}
	named := Schemas[block.Type].arguments
	for name, attr := range block.Body.Attributes {
		if a := named[name]; a != nil {
			if err := l.namedArgument(s, attr, a, arguments); err != nil {
				l.reject(attr, err)
				fail(name, err)
			}
		}
	}
	topology.Normalize(o)
	return unset
}

var errRequired = errors.New("a value is required")

func (l *loader) namedArgument(s scope, attr *hclsyntax.Attribute, a *topology.Argument, arguments *topology.Table) error {
	v := l.eval(s.ctx, attr.Expr)
	if v.IsMarked() {
		return errSensitive
	}
	value, err := toValue(a.Key, v)
	if value == nil {
		return err
	}
	if (*arguments)[a.Key] != nil {
		return errors.New("arguments sets " + a.Key + " too")
	}
	if value, err = a.Unit.Parse(value); err != nil {
		return err
	}
	if *arguments == nil {
		*arguments = topology.Table{}
	}
	(*arguments)[a.Key] = value
	return nil
}

// markUnset keeps later checks off attributes that have no value.
func (l *loader) markUnset(id topology.ID, unset map[string]error) {
	for name, err := range unset {
		l.failed[failure{id, name}] = true
		if errors.Is(err, errUnknown) && len(l.unset) > 0 {
			l.Config.Unchecked[id] = "its " + name + " needs a sensitive variable that is not set (" + topology.Few(l.unset) + ")"
		}
	}
}

func (l *loader) declare(block *hclsyntax.Block, o topology.Object) {
	if first := l.Config.Objects.Put(o); first != nil {
		l.Config.Objects.Put(first)
		l.duplicate(block, o.ID())
		return
	}
	l.origins = append(l.origins, origin{o, block})
}

func (l *loader) duplicate(block *hclsyntax.Block, id topology.ID) {
	first := l.blocks(id)[0]
	f := l.errorf(topology.Duplicate, block.DefRange(), "The %s is declared twice.", id)
	if first == block {
		f.Fix("This block yields it more than once. With for_each or in a module, make each name differ, as in name = \"orders.${each.key}\".")
	} else {
		f.Fix("Remove this block or the one at %s:%d.", first.TypeRange.Filename, first.TypeRange.Start.Line)
	}
}

// bindings declares the bindings of one block into a queue or an exchange.
func (l *loader) bindings(s scope, block *hclsyntax.Block, destination topology.ID) {
	if !l.checkBlock(block, 0) {
		return
	}
	kind := topology.KindBinding.Info()
	for s := range l.expand(s, block) {
		template := topology.Bind(topology.ExchangeID(s.vhost, ""), destination)
		unset := l.fill(s, kind, block, template, false)
		keys := []string{""}
		l.attribute(s, block, "routing_keys", &keys)
		if !l.requireValue(s, block, "source", &template.Name) {
			continue
		}
		if unset != nil {
			// Without its arguments a binding has no identity, so what is
			// unchecked is the destination, with all the bindings into it.
			l.markUnset(destination, unset)
			continue
		}
		for i, key := range keys {
			if i > 0 && !l.count(block) {
				return
			}
			b := *template
			b.RoutingKey = key
			l.declare(block, &b)
		}
	}
}

// requireValue is attribute for one that must not be absent or null.
func (l *loader) requireValue(s scope, block *hclsyntax.Block, name string, field any) bool {
	if l.attribute(s, block, name, field) {
		return true
	}
	if attr := block.Body.Attributes[name]; attr == nil || l.eval(s.ctx, attr.Expr).IsNull() {
		l.lacks(block, name)
	}
	return false
}

// openVhost declares a vhost or adds to it, then declares what its block holds.
func (l *loader) openVhost(s scope, block *hclsyntax.Block, v *topology.Vhost) {
	if first := l.Config.Objects.Get(v.ID()); first != nil {
		for _, f := range topology.KindVhost.Info().Fields {
			if a, b := f.Get(first), f.Get(v); a != nil && b != nil && !topology.Equal(a, b) {
				l.errorf(topology.Duplicate, block.Body.Attributes[f.Name].NameRange, "Another block gives the vhost %q the %s %s.", v.Name, f.Name, topology.Format(a)).
					Fix("Set it in one place.")
			}
		}
		v, _ = topology.Resolve(v, first).(*topology.Vhost)
	}
	l.Config.Objects.Put(v)
	l.origins = append(l.origins, origin{v, block})

	s.vhost = v.Name
	l.rules(s, block)
	for _, nested := range block.Body.Blocks {
		if nested.Type == "expect" {
			l.expectations(s, nested)
		} else if slices.Contains(Schemas[block.Type].Blocks, nested.Type) {
			l.objects(s, topology.Kind(nested.Type).Info(), nested)
		}
	}
}

func (l *loader) expectations(s scope, block *hclsyntax.Block) {
	if !l.checkBlock(block, 1) {
		return
	}
	for s := range l.expand(s, block) {
		e := topology.Expectation{Exchange: topology.ExchangeID(s.vhost, ""), Place: place(block.DefRange())}
		e.Name, _ = l.name(s, block)
		l.attribute(s, block, "routing_key", &e.Message.Key)
		l.attribute(s, block, "headers", &e.Message.Headers)
		l.requireValue(s, block, "exchange", &e.Exchange.Name)
		l.requireValue(s, block, "queues", &e.Queues)
		if strings.EqualFold(e.Exchange.Name, "amq.default") {
			e.Exchange.Name = ""
		}
		l.Config.Expectations = append(l.Config.Expectations, e)
	}
}
