package topology

import (
	"strconv"
	"strings"
)

// KindTopicPermission is the kind of TopicPermission.
const KindTopicPermission Kind = "topic_permission"

var topicPermissionKind = KindInfo{
	Kind: KindTopicPermission, Default: &TopicPermission{}, Section: "topic_permissions", Writer: Administrator,
}

// TopicPermission narrows the routing keys that a user may use on an exchange.
type TopicPermission struct {
	Vhost string `json:"vhost"`
	// Name is the user.
	Name     string `json:"user"`
	Exchange string `json:"exchange" attr:"exchange,required,identity"`
	Write    string `json:"write" attr:"write,required"`
	Read     string `json:"read" attr:"read,required"`
}

// ID implements Object.
func (p *TopicPermission) ID() ID {
	return ID{Kind: KindTopicPermission, Vhost: p.Vhost, Name: p.Name, Key: "on " + strconv.Quote(p.Exchange)}
}

// Refs implements Object. The exchange need not exist.
func (p *TopicPermission) Refs() []Ref { return []Ref{{To: UserID(p.Name), Relation: BelongsTo}} }

// system is true of an entry for the default exchange. It restricts nothing,
// and the API cannot delete it without all the user's other entries.
func (p *TopicPermission) system() bool { return p.Exchange == "" }

// Check implements Object.
func (p *TopicPermission) Check(c *Checker) {
	c.name()
	if p.Exchange == "" || p.Exchange == "." || p.Exchange == ".." {
		c.Invalid("exchange", "The management API cannot address a topic permission on %q.", p.Exchange).Fix("Name a topic exchange.")
	}
	c.pattern("write", p.Write)
	c.pattern("read", p.Read)
}

// MayBind reports whether the user may bind with a routing key.
func (p *TopicPermission) MayBind(key string) bool {
	return grants(strings.NewReplacer("{username}", p.Name, "{vhost}", p.Vhost).Replace(p.Read), key)
}
