package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"rmqtf/internal/definitions"
	"rmqtf/topology"
)

const (
	// fewVhosts is how many vhosts are listed one by one. More take fewer round
	// trips when the whole cluster is listed.
	fewVhosts = 8
	// manyVhosts takes its place for the bindings of a large topology, where
	// round trips no longer count: the broker makes each listing on one core.
	// Beyond it, the scan of all bindings that each listing starts with costs more.
	manyVhosts = 64
)

// Reader takes one snapshot. It can start before it is known what is wanted.
type Reader struct {
	client  *Client
	session *session
	login   func() (*topology.Broker, error)
	// describe completes what login returns, and probe looks for a faulty proxy.
	describe, probe func() error

	mu       sync.Mutex
	bodies   map[string]func() (reply, error)
	listings map[listingKey]func() ([]topology.Object, error)
}

type listingKey struct {
	kind  topology.Kind
	vhost string
}

// NewReader returns a reader that has not yet sent anything.
func (c *Client) NewReader(ctx context.Context) *Reader {
	r := &Reader{
		client: c, session: c.session(ctx),
		bodies: map[string]func() (reply, error){}, listings: map[listingKey]func() ([]topology.Object, error){},
	}
	r.login, r.describe, r.probe = sync.OnceValues(r.whoami), sync.OnceValue(r.overview), sync.OnceValue(r.probeSlashes)
	return r
}

// Read takes a snapshot of the contents of some vhosts, or of all if vhosts is
// nil, and of everything outside vhosts.
func (c *Client) Read(ctx context.Context, vhosts []string) (*topology.Snapshot, error) {
	return c.NewReader(ctx).Snapshot(vhosts)
}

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

// once returns the function under a key, which the first caller provides.
func once[K comparable, V any](mu *sync.Mutex, m map[K]func() (V, error), key K, f func() (V, error)) func() (V, error) {
	mu.Lock()
	defer mu.Unlock()
	if m[key] == nil {
		m[key] = sync.OnceValues(f)
	}
	return m[key]
}

// body fetches a path once, however many kinds it lists.
func (r *Reader) body(target string) ([]byte, error) {
	answer, err := once(&r.mu, r.bodies, target, func() (reply, error) { return r.session.call(http.MethodGet, target, nil) })()
	return answer.body, err
}

// list returns the objects of a kind in one vhost, or in all if that is "".
func (r *Reader) list(kind *topology.KindInfo, vhost string) ([]topology.Object, error) {
	return once(&r.mu, r.listings, listingKey{kind.Kind, vhost}, func() ([]topology.Object, error) {
		l := resources[kind.Kind].listing
		target := l.path
		if vhost != "" {
			target = path(target, vhost)
		}
		body, err := r.body(target + l.query)
		if err != nil {
			return nil, err
		}
		objects, err := definitions.List(kind, body)
		return objects, garbled(target, err)
	})()
}

// Prefetch starts reading what Snapshot would need for the vhosts. Large says
// that they are likely to hold thousands of queues.
func (r *Reader) Prefetch(vhosts []string, large bool) {
	r.client.large.Store(large)
	if r.client.endpoint.Scheme == "https" {
		// The listings wait for the login, but their handshakes need not.
		r.client.transport.warm(r.session.bound.ctx, len(topology.Kinds)+2)
	}
	go func() { _, _ = r.fetch(vhosts) }()
}

