package broker

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	rabbithole "github.com/michaelklishin/rabbit-hole/v2"

	"rmqtf/topology"
)

// metadataLag bounds how far one node of a cluster is behind another.
const metadataLag = 3 * time.Second

// turn keeps the writes to one vhost's policies apart, as the broker's own import
// does: queues and exchanges could hear of them out of order. It returns the
// function that ends the turn.
func (c *Client) turn(o topology.Object) (end func()) {
	if _, ok := o.(topology.AnyPolicy); !ok {
		return func() {}
	}
	c.mu.Lock()
	turn := cmp.Or(c.policyTurns[o.ID().Vhost], &sync.Mutex{})
	c.policyTurns[o.ID().Vhost] = turn
	c.mu.Unlock()
	turn.Lock()
	return turn.Unlock
}

// Put creates an object, or updates it from before, which may be nil.
func (c *Client) Put(ctx context.Context, o, before topology.Object) error {
	defer c.turn(o)()
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := resources[o.ID().Kind].put(c.session(ctx), o, before)
		// Behind a balancer, this node may not yet know of what another just made.
		if len(c.broker().Nodes) > 1 && (errors.Is(err, topology.ErrNotFound) || errors.Is(err, topology.ErrDenied)) {
			return struct{}{}, err
		}
		return struct{}{}, backoff.Permanent(err)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(metadataLag/20)), backoff.WithMaxElapsedTime(metadataLag))
	return about(o, err)
}

// Delete removes an object. One that is already gone is no error.
func (c *Client) Delete(ctx context.Context, o topology.Object) error {
	defer c.turn(o)()
	return about(o, ignoring(topology.ErrNotFound, resources[o.ID().Kind].delete(c.session(ctx), o)))
}

// DeleteQueue adds the broker's own conditions, which only a classic queue
// honours. They are a last net, not a proof: unacknowledged messages pass.
func (c *Client) DeleteQueue(ctx context.Context, q *topology.Queue, ifEmpty, ifUnused bool) error {
	classic := q.Type == topology.Classic
	options := rabbithole.QueueDeleteOptions{IfEmpty: ifEmpty && classic, IfUnused: ifUnused && classic}
	return about(q, ignoring(topology.ErrNotFound, sent(c.session(ctx).DeleteQueue(q.Vhost, q.Name, options))))
}

// Claim declares a queue ahead of other writes, and reports whether that
// created it.
func (c *Client) Claim(ctx context.Context, q *topology.Queue) (created bool, err error) {
	res, err := declareQueue(c.session(context.WithValue(ctx, urgent{}, true)), q)
	return err == nil && res.StatusCode == http.StatusCreated, sent(res, err)
}
