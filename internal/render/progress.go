package render

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// Progress shows what an apply is doing: on a terminal in a line that it keeps
// rewriting, and in a log every few seconds. A short run shows only its steps.
type Progress struct {
	out  Terminal
	live bool

	mu      sync.Mutex
	shown   time.Time
	pending bool
	// starts has the first count of each unit, from which the rate follows.
	starts map[string]start
}

type start struct {
	at   time.Time
	done int
}

// NewProgress returns a Progress; live says that out is a terminal.
func NewProgress(out Terminal, live bool) *Progress {
	return &Progress{out: out, live: live, starts: map[string]start{}}
}

// Step writes a line.
func (p *Progress) Step(text string) {
	p.Clear()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.out.styled(faint, "%s", text)
	delete(p.starts, "message")
}

// Progress shows a count, its rate and the time left.
func (p *Progress) Progress(done, total int, unit string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	first, ok := p.starts[unit]
	if !ok {
		p.starts[unit] = start{time.Now(), done}
		return
	}
	every := 5 * time.Second
	if p.live {
		every = 100 * time.Millisecond
	}
	elapsed := time.Since(first.at)
	finished := done == total && unit == "message"
	if done <= first.done || !finished && (elapsed < time.Second || time.Since(p.shown) < every) {
		return
	}
	rate := float64(done-first.done) / elapsed.Seconds()
	left := time.Duration(float64(total-done) / rate * float64(time.Second)).Round(time.Second)
	line := fmt.Sprintf("  %s of %s %ss, %s a second, %s left", humanize.Comma(int64(done)), humanize.Comma(int64(total)), unit, humanize.Comma(int64(rate)), left)
	if p.shown, p.pending = time.Now(), p.live; p.live {
		_, _ = io.WriteString(p.out.W, "\r"+line+"\x1b[K")
	} else {
		p.out.Line("%s", line)
	}
}

// Clear removes the line that is being rewritten.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending {
		_, _ = io.WriteString(p.out.W, "\r\x1b[K")
		p.pending = false
	}
}
