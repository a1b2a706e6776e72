package topology

import (
	"slices"
	"strconv"
	"strings"
)

// KindBinding is the kind of Binding.
const KindBinding Kind = "binding"

var bindingKind = KindInfo{Kind: KindBinding, Default: &Binding{}, Section: "bindings", Writer: Management}

// Binding routes from an exchange to a queue or another exchange.
type Binding struct {
	Vhost string `json:"vhost"`
	// Name is the source exchange.
	Name            string `json:"source"`
	DestinationKind Kind   `json:"destination_type"`
	Destination     string `json:"destination"`
	RoutingKey      string `json:"routing_key"`
	Arguments       Table  `json:"arguments" attr:"arguments,identity"`

	// Handle is what the broker deletes the binding by.
	Handle string `json:"properties_key,omitempty"`
	// Twins are the handles of bindings that list identically, because AMQP
	// clients gave their integers another width.
	Twins []string `json:"-"`
}

// Bind returns a binding with no key and no arguments.
func Bind(source, destination ID) *Binding {
	return &Binding{Vhost: source.Vhost, Name: source.Name, DestinationKind: destination.Kind, Destination: destination.Name}
}

// From returns the source.
func (b *Binding) From() ID { return ExchangeID(b.Vhost, b.Name) }

// To returns the destination.
func (b *Binding) To() ID { return ID{Kind: b.DestinationKind, Vhost: b.Vhost, Name: b.Destination} }

// Between returns a binding with the same key and arguments and other ends.
func (b *Binding) Between(source, destination ID) *Binding {
	c := Bind(source, destination)
	c.RoutingKey, c.Arguments = b.RoutingKey, b.Arguments
	return c
}

// ID implements Object.
func (b *Binding) ID() ID {
	key := make([]byte, 0, 128)
	key = append(append(key, "to "...), b.DestinationKind...)
	key = strconv.AppendQuote(append(key, ' '), b.Destination)
	if b.RoutingKey != "" {
		key = strconv.AppendQuote(append(key, " on "...), b.RoutingKey)
	}
	if len(b.Arguments) > 0 {
		key = append(append(key, " with "...), Format(b.Arguments)...)
		if len(Secrets(b.Arguments)) > 0 {
			key = append(append(key, 0), Format(b.Arguments.Reveal())...)
		}
	}
	return ID{Kind: KindBinding, Vhost: b.Vhost, Name: b.Name, Key: string(key)}
}

// Refs implements Object.
func (b *Binding) Refs() []Ref {
	return []Ref{{To: b.From(), Relation: Requires, Field: "source"}, {To: b.To(), Relation: BelongsTo}}
}

// system is true of the binding that the broker lists for every queue.
func (b *Binding) system() bool { return b.Name == "" }

// Check implements Object.
func (b *Binding) Check(c *Checker) {
	if b.Name == "" || b.Name == "amq.default" {
		c.Invalid("source", "The default exchange takes no bindings.").
			Fix("Remove the binding: that exchange reaches every queue by its name.")
	}
	c.short("routing_keys", "routing key", b.RoutingKey)
	if len(b.Arguments) > 0 && strings.Contains(b.RoutingKey, "~") && !strings.HasSuffix(b.RoutingKey, "~") {
		c.Invalid("routing_keys", `A key with "~" inside it, on a binding with arguments, makes the broker fail every listing of bindings from then on.`).
			Fix(`Remove the "~" or the arguments.`)
	}

	sourceType := builtinTypes[b.Name]
	if source := Find[*Exchange](c.Objects, b.From()); source != nil {
		sourceType = source.Type
	}
	switch sourceType {
	case Direct:
		if words := strings.Split(b.RoutingKey, "."); slices.Contains(words, "*") || slices.Contains(words, "#") {
			c.Report(WildcardOnDirect, "routing_keys", "A direct exchange compares %q literally; wildcards mean nothing to it.", b.RoutingKey).
				Fix("List the exact keys, or make %q a topic exchange.", b.Name)
		}
	case Topic:
		if c.Broker != nil && !c.Broker.Version.Before(Version{4, 3, 5}) && strings.Count("."+strings.ReplaceAll(b.RoutingKey, ".", "..")+".", ".#.") > 2 {
			c.Report(Unsupported, "routing_keys", `From 4.3.5 on, RabbitMQ refuses a key with more than two "#" words.`).Fix("Simplify the key.")
		}
	case Fanout, Headers:
		if b.RoutingKey != "" {
			c.Report(KeyIgnored, "routing_keys", "A %s exchange ignores the routing key %q.", sourceType, b.RoutingKey).
				Fix("Remove routing_keys, or make %q a direct or topic exchange.", b.Name)
		}
		if mode := b.Arguments["x-match"]; mode != nil && sourceType == Headers {
			matchMode.check(c, "arguments", "x-match", mode)
		}
	case "x-consistent-hash":
		if weight, err := strconv.Atoi(b.RoutingKey); err != nil || weight < 1 {
			c.Invalid("routing_keys", "A consistent-hash exchange takes a weight as its key, not %q.", b.RoutingKey).
				Fix(`Write a positive whole number, such as routing_keys = ["1"].`)
		}
	case LocalRandom:
		if b.RoutingKey != "" || b.DestinationKind != KindQueue {
			c.Invalid("routing_keys", "A local-random exchange binds only queues, and without a key.").Fix("Bind a queue, without routing_keys.")
		}
	}
}

// LocalRandom is the type of exchange that cannot be bound to another exchange.
const LocalRandom = "x-local-random"

var matchMode = Argument{Choices: []string{"all", "any", "all-with-x", "any-with-x"}}
