package broker

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	rabbithole "github.com/michaelklishin/rabbit-hole/v2"

	"rmqtf/internal/definitions"
	"rmqtf/topology"
)

// resource is how the management API lists and writes one kind.
type resource struct {
	listing
	// put creates an object, or updates it from before, which may be nil.
	put    func(s *session, o, before topology.Object) error
	delete func(s *session, o topology.Object) error
}

type listing struct {
	path, query string
	// reader is the least role that may list the kind.
	reader topology.Role
	// bulky kinds are listed by vhost when few vhosts are wanted.
	bulky bool
}

func entry[T topology.Object](l listing, put func(s *session, o, before T) error, remove func(s *session, o T) error) resource {
	typed := func(o topology.Object) T {
		t, _ := o.(T)
		return t
	}
	return resource{
		l,
		func(s *session, o, before topology.Object) error { return put(s, typed(o), typed(before)) },
		func(s *session, o topology.Object) error { return remove(s, typed(o)) },
	}
}

const (
	noStatistics = "?disable_stats=true"
	declared     = noStatistics + "&columns=vhost,name,type,durable,auto_delete,arguments,"
)

var parameters = listing{path: "parameters", reader: topology.Policymaker}

var resources = map[topology.Kind]resource{
	topology.KindVhost: entry(listing{path: "vhosts", query: noStatistics}, putVhost,
		func(s *session, v *topology.Vhost) error { return sent(s.DeleteVhost(v.Name)) }),

	topology.KindUser: entry(listing{path: "users", reader: topology.Administrator}, putUser,
		func(s *session, u *topology.User) error { return sent(s.DeleteUser(u.Name)) }),

	topology.KindPermission: entry(listing{path: "permissions", reader: topology.Administrator},
		func(s *session, p, _ *topology.Permission) error {
			return sent(s.UpdatePermissionsIn(p.Vhost, p.Name, rabbithole.Permissions{Configure: p.Configure, Write: p.Write, Read: p.Read}))
		},
		func(s *session, p *topology.Permission) error { return sent(s.ClearPermissionsIn(p.Vhost, p.Name)) }),

	topology.KindTopicPermission: entry(listing{path: "topic-permissions", reader: topology.Administrator},
		func(s *session, p, _ *topology.TopicPermission) error {
			return sent(s.UpdateTopicPermissionsIn(p.Vhost, p.Name, rabbithole.TopicPermissions{Exchange: p.Exchange, Write: p.Write, Read: p.Read}))
		},
		func(s *session, p *topology.TopicPermission) error {
			return sent(s.DeleteTopicPermissionsIn(p.Vhost, p.Name, p.Exchange))
		}),

	topology.KindGlobalParameter: entry(listing{path: "global-parameters", reader: topology.Policymaker},
		func(s *session, p, _ *topology.GlobalParameter) error {
			return sent(s.PutGlobalParameter(p.Name, topology.Reveal(p.Value.V)))
		},
		func(s *session, p *topology.GlobalParameter) error { return sent(s.DeleteGlobalParameter(p.Name)) }),

	topology.KindExchange: entry(listing{path: "exchanges", query: noStatistics, bulky: true},
		func(s *session, e, _ *topology.Exchange) error {
			// rabbit-hole cannot declare an internal exchange.
			_, err := s.call(http.MethodPut, path("exchanges", e.Vhost, e.Name), definitions.Row(e))
			return err
		},
		func(s *session, e *topology.Exchange) error { return sent(s.DeleteExchange(e.Vhost, e.Name)) }),

	topology.KindQueue: entry(listing{path: "queues", query: declared + "exclusive", bulky: true},
		func(s *session, q, _ *topology.Queue) error { return sent(declareQueue(s, q)) },
		func(s *session, q *topology.Queue) error { return sent(s.DeleteQueue(q.Vhost, q.Name)) }),

	topology.KindBinding: entry(listing{path: "bindings", bulky: true}, putBinding, deleteBinding),

	topology.KindOperatorPolicy: entry(listing{path: "operator-policies"},
		func(s *session, p, _ *topology.OperatorPolicy) error {
			return sent(s.PutOperatorPolicy(p.Vhost, p.Name, rabbithole.OperatorPolicy(policy(&p.Rule))))
		},
		func(s *session, p *topology.OperatorPolicy) error {
			return sent(s.DeleteOperatorPolicy(p.Vhost, p.Name))
		}),

	topology.KindPolicy: entry(listing{path: "policies"},
		func(s *session, p, _ *topology.Policy) error {
			return sent(s.PutPolicy(p.Vhost, p.Name, policy(&p.Rule)))
		},
		func(s *session, p *topology.Policy) error { return sent(s.DeletePolicy(p.Vhost, p.Name)) }),

	// rabbit-hole's own types for shovels and upstreams drop keys and add others.
	topology.KindFederationUpstream: runtimeParameter,
	topology.KindParameter:          runtimeParameter,
	topology.KindShovel:             runtimeParameter,
}

