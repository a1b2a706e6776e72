package topology

import (
	"cmp"
	"slices"
)

// KindQueue is the kind of Queue.
const KindQueue Kind = "queue"

// The types of queue.
const (
	Classic = "classic"
	Quorum  = "quorum"
	Stream  = "stream"
)

// QueueTypeArgument is how a declaration selects the type.
const QueueTypeArgument = "x-queue-type"

const tenYears = 315_360_000_000

var (
	queueTypes      = []string{Classic, Quorum, Stream}
	classicOnly     = []string{Classic}
	quorumOnly      = []string{Quorum}
	streamOnly      = []string{Stream}
	classicOrQuorum = []string{Classic, Quorum}
)

var queueKind = KindInfo{
	Kind: KindQueue, Default: &Queue{Durable: true}, Section: "queues", Writer: Management, Immutable: true, MayBeExternal: true,
	Arguments: []Argument{
		{Key: "x-message-ttl", Unit: Duration, Max: tenYears, Types: classicOrQuorum},
		{Key: "x-expires", Unit: Duration, Min: 1, Max: tenYears, Types: classicOrQuorum},
		{Key: "x-max-length", Unit: Number, Types: classicOrQuorum},
		{Key: "x-max-length-bytes", Unit: Size},
		{Key: "x-overflow", Choices: []string{DropHead, RejectPublish, rejectPublishDLX}, Types: classicOrQuorum},
		{Key: "x-dead-letter-exchange", Types: classicOrQuorum},
		{Key: "x-dead-letter-routing-key", Types: classicOrQuorum},
		{Key: "x-dead-letter-strategy", Choices: []string{"at-most-once", atLeastOnce}, Types: quorumOnly},
		{Key: "x-single-active-consumer", Unit: Flag, Types: classicOrQuorum},
		{Key: "x-max-priority", Unit: Number, Max: 255, Types: classicOnly},
		{Key: "x-queue-mode", Choices: []string{"default", "lazy"}, Types: classicOnly},
		{Key: "x-queue-version", Unit: Number, Min: 1, Max: 2, Types: classicOnly},
		{Key: "x-queue-master-locator", Choices: []string{"min-masters", "client-local", "random", "balanced"}, Types: classicOnly},
		{Key: "x-queue-leader-locator", Choices: []string{"client-local", "balanced", "random", "least-leaders"}},
		{Key: "x-delivery-limit", Unit: Number, Min: -1, Types: quorumOnly},
		{Key: "x-quorum-initial-group-size", Unit: Number, Min: 1, Types: quorumOnly},
		{Key: "x-quorum-target-group-size", Unit: Number, Min: 1},
		{Key: "x-max-in-memory-length", Unit: Number, Types: quorumOnly},
		{Key: "x-max-in-memory-bytes", Unit: Size, Types: quorumOnly},
		{Key: "x-consumer-timeout", Unit: Duration},
		{Key: "x-consumer-disconnected-timeout", Unit: Duration, Types: quorumOnly, Since: Version{4, 3}},
		{Key: "x-delayed-retry-type", Types: quorumOnly, Since: Version{4, 3}},
		{Key: "x-delayed-retry-min", Unit: Duration, Types: quorumOnly, Since: Version{4, 3}},
		{Key: "x-delayed-retry-max", Unit: Duration, Types: quorumOnly, Since: Version{4, 3}},
		{Key: "x-max-age", Unit: Age, Types: streamOnly},
		{Key: "x-stream-max-segment-size-bytes", Unit: Size, Max: 3_000_000_000, Types: streamOnly},
		{Key: "x-stream-filter-size-bytes", Unit: Size, Min: 16, Max: 255, Since: Version{3, 13}},
		{Key: "x-initial-cluster-size", Unit: Number, Min: 1, Types: streamOnly},
	},
}

// Queue is a queue or a stream.
type Queue struct {
	Meta
	// Type is empty if the files leave it to the broker.
	Type       string `json:"type" attr:"type,keep"`
	Durable    bool   `json:"durable" attr:"durable"`
	AutoDelete bool   `json:"auto_delete" attr:"auto_delete"`
	// Arguments never holds QueueTypeArgument.
	Arguments Table  `json:"arguments" attr:"arguments"`
	MovedFrom string `json:"-" attr:"moved_from,local"`

	// Exclusive queues belong to one connection.
	Exclusive bool `json:"exclusive,omitempty"`
}

// ID implements Object.
func (q *Queue) ID() ID { return q.id(KindQueue) }

// Refs implements Object.
func (q *Queue) Refs() []Ref {
	return usesExchange(q.Vhost, q.Arguments, "x-dead-letter-exchange", "dead_letter_exchange")
}

// Declaration returns the arguments that declare the queue, secrets revealed.
func (q *Queue) Declaration() Table {
	arguments := q.Arguments.Reveal()
	if q.Type != "" {
		arguments[QueueTypeArgument] = q.Type
	}
	return arguments
}

// Typed returns the queue with the type that it gets when created under the
// given default.
func (q *Queue) Typed(vhostDefault string) *Queue {
	if q.Type != "" {
		return q
	}
	typed := Clone(q)
	typed.Type = vhostDefault
	if !q.Durable || q.AutoDelete {
		typed.Type = Classic
	}
	return typed
}

func (q *Queue) system() bool {
	return q.Exclusive || reserved(q.Name) || q.Arguments[internalPurpose] != nil ||
		q.Type != "" && !slices.Contains(queueTypes, q.Type)
}

// normalize leaves a type argument that contradicts Type for Check to report.
func (q *Queue) normalize() {
	if t, ok := q.Arguments.Text(QueueTypeArgument); ok && (q.Type == "" || q.Type == t || t == "undefined") {
		delete(q.Arguments, QueueTypeArgument)
		if t != "undefined" {
			q.Type = t
		}
	}
}

