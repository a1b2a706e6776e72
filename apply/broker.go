package apply

import (
	"context"

	"rmqtf/topology"
)

// Broker is what a run needs of RabbitMQ. Its errors match topology.ErrNotFound,
// ErrConflict and ErrDenied where those apply.
type Broker interface {
	Reader
	Writer
	Mover
}

// Reader reads topology and activity.
type Reader interface {
	// Read returns the contents of the vhosts, or of all if vhosts is nil.
	Read(ctx context.Context, vhosts []string) (*topology.Snapshot, error)
	Activity(ctx context.Context, vhost string) (*topology.Activity, error)
	// Get returns a queue or exchange, or nil if it does not exist.
	Get(ctx context.Context, id topology.ID) (topology.Object, error)
	BindingsInto(ctx context.Context, id topology.ID) ([]*topology.Binding, error)
	BindingsFrom(ctx context.Context, id topology.ID) ([]*topology.Binding, error)
}

// Writer changes topology. Deleting what is already gone is no error.
type Writer interface {
	Put(ctx context.Context, o, before topology.Object) error
	Delete(ctx context.Context, o topology.Object) error
	DeleteQueue(ctx context.Context, q *topology.Queue, ifEmpty, ifUnused bool) error
	// Claim declares a queue, and reports whether that created it.
	Claim(ctx context.Context, q *topology.Queue) (created bool, err error)
}

// Mover handles messages and clients.
type Mover interface {
	Connect(ctx context.Context, vhost string) error
	// Depth is live, and leaves out unacknowledged messages.
	Depth(ctx context.Context, queue topology.ID) (ready, consumers int, err error)
	// Move republishes about as many messages as the queue holds now.
	Move(ctx context.Context, queue, exchange topology.ID, lossy bool, admit func(size int) bool) (int, error)
	// Swap deletes one queue and declares the other, back to back.
	Swap(ctx context.Context, old, target *topology.Queue, ifEmpty bool) error
	// Identified reports whether Evict would spare the mover's own connection.
	Identified(ctx context.Context, vhost string) (bool, error)
	// Evict closes the vhost's other connections, and counts them.
	Evict(ctx context.Context, vhost string) (int, error)
}

// Reporter hears what a run is doing. It may be called concurrently.
type Reporter interface {
	// Step names what starts now.
	Step(text string)
	// Progress counts changes or messages.
	Progress(done, total int, unit string)
}
