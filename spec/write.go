package spec

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"rmqtf/topology"
)

// Document is the HCL for one vhost, or for the top-level objects.
type Document struct {
	// Vhost is empty for the top-level objects.
	Vhost string
	Text  []byte
}

// Write returns HCL that declares the objects of a configuration, and the names
// of the sensitive variables that stand in it for secrets.
func Write(cfg *topology.Config) (documents []Document, variables []string) {
	w := &writer{cfg: cfg, inbound: map[topology.ID][]*topology.Binding{}, taken: map[string]bool{}}
	var scopes []string
	byScope := map[string][]topology.Object{}
	for _, o := range cfg.Objects.Sorted() {
		if b, ok := o.(*topology.Binding); ok {
			w.inbound[b.To()] = append(w.inbound[b.To()], b)
			continue
		}
		scope := o.ID().Scope()
		if byScope[scope] == nil {
			scopes = append(scopes, scope)
		}
		byScope[scope] = append(byScope[scope], o)
	}
	for _, scope := range scopes {
		first := len(w.variables)
		w.out.Reset()
		if objects := byScope[scope]; scope == "" {
			w.blocks(objects)
		} else {
			w.block(objects[0], objects[1:])
		}
		var text bytes.Buffer
		for _, name := range w.variables[first:] {
			fmt.Fprintf(&text, "variable %q {\ntype = string\nsensitive = true\n}\n\n", name)
		}
		text.Write(w.out.Bytes())
		documents = append(documents, Document{scope, hclwrite.Format(text.Bytes())})
	}
	return documents, w.variables
}

type writer struct {
	cfg       *topology.Config
	inbound   map[topology.ID][]*topology.Binding
	out       bytes.Buffer
	variables []string
	taken     map[string]bool
}

// gap writes an empty line, unless a block or the text has just begun.
func (w *writer) gap() {
	if w.out.Len() > 0 && !bytes.HasSuffix(w.out.Bytes(), []byte("{\n")) {
		w.out.WriteByte('\n')
	}
}

func (w *writer) blocks(objects []topology.Object) {
	for _, o := range objects {
		w.gap()
		w.block(o, nil)
	}
}

func (w *writer) block(o topology.Object, contents []topology.Object) {
	id := o.ID()
	fmt.Fprintf(&w.out, "%s %s {\n", id.Kind, topology.Quote(id.Name))
	opened := w.out.Len()
	switch {
	case topology.Builtin(id):
	case w.cfg.External[id]:
		w.out.WriteString("external = true\n")
	default:
		w.attributes(o)
	}
	w.blocks(contents)
	w.bindings(w.inbound[id])
	if w.out.Len() == opened {
		w.out.Truncate(opened - 1)
	}
	w.out.WriteString("}\n")
}

func (w *writer) attribute(o topology.Object, name string, value any) {
	fmt.Fprintf(&w.out, "%s = %s\n", name, w.value(o, name, value, len(name)))
}

func (w *writer) attributes(o topology.Object) {
	kind := o.ID().Kind.Info()
	for _, f := range kind.Fields {
		value := f.Get(o)
		if table, ok := value.(topology.Table); ok && f.Name == "arguments" {
			value = w.namedArguments(o, kind, table)
		}
		unset := topology.Equal(value, f.Get(kind.Default)) || f.Keep && (value == "" || value == false)
		if f.Required || !unset {
			w.attribute(o, f.Name, value)
		}
	}
}

// namedArguments writes the arguments that have attributes, and returns the rest.
func (w *writer) namedArguments(o topology.Object, kind *topology.KindInfo, arguments topology.Table) topology.Table {
	for i := range kind.Arguments {
		a := &kind.Arguments[i]
		value := arguments[a.Key]
		if parsed, err := a.Unit.Parse(value); value != nil && err == nil && topology.Equal(parsed, value) && topology.Secrets(value) == nil {
			w.attribute(o, a.Attribute(), a.Unit.Readable(value))
			arguments = arguments.Without(a.Key)
		}
	}
	return arguments
}

// bindings writes one block for the keys that share a source and arguments.
func (w *writer) bindings(bindings []*topology.Binding) {
	var groups []topology.ID
	members := map[topology.ID][]*topology.Binding{}
	for _, b := range bindings {
		keyless := *b
		keyless.RoutingKey = ""
		id := keyless.ID()
		if members[id] == nil {
			groups = append(groups, id)
		}
		members[id] = append(members[id], b)
	}
	for _, id := range groups {
		first := members[id][0]
		var keys []any
		for _, b := range members[id] {
			keys = append(keys, b.RoutingKey)
		}
		w.gap()
		w.out.WriteString("binding {\n")
		w.attribute(first, "source", first.Name)
		if len(keys) > 1 || keys[0] != "" {
			w.attribute(first, "routing_keys", keys)
		}
		w.attributes(first)
		w.out.WriteString("}\n")
	}
}

// value writes a list or map on one line if that stays short.
func (w *writer) value(o topology.Object, key string, value any, indent int) string {
	const width = 72
	var items []string
	var opener, closer, comma, pad string
	switch v := value.(type) {
	case string:
		return topology.Quote(v)
	case topology.Secret:
		return "var." + w.variable(o.ID(), key)
	case []any:
		opener, closer, comma = "[", "]", ","
		for _, item := range v {
			items = append(items, w.value(o, key, item, 0))
		}
	case topology.Table:
		opener, closer, pad = "{", "}", " "
		for _, k := range v.Keys() {
			items = append(items, tableKey(k)+" = "+w.value(o, k, v[k], len(k)))
		}
	default:
		return topology.Format(value)
	}
	line := strings.Join(items, ", ")
	switch {
	case items == nil:
		return opener + closer
	case indent+len(line) <= width && !strings.Contains(line, "\n"):
		return opener + pad + line + pad + closer
	}
	return opener + "\n" + strings.Join(items, comma+"\n") + comma + "\n" + closer
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// variable returns a new variable's name, made of what the secret belongs to.
func (w *writer) variable(id topology.ID, key string) string {
	base := strings.Trim(notInName.ReplaceAllString(strings.ToLower(string(id.Kind)+" "+id.Vhost+" "+id.Name+" "+key), "_"), "_")
	name := base
	for i := 2; w.taken[name]; i++ {
		name = base + "_" + strconv.Itoa(i)
	}
	w.taken[name], w.variables = true, append(w.variables, name)
	return name
}

func tableKey(key string) string {
	if hclsyntax.ValidIdentifier(key) && topology.FormatKey(key) == key && !slices.Contains([]string{"for", "null", "true", "false"}, key) {
		return key
	}
	return topology.Quote(key)
}