// Check implements Object.
func (q *Queue) Check(c *Checker) {
	c.resourceName()
	if t := q.Arguments[QueueTypeArgument]; t != nil {
		c.Invalid("arguments", "The argument %s is %s, which does not agree with type.", QueueTypeArgument, Format(t)).
			Fix("Use the attribute type alone.")
	}
	checkArguments(c, &queueKind, q.Arguments)
	if q.Arguments["x-dead-letter-routing-key"] != nil && q.Arguments["x-dead-letter-exchange"] == nil {
		c.Invalid("dead_letter_routing_key", "The broker takes dead_letter_routing_key only beside dead_letter_exchange; one from a policy does not count.").
			Fix("Set dead_letter_exchange here, or move both to a policy.")
	}

	types := queueTypes
	if v := Find[*Vhost](c.Objects, VhostID(q.Vhost)); q.Type != "" || c.Broker != nil || v != nil && v.DefaultQueueType != nil {
		typed := q.Typed(DefaultQueueType(v, c.Broker))
		if !slices.Contains(queueTypes, typed.Type) {
			if q.Type != "" {
				c.oneOf("type", q.Type, queueTypes...)
			}
			return
		}
		types = []string{typed.Type}
		typed.checkForType(c)
	} else if !q.Durable || q.AutoDelete {
		types = classicOnly
	}
	q.checkArgumentTypes(c, types)
	if !q.Durable {
		c.feature("durable", "transient_nonexcl_queues", "a queue that is not durable", "Make it durable, with expires if it should go away.")
	}
	if q.Arguments["x-queue-master-locator"] != nil {
		c.feature("queue_master_locator", "queue_master_locator", "queue_master_locator", "Use queue_leader_locator.")
	}
	if q.Arguments["x-queue-mode"] != nil {
		c.Report(Deprecated, "queue_mode", "RabbitMQ ignores queue_mode from 3.12 on.").
			Fix("Leave it out of new queues; removing it from a live one is a replacement.")
	}
}

// checkArgumentTypes reports arguments that none of the possible types takes.
func (q *Queue) checkArgumentTypes(c *Checker, types []string) {
	for _, key := range q.Arguments.Keys() {
		a := queueKind.Argument(key)
		if a == nil || a.Types == nil {
			continue
		}
		left := slices.DeleteFunc(slices.Clone(types), func(t string) bool { return !a.takenBy(t) })
		if len(left) > 0 {
			types = left
			continue
		}
		c.Invalid(a.Attribute(), "A queue of type %s does not take %s.", oneOf(types), a.Attribute()).
			Fix("Remove it, or set type = %s.", oneOf(a.Types))
	}
}

func (q *Queue) checkForType(c *Checker) {
	if q.Type == Classic {
		if q.Arguments["x-queue-leader-locator"] != nil {
			c.since(Version{4}, "queue_leader_locator", "queue_leader_locator on a classic queue")
		}
		return
	}
	if !q.Durable {
		c.Invalid("durable", "A %s queue must be durable.", q.Type).Fix(`Remove durable, or set type = "classic".`)
	}
	if q.AutoDelete {
		c.Invalid("auto_delete", "A %s queue cannot be auto-delete.", q.Type).Fix(`Remove auto_delete, or set type = "classic".`)
	}
	if q.Type != Quorum {
		return
	}
	if q.Arguments["x-overflow"] == rejectPublishDLX {
		c.Invalid("overflow", "A quorum queue accepts %q but then drops its oldest messages.", rejectPublishDLX).
			Fix("Use %q.", RejectPublish)
	}
	if limit, _ := q.Arguments.Int("x-delivery-limit"); limit < 0 {
		// Older brokers take it, and drop a message at its first redelivery.
		c.since(Version{4}, "delivery_limit", "A negative delivery_limit")
	}
}

// feature reports the use of something that RabbitMQ 4.3 denies by default.
func (c *Checker) feature(field, name, what, remedy string) {
	if c.Broker != nil && slices.Contains(c.Broker.Denied, name) {
		c.Report(Unsupported, field, "The broker denies the deprecated feature %s, so it refuses %s.", name, what).Fix("%s", remedy)
		return
	}
	c.Report(Deprecated, field, "From 4.3 on, RabbitMQ refuses %s by default.", what).Fix("%s", remedy)
}

// checkMoves reports a moved_from whose old queue is still wanted.
func checkMoves(cfg *Config) Findings {
	var findings Findings
	claimed := map[ID]string{}
	for q := range Each[*Queue](cfg.Objects) {
		if q.MovedFrom == "" {
			continue
		}
		old := QueueID(q.Vhost, q.MovedFrom)
		switch {
		case reserved(old.Name):
			findings.Add(Invalid, q.ID(), "The name %q is reserved, so that queue cannot be moved.", old.Name).
				At("moved_from").Fix("Remove moved_from.")
		case cfg.Objects.Has(old):
			findings.Add(Invalid, q.ID(), "The queue %q is still declared, and a move would delete it.", old.Name).
				At("moved_from").Fix("Remove its block, or remove moved_from.")
		case claimed[old] != "":
			findings.Add(Duplicate, q.ID(), "The queue %q is also moved to %q.", old.Name, claimed[old]).
				At("moved_from").Fix("Move it to one queue only.")
		}
		claimed[old] = cmp.Or(claimed[old], q.Name)
	}
	return findings
}

// SetQueueTypes gives the untyped queues of a set their vhost's default type.
func SetQueueTypes(s *Set) {
	for q := range Each[*Queue](s) {
		if q.Type == "" {
			s.Put(q.Typed(DefaultQueueType(Find[*Vhost](s, VhostID(q.Vhost)), nil)))
		}
	}
}