var runtimeParameter = resource{
	parameters,
	func(s *session, o, _ topology.Object) error {
		row := definitions.Row(o)
		component, _ := row.Text("component")
		return sent(s.PutRuntimeParameter(component, o.ID().Vhost, o.ID().Name, row["value"]))
	},
	func(s *session, o topology.Object) error {
		component, _ := definitions.Row(o).Text("component")
		return sent(s.DeleteRuntimeParameter(component, o.ID().Vhost, o.ID().Name))
	},
}

func policy(r *topology.Rule) rabbithole.Policy {
	return rabbithole.Policy{
		Vhost: r.Vhost, Name: r.Name, Pattern: r.Pattern, ApplyTo: r.ApplyTo, Priority: int(r.Priority),
		Definition: rabbithole.PolicyDefinition(r.Definition.Reveal()),
	}
}

func declareQueue(s *session, q *topology.Queue) (*http.Response, error) {
	return s.DeclareQueue(q.Vhost, q.Name, rabbithole.QueueSettings{Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Declaration()})
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// putVhost writes the parts that differ. A PUT resets the metadata that it
// omits, so v must hold all of it, as topology.Resolve sees to.
func putVhost(s *session, v, before *topology.Vhost) error {
	settings := func(v *topology.Vhost) rabbithole.VhostSettings {
		return rabbithole.VhostSettings{
			Description: valueOf(v.Description), Tags: rabbithole.VhostTags(v.Tags),
			DefaultQueueType: valueOf(v.DefaultQueueType), Tracing: valueOf(v.Tracing),
		}
	}
	if before == nil || fmt.Sprint(settings(before)) != fmt.Sprint(settings(v)) {
		if err := sent(s.PutVhost(v.Name, settings(v))); err != nil {
			return err
		}
	}
	before = cmp.Or(before, &topology.Vhost{})
	if v.Protected() != before.Protected() {
		method := http.MethodDelete
		if v.Protected() {
			method = http.MethodPost
		}
		if _, err := s.call(method, path("vhosts", v.Name, "deletion", "protection"), nil); err != nil {
			return err
		}
	}
	set, unset := limitChanges(before.Limits, v.Limits)
	return errors.Join(sent(s.PutVhostLimits(v.Name, set)), sent(s.DeleteVhostLimits(v.Name, unset)))
}

func limitChanges(before, after topology.Table) (set map[string]int, unset []string) {
	set = map[string]int{}
	for key := range after {
		if limit, ok := after.Int(key); ok && after[key] != before[key] {
			set[key] = int(limit)
		}
	}
	return set, before.Without(after.Keys()...).Keys()
}

// putUser always sends a hash: without one the broker erases the password, and
// rabbit-hole would omit the empty hash of a user who has none.
func putUser(s *session, u, before *topology.User) error {
	row := definitions.Row(u).Without("limits")
	row["tags"] = strings.Join(u.Tags, ",")
	if _, err := s.call(http.MethodPut, path("users", u.Name), row); err != nil {
		return err
	}
	set, unset := limitChanges(cmp.Or(before, &topology.User{}).Limits, u.Limits)
	return errors.Join(sent(s.PutUserLimits(u.Name, set)), sent(s.DeleteUserLimits(u.Name, unset)))
}

func bindingInfo(b *topology.Binding) rabbithole.BindingInfo {
	return rabbithole.BindingInfo{
		Source: b.Name, Destination: b.Destination, DestinationType: string(b.DestinationKind),
		RoutingKey: b.RoutingKey, Arguments: b.Arguments.Reveal(),
	}
}

func putBinding(s *session, b, _ *topology.Binding) error {
	err := sent(s.DeclareBinding(b.Vhost, bindingInfo(b)))
	if !errors.Is(err, topology.ErrConflict) {
		return err
	}
	// Only an import can bind another connection's exclusive queue.
	_, err = s.call(http.MethodPost, "definitions", topology.Table{"bindings": []any{definitions.Row(b)}})
	if err != nil {
		if _, gone := s.call(http.MethodGet, path("queues", b.Vhost, b.Destination)+noStatistics, nil); errors.Is(gone, topology.ErrNotFound) {
			return gone
		}
	}
	return err
}

// deleteBinding goes by the handles of a listing, since one holds a hash that
// only the broker can make.
func deleteBinding(s *session, b *topology.Binding) error {
	handles := append([]string{b.Handle}, b.Twins...)
	if b.Handle == "" {
		listed, err := s.bindings(b.To(), "destination")
		live := topology.Find[*topology.Binding](listed, b.ID())
		if live == nil {
			return err
		}
		return deleteBinding(s, live)
	}
	for _, handle := range handles {
		// The listed handle fails for the keys "null", "undefined", "." and
		// "..", unless a character of it is encoded once more.
		if strings.ContainsAny(handle[:1], "nu.") {
			handle = fmt.Sprintf("%%%02X%s", handle[0], handle[1:])
		}
		info := bindingInfo(b)
		info.PropertiesKey = handle
		if err := ignoring(topology.ErrNotFound, sent(s.DeleteBinding(b.Vhost, info))); err != nil {
			return err
		}
	}
	return nil
}
