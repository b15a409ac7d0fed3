// Package tty emulates a terminal device: the kernel's line discipline, and
// the line editor of a shell at its prompt.
package tty

import (
	"bytes"
	"context"
	"io"
	"sync"
	"syscall"
	"unicode/utf8"
)

// capacity bounds the input that waits, a line, and the echo that is not yet shown.
const capacity = 64 << 10

const (
	control   = 0x1f // a letter and this is its control key
	endOfFile = 'D' & control
	escape    = 0x1b
	rubout    = 0x7f
)

// Terminal has a keyboard and a screen on one side, and programs on the other.
// It is safe for concurrent use.
type Terminal struct {
	screen io.Writer
	signal func(syscall.Signal)
	// showing is held while the screen is written to.
	showing sync.Mutex

	mu sync.Mutex
	// changed is made only when someone waits.
	changed chan struct{}
	// queue can be read, and line is still being typed.
	queue, line []byte
	// echoed goes before the next output, so that a stalled screen blocks no key.
	echoed   []byte
	flushing bool
	mode     mode
	cols     int
	closed   bool
	// paused is the line that a shell left in order to run a trap.
	paused *editor
}

type mode struct{ echo, lines bool }

// New returns a terminal. Its keys that send signals call signal.
func New(screen io.Writer, cols int, signal func(syscall.Signal)) *Terminal {
	return &Terminal{screen: screen, signal: signal, cols: cols, mode: mode{echo: true, lines: true}}
}

func (t *Terminal) wake() {
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

// wait needs t.mu, and gives it up meanwhile.
func (t *Terminal) wait(ctx context.Context) error {
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	changed := t.changed
	t.mu.Unlock()
	defer t.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Type presses keys, and waits while the input is full.
func (t *Terminal) Type(ctx context.Context, keys []byte) (n int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.wake()
	for n < len(keys) && err == nil {
		switch key := keys[n]; {
		case t.closed:
			err = syscall.EPIPE
		case key == 'C'&control || key == '\\'&control:
			t.queue, t.line, t.paused = nil, nil, nil
			t.echo('^', key+'@')
			t.signal(map[byte]syscall.Signal{'C': syscall.SIGINT, '\\': syscall.SIGQUIT}[key+'@'])
			n++
		case len(t.queue) >= capacity:
			t.wake()
			err = t.wait(ctx)
		default:
			t.press(key)
			n++
		}
	}
	return n, err
}

func (t *Terminal) press(key byte) {
	if key == '\r' {
		key = '\n'
	}
	switch {
	case key == 'Z'&control: // nothing can be suspended
	case !t.mode.lines:
		t.queue = append(t.queue, key)
		t.echoKey(key)
	case key == '\n' || key == endOfFile:
		if t.queue, t.line = append(append(t.queue, t.line...), key), nil; key == '\n' {
			t.echoKey(key)
		}
	case key == rubout || key == '\b':
		_, size := utf8.DecodeLastRune(t.line)
		t.erase(len(t.line) - size)
	case key == 'U'&control:
		t.erase(0)
	case key == 'W'&control:
		t.erase(bytes.LastIndexAny(bytes.TrimRight(t.line, " \t"), " \t") + 1)
	case len(t.line) < capacity:
		t.line = append(t.line, key)
		t.echoKey(key)
	}
}

// erase cuts the line to a length.
func (t *Terminal) erase(length int) {
	for _, r := range string(t.line[length:]) {
		if t.mode.echo {
			t.echo(bytes.Repeat([]byte("\b \b"), cells(r))...)
		}
	}
	t.line = t.line[:length]
}

func (t *Terminal) echoKey(key byte) {
	switch {
	case !t.mode.echo:
	case key < ' ' && key != '\n' && key != '\t':
		t.echo('^', key+'@')
	default:
		t.echo(key)
	}
}

func (t *Terminal) echo(text ...byte) {
	if len(t.echoed) < capacity {
		t.echoed = append(t.echoed, text...)
	}
	if !t.flushing {
		t.flushing = true
		go t.Flush()
	}
}

// Flush returns once all that was echoed is shown.
func (t *Terminal) Flush() {
	_, _ = t.Write(nil) // the next output meets the same failure
}

// Write shows a program's output, with a carriage return before each newline.
func (t *Terminal) Write(p []byte) (int, error) {
	t.showing.Lock()
	defer t.showing.Unlock()
	t.mu.Lock()
	text := append(t.echoed, p...) //nolint:gocritic // it takes the buffer over
	t.echoed, t.flushing = nil, false
	t.mu.Unlock()
	if len(text) == 0 {
		return 0, nil
	}
	if _, err := t.screen.Write(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// ReadContext gives a program what was typed, a line at a time.
func (t *Terminal) ReadContext(ctx context.Context, p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.awaitKeys(ctx); err != nil {
		return 0, err
	}
	defer t.wake()
	ready := t.queue
	if end := bytes.IndexAny(ready, "\n\x04"); end >= 0 && t.mode.lines {
		if ready = ready[:end+1]; ready[end] == endOfFile {
			ready = ready[:end]
		}
	}
	n := copy(p, ready)
	if t.queue = t.queue[n:]; t.mode.lines && n == len(ready) && !bytes.HasSuffix(ready, []byte("\n")) && len(t.queue) > 0 {
		t.queue = t.queue[1:] // the end-of-file key, which is not data
	}
	if len(ready) == 0 {
		return 0, io.EOF
	}
	return n, nil
}

// awaitKeys needs t.mu.
func (t *Terminal) awaitKeys(ctx context.Context) error {
	for len(t.queue) == 0 {
		if t.queue = nil; t.closed {
			return io.EOF
		} else if err := t.wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Read is [Terminal.ReadContext] with no end to its wait.
func (t *Terminal) Read(p []byte) (int, error) { return t.ReadContext(context.Background(), p) }

// Ready reports whether a read would not wait.
func (t *Terminal) Ready() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.queue) > 0 || t.closed
}

// Mode returns what [Terminal.SetMode] has set.
func (t *Terminal) Mode() (echo, lines bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mode.echo, t.mode.lines
}

// SetMode turns the echo, and the wait for whole lines, on or off until restore.
func (t *Terminal) SetMode(echo, lines bool) (restore func()) {
	before := t.swapMode(mode{echo, lines})
	return func() { t.swapMode(before) }
}

func (t *Terminal) swapMode(m mode) (before mode) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.wake()
	if before, t.mode = t.mode, m; before.lines && !m.lines {
		t.queue, t.line = append(t.queue, t.line...), nil
	} else if m.lines && !before.lines {
		end := bytes.LastIndexAny(t.queue, "\n\x04") + 1
		t.queue, t.line = t.queue[:end], bytes.Clone(t.queue[end:])
	}
	return before
}

// Resize sets the width at which the line editor wraps.
func (t *Terminal) Resize(cols int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cols = cols
}

// Close hangs up: keys are refused, and programs read the end of their input.
func (t *Terminal) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.wake()
}
