package topology

import (
	"slices"
	"strings"
)

// KindExchange is the kind of Exchange.
const KindExchange Kind = "exchange"

// The types of exchange whose routing is known.
const (
	Direct  = "direct"
	Fanout  = "fanout"
	Topic   = "topic"
	Headers = "headers"
)

// AlternateExchange is both an argument and a policy key.
const AlternateExchange = "alternate-exchange"

// internalPurpose marks what federation creates on an upstream.
const internalPurpose = "x-internal-purpose"

var exchangeKind = KindInfo{
	Kind: KindExchange, Default: &Exchange{Durable: true}, Section: "exchanges", Writer: Management,
	Arguments: []Argument{{Key: AlternateExchange}}, Immutable: true, MayBeExternal: true,
}

var exchangeTypes = []string{Direct, Fanout, Topic, Headers}

// builtinTypes has the type of each exchange that every vhost has.
var builtinTypes = map[string]string{
	"amq.direct": Direct, "amq.fanout": Fanout, "amq.topic": Topic, "amq.headers": Headers, "amq.match": Headers,
	"amq.rabbitmq.trace": Topic,
}

// Builtin reports whether an ID names an exchange that the broker provides.
func Builtin(id ID) bool {
	return id.Kind == KindExchange && (builtinTypes[id.Name] != "" || strings.HasPrefix(id.Name, "amq.rabbitmq."))
}

// Exchange is an exchange.
type Exchange struct {
	Meta
	Type       string `json:"type" attr:"type,required"`
	Durable    bool   `json:"durable" attr:"durable"`
	AutoDelete bool   `json:"auto_delete" attr:"auto_delete"`
	Internal   bool   `json:"internal" attr:"internal"`
	Arguments  Table  `json:"arguments" attr:"arguments"`
}

// ID implements Object.
func (e *Exchange) ID() ID { return e.id(KindExchange) }

// Refs implements Object.
func (e *Exchange) Refs() []Ref {
	return usesExchange(e.Vhost, e.Arguments, AlternateExchange, "alternate_exchange")
}

// Plugin reports whether a plugin decides how the exchange routes.
func (e *Exchange) Plugin() bool { return !slices.Contains(exchangeTypes, e.Type) }

func (e *Exchange) system() bool {
	return e.Name == "" || reserved(e.Name) || e.Arguments[internalPurpose] != nil
}

// Check implements Object.
func (e *Exchange) Check(c *Checker) {
	c.resourceName()
	checkArguments(c, &exchangeKind, e.Arguments)
	switch {
	case !strings.HasPrefix(e.Type, "x-") && e.Plugin():
		c.Invalid("type", "%q is not a type of exchange.%s", e.Type, DidYouMean(e.Type, exchangeTypes)).
			Fix(`Use %s, or a plugin's type, which starts with "x-".`, oneOf(exchangeTypes))
	case e.Type == "x-federation-upstream":
		c.Invalid("type", "The type %q is internal to the federation plugin.", e.Type).Fix("Federate with a policy.")
	case c.Broker != nil && !slices.Contains(c.Broker.ExchangeTypes, e.Type):
		c.Report(Unsupported, "type", "The broker has no exchange type %q.%s", e.Type, DidYouMean(e.Type, c.Broker.ExchangeTypes)).
			Fix("Enable the plugin that provides it.")
	case e.Type == "x-delayed-message" && e.Arguments["x-delayed-type"] == nil:
		c.Invalid("arguments", "A delayed-message exchange needs the argument x-delayed-type.").
			Fix(`Add arguments = { x-delayed-type = "direct" }, or another type.`)
	}
}

func reserved(name string) bool {
	return strings.HasPrefix(name, "amq.") || strings.HasPrefix(name, TempPrefix)
}

// usesExchange returns the reference that a table makes by naming an exchange.
func usesExchange(vhost string, t Table, key, field string) []Ref {
	if name, _ := t.Text(key); name != "" {
		return []Ref{{To: ExchangeID(vhost, name), Relation: Uses, Field: field}}
	}
	return nil
}
