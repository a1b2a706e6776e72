// Package broker talks to RabbitMQ: through the management API for topology,
// and over AMQP only to move messages.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	rabbithole "github.com/michaelklishin/rabbit-hole/v2"

	"rmqtf/topology"
)

// Settings say how to reach a broker.
type Settings struct {
	Endpoint        string
	Username        string
	Password, Token topology.Secret
	// CACert, ClientCert and ClientKey name PEM files.
	CACert, ClientCert, ClientKey string
	Insecure                      bool
	// AMQPURL is empty to derive it from the endpoint.
	AMQPURL topology.Secret
	// StripUserID lets messages be moved without another user's user_id.
	StripUserID bool
}

// SettingsFromEnv reads the variables that the Terraform provider does, and two
// of rmqtf's own.
func SettingsFromEnv(getenv func(string) string) (Settings, error) {
	insecure, err := strconv.ParseBool(cmp.Or(getenv("RABBITMQ_INSECURE"), "false"))
	if err != nil {
		return Settings{}, errors.New("RABBITMQ_INSECURE must be true or false")
	}
	return Settings{
		Endpoint: getenv("RABBITMQ_ENDPOINT"), Username: getenv("RABBITMQ_USERNAME"),
		Password: topology.NewSecret(getenv("RABBITMQ_PASSWORD")), Token: topology.NewSecret(strings.TrimSpace(getenv("RABBITMQ_TOKEN"))),
		CACert: getenv("RABBITMQ_CACERT"), ClientCert: getenv("RABBITMQ_CLIENTCERT"), ClientKey: getenv("RABBITMQ_CLIENTKEY"),
		Insecure: insecure, AMQPURL: topology.NewSecret(getenv("RABBITMQ_AMQP_URL")),
	}, nil
}

// Client is a connection to one cluster. It is safe for concurrent use.
type Client struct {
	settings  Settings
	endpoint  *url.URL
	tls       *tls.Config
	transport *transport
	// large is the hint of Reader.Prefetch.
	large atomic.Bool

	mu sync.Mutex
	// info is from the latest Read, and statistics from the first need of it.
	info       *topology.Broker
	statistics *statistics
	// policyTurns are by vhost.
	policyTurns map[string]*sync.Mutex

	linksMu sync.Mutex
	links   map[string]*link
}

// New checks the settings. It does not connect.
func New(s Settings) (*Client, error) {
	endpoint, err := url.Parse(cmp.Or(strings.TrimSpace(s.Endpoint), "http://localhost:15672"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		endpoint.RawQuery != "" || strings.Contains(endpoint.Path+endpoint.Fragment, "@") {
		return nil, errors.New("the endpoint is not a URL such as http://localhost:15672; check --endpoint or RABBITMQ_ENDPOINT")
	}
	password, _ := endpoint.User.Password()
	s.Username = cmp.Or(s.Username, endpoint.User.Username(), "guest")
	s.Password = topology.NewSecret(cmp.Or(s.Password.Reveal(), password, "guest"))
	// The address of the web UI, or of the API itself, is as good as the base.
	endpoint = &url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host, Path: strings.TrimSuffix(strings.TrimRight(endpoint.Path, "/"), "/api")}

	c := &Client{settings: s, endpoint: endpoint, links: map[string]*link{}, policyTurns: map[string]*sync.Mutex{}}
	if c.tls, err = s.tlsConfig(); err != nil {
		return nil, err
	}
	c.transport = newTransport(endpoint, s, c.tls.Clone())
	return c, nil
}

func (s Settings) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{
		InsecureSkipVerify: s.Insecure, //nolint:gosec // Only if the user asks for it.
		ClientSessionCache: tls.NewLRUClientSessionCache(0),
	}
	if s.CACert != "" {
		pem, err := os.ReadFile(s.CACert)
		if config.RootCAs = x509.NewCertPool(); err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New("RABBITMQ_CACERT does not name a readable file of PEM certificates")
		}
	}
	if s.ClientCert != "" || s.ClientKey != "" {
		// The error is not passed on: it would repeat a key given in place of a path.
		pair, err := tls.LoadX509KeyPair(s.ClientCert, s.ClientKey)
		if err != nil {
			return nil, errors.New("RABBITMQ_CLIENTCERT and RABBITMQ_CLIENTKEY do not name the readable PEM files of a certificate and its key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// Endpoint returns the address, without credentials.
func (c *Client) Endpoint() string { return c.endpoint.String() }

// Close ends every connection.
func (c *Client) Close() {
	c.linksMu.Lock()
	defer c.linksMu.Unlock()
	for _, l := range c.links {
		l.close()
	}
	c.transport.base.CloseIdleConnections()
}

func (c *Client) broker() *topology.Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.info, &topology.Broker{})
}

// session is rabbit-hole, bound to a context.
type session struct {
	*rabbithole.Client
	bound boundTransport
}

func (c *Client) session(ctx context.Context) *session {
	bound := boundTransport{ctx: ctx, transport: c.transport}
	// The transport adds the credentials, and New has parsed the endpoint.
	library, _ := rabbithole.NewTLSClient(c.Endpoint(), "", "", bound)
	return &session{library, bound}
}

// path joins escaped segments.
func path(first string, segments ...string) string {
	for _, s := range segments {
		first += "/" + url.PathEscape(s)
	}
	return first
}

// about says what failed, and takes the object's secrets out of the broker's words.
func about(o topology.Object, err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		scrubbed := *refusal
		scrubbed.Reason = topology.Scrub(refusal.Reason, topology.SecretsOf(o)...)
		err = &scrubbed
	}
	if err != nil {
		return fmt.Errorf("%s: %w", o.ID(), err)
	}
	return nil
}
