package broker

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"rmqtf/topology"
)

// statistics is what the broker gathers, and where it listens.
type statistics struct {
	Disabled  bool   `json:"disable_stats"`
	RatesMode string `json:"rates_mode"`
	// Node is the one that answered.
	Node      string
	Listeners []struct {
		Node, Protocol string
		Port           int
	}
}

func (c *Client) gathering(ctx context.Context) (*statistics, error) {
	c.mu.Lock()
	known := c.statistics
	c.mu.Unlock()
	if known != nil {
		return known, nil
	}
	s := &statistics{}
	if err := c.session(ctx).get("overview?columns=disable_stats,rates_mode,node,listeners", s); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A node that is still starting reports an empty list of listeners.
	if s.Listeners == nil || len(s.Listeners) > 0 {
		c.statistics = s
	}
	return s, nil
}

// counts is a row of a listing of queues. A count that is absent must not read
// as zero, as it does in rabbit-hole.
type counts struct {
	Name, Type, State string
	Messages          *int64
	Consumers         *int64
	Bytes             *int64                  `json:"message_bytes"`
	Stats             struct{ Publish int64 } `json:"message_stats"`
}

func amount(n *int64) topology.Amount { return topology.Amount{N: valueOf(n), Known: n != nil} }

// Activity reads what is going on in a vhost.
func (c *Client) Activity(ctx context.Context, vhost string) (*topology.Activity, error) {
	gathers, err := c.gathering(ctx)
	if err != nil {
		return nil, err
	}
	s := c.session(ctx)
	a := &topology.Activity{Queues: map[string]topology.Usage{}, Statistics: !gathers.Disabled}
	rates := a.Statistics && gathers.RatesMode != "none"
	var totals, gathered []counts
	var group errgroup.Group
	group.Go(func() error {
		return s.get(path("queues", vhost)+noStatistics+"&enable_queue_totals=true&columns=name,type,state,messages", &totals)
	})
	group.Go(func() error {
		if !a.Statistics {
			return nil
		}
		return s.get(path("queues", vhost)+"?columns=name,messages,consumers,message_bytes,message_stats.publish", &gathered)
	})
	group.Go(func() error {
		if !rates {
			return nil
		}
		var e struct {
			Stats struct {
				In      int64                  `json:"publish_in"`
				Details struct{ Rate float64 } `json:"publish_in_details"`
			} `json:"message_stats"`
		}
		err := s.get(path("exchanges", vhost, "amq.default"), &e)
		a.DefaultExchange, a.Passing = topology.Exactly(e.Stats.In), e.Stats.Details.Rate > 0
		return err
	})
	group.Go(func() error {
		// Other users see only their own connections.
		if !c.broker().Role.Has(topology.Monitoring) {
			return nil
		}
		others, _, err := c.connections(ctx, vhost)
		a.Clients = topology.Exactly(int64(len(others)))
		a.Young = a.Statistics && slices.ContainsFunc(others, connection.young)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}

	lagging := make(map[string]counts, len(gathered))
	for _, row := range gathered {
		lagging[row.Name] = row
	}
	for _, live := range totals {
		row := lagging[live.Name]
		u := topology.Usage{Messages: amount(live.Messages), Bytes: amount(row.Bytes), Consumers: amount(row.Consumers)}
		u.Published = topology.Amount{N: row.Stats.Publish, Known: rates && row.Messages != nil}
		if live.Type != topology.Classic {
			// Their totals say 0 where the node has no figure yet.
			u.Messages = topology.Amount{N: max(u.Messages.N, valueOf(row.Messages)), Known: row.Messages != nil}
		}
		if !slices.Contains([]string{"running", "idle", "flow", "live"}, live.State) {
			u.Messages.Known = false
		}
		a.Queues[live.Name] = u
	}
	delete(a.Queues, "") // A queue that vanished while it was listed.
	return a, nil
}

type connection struct {
	Name, Vhost string
	Label       string `json:"user_provided_name"`
	// Since is in Unix milliseconds. It is zero until statistics are gathered.
	Since int64 `json:"connected_at"`
}

// young reports whether the counts of queues may not yet show what the client
// does. They pass two stages of five seconds, and the connection itself only one.
func (c connection) young() bool {
	return c.Since == 0 || time.Since(time.UnixMilli(c.Since)) < 15*time.Second
}

// connections lists those of a vhost's clients, and says whether this client's
// own is accounted for.
func (c *Client) connections(ctx context.Context, vhost string) (others []connection, ownKnown bool, err error) {
	gathers, err := c.gathering(ctx)
	if err != nil {
		return nil, false, err
	}
	// Only the listing without statistics has connections that are seconds old.
	var tracked, gathered []connection
	s := c.session(ctx)
	if err := s.get("connections"+noStatistics, &tracked); err != nil {
		return nil, false, err
	}
	tracked = slices.DeleteFunc(tracked, func(t connection) bool { return t.Vhost != vhost })
	if len(tracked) > 0 && !gathers.Disabled {
		if err := s.get(path("vhosts", vhost, "connections")+"?columns=name,user_provided_name,connected_at", &gathered); err != nil {
			return nil, false, err
		}
	}
	details := map[string]connection{}
	for _, g := range gathered {
		details[g.Name] = g
	}
	own := c.openLink(vhost)
	ownKnown = own == nil
	for _, t := range tracked {
		if t.Label, t.Since = details[t.Name].Label, details[t.Name].Since; own != nil && own.is(t) {
			ownKnown = true
		} else {
			others = append(others, t)
		}
	}
	return others, ownKnown, nil
}

// Identified reports whether this client can tell its own connection to a vhost
// from the others. Behind a proxy that takes until statistics are gathered.
func (c *Client) Identified(ctx context.Context, vhost string) (bool, error) {
	_, known, err := c.connections(ctx, vhost)
	return known, err
}

// Evict closes the other connections to a vhost, and returns how many there were.
func (c *Client) Evict(ctx context.Context, vhost string) (int, error) {
	others, _, err := c.connections(ctx, vhost)
	var group errgroup.Group
	group.SetLimit(16)
	for _, other := range others {
		group.Go(func() error {
			_, err := c.session(ctx).call(http.MethodDelete, path("connections", other.Name)+noStatistics, nil)
			return ignoring(topology.ErrNotFound, err)
		})
	}
	return len(others), errors.Join(err, group.Wait())
}
