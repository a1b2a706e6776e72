package broker

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"rmqtf/internal/definitions"
	"rmqtf/topology"
)

// Get returns a live queue or exchange, or nil if there is none.
func (c *Client) Get(ctx context.Context, id topology.ID) (topology.Object, error) {
	target := path(string(id.Kind)+"s", id.Vhost, id.Name)
	answer, err := c.session(ctx).call(http.MethodGet, target+noStatistics, nil)
	if err != nil {
		return nil, ignoring(topology.ErrNotFound, err)
	}
	objects, err := definitions.List(id.Kind.Info(), slices.Concat([]byte("["), answer.body, []byte("]")))
	if len(objects) != 1 {
		return nil, garbled(target, errors.Join(err, errCutOff))
	}
	return objects[0], nil
}

// BindingsInto returns the bindings whose destination is a queue or exchange.
func (c *Client) BindingsInto(ctx context.Context, id topology.ID) ([]*topology.Binding, error) {
	set, err := c.session(ctx).bindings(id, "destination")
	return slices.Collect(topology.Each[*topology.Binding](set)), err
}

// BindingsFrom returns the bindings whose source is an exchange.
func (c *Client) BindingsFrom(ctx context.Context, id topology.ID) ([]*topology.Binding, error) {
	set, err := c.session(ctx).bindings(id, "source")
	return slices.Collect(topology.Each[*topology.Binding](set)), err
}

// bindings lists those at one end of an object. An absent object has none.
func (s *session) bindings(id topology.ID, end string) (*topology.Set, error) {
	target := path(string(id.Kind)+"s", id.Vhost, id.Name, "bindings")
	if id.Kind == topology.KindExchange {
		target = path(target, end)
	}
	set := &topology.Set{}
	answer, err := s.call(http.MethodGet, target, nil)
	if err != nil {
		return set, ignoring(topology.ErrNotFound, err)
	}
	objects, err := definitions.List(topology.KindBinding.Info(), answer.body)
	for _, o := range objects {
		collect(set, o)
	}
	return set, garbled(target, err)
}
