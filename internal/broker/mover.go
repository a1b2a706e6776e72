package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"rmqtf/topology"
)

const (
	// The mover holds at most maxBatch messages, and about batchBytes. It learns
	// their size from a first small batch.
	firstBatch = 16
	maxBatch   = 1000
	batchBytes = 16 << 20
	// idle is how long no message may come before the queue counts as drained.
	idle = 250 * time.Millisecond
	// confirmWait is how long the broker may take to confirm a message.
	confirmWait = time.Minute
)

// Move takes about as many messages from a queue as it holds now, and publishes
// them to a fanout exchange under their own routing keys. Each is acknowledged
// only once its copy is confirmed, so a failure can duplicate a batch and lose
// nothing. It returns how many were moved.
//
// Before each message it calls admit with the size, and stops if that returns
// false. If lossy, a message that the destination refuses is dropped.
func (c *Client) Move(ctx context.Context, from, to topology.ID, lossy bool, admit func(size int) bool) (moved int, err error) {
	err = c.onChannel(ctx, from.Vhost, func(l *link, ch *amqp.Channel) error {
		q, err := ch.QueueDeclarePassive(from.Name, false, false, false, false, nil)
		if err != nil || q.Messages == 0 {
			return err
		}
		m := &mover{
			ch: ch, queue: from.Name, exchange: to.Name, user: l.user, strip: c.settings.StripUserID, lossy: lossy, admit: admit,
			confirms: ch.NotifyPublish(make(chan amqp.Confirmation, 2*maxBatch)),
			returns:  ch.NotifyReturn(make(chan amqp.Return, 2*maxBatch)),
			closed:   ch.NotifyClose(make(chan *amqp.Error, 1)),
		}
		defer func() { moved = m.moved }()
		if err := ch.Confirm(false); err != nil {
			return err
		}
		err = m.run(ctx, firstBatch, 1)
		if err == nil && m.moved > 0 && m.moved < q.Messages && !m.stopped {
			err = m.run(ctx, max(1, min(maxBatch, batchBytes/max(1, m.largest))), q.Messages-m.moved)
		}
		return err
	})
	if err != nil {
		return moved, fmt.Errorf("moving messages from %s: %w", from, err)
	}
	return moved, context.Cause(ctx)
}

type mover struct {
	ch                    *amqp.Channel
	queue, exchange, user string
	strip, lossy          bool
	admit                 func(size int) bool

	confirms chan amqp.Confirmation
	returns  chan amqp.Return
	closed   chan *amqp.Error
	// unconfirmed holds the delivery tags of the copies on their way, in order.
	unconfirmed []uint64
	// confirmed is the highest tag that may be acknowledged, and owed how many are.
	confirmed uint64
	owed      int

	moved, largest int
	// stopped says that deliveries are left for the broker to requeue.
	stopped      bool
	refused      error
	impersonates bool
}

// run consumes until it has had want messages or the queue falls silent, and
// then moves what is already on its way, since a requeue would spend one of a
// quorum queue's deliveries.
func (m *mover) run(ctx context.Context, prefetch, want int) error {
	const tag = "rmqtf"
	if err := m.ch.Qos(prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := m.ch.Consume(m.queue, tag, false, false, false, false, nil)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(idle)
	defer ticker.Stop()
	for consuming, silence := true, time.Duration(0); deliveries != nil && err == nil; {
		select {
		case d, open := <-deliveries:
			if silence, want = 0, want-1; open {
				err = m.publish(&d)
			} else {
				deliveries = nil
			}
		case confirmation, open := <-m.confirms:
			silence, err = 0, m.confirm(confirmation, open)
		case <-ticker.C:
			if silence += idle; silence > confirmWait {
				return errNoConfirm
			}
		}
		drained := silence > idle && len(m.unconfirmed) == 0
		if consuming && err == nil && (want <= 0 || drained || m.stopped || ctx.Err() != nil) {
			consuming, err = false, m.ch.Cancel(tag, false)
		}
	}
	if err == nil {
		err = m.await()
	}
	return errors.Join(m.cause(err), m.refused)
}

var errNoConfirm = errors.New("the broker does not confirm them; check it for a memory or disk alarm")

func (m *mover) publish(d *amqp.Delivery) error {
	if m.stopped = m.stopped || !m.admit(len(d.Body)); m.stopped {
		return nil
	}
	m.largest = max(m.largest, len(d.Body))
	foreign := d.UserId != "" && d.UserId != m.user
	if foreign && m.strip {
		d.UserId, foreign = "", false
	}
	// The broker closes the channel unless the user may impersonate, so the
	// first such message goes alone and leaves no other in doubt.
	trial := foreign && !m.impersonates
	if trial {
		if err := m.await(); err != nil {
			return err
		}
	}
	delete(d.Headers, "x-delivery-count")
	err := m.ch.Publish(m.exchange, d.RoutingKey, true, false, amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId,
		Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	})
	if m.unconfirmed = append(m.unconfirmed, d.DeliveryTag); err != nil || !trial {
		return err
	}
	if err := m.await(); err != nil {
		if refusal, ok := errors.AsType[*amqp.Error](m.cause(err)); !ok || refusal.Code != amqp.PreconditionFailed {
			return err
		}
		return fmt.Errorf("a message has the user_id %q; run as a user with the tag impersonator, or pass --strip-user-id", d.UserId)
	}
	m.impersonates = true
	return nil
}

// await waits for every copy on its way.
func (m *mover) await() error {
	for len(m.unconfirmed) > 0 {
		select {
		case confirmation, open := <-m.confirms:
			if err := m.confirm(confirmation, open); err != nil {
				return err
			}
		case <-time.After(confirmWait):
			return errNoConfirm
		}
	}
	return nil
}

// confirm settles the oldest copy. Confirmations come in order, each after the
// return of its message, if there is one.
func (m *mover) confirm(c amqp.Confirmation, open bool) error {
	if !open {
		return amqp.ErrClosed
	}
	if len(m.returns) > 0 {
		return errors.New("their destination is gone")
	}
	tag := m.unconfirmed[0]
	m.unconfirmed = m.unconfirmed[1:]
	switch {
	case !c.Ack && !m.lossy:
		m.stopped, m.refused = true, errors.New("their destination refuses them, as a full queue with reject-publish does")
		return m.acknowledge()
	case m.refused != nil:
		// Acknowledging a range would take the refused message with it.
		m.moved++
		return m.ch.Ack(tag, false)
	}
	m.confirmed, m.owed, m.moved = tag, m.owed+1, m.moved+1
	if len(m.confirms) > 0 && m.owed < maxBatch/10 {
		return nil
	}
	return m.acknowledge()
}

func (m *mover) acknowledge() error {
	if m.owed == 0 {
		return nil
	}
	m.owed = 0
	return m.ch.Ack(m.confirmed, true)
}

// cause prefers the broker's reason for closing the channel.
func (m *mover) cause(err error) error {
	select {
	case reason := <-m.closed:
		if reason != nil {
			return reason
		}
	default:
	}
	return err
}
