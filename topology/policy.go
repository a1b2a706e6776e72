package topology

import (
	"cmp"
	"slices"
	"strings"
)

// The kinds of Policy and OperatorPolicy.
const (
	KindPolicy         Kind = "policy"
	KindOperatorPolicy Kind = "operator_policy"
)

var (
	policyKind = KindInfo{
		Kind: KindPolicy, Default: &Policy{Rule{ApplyTo: "all"}}, Section: "policies", Writer: Policymaker,
	}
	operatorPolicyKind = KindInfo{
		Kind: KindOperatorPolicy, Default: &OperatorPolicy{Rule{ApplyTo: "all"}}, Section: "parameters", Component: "operator_policy",
		Writer: Administrator,
	}
)

// Rule is what policies and operator policies have in common.
type Rule struct {
	Meta
	Pattern    string `json:"pattern" attr:"pattern,required"`
	ApplyTo    string `json:"apply-to" attr:"apply_to"`
	Priority   int64  `json:"priority" attr:"priority"`
	Definition Table  `json:"definition" attr:"definition,required"`
}

// AnyPolicy is a Policy or an OperatorPolicy.
type AnyPolicy interface {
	Object
	Terms() *Rule
}

// Policy sets keys on the queues and exchanges that match it.
type Policy struct{ Rule }

// OperatorPolicy caps what policies and arguments may set on queues.
type OperatorPolicy struct{ Rule }

// ID implements Object.
func (p *Policy) ID() ID { return p.id(KindPolicy) }

// ID implements Object.
func (p *OperatorPolicy) ID() ID { return p.id(KindOperatorPolicy) }

// Terms implements AnyPolicy.
func (r *Rule) Terms() *Rule { return r }

// Refs implements Object.
func (r *Rule) Refs() []Ref {
	refs := slices.Concat(
		usesExchange(r.Vhost, r.Definition, DeadLetterExchange, "definition"),
		usesExchange(r.Vhost, r.Definition, AlternateExchange, "definition"))
	if name, ok := r.Definition.Text("federation-upstream"); ok {
		refs = append(refs, Ref{To: ID{Kind: KindFederationUpstream, Vhost: r.Vhost, Name: name}, Field: "definition"})
	}
	return refs
}

func (r *Rule) system() bool { return strings.HasPrefix(r.Name, TempPrefix) }

// Policy keys that rmqtf reasons about, and their values.
const (
	MessageTTL           = "message-ttl"
	Expires              = "expires"
	MaxLength            = "max-length"
	MaxLengthBytes       = "max-length-bytes"
	MaxAge               = "max-age"
	Overflow             = "overflow"
	DeliveryLimit        = "delivery-limit"
	DeadLetterExchange   = "dead-letter-exchange"
	DeadLetterRoutingKey = "dead-letter-routing-key"

	DropHead         = "drop-head"
	RejectPublish    = "reject-publish"
	rejectPublishDLX = "reject-publish-dlx"
	atLeastOnce      = "at-least-once"
)

var (
	// twinKeys stand for the queue argument x-KEY, and take the same values.
	twinKeys = []string{
		MessageTTL, Expires, MaxLength, MaxLengthBytes, Overflow, DeadLetterExchange, DeadLetterRoutingKey,
		"dead-letter-strategy", "queue-mode", "queue-version", "queue-master-locator", "queue-leader-locator",
		DeliveryLimit, "max-in-memory-length", "max-in-memory-bytes", "consumer-timeout", "consumer-disconnected-timeout",
		"delayed-retry-type", "delayed-retry-min", "delayed-retry-max", MaxAge, "stream-max-segment-size-bytes",
		"stream-filter-size-bytes", "initial-cluster-size",
	}
	mirrorKeys     = []string{"ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure", "ha-sync-batch-size"}
	federationKeys = []string{"federation-upstream", "federation-upstream-set", "federation-upstream-pattern"}
	// pluginKeys are those of the sharding and deduplication plugins.
	pluginKeys = []string{"shards-per-node", "routing-key", "x-message-deduplication", "x-cache-size", "x-cache-ttl", "x-cache-persistence"}

	policyKeys   = slices.Concat(twinKeys, mirrorKeys, federationKeys, pluginKeys, []string{AlternateExchange, "target-group-size"})
	operatorKeys = []string{
		MessageTTL, Expires, MaxLength, MaxLengthBytes, Overflow, DeliveryLimit, "max-in-memory-length", "max-in-memory-bytes",
		"queue-version", "queue-master-locator", "target-group-size", "ha-mode", "ha-params", "ha-sync-mode",
	}
	otherKeys = map[string]Argument{
		AlternateExchange:   {},
		"target-group-size": {Unit: Number, Min: 1, Since: Version{3, 13}},
		"consumer-timeout":  {Unit: Duration, Since: Version{3, 12}},
		"ha-mode":           {Choices: []string{"all", "exactly", "nodes"}},
		"ha-sync-mode":      {Choices: []string{"manual", "automatic"}},
	}
)

