package broker

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"rmqtf/internal/definitions"
)

const (
	// A listing of a very large broker takes a while before its first byte.
	requestTimeout = 2 * time.Minute
	dialTimeout    = 5 * time.Second
	// startupWait is how long an endpoint may refuse the first connection, and
	// outageWait any later one.
	startupWait = 8 * time.Second
	outageWait  = 30 * time.Second
	// attempts bounds the tries of a request that reaches something.
	attempts = 8
)

// transport gives rabbit-hole what it lacks: a context, time-outs, reused
// connections, retries and errors that keep the broker's reason. Every request
// that rmqtf makes is idempotent, so any may be sent again.
type transport struct {
	base     *http.Transport
	endpoint *url.URL
	settings Settings
	pace     *pace
	// reached says that the endpoint has answered, and decodesSlashes that a
	// proxy in front of it turns %2F into a slash.
	reached, decodesSlashes atomic.Bool
}

func newTransport(endpoint *url.URL, s Settings, config *tls.Config) *transport {
	host := endpoint.Hostname()
	return &transport{
		endpoint: endpoint, settings: s, pace: newPace(),
		base: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSClientConfig:     config,
			TLSHandshakeTimeout: 2 * dialTimeout,
			MaxIdleConnsPerHost: 256,
			// The broker closes a connection that has been idle for a minute.
			IdleConnTimeout: 30 * time.Second,
			// Compressing costs a broker on this machine more than it saves.
			DisableCompression: host == "localhost" || net.ParseIP(host).IsLoopback(),
		},
	}
}

// warm opens connections for later requests. It starts requests without
// credentials, and calls each off once its dial is under way, which then goes on.
func (t *transport) warm(ctx context.Context, connections int) {
	for range connections {
		ctx, cancel := context.WithCancel(ctx)
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{ConnectStart: func(string, string) { cancel() }})
		req, _ := http.NewRequestWithContext(ctx, http.MethodHead, t.endpoint.String()+"/", nil)
		go func() {
			defer cancel()
			if res, err := t.base.RoundTrip(req); err == nil {
				_ = res.Body.Close()
			}
		}()
	}
}

// reply is a successful answer, read to its end.
type reply struct {
	status int
	body   []byte
}

// send makes a request to a path below /api/, and retries what may pass.
func (t *transport) send(ctx context.Context, method, target string, body []byte) (reply, error) {
	if t.decodesSlashes.Load() && strings.Contains(target, "%2F") {
		return reply{}, errDecodedSlash
	}
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval, policy.Multiplier, policy.MaxInterval = 50*time.Millisecond, 2, 2*time.Second
	patience, tries, timeouts := startupWait, 0, 0
	if t.reached.Load() {
		patience = outageWait
	}
	started := time.Now()
	r, err := backoff.Retry(ctx, func() (reply, error) {
		r, err := t.attempt(ctx, method, target, body)
		if err == nil {
			return r, nil
		}
		refusal, answered := errors.AsType[*Error](err)
		again := false
		switch tries++; {
		case answered:
			again = refusal.transient() && tries < attempts
		case hopeless(err):
		case errors.Is(err, context.DeadlineExceeded) && !isDial(err):
			timeouts++
			again = timeouts < 2
		case isDial(err):
			again = time.Since(started) < patience
		default:
			again = tries < attempts
		}
		if !again {
			return r, backoff.Permanent(err)
		}
		if answered && refusal.retryAfter > 0 {
			return r, backoff.RetryAfter(min(refusal.retryAfter, 10))
		}
		return r, err
	}, backoff.WithBackOff(policy))
	if _, answered := errors.AsType[*Error](err); err != nil && !answered {
		if ctx.Err() != nil {
			return r, context.Cause(ctx)
		}
		return r, t.unreachable(err)
	}
	return r, err
}

func (t *transport) attempt(ctx context.Context, method, target string, body []byte) (r reply, err error) {
	if method != http.MethodGet && ctx.Value(urgent{}) == nil {
		done, err := t.pace.enter(ctx)
		if err != nil {
			return r, err
		}
		defer func() {
			done(r.status == 0 || r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable)
		}()
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, t.endpoint.String()+"/api/"+target, bytes.NewReader(body))
	if err != nil {
		return r, err
	}
	req.Header.Set("User-Agent", "rmqtf")
	req.Header.Set("Content-Type", "application/json")
	if token := t.settings.Token.Reveal(); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	} else {
		req.SetBasicAuth(t.settings.Username, t.settings.Password.Reveal())
	}

	// No http.Client is involved, so no redirect is ever followed.
	res, err := t.base.RoundTrip(req)
	if err != nil {
		return r, err
	}
	defer res.Body.Close()
	t.reached.Store(true)
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(res.ContentLength, 0), 1<<26)+bytes.MinRead))
	if _, err := buffer.ReadFrom(res.Body); err != nil {
		return r, fmt.Errorf("%w: %w", errCutOff, err)
	}
	r = reply{res.StatusCode, buffer.Bytes()}
	if res.StatusCode < 300 && !strings.Contains(res.Header.Get("Content-Type"), "html") {
		return r, nil
	}
	refusal := t.refusal(req, res, r.body)
	refusal.retryAfter, _ = strconv.Atoi(res.Header.Get("Retry-After"))
	return r, refusal
}

// urgent is the context key of requests that must not queue behind other writes.
type urgent struct{}

// boundTransport is the http.RoundTripper of one session.
type boundTransport struct {
	ctx       context.Context //nolint:containedctx // rabbit-hole has no other way to take one.
	transport *transport
}

func (b boundTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	target := strings.TrimPrefix(req.URL.RequestURI(), b.transport.endpoint.EscapedPath()+"/api/")
	r, err := b.transport.send(b.ctx, req.Method, strings.TrimSuffix(target, "?"), body)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: r.status, Body: io.NopCloser(bytes.NewReader(r.body)), Request: req}, nil
}

// call makes a request that rabbit-hole has no method for, or would send or
// decode with a loss.
func (s *session) call(method, target string, body any) (reply, error) {
	var data []byte
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return reply{}, err
		}
	}
	return s.bound.transport.send(s.bound.ctx, method, target, data)
}

// get decodes the answer to a GET.
func (s *session) get(target string, into any) error {
	r, err := s.call(http.MethodGet, target, nil)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(r.body, into); !definitions.Vanished(err) {
		return garbled(target, err)
	}
	return nil
}

// sent unwraps the result of one of rabbit-hole's writes. The body is in memory.
func sent(_ *http.Response, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
