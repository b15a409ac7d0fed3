package client

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

const (
	redrawInterval = 100 * time.Millisecond
	barWidth       = 20
)

// progress is one line that follows a whole copy, drawn only on a terminal.
type progress struct {
	out     *os.File
	visible bool
	started time.Time

	// An upload's body is read on a goroutine of the HTTP client's.
	mu          sync.Mutex
	name        string
	done, total int64
	drawn       time.Time
}

func newProgress(out *os.File, total int64) *progress {
	return &progress{out: out, visible: term.IsTerminal(int(out.Fd())), total: total, started: time.Now()}
}

// watched is a file's content that counts as it is read.
type watched struct {
	from io.Reader
	name string
	bar  *progress
	err  error
}

func (p *progress) watch(name string, from io.Reader) *watched {
	return &watched{from: from, name: OneLine(path.Base(name)), bar: p}
}

func (w *watched) Read(buffer []byte) (int, error) {
	n, err := w.from.Read(buffer)
	p := w.bar
	p.mu.Lock()
	defer p.mu.Unlock()
	if !errors.Is(err, io.EOF) {
		w.err = err
	}
	if p.name, p.done = w.name, p.done+int64(n); p.visible && time.Since(p.drawn) >= redrawInterval {
		p.draw("")
	}
	return n, err
}

// failure returns why reading stopped, to tell that from a failure to write.
func (w *watched) failure() error {
	w.bar.mu.Lock()
	defer w.bar.mu.Unlock()
	return w.err
}

// finish leaves the last state on a line of its own.
func (p *progress) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.drawn.IsZero() {
		p.draw("\n")
	}
	p.visible = false
}

func (p *progress) draw(end string) {
	p.drawn = time.Now()
	total, share := max(p.total, p.done), 1.0 // a file may grow after it was measured
	if total > 0 {
		share = float64(p.done) / float64(total)
	}
	rate := float64(p.done) / max(p.drawn.Sub(p.started), time.Millisecond).Seconds()
	text := fmt.Sprintf("%3d%% [%-*s] %s of %s, %s/s  %s", int(100*share), barWidth, strings.Repeat("=", int(barWidth*share)),
		humanize.IBytes(uint64(p.done)), humanize.IBytes(uint64(total)), humanize.IBytes(uint64(rate)), p.name)
	// With wrapping off, a line that is too long is cut and can still be redrawn.
	fmt.Fprint(p.out, "\r\x1b[K\x1b[?7l"+text+"\x1b[?7h"+end)
}
