package broker

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"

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
	// The three bulky kinds of a few vhosts go at once, and any more take turns.
	turns := make(chan struct{}, 3*fewVhosts)
	// The bindings take longest, and come late in the list.
	for _, key := range slices.Backward(keys) {
		group.Go(func() error {
			if key.vhost == "" {
				_, err := r.list(key.kind.Info(), "")
				return err
			}
			turns <- struct{}{}
			defer func() { <-turns }()
			// Snapshot tells an absent vhost from a hidden one.
			_, err := r.list(key.kind.Info(), key.vhost)
			return ignoring(topology.ErrDenied, ignoring(topology.ErrNotFound, err))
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