// fetch makes all the requests side by side, and returns the listings to use.
func (r *Reader) fetch(vhosts []string) ([]listingKey, error) {
	b, err := r.login()
	if err != nil {
		return nil, err
	}
	var keys []listingKey
	for _, kind := range topology.Kinds {
		l := resources[kind.Kind].listing
		most := fewVhosts
		if kind.Kind == topology.KindBinding && r.client.large.Load() {
			most = manyVhosts
		}
		r.mu.Lock()
		whole := !l.bulky || vhosts == nil || len(vhosts) > most || r.listings[listingKey{kind.Kind, ""}] != nil
		r.mu.Unlock()
		switch {
		case !b.Role.Has(l.reader):
		case whole:
			keys = append(keys, listingKey{kind.Kind, ""})
		default:
			for _, vhost := range vhosts {
				keys = append(keys, listingKey{kind.Kind, vhost})
			}
		}
	}
	var group errgroup.Group
	// The bindings take longest, and come late in the list.
	turns := make(chan struct{}, 3*fewVhosts)
	for _, key := range slices.Backward(keys) {
		group.Go(func() error {
			if key.vhost != "" {
				turns <- struct{}{}
				defer func() { <-turns }()
			}
			_, err := r.list(key.kind.Info(), key.vhost)
			if key.vhost != "" {
				// Snapshot tells an absent vhost from a hidden one.
				return ignoring(topology.ErrDenied, ignoring(topology.ErrNotFound, err))
			}
			return err
		})
	}
	group.Go(r.describe)
	group.Go(r.probe)
	group.Go(func() error {
		_, err := r.body("vhost-limits")
		return err
	})
	err = group.Wait()
	if r.client.transport.decodesSlashes.Load() && slices.ContainsFunc(vhosts, func(v string) bool { return strings.Contains(v, "/") }) {
		return nil, errDecodedSlash
	}
	return keys, err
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

// Snapshot waits for the listings and puts them together; see Client.Read.
func (r *Reader) Snapshot(vhosts []string) (*topology.Snapshot, error) {
	for started := time.Now(); ; r = r.client.NewReader(r.session.bound.ctx) {
		snap, err := r.assemble(vhosts)
		if !errors.Is(err, errStarting) || time.Since(started) > outageWait {
			return snap, err
		}
		time.Sleep(metadataLag / 10)
	}
}

// errStarting is for a node that answers before it has booted, or for a vhost
// that is down. Its listing of queues is then empty, with no sign of a fault.
var errStarting = errors.New("the broker lists no queues where it has some, as it does while it starts or a vhost is down; try again")

func (r *Reader) assemble(vhosts []string) (*topology.Snapshot, error) {
	keys, err := r.fetch(vhosts)
	if err != nil {
		return nil, err
	}
	b, _ := r.login()
	snap := &topology.Snapshot{Objects: &topology.Set{}, Broker: b, Unreadable: map[topology.Kind]bool{}}
	for _, kind := range topology.Kinds {
		snap.Unreadable[kind.Kind] = !b.Role.Has(resources[kind.Kind].reader)
	}
	wanted := map[string]bool{}
	for _, vhost := range vhosts {
		wanted[vhost] = true
	}
	// Each queue also shows as a binding from the default exchange.
	listed, implied := map[string]bool{}, map[string]bool{}
	for _, key := range keys {
		objects, _ := r.list(key.kind.Info(), key.vhost)
		filter := vhosts != nil && key.vhost == "" && resources[key.kind].bulky
		for _, o := range objects {
			if filter && !wanted[vhostOf(o)] {
				continue
			}
			if binding, ok := o.(*topology.Binding); ok && binding.Name == "" {
				implied[binding.Vhost] = implied[binding.Vhost] || binding.RoutingKey == binding.Destination
			} else if key.kind == topology.KindQueue {
				listed[vhostOf(o)] = true
			}
			collect(snap.Objects, o)
		}
	}
	for vhost, hasQueues := range implied {
		if hasQueues && !listed[vhost] {
			return nil, errStarting
		}
	}
	if err := r.completeVhosts(snap); err != nil {
		return nil, err
	}
	r.client.mu.Lock()
	r.client.info = b
	r.client.mu.Unlock()
	return snap, r.checkVisible(snap, vhosts)
}

func vhostOf(o topology.Object) string {
	if b, ok := o.(*topology.Binding); ok {
		return b.Vhost // Its ID is costly to make.
	}
	return o.ID().Vhost
}

// collect adds a listed object to a set. It leaves out the binding that every
// queue has to the default exchange, and merges bindings that list alike.
func collect(set *topology.Set, o topology.Object) {
	b, isBinding := o.(*topology.Binding)
	if isBinding && b.Name == "" {
		return
	}
	if twin, ok := set.Put(o).(*topology.Binding); ok {
		b.Twins = append([]string{twin.Handle}, twin.Twins...)
	}
}

// completeVhosts adds the limits, and counts the nodes.
func (r *Reader) completeVhosts(snap *topology.Snapshot) error {
	body, _ := r.body("vhost-limits")
	limits, err := definitions.Limits(body)
	for v := range topology.Each[*topology.Vhost](snap.Objects) {
		v.Limits = limits[v.Name]
	}
	var rows []struct {
		Nodes topology.Table `json:"cluster_state"`
	}
	body, _ = r.body("vhosts" + noStatistics)
	_ = json.Unmarshal(body, &rows)
	for _, row := range rows {
		snap.Broker.Nodes = max(snap.Broker.Nodes, len(row.Nodes))
	}
	return garbled("vhost-limits", err)
}

// checkVisible makes sure that a hidden vhost does not read as an empty one. A
// listing leaves it out silently, but every vhost has a default exchange.
func (r *Reader) checkVisible(snap *topology.Snapshot, vhosts []string) error {
	if vhosts == nil {
		for id := range snap.Objects.Of(topology.KindVhost) {
			vhosts = append(vhosts, id.Name)
		}
	}
	for _, vhost := range vhosts {
		listed := snap.Objects.Has(topology.VhostID(vhost))
		if snap.Objects.Has(topology.ExchangeID(vhost, "")) || !listed && snap.Broker.Role.Has(topology.Monitoring) {
			continue
		}
		_, err := r.list(topology.KindExchange.Info(), vhost)
		switch {
		case errors.Is(err, topology.ErrDenied):
			return fmt.Errorf(`the vhost %q is hidden from the user %q; give the user a permission in it, even "^$" three times`, vhost, snap.Broker.User)
		case listed && !snap.Broker.Role.Has(topology.Administrator), err != nil && !errors.Is(err, topology.ErrNotFound):
			return fmt.Errorf("the vhost %q exists, but its contents could not be listed; try again", vhost)
		}
	}
	return nil
}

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
