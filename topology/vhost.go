package topology

import "cmp"

// KindVhost is the kind of Vhost.
const KindVhost Kind = "vhost"

var vhostKind = KindInfo{
	Kind: KindVhost, Default: &Vhost{}, Section: "vhosts", Writer: Administrator, TopLevel: true, MayBeExternal: true,
}

// Keys of a vhost's limits.
const (
	MaxQueues      = "max-queues"
	MaxConnections = "max-connections"
)

// Vhost is a virtual host.
type Vhost struct {
	Name               string  `json:"name"`
	Description        *string `json:"description" attr:"description,keep"`
	Tags               Tags    `json:"tags" attr:"tags,keep"`
	DefaultQueueType   *string `json:"default_queue_type" attr:"default_queue_type,keep"`
	Tracing            *bool   `json:"tracing" attr:"tracing,keep"`
	DeletionProtection *bool   `json:"protected_from_deletion" attr:"deletion_protection,keep"`
	Limits             Table   `json:"-" attr:"limits,keep"`

	// Metadata is where definitions files keep most of the above.
	Metadata *Vhost `json:"metadata"`
}

// ID implements Object.
func (v *Vhost) ID() ID { return VhostID(v.Name) }

// Refs implements Object.
func (v *Vhost) Refs() []Ref { return nil }

// Protected reports whether the broker refuses to delete the vhost.
func (v *Vhost) Protected() bool { return v.DeletionProtection != nil && *v.DeletionProtection }

func (v *Vhost) normalize() {
	if m := v.Metadata; m != nil {
		v.Metadata = nil
		v.Description = cmp.Or(m.Description, v.Description)
		v.DefaultQueueType = cmp.Or(m.DefaultQueueType, v.DefaultQueueType)
		v.DeletionProtection = cmp.Or(m.DeletionProtection, v.DeletionProtection)
		if m.Tags != nil {
			v.Tags = m.Tags
		}
	}
	if v.DefaultQueueType != nil && *v.DefaultQueueType == "undefined" {
		v.DefaultQueueType = nil
	}
	v.Tags.normalize()
}

// resolve treats what a broker does not report as switched off or empty.
func (v *Vhost) resolve(live Object) {
	l, _ := live.(*Vhost)
	if l.DeletionProtection == nil && !v.Protected() {
		v.DeletionProtection = nil
	}
	if l.Tracing == nil && v.Tracing != nil && !*v.Tracing {
		v.Tracing = nil
	}
	if l.Description == nil && v.Description != nil && *v.Description == "" {
		v.Description = nil
	}
}

// Check implements Object.
func (v *Vhost) Check(c *Checker) {
	c.name()
	c.short("name", "name", v.Name)
	v.Tags.check(c)
	c.limits(v.Limits, MaxConnections, MaxQueues)
	if v.DefaultQueueType != nil {
		c.oneOf("default_queue_type", *v.DefaultQueueType, queueTypes...)
		c.since(Version{3, 11}, "default_queue_type", "default_queue_type")
	}
	if v.Protected() {
		c.since(Version{4, 0, 6}, "deletion_protection", "deletion_protection")
	}
}
