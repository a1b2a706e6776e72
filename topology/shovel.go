package topology

import (
	"net/url"
	"slices"
	"strings"
)

// KindShovel is the kind of Shovel.
const KindShovel Kind = "shovel"

var shovelKind = KindInfo{Kind: KindShovel, Default: &Shovel{}, Section: "parameters", Component: "shovel", Writer: Policymaker}

var shovelKeys = strings.Fields(`
	ack-mode reconnect-delay internal internal_owner
	src-protocol src-uri src-queue src-queue-args src-exchange src-exchange-key src-address src-consumer-args
	src-consumer-name src-prefetch-count src-delete-after src-predeclared prefetch-count delete-after
	dest-protocol dest-uri dest-queue dest-queue-args dest-exchange dest-exchange-key dest-address dest-predeclared
	dest-add-forward-headers dest-add-timestamp-header dest-publish-properties dest-application-properties
	dest-message-annotations dest-properties add-forward-headers publish-properties`)

// Shovel is a dynamic shovel.
type Shovel struct {
	Meta
	Definition Table `json:"value" attr:"definition,required"`
}

// ID implements Object.
func (s *Shovel) ID() ID { return s.id(KindShovel) }

// Refs lists the ends that are on this broker. A shovel declares its queues
// again within seconds of their deletion.
func (s *Shovel) Refs() []Ref {
	var refs []Ref
	for _, end := range []string{"src", "dest"} {
		vhost, local := LocalVhost(s.Definition[end+"-uri"])
		for _, kind := range []Kind{KindQueue, KindExchange} {
			if name, _ := s.Definition.Text(end + "-" + string(kind)); local && name != "" {
				refs = append(refs, Ref{To: ID{Kind: kind, Vhost: vhost, Name: name}, Relation: Uses, Field: "definition"})
			}
		}
	}
	return refs
}

// Check implements Object.
func (s *Shovel) Check(c *Checker) {
	c.name()
	c.plugin("definition", "rabbitmq_shovel")
	checkKeys(c, s.Definition, shovelKeys)
	for _, end := range []string{"src", "dest"} {
		checkURIs(c, s.Definition, end+"-uri")
		if s.Definition[end+"-queue"] != nil && s.Definition[end+"-exchange"] != nil {
			c.Invalid("definition", "A shovel has either %[1]s-queue or %[1]s-exchange.", end).Fix("Remove one.")
		}
		if s.Definition[end+"-predeclared"] != nil {
			c.since(Version{3, 13, 7}, "definition", end+"-predeclared")
		}
	}
	if s.Definition["src-queue"] == nil && s.Definition["src-exchange"] == nil && s.Definition["src-address"] == nil {
		c.Invalid("definition", "The shovel has no source.").Fix("Set src-queue, src-exchange or src-address.")
	}
	if s.SelfDeleting() {
		c.Invalid("definition", "This shovel deletes itself when done, so every apply would run it again.").
			Fix("Remove src-delete-after. To move a queue's messages once, use moved_from.")
	}
	if mode := s.Definition["ack-mode"]; mode != nil {
		ackMode.check(c, "definition", "ack-mode", mode)
	}
}

// SelfDeleting reports whether the shovel removes its own parameter when done.
func (s *Shovel) SelfDeleting() bool {
	return slices.ContainsFunc([]string{"src-delete-after", "delete-after"}, func(key string) bool {
		return s.Definition[key] != nil && s.Definition[key] != "never"
	})
}

var ackMode = Argument{Choices: []string{"on-confirm", "on-publish", "no-ack"}}

// uris returns the text of a URI or of a list of them.
func uris(value any) []string {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	texts := make([]string, len(list))
	for i, item := range list {
		texts[i], _ = Reveal(item).(string)
	}
	return texts
}

// checkURIs never repeats a URI: what is malformed cannot be redacted.
func checkURIs(c *Checker, definition Table, key string) {
	if Empty(definition[key]) {
		c.Invalid("definition", "The key %s is required.", key).Fix(`Set it; "amqp://" is the default vhost of this broker.`)
		return
	}
	for _, text := range uris(definition[key]) {
		if u, err := url.Parse(text); err != nil || u.Scheme != "amqp" && u.Scheme != "amqps" {
			c.Invalid("definition", "The value of %s is not an AMQP URI.", key).
				Fix("Write amqp[s]://USER:PASSWORD@HOST:PORT/VHOST, and percent-encode each part.")
		}
	}
}

// LocalVhost returns the vhost that a URI without a host means on this broker.
func LocalVhost(value any) (string, bool) {
	for _, text := range uris(value) {
		if u, err := url.Parse(text); err == nil && u.Scheme != "" && u.Host == "" {
			if u.Path == "" {
				return "/", true
			}
			return u.Path[1:], true
		}
	}
	return "", false
}
