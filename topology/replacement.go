package topology

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
)

// TempPrefix starts the name of every object that rmqtf makes for itself.
const TempPrefix = "rmqtf."

// Temporary objects that a vhost has at most one of.
const (
	// LockName is the queue whose existence is the vhost's lock.
	LockName = TempPrefix + "lock"
	// FenceName is the exchange that records the limit a fence replaced.
	FenceName = TempPrefix + "fence"
	// ShieldName is the policy that keeps other policies off temporary objects.
	ShieldName = TempPrefix + "shield"
)

// Part is the role of a temporary object in one replacement.
type Part string

// The parts. docs/replacement.md describes each.
const (
	Journal Part = "journal"
	Scratch Part = "scratch"
	Hold    Part = "hold"
	Spill   Part = "spill"
	Gate    Part = "gate"
	Shadow  Part = "shadow"
	Detour  Part = "detour"
)

const (
	journalFormat = 1
	formatKey     = "rmqtf-format"
	journalKey    = "rmqtf-journal"
	fenceLimitKey = "rmqtf-max-connections"
)

// Replacement is all that is needed to swap a queue or exchange for another.
// It is kept on the broker while the work lasts, so that any later run can
// finish it; its JSON form is therefore a stored format.
type Replacement struct {
	// From is the old object's name. It differs from the target's in a move.
	From string `json:"from"`
	// One of Queue and Exchange is the target.
	Queue    *Queue    `json:"queue,omitempty"`
	Exchange *Exchange `json:"exchange,omitempty"`
	// Add and Drop say how the bindings from an exchange change with it.
	Add  []*Binding `json:"add,omitempty"`
	Drop []*Binding `json:"drop,omitempty"`

	// Idle says that the plan relied on there being no clients and no messages.
	Idle bool `json:"idle,omitempty"`
	// Fence locks the vhost's clients out during the swap.
	Fence bool `json:"fence,omitempty"`
	// Cancel is consent to cancel consumers.
	Cancel bool `json:"cancel,omitempty"`
	// Lossy is consent to lose the messages that cannot be kept.
	Lossy bool `json:"lossy,omitempty"`
}

// Target returns the new object.
func (r *Replacement) Target() Object {
	if r.Queue != nil {
		return r.Queue
	}
	return r.Exchange
}

// Old returns the ID of the object that is replaced.
func (r *Replacement) Old() ID {
	id := r.Target().ID()
	id.Name = r.From
	return id
}

// Moves reports whether the target has another name than the old queue.
func (r *Replacement) Moves() bool { return r.From != r.Target().ID().Name }

// Temp returns the ID of one of the replacement's temporary objects. The name
// holds a hash, since names stop at 255 bytes.
func (r *Replacement) Temp(part Part) ID {
	old := r.Old()
	sum := sha256.Sum256([]byte(string(old.Kind) + ":" + old.Name))
	id := ExchangeID(old.Vhost, fmt.Sprintf("%s%s.%x", TempPrefix, part, sum[:10]))
	switch part {
	case Scratch:
		id.Kind = old.Kind
	case Hold:
		id.Kind = KindQueue
	case Detour:
		id.Kind = KindPolicy
	case Journal, Spill, Gate, Shadow:
	}
	return id
}

// Hold returns the queue that keeps the messages meanwhile. It is as safe as
// the old queue and has no limits. It takes that queue's dead-letter settings,
// because a message's own expiration keeps running.
func (r *Replacement) Hold(oldType string, old Settings) *Queue {
	id := r.Temp(Hold)
	q := &Queue{Meta: Meta{id.Vhost, id.Name}, Type: Classic, Durable: true, Arguments: Table{}}
	if oldType == Quorum && !r.Idle {
		// A limit of -1 drops at the first redelivery on 3.13.
		q.Type, q.Arguments["x-"+DeliveryLimit] = Quorum, int64(1_000_000)
	}
	for _, key := range []string{DeadLetterExchange, DeadLetterRoutingKey} {
		if old[key] != nil && old[DeadLetterExchange] != nil {
			q.Arguments["x-"+key] = old[key]
		}
	}
	return q
}

// NewFanout returns a durable fanout exchange.
func NewFanout(id ID, arguments Table) *Exchange {
	return &Exchange{Meta: Meta{id.Vhost, id.Name}, Type: Fanout, Durable: true, Arguments: arguments}
}

// Journal returns the exchange whose arguments record the replacement.
func (r *Replacement) Journal() (*Exchange, error) {
	plain := *r
	if r.Queue != nil {
		plain.Queue = Clone(r.Queue)
		plain.Queue.Arguments = r.Queue.Arguments.Reveal()
	} else {
		plain.Exchange = Clone(r.Exchange)
		plain.Exchange.Arguments = r.Exchange.Arguments.Reveal()
	}
	plain.Add, plain.Drop = revealBindings(r.Add), revealBindings(r.Drop)
	text, err := json.Marshal(plain)
	return NewFanout(r.Temp(Journal), Table{formatKey: int64(journalFormat), journalKey: string(text)}), err
}

func revealBindings(bindings []*Binding) []*Binding {
	var plain []*Binding
	for _, b := range bindings {
		c := b.Between(b.From(), b.To())
		c.Arguments = b.Arguments.Reveal()
		plain = append(plain, c)
	}
	return plain
}

// ReadJournal returns the replacement that an exchange records, or nil if the
// exchange is no journal.
func ReadJournal(e *Exchange) (*Replacement, error) {
	if !strings.HasPrefix(e.Name, TempPrefix+string(Journal)+".") {
		return nil, nil
	}
	if format, _ := e.Arguments.Int(formatKey); format != journalFormat {
		return nil, fmt.Errorf("its format is %s, and this rmqtf reads format %d", Format(e.Arguments[formatKey]), journalFormat)
	}
	text, _ := Reveal(e.Arguments[journalKey]).(string)
	r := &Replacement{}
	if err := json.Unmarshal([]byte(text), r); err != nil || (r.Queue == nil) == (r.Exchange == nil) || r.Temp(Journal) != e.ID() {
		return nil, fmt.Errorf("it is damaged, or was copied from another vhost")
	}
	return r, nil
}

// FenceMarker returns the exchange that records a vhost's connection limit, or
// the lack of one, while a fence stands in its place.
func FenceMarker(v *Vhost) *Exchange {
	arguments := Table{formatKey: int64(journalFormat)}
	if limit := v.Limits[MaxConnections]; limit != nil {
		arguments[fenceLimitKey] = limit
	}
	return NewFanout(ExchangeID(v.Name, FenceName), arguments)
}

// Fenced returns the vhost with no room for a new connection.
func (v *Vhost) Fenced() *Vhost {
	fenced := Clone(v)
	fenced.Limits = v.Limits.With(MaxConnections, int64(0))
	return fenced
}

// Unfenced returns the vhost with the limit that a FenceMarker recorded.
func (v *Vhost) Unfenced(marker *Exchange) *Vhost {
	open := Clone(v)
	open.Limits = v.Limits.With(MaxConnections, marker.Arguments[fenceLimitKey])
	if open.Limits[MaxConnections] == nil {
		delete(open.Limits, MaxConnections)
	}
	return open
}
