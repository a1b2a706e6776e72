package topology

import (
	"slices"
	"strings"
)

// maxName is the longest string that AMQP 0-9-1 can carry as a name or a key.
const maxName = 255

// Checker collects the findings about one object.
type Checker struct {
	// Objects is the topology that the object is part of.
	Objects *Set
	// Broker is nil when the check is offline.
	Broker *Broker

	id       ID
	findings Findings
}

// Run checks an object and returns the findings.
func (c Checker) Run(id ID, o Object) Findings {
	c.id = id
	o.Check(&c)
	return c.findings
}

// Report adds a finding about an attribute.
func (c *Checker) Report(code Code, field, format string, args ...any) *Finding {
	return c.findings.Add(code, c.id, format, args...).At(field)
}

// Invalid reports a value that no broker takes.
func (c *Checker) Invalid(field, format string, args ...any) *Finding {
	return c.Report(Invalid, field, format, args...)
}

// since reports a feature that is newer than the broker.
func (c *Checker) since(v Version, field, feature string) {
	if c.Broker != nil && c.Broker.Version.Before(v) {
		c.Report(Unsupported, field, "%s needs RabbitMQ %s, and the broker runs %s.", feature, v.Series(), c.Broker.Version).
			Fix("Remove it, or upgrade the broker.")
	}
}

// plugin reports a plugin that the broker is known to lack.
func (c *Checker) plugin(field string, anyOf ...string) {
	if c.Broker == nil || c.Broker.Plugins == nil {
		return
	}
	if !slices.ContainsFunc(anyOf, func(p string) bool { return slices.Contains(c.Broker.Plugins, p) }) {
		c.Report(Unsupported, field, "The broker does not have the plugin %s enabled.", anyOf[0]).
			Fix("Run rabbitmq-plugins enable %s on every node.", anyOf[0])
	}
}

// name checks that the management API can address the object.
func (c *Checker) name() {
	switch name := c.id.Name; {
	case name == "":
		c.Invalid("name", "A name cannot be empty.").Fix("Give the %s a name.", c.id.Kind)
	case name == "." || name == "..":
		c.Invalid("name", "The management API cannot address the name %q.", name).Fix("Choose another name.")
	case strings.ContainsAny(name, "\r\n"):
		c.Invalid("name", "The broker strips line breaks from names, so this would address another object.").
			Fix("Remove the line break.")
	case strings.HasPrefix(name, TempPrefix):
		c.Invalid("name", "Names that start with %q are reserved for rmqtf's temporary objects.", TempPrefix).
			Fix("Choose another name.")
	}
}

// resourceName checks the name of a queue or exchange.
func (c *Checker) resourceName() {
	c.name()
	c.short("name", "name", c.id.Name)
	if strings.HasPrefix(c.id.Name, "amq.") {
		c.Invalid("name", `Names that start with "amq." are reserved by the broker.`).
			Fix("Choose another name. The built-in exchanges can be used without being declared.")
	}
}

func (c *Checker) short(field, what, text string) {
	if len(text) > maxName {
		c.Invalid(field, "The %s is %d bytes long, and AMQP carries at most %d.", what, len(text), maxName).
			Fix("Shorten it.")
	}
}

func (c *Checker) oneOf(field, value string, choices ...string) {
	if !slices.Contains(choices, value) {
		c.Invalid(field, "%q is not a valid %s.%s", value, field, DidYouMean(value, choices)).Fix("Use %s.", oneOf(choices))
	}
}

func (c *Checker) pattern(field, text string) {
	if _, err := CompilePattern(text); err != nil {
		c.Invalid(field, "%q is not a regular expression: %v.", text, err).
			Fix(`Patterns are PCRE, not globs: write ".*" for anything.`)
	}
}

// limits checks the limits of a vhost or user.
func (c *Checker) limits(limits Table, known ...string) {
	for _, key := range limits.Keys() {
		if !slices.Contains(known, key) {
			c.Invalid("limits", "%q is not a limit of a %s.%s", key, c.id.Kind, DidYouMean(key, known)).Fix("Use %s.", oneOf(known))
		} else if _, ok := limits.Int(key); !ok {
			c.Invalid("limits", "The limit %s is %s, which is not a whole number.", key, Format(limits[key])).
				Fix("Write a number without quotes; -1 means no limit.")
		}
	}
}

// Validate checks each declared object and its references, without a broker.
func Validate(cfg *Config) Findings {
	var findings Findings
	checker := Checker{Objects: cfg.Objects}
	names := nameIndex{set: cfg.Objects}
	for id, o := range cfg.Objects.All() {
		if _, unchecked := cfg.Unchecked[id]; unchecked {
			continue
		}
		if cfg.External[id] {
			c := Checker{id: id}
			c.name()
			findings = append(findings, c.findings...)
			continue
		}
		findings = append(findings, checker.Run(id, o)...)
		for _, ref := range o.Refs() {
			if ref.To.Kind != KindExchange || ref.To.Name == "" || Builtin(ref.To) || cfg.Objects.Has(ref.To) {
				continue
			}
			code := Undeclared
			if ref.Relation == Uses {
				code = MissingExchange
			}
			findings.Add(code, id, "The exchange %q is not declared in this vhost.%s", ref.To.Name, names.suggest(ref.To)).
				At(ref.Field).Fix("Declare it, with external = true if someone else owns it.")
		}
	}
	return append(findings, checkMoves(cfg)...)
}

// nameIndex suggests declared names, with a bounded effort.
type nameIndex struct {
	set   *Set
	names map[ID][]string
	asked int
}

func (n *nameIndex) suggest(missing ID) string {
	const enough = 50
	if n.asked++; n.asked > enough {
		return ""
	}
	if n.names == nil {
		n.names = map[ID][]string{}
		for id := range n.set.All() {
			group := ID{Kind: id.Kind, Vhost: id.Vhost}
			n.names[group] = append(n.names[group], id.Name)
		}
	}
	return DidYouMean(missing.Name, n.names[ID{Kind: missing.Kind, Vhost: missing.Vhost}])
}
