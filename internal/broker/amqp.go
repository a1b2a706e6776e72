package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"rmqtf/topology"
)

// link is the AMQP connection to one vhost.
type link struct {
	*amqp.Connection
	label, user string
}

func (l *link) is(c connection) bool {
	return c.Label == l.label || strings.HasPrefix(c.Name, l.LocalAddr().String()+" ->")
}

func (l *link) close() { _ = l.CloseDeadline(time.Now().Add(time.Second)) }

func (c *Client) openLink(vhost string) *link {
	c.linksMu.Lock()
	defer c.linksMu.Unlock()
	if l := c.links[vhost]; l != nil && !l.IsClosed() {
		return l
	}
	return nil
}

// Connect opens the AMQP connection to a vhost, unless it is open. Other
// methods do so when they need it.
func (c *Client) Connect(ctx context.Context, vhost string) error {
	_, err := c.link(ctx, vhost)
	return err
}

func (c *Client) link(ctx context.Context, vhost string) (*link, error) {
	c.linksMu.Lock()
	defer c.linksMu.Unlock()
	if l := c.links[vhost]; l != nil && !l.IsClosed() {
		return l, nil
	}
	uri, err := c.amqpURI(ctx)
	if err != nil {
		return nil, err
	}
	uri.Vhost = vhost
	l := &link{label: "rmqtf " + rand.Text(), user: uri.Username}
	config := amqp.Config{
		Vhost: vhost, Heartbeat: 10 * time.Second, Dial: dialBatched, TLSClientConfig: c.tls.Clone(),
		SASL: []amqp.Authentication{uri.PlainAuth()}, Properties: amqp.Table{"connection_name": l.label},
	}
	address := uri.Scheme + "://" + net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
	if l.Connection, err = amqp.DialConfig(address, config); err != nil {
		return nil, fmt.Errorf("moving messages needs AMQP, and connecting to %s failed: %w; set RABBITMQ_AMQP_URL to an address that works", address, err)
	}
	// A guessed address may be that of another broker on the same host.
	if name, ok := l.Properties["cluster_name"].(string); ok && !c.broker().IsCluster(name) {
		l.close()
		return nil, fmt.Errorf("%s is the cluster %q, but the endpoint is of %q; "+
			"correct RABBITMQ_AMQP_URL, or if these are nodes of one cluster, give it a name", address, name, c.broker().ClusterName)
	}
	c.links[vhost] = l
	return l, nil
}

func (c *Client) amqpURI(ctx context.Context) (amqp.URI, error) {
	uri := amqp.URI{Scheme: "amqp", Host: c.endpoint.Hostname(), Port: 5672}
	given := c.settings.AMQPURL.Reveal()
	if given != "" {
		var err error
		if uri, err = amqp.ParseURI(given); err != nil {
			return uri, errors.New("RABBITMQ_AMQP_URL is not a URL such as amqp://host:5672")
		}
	} else {
		protocol := "amqp"
		if c.endpoint.Scheme == "https" {
			uri.Scheme, uri.Port, protocol = "amqps", 5671, "amqp/ssl"
		}
		gathers, err := c.gathering(ctx)
		if err != nil {
			return uri, err
		}
		for _, listener := range gathers.Listeners {
			if listener.Protocol == protocol && listener.Node == gathers.Node {
				uri.Port = listener.Port
				break
			}
		}
	}
	if !strings.Contains(given, "@") {
		uri.Username, uri.Password = c.broker().User, c.settings.Password.Reveal()
		if token := c.settings.Token.Reveal(); token != "" {
			uri.Password = token
		}
	}
	return uri, nil
}

// onChannel runs f on a channel of its own, since an error closes a channel.
func (c *Client) onChannel(ctx context.Context, vhost string, f func(*link, *amqp.Channel) error) error {
	l, err := c.link(ctx, vhost)
	if err != nil {
		return err
	}
	// A broker under a memory alarm stops reading, and would hold f for ever.
	finished := make(chan struct{})
	defer close(finished)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-finished:
		case <-time.After(dialTimeout):
			l.close()
		}
	})()
	ch, err := l.Channel()
	if err != nil {
		return amqpError(err)
	}
	defer ch.Close()
	return amqpError(f(l, ch))
}

// amqpError gives a channel error the meaning of its HTTP counterpart.
func amqpError(err error) error {
	e, ok := errors.AsType[*amqp.Error](err)
	if !ok {
		return err
	}
	status := map[int]int{amqp.NotFound: 404, amqp.PreconditionFailed: 400, amqp.ResourceLocked: 400, amqp.AccessRefused: 401}[e.Code]
	return &Error{Status: status, Reason: fmt.Sprintf("over AMQP the broker answered %d: %s", e.Code, topology.Scrub(e.Reason))}
}

// Depth returns a queue's live count of ready messages and of consumers.
func (c *Client) Depth(ctx context.Context, id topology.ID) (ready, consumers int, err error) {
	err = c.onChannel(ctx, id.Vhost, func(_ *link, ch *amqp.Channel) error {
		q, err := ch.QueueDeclarePassive(id.Name, false, false, false, false, nil)
		ready, consumers = q.Messages, q.Consumers
		return err
	})
	return ready, consumers, err
}

// Swap deletes a queue and declares another of its name with no round trip in
// between, which leaves clients the least time to declare the old one again.
func (c *Client) Swap(ctx context.Context, old, target *topology.Queue, ifEmpty bool) error {
	return about(target, c.onChannel(ctx, old.Vhost, func(_ *link, ch *amqp.Channel) error {
		arguments, _ := toAMQP(target.Declaration()).(amqp.Table)
		if err := arguments.Validate(); err != nil {
			return err
		}
		if _, err := ch.QueueDelete(old.Name, false, ifEmpty && old.Type == topology.Classic, true); err != nil {
			return err
		}
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		_, err := ch.QueueDeclare(target.Name, target.Durable, target.AutoDelete, false, false, arguments)
		if errors.Is(err, amqp.ErrClosed) {
			// The deletion was refused before the declaration went out.
			return &Error{Status: 400, Reason: fmt.Sprint("the old queue is not empty, or is in use: ", <-closed)}
		}
		return err
	}))
}

func toAMQP(value any) any {
	switch v := value.(type) {
	case topology.Float:
		return float64(v)
	case []any:
		for i := range v {
			v[i] = toAMQP(v[i])
		}
	case topology.Table:
		for key := range v {
			v[key] = toAMQP(v[key])
		}
		return amqp.Table(v)
	}
	return value
}
