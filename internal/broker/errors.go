package broker

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net"
	"net/http"
	"strings"

	"rmqtf/topology"
)

var (
	errCutOff       = errors.New("the answer was cut off")
	errDecodedSlash = errors.New("a proxy in front of the broker decodes %2F, so names with a slash cannot be addressed; " +
		"have it pass the path on unchanged (in nginx, proxy_pass without a path)")
)

// Error is an answer that is not a success.
type Error struct {
	Status int
	Reason string
	// Foreign says that the answer is not in the form of the management API, so
	// that a 404 does not mean that an object is absent.
	Foreign bool

	retryAfter int
}

func (e *Error) Error() string { return e.Reason }

// Is sorts the broker's refusals; see topology.ErrNotFound and its neighbours.
func (e *Error) Is(target error) bool {
	says := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(e.Reason, phrase) {
				return true
			}
		}
		return false
	}
	switch {
	case e.Foreign:
		return false
	case target == topology.ErrNotFound:
		return e.Status == http.StatusNotFound
	case target == topology.ErrDenied:
		return e.Status == http.StatusUnauthorized || e.Status == http.StatusBadRequest && says("queue limit")
	case target == topology.ErrConflict:
		return e.Status == http.StatusBadRequest && says("inequivalent arg", "not empty", "in use", "locked queue")
	}
	return false
}

func (e *Error) transient() bool {
	return e.Status >= 500 || e.Status == http.StatusTooManyRequests || e.Status == http.StatusRequestTimeout
}

// refusal explains an answer in one line.
func (t *transport) refusal(req *http.Request, res *http.Response, body []byte) *Error {
	var said struct {
		Error  string
		Reason topology.Value
	}
	e := &Error{Status: res.StatusCode, Foreign: json.Unmarshal(body, &said) != nil || said.Error == ""}
	reason, isText := topology.Reveal(said.Reason.V).(string)
	if !isText {
		reason = topology.Format(said.Reason.V)
	}
	reason = topology.Scrub(strings.Join(strings.Fields(html.UnescapeString(reason)), " "), t.settings.Token)
	target := strings.TrimPrefix(req.URL.EscapedPath(), t.endpoint.EscapedPath())
	loggingIn := target == "/api/whoami"

	switch location, _ := res.Location(); {
	case e.Status/100 == 3 && location != nil:
		e.Reason = fmt.Sprintf("%s redirects to %s://%s, perhaps to log in, and credentials never follow a redirect; set the endpoint to the management API itself",
			t.endpoint, location.Scheme, location.Host)
	case e.Status < 300:
		e.Reason = fmt.Sprintf("%s answers with a web page, perhaps to log in, not with the management API; check the endpoint and any proxy in front of it", t.endpoint)
	case loggingIn && e.Status == http.StatusUnauthorized:
		e.Reason = t.loginFailure(reason)
	case loggingIn && !e.transient():
		e.Foreign = true
		e.Reason = fmt.Sprintf("there is no management API at %s (%s); check the endpoint's scheme, port and path", t.endpoint, res.Status)
	case e.Status == http.StatusInternalServerError && req.Method == http.MethodGet && strings.Contains(target, "/bindings"):
		e.Reason = `the broker fails to list bindings (500), as it does while a binding with arguments has a "~" inside its routing key; ` +
			"find it with rabbitmqctl list_bindings and unbind it over AMQP"
	case e.Foreign:
		e.Reason = fmt.Sprintf("%s %s was answered with %s and no reason, by the broker or a proxy in front of it", req.Method, target, res.Status)
	default:
		e.Reason = fmt.Sprintf("the broker answered %d: %s", e.Status, reason)
	}
	return e
}

func (t *transport) loginFailure(reason string) string {
	switch {
	case t.settings.Token.Reveal() != "":
		return fmt.Sprintf("%s refused the token; check that RABBITMQ_TOKEN is current and has a management tag in its scope", t.endpoint)
	case strings.Contains(reason, "Not management user"):
		return fmt.Sprintf("the user %q may not use the management API; give it the tag management, monitoring or administrator", t.settings.Username)
	case strings.Contains(reason, "localhost"):
		return fmt.Sprintf("the user %q may log in only from the broker's own machine; set RABBITMQ_USERNAME and RABBITMQ_PASSWORD", t.settings.Username)
	}
	return fmt.Sprintf("%s refused the login of %q; check RABBITMQ_USERNAME and RABBITMQ_PASSWORD", t.endpoint, t.settings.Username)
}

func isDial(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "dial" || op.Op == "proxyconnect")
}

// hopeless reports a failure that waiting does not cure.
func hopeless(err error) bool {
	dns, isDNS := errors.AsType[*net.DNSError](err)
	return isDNS && dns.IsNotFound || tlsRemedy(err) != "" || notHTTP(err)
}

func notHTTP(err error) bool { return strings.Contains(err.Error(), "malformed HTTP") }

func tlsRemedy(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "set RABBITMQ_CACERT to the CA's certificate, and use a host name that the broker's certificate holds"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "that port does not speak TLS; check the endpoint's scheme and port"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return "if the broker wants a client certificate, set RABBITMQ_CLIENTCERT and RABBITMQ_CLIENTKEY"
	}
	return ""
}

func (t *transport) unreachable(err error) error {
	remedy := tlsRemedy(err)
	switch {
	case remedy != "":
	case errors.Is(err, errCutOff):
		remedy = "check the limits and time-outs of any proxy in front of the broker"
	case notHTTP(err):
		return fmt.Errorf("%s does not speak plain HTTP; use the management port (usually 15672), with https:// if it has TLS", t.endpoint)
	default:
		remedy = "check RABBITMQ_ENDPOINT, and that the management plugin is running"
	}
	return fmt.Errorf("cannot reach %s: %w; %s", t.endpoint, err, remedy)
}

// garbled explains a successful answer that does not decode.
func garbled(target string, err error) error {
	if err == nil {
		return nil
	}
	target, _, _ = strings.Cut(target, "?")
	return fmt.Errorf("the answer to GET /api/%s is cut off, or is not the management API's (%w); check the endpoint and any proxy in front of it", target, err)
}

// ignoring returns nil for one kind of error.
func ignoring(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
