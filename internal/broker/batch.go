package broker

import (
	"bufio"
	"net"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// batched gathers the writes of a millisecond into one. The AMQP library makes
// one for each message, and waking for each is much of what the broker spends on it.
type batched struct {
	net.Conn

	mu     sync.Mutex
	buffer *bufio.Writer
}

func dialBatched(network, address string) (net.Conn, error) {
	conn, err := amqp.DefaultDial(dialTimeout)(network, address)
	if err != nil {
		return nil, err
	}
	return &batched{Conn: conn, buffer: bufio.NewWriterSize(conn, 64<<10)}, nil
}

func (b *batched) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.buffer.Buffered() == 0 {
		time.AfterFunc(time.Millisecond, b.flush)
	}
	return b.buffer.Write(data)
}

// flush closes the connection on an error, so that its reader learns of it.
func (b *batched) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.buffer.Flush() != nil {
		_ = b.Close()
	}
}
