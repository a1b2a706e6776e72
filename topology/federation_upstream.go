package topology

import "strings"

// KindFederationUpstream is the kind of FederationUpstream.
const KindFederationUpstream Kind = "federation_upstream"

var federationUpstreamKind = KindInfo{
	Kind: KindFederationUpstream, Default: &FederationUpstream{}, Section: "parameters", Component: "federation-upstream",
	Writer: Policymaker,
}

var (
	federationPlugins = []string{"rabbitmq_federation", "rabbitmq_exchange_federation", "rabbitmq_queue_federation"}
	upstreamKeys      = strings.Fields(`
		uri exchange queue consumer-tag prefetch-count reconnect-delay max-hops expires message-ttl trust-user-id
		ack-mode resource-cleanup-mode queue-type ha-policy bind-nowait channel-use-mode`)
)

// FederationUpstream is a broker that federated queues and exchanges draw from.
type FederationUpstream struct {
	Meta
	Definition Table `json:"value" attr:"definition,required"`
}

// ID implements Object.
func (u *FederationUpstream) ID() ID { return u.id(KindFederationUpstream) }

// Refs implements Object.
func (u *FederationUpstream) Refs() []Ref { return nil }

// Check implements Object.
func (u *FederationUpstream) Check(c *Checker) {
	c.name()
	c.plugin("definition", federationPlugins...)
	checkKeys(c, u.Definition, upstreamKeys)
	checkURIs(c, u.Definition, "uri")
	if mode := u.Definition["ack-mode"]; mode != nil {
		ackMode.check(c, "definition", "ack-mode", mode)
	}
	for _, key := range []string{"prefetch-count", "reconnect-delay", "max-hops", Expires, MessageTTL} {
		if value := u.Definition[key]; value != nil {
			(&Argument{Unit: Number}).check(c, "definition", key, value)
		}
	}
	if u.Definition["queue-type"] != nil {
		c.since(Version{3, 13}, "definition", "queue-type")
	}
}
