package broker

import (
	"encoding/json"
	"errors"
	"net/http"

	"golang.org/x/sync/errgroup"

	"rmqtf/topology"
)

// whoami goes first and alone, so that a wrong password is tried only once.
func (r *Reader) whoami() (*topology.Broker, error) {
	me, err := r.session.Whoami()
	if _, isJSON := errors.AsType[*json.SyntaxError](err); isJSON || err == nil && (me == nil || me.Name == "") {
		return nil, garbled("whoami", errors.New("it names no user"))
	}
	if err != nil {
		return nil, sent(nil, err)
	}
	return &topology.Broker{User: me.Name, Role: topology.RoleOf(me.Tags), Token: r.client.settings.Token.Reveal() != ""}, nil
}

// probeSlashes asks for a path that exists only once its %2F is decoded.
func (r *Reader) probeSlashes() error {
	answer, err := r.session.bound.transport.attempt(r.session.bound.ctx, http.MethodGet, "whoami%2F", nil)
	r.client.transport.decodesSlashes.Store(err == nil && json.Valid(answer.body))
	return nil
}

func (r *Reader) overview() error {
	b, _ := r.login()
	var group errgroup.Group
	group.Go(func() error {
		// rabbit-hole's Overview lacks the cluster's name.
		var o struct {
			Version       string                  `json:"rabbitmq_version"`
			Cluster       string                  `json:"cluster_name"`
			QueueType     string                  `json:"default_queue_type"`
			ExchangeTypes []struct{ Name string } `json:"exchange_types"`
		}
		err := r.session.get("overview"+noStatistics, &o)
		b.Version, b.ClusterName, b.DefaultQueueType = topology.ParseVersion(o.Version), o.Cluster, o.QueueType
		for _, t := range o.ExchangeTypes {
			b.ExchangeTypes = append(b.ExchangeTypes, t.Name)
		}
		return err
	})
	group.Go(func() error {
		// Older brokers lack this listing, or the state in it.
		var features []struct{ Name, State string }
		_ = r.session.get("deprecated-features", &features)
		for _, f := range features {
			if f.State == "denied" {
				b.Denied = append(b.Denied, f.Name)
			}
		}
		return nil
	})
	if b.Role.Has(topology.Monitoring) {
		group.Go(func() error {
			var nodes []struct {
				Plugins []string `json:"enabled_plugins"`
			}
			// Without statistics the plugins stay unknown.
			_ = r.session.get("nodes?columns=name,enabled_plugins", &nodes)
			for _, n := range nodes {
				b.Plugins = append(b.Plugins, n.Plugins...)
			}
			return nil
		})
	}
	return group.Wait()
}
