package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	"rmqtf/topology"
)

// fault stands between rmqtf and a real broker, which pass reaches.
type fault func(w http.ResponseWriter, r *http.Request, pass http.Handler)

// proxy forwards to nodes in turn, counts requests, and injects a fault.
type proxy struct {
	*httptest.Server
	// writes leaves out those that only take or release a lock.
	requests, writes atomic.Int64
}

type cleaner interface{ Cleanup(f func()) }

func forwardTo(nodes ...*node) http.Handler {
	var turn atomic.Int64
	return &httputil.ReverseProxy{
		Transport: direct.Transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			target, _ := url.Parse(nodes[int(turn.Add(1))%len(nodes)].endpoint)
			r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
		},
	}
}

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, topology.LockName)
}

func newProxy(t cleaner, f fault, nodes ...*node) *proxy {
	p, pass := &proxy{}, forwardTo(nodes...)
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.requests.Add(1); isWrite(r) {
			p.writes.Add(1)
		}
		if f == nil {
			pass.ServeHTTP(w, r)
		} else {
			f(w, r, pass)
		}
	}))
	t.Cleanup(p.Close)
	return p
}

// through returns the project with a proxy as its endpoint.
func (p *project) through(f fault, nodes ...*node) (*project, *proxy) {
	between := newProxy(p.t, f, nodes...)
	return p.with("RABBITMQ_ENDPOINT=" + between.URL), between
}
