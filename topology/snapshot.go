package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Answers of a broker that callers act on.
var (
	// ErrNotFound says that an object, or one that it needs, does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict says that the object's present state forbids the request: it
	// differs, is not empty, is in use or is exclusive.
	ErrConflict = errors.New("conflict")
	// ErrDenied says that the user's rights or the vhost's limits forbid it.
	ErrDenied = errors.New("denied")
)

// Snapshot is the actual topology: what was read from a broker.
type Snapshot struct {
	Objects *Set
	// Broker is nil if the snapshot comes from a file.
	Broker *Broker
	// Unreadable kinds are those that the user's tags do not reveal.
	Unreadable map[Kind]bool
	// Activity is by vhost. It is costly, so it is read only where a plan asks.
	Activity map[string]*Activity
}

// Broker is what a broker says about itself and about the user.
type Broker struct {
	Version     Version
	ClusterName string
	// Nodes are the names of the cluster's members.
	Nodes []string
	// ExchangeTypes are the usable ones, those of plugins included.
	ExchangeTypes []string
	// DefaultQueueType applies in vhosts that have none.
	DefaultQueueType string
	// Denied lists deprecated features that are switched off.
	Denied []string
	// Plugins lists the enabled plugins. It is nil if they are unknown.
	Plugins []string
	User    string
	Role    Role
	// Token says that the user's rights come from an OAuth 2 token.
	Token bool
}

// IsCluster reports whether a name is that of the broker's cluster. One that was
// never given a name goes by that of whichever node answers.
func (b *Broker) IsCluster(name string) bool {
	_, machine, _ := strings.Cut(b.ClusterName, "@")
	ofMember := func(name string) bool {
		return slices.ContainsFunc(b.Nodes, func(node string) bool {
			// The name has the machine's own idea of its host name, long or short.
			node = strings.Replace(node+".", "@localhost.", "@"+machine+".", 1)
			return strings.Contains(name, "@") && (strings.HasPrefix(name+".", node) || strings.HasPrefix(node, name+"."))
		})
	}
	return name == b.ClusterName || len(b.Nodes) > 1 && ofMember(name) && ofMember(b.ClusterName)
}

// Role is a set of rights that user tags give.
type Role int

// The rights. An administrator has them all.
const (
	Management Role = 1 << iota
	Monitoring
	Policymaker
	Administrator
)

var roleTags = map[Role]string{
	Management: "management", Monitoring: "monitoring", Policymaker: "policymaker", Administrator: "administrator",
}

// RoleOf returns the rights that tags give.
func RoleOf(tags []string) Role {
	var role Role
	for right, tag := range roleTags {
		if slices.Contains(tags, tag) {
			role |= right | Management
		}
	}
	if role.Has(Administrator) {
		role |= Monitoring | Policymaker
	}
	return role
}

// Has reports whether the role includes a right.
func (r Role) Has(right Role) bool { return r&right == right }

// Tag returns the tag that gives a single right.
func (r Role) Tag() string { return roleTags[r] }

// Version is a RabbitMQ version.
type Version [3]int

// ParseVersion reads as much of "4.2.5+build" as is numeric.
func ParseVersion(text string) Version {
	var v Version
	_, _ = fmt.Sscanf(text, "%d.%d.%d", &v[0], &v[1], &v[2])
	return v
}

// Before reports whether v is older than other.
func (v Version) Before(other Version) bool { return slices.Compare(v[:], other[:]) < 0 }

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

// Series returns the version without a zero patch number.
func (v Version) Series() string { return strings.TrimSuffix(v.String(), ".0") }

// assumedVersion stands in where there is no broker to ask.
var assumedVersion = Version{4, 2}

// Version returns that of the broker behind the snapshot.
func (s *Snapshot) Version() Version {
	if s.Broker == nil {
		return assumedVersion
	}
	return s.Broker.Version
}

// Activity is what is going on in a vhost. Its zero value knows nothing.
type Activity struct {
	Queues map[string]Usage
	// Clients counts the connections, other than this run's own.
	Clients Amount
	// DefaultExchange counts the messages published through that exchange.
	DefaultExchange Amount
	// Passing says that the default exchange is carrying messages now, perhaps
	// from clients that connect for each one.
	Passing bool
	// Young says that a client has connected too lately for the counts to show it.
	Young bool
	// Statistics says that missing counts will appear within seconds.
	Statistics bool
}

// Usage is what one queue holds and serves.
type Usage struct {
	// Messages includes the unacknowledged ones. It is live for a classic
	// queue; every other count lags by some seconds.
	Messages  Amount
	Bytes     Amount
	Consumers Amount
	// Published counts the messages that have ever arrived.
	Published Amount
}

// Amount is a count that may be unknown. Unknown is never zero.
type Amount struct {
	N     int64
	Known bool
}

// Exactly returns a known amount.
func Exactly(n int64) Amount { return Amount{n, true} }

// None reports whether the amount is known to be zero.
func (a Amount) None() bool { return a.AtMost(0) }

// AtMost reports whether the amount is known not to exceed limit.
func (a Amount) AtMost(limit int64) bool { return a.Known && a.N <= limit }

// Of writes the amount with its noun.
func (a Amount) Of(noun string) string {
	if !a.Known {
		return "an unknown number of " + noun + "s"
	}
	return Count(a.N, noun)
}

// DefaultQueueType returns the type that an untyped queue gets in a vhost. The
// vhost and the broker may be nil.
func DefaultQueueType(v *Vhost, b *Broker) string {
	switch {
	case v != nil && v.DefaultQueueType != nil:
		return *v.DefaultQueueType
	case b != nil:
		return cmp.Or(b.DefaultQueueType, Classic)
	}
	return Classic
}
