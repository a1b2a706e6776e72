package topology

import (
	"maps"
	"slices"
	"strings"
)

// Adopt returns the configuration that a careful person would write for what a
// broker or a definitions file holds. Its findings say what was left out.
func Adopt(live *Set) (*Config, Findings) {
	cfg := NewConfig(&Set{})
	var findings Findings
	skipped := map[string][]string{}
	for id, o := range live.All() {
		if why := debris(o); why != "" {
			skipped[why] = append(skipped[why], id.String())
		} else if !live.Hidden(o) && id.Kind != KindBinding {
			cfg.Objects.Put(declaration(live, o))
		}
	}
	for id, o := range live.Of(KindBinding) {
		b, _ := o.(*Binding)
		if b.Name == "" && b.RoutingKey != b.Destination {
			findings.Add(Skipped, id, "It is left out, because the default exchange takes no bindings.")
		}
		if live.Hidden(b) {
			continue
		}
		missing := slices.IndexFunc(b.Refs(), func(ref Ref) bool { return !cfg.Objects.Has(ref.To) && !Builtin(ref.To) })
		if missing < 0 {
			cfg.Objects.Put(b)
			if Builtin(b.To()) {
				cfg.Objects.Put(KindExchange.Info().New(b.Vhost, b.Destination))
				cfg.External[b.To()] = true
			}
		} else if end := b.Refs()[missing].To; !live.Has(end) {
			findings.Add(Skipped, id, "It is left out, because the %s does not exist.", end.Label()).
				Fix("If something else creates that, declare it with external = true and add the binding.")
		}
	}
	for _, why := range slices.Sorted(maps.Keys(skipped)) {
		findings.Add(Skipped, ID{}, "Left out as %s: %s.", why, Few(skipped[why]))
	}
	return cfg, findings
}

// debris says why an object is one that running clients or the broker make, or
// returns "" if it is not, or is too ordinary to mention.
func debris(o Object) string {
	switch t := o.(type) {
	case *Queue:
		switch {
		case t.Exclusive:
			return "exclusive to a connection"
		case strings.HasPrefix(t.Name, "amq."):
			return "named by the server"
		case t.AutoDelete:
			return "auto-delete"
		case System(t):
			return "belonging to a plugin or to rmqtf"
		}
	case *Exchange:
		if System(t) && t.Name != "" && !Builtin(t.ID()) {
			return "reserved, or belonging to a plugin or to rmqtf"
		}
	case *Shovel:
		if t.SelfDeleting() {
			return "deleting itself when done"
		}
	case *GlobalParameter:
		if System(t) {
			return "the cluster's own"
		}
	}
	return ""
}

// declaration leaves out of a live object what is secret or goes without saying.
func declaration(live *Set, o Object) Object {
	switch t := Clone(o).(type) {
	case *User:
		t.Password, t.PasswordHash, t.HashingAlgorithm = nil, nil, ""
		return t
	case *Vhost:
		if DefaultQueueType(t, nil) == Classic {
			t.DefaultQueueType = nil
		}
		return t
	case *Queue:
		if t.Type == Classic && DefaultQueueType(Find[*Vhost](live, VhostID(t.Vhost)), nil) == Classic {
			t.Type = ""
		}
		return t
	}
	return o
}