// PolicyTwin returns the policy key that does what an argument does.
func PolicyTwin(argument string) (string, bool) {
	key, prefixed := strings.CutPrefix(argument, "x-")
	return key, key == AlternateExchange && !prefixed || prefixed && slices.Contains(twinKeys, key)
}

// Check implements Object.
func (p *Policy) Check(c *Checker) {
	p.check(c, policyKeys, "all", "queues", "exchanges")
	if p.Federates() {
		c.plugin("definition", federationPlugins...)
	}
}

// Check implements Object.
func (p *OperatorPolicy) Check(c *Checker) {
	p.check(c, operatorKeys, "all", "queues")
	for _, key := range []string{Overflow, "queue-version", "ha-mode"} {
		if p.Definition[key] != nil {
			c.since(Version{3, 13}, "definition", key+" in an operator policy")
		}
	}
}

// Federates reports whether the rule makes its objects federated.
func (r *Rule) Federates() bool {
	return slices.ContainsFunc(federationKeys, func(key string) bool { return r.Definition[key] != nil })
}

func (r *Rule) check(c *Checker, known []string, targets ...string) {
	c.name()
	c.pattern("pattern", r.Pattern)
	c.oneOf("apply_to", r.ApplyTo, append(targets, "classic_queues", "quorum_queues", "streams")...)
	if _, typed := applyToType[r.ApplyTo]; typed {
		c.since(Version{3, 12}, "apply_to", "apply_to = "+Format(r.ApplyTo))
	}
	if len(r.Definition) == 0 {
		c.Invalid("definition", "The broker refuses an empty definition.").Fix("Set at least one key.")
	}
	checkKeys(c, r.Definition, known)
	for _, key := range r.Definition.Keys() {
		if a, ok := otherKeys[key]; ok {
			a.check(c, "definition", key, r.Definition[key])
		} else if slices.Contains(twinKeys, key) {
			queueKind.Argument("x-"+key).check(c, "definition", key, r.Definition[key])
		}
	}
	if limit, _ := r.Definition.Int(DeliveryLimit); limit < 0 {
		c.since(Version{4}, "definition", "A negative delivery-limit")
	}
	if r.Definition["queue-master-locator"] != nil {
		c.feature("definition", "queue_master_locator", "queue-master-locator", "Use queue-leader-locator.")
	}
	if r.Definition["queue-mode"] != nil {
		c.Report(Deprecated, "definition", "RabbitMQ ignores queue-mode from 3.12 on.").Fix("Remove the key.")
	}
	r.checkMirroring(c)
}

func (r *Rule) checkMirroring(c *Checker) {
	i := slices.IndexFunc(mirrorKeys, func(key string) bool { return r.Definition[key] != nil })
	if i < 0 {
		return
	}
	code := Deprecated
	if c.Broker != nil && !c.Broker.Version.Before(Version{4}) {
		code = Unsupported
	}
	c.Report(code, "definition", "RabbitMQ 4 has no classic queue mirroring, and refuses %s.", mirrorKeys[i]).
		Fix("Remove the ha-* keys, and use quorum queues where you need replicas.")
	mode, _ := r.Definition.Text("ha-mode")
	if hasParams := r.Definition["ha-params"] != nil; mode == "" && mirrorKeys[i] != "ha-sync-batch-size" || hasParams != (mode == "exactly" || mode == "nodes") {
		c.Invalid("definition", "The ha-* keys do not fit ha-mode, which is %s.", cmp.Or(mode, "absent")).
			Fix(`Set ha-mode, with ha-params for "exactly" and "nodes" only.`)
	}
}
