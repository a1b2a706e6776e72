package e2e

import (
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// client is an application's connection, with one channel in confirm mode.
type client struct {
	*amqp.Channel
	t    tb
	conn *amqp.Connection
}

func (n *node) dial(vhost string) (*amqp.Connection, error) {
	return amqp.DialConfig("amqp://127.0.0.1:"+n.ports["AMQP_PORT"], amqp.Config{
		Vhost: vhost, SASL: []amqp.Authentication{&amqp.PlainAuth{Username: n.user, Password: n.password}},
	})
}

func (n *node) connect(t tb, vhost string) *client {
	conn, err := n.dial(vhost)
	check(t, err)
	ch, err := conn.Channel()
	check(t, err)
	check(t, ch.Confirm(false))
	c := &client{ch, t, conn}
	if owner, ok := t.(cleaner); ok {
		owner.Cleanup(c.leave)
	}
	return c
}

func (c *client) leave() { _ = c.conn.Close() }

// send publishes, and waits for the confirms.
func (c *client) send(exchange, key string, messages ...amqp.Publishing) {
	confirms := make([]*amqp.DeferredConfirmation, len(messages))
	for i, m := range messages {
		var err error
		m.DeliveryMode = amqp.Persistent
		confirms[i], err = c.PublishWithDeferredConfirm(exchange, key, false, false, m)
		check(c.t, err)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			c.t.Fatalf("a message to %q with the key %q was refused", exchange, key)
		}
	}
}

func texts(bodies ...string) (messages []amqp.Publishing) {
	for _, body := range bodies {
		messages = append(messages, amqp.Publishing{Body: []byte(body)})
	}
	return messages
}

// numbered returns messages with the IDs from 0 up, and bodies of a size.
func numbered(count, size int) []amqp.Publishing {
	messages, body := make([]amqp.Publishing, count), make([]byte, size)
	for i := range messages {
		messages[i] = amqp.Publishing{MessageId: strconv.Itoa(i), Body: body}
	}
	return messages
}

// fill publishes over a connection that it then closes.
func (n *node) fill(t tb, vhost, exchange, key string, count int) {
	c := n.connect(t, vhost)
	defer c.leave()
	c.send(exchange, key, numbered(count, 16)...)
}

// ready returns a queue's live count of messages that wait for a consumer.
func (c *client) ready(queue string) int {
	q, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	check(c.t, err)
	return q.Messages
}

// holds requires a number of ready messages.
func (n *node) holds(t tb, vhost, queue string, want int) {
	c := n.connect(t, vhost)
	defer c.leave()
	for deadline := time.Now().Add(20 * time.Second); c.ready(queue) != want; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%q holds %d messages, want %d", queue, c.ready(queue), want)
		}
	}
}

func (c *client) subscribe(queue string, autoAck bool, arguments amqp.Table) <-chan amqp.Delivery {
	deliveries, err := c.Consume(queue, "", autoAck, false, false, false, arguments)
	check(c.t, err)
	return deliveries
}

func (c *client) next(deliveries <-chan amqp.Delivery) amqp.Delivery {
	select {
	case d, open := <-deliveries:
		if !open {
			c.t.Fatalf("the consumer was cancelled")
		}
		return d
	case <-time.After(30 * time.Second):
		c.t.Fatalf("no message came")
		return amqp.Delivery{}
	}
}

// take removes what a queue holds.
func (c *client) take(queue string) (deliveries []amqp.Delivery) {
	for {
		d, ok, err := c.Get(queue, true)
		if check(c.t, err); !ok {
			return deliveries
		}
		deliveries = append(deliveries, d)
	}
}

// exclusive declares a subscriber's own queue, and binds it.
func (c *client) exclusive(exchange string, keys ...string) string {
	q, err := c.QueueDeclare("", false, false, true, false, nil)
	check(c.t, err)
	for _, key := range keys {
		check(c.t, c.QueueBind(q.Name, key, exchange, false, nil))
	}
	return q.Name
}
