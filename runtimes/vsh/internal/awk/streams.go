package awk

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// streamBytes is what an open stream counts for, beside a reader's buffer.
const streamBytes = 8 << 10

// streams is the files and commands that are open.
type streams struct {
	stdout, stderr *stream
	// The commands of pipes write to these too, at the same time.
	sharedOut, sharedErr io.Writer
	// realOut is sharedOut, except while a file is edited in place.
	realOut         io.Writer
	stdin           *stream
	outputs, inputs map[string]*stream
	opened          []*stream
	// current is the main input, and operand its place in ARGV.
	current *stream
	operand int
	anyFile bool
}

type stream struct {
	name   string
	out    *bufio.Writer
	in     io.Reader
	closer io.Closer
	exit   chan int // for a command

	buf   []byte
	start int
	ended bool
	err   error
}

type lockedWriter struct {
	*sync.Mutex
	to io.Writer
}

func (w lockedWriter) Write(p []byte) (int, error) {
	w.Lock()
	defer w.Unlock()
	return w.to.Write(p)
}

func (m *machine) openStandard() {
	lock := &sync.Mutex{}
	m.sharedOut, m.sharedErr = lockedWriter{lock, m.call.Stdout}, lockedWriter{lock, m.call.Stderr}
	m.realOut = m.sharedOut
	m.stdout, m.stderr = &stream{out: bufio.NewWriter(m.sharedOut)}, &stream{out: bufio.NewWriter(m.sharedErr)}
	m.stdin, m.outputs, m.inputs = &stream{in: m.call.Stdin}, map[string]*stream{}, map[string]*stream{}
}

func (m *machine) shell(script string, child command.Child) int {
	child.Args, child.Stdout, child.Stderr = []string{"sh", "-c", script}, cmp.Or(child.Stdout, m.sharedOut), m.sharedErr
	code, err := m.call.Exec(child)
	if err != nil {
		return 127
	}
	return code
}

// start runs the command of a stream, and closes its end of the pipe after it.
func (m *machine) start(s *stream, child command.Child, end func()) {
	m.flushAll()
	child.Env = m.environment()
	running := int64(1)
	for _, other := range m.opened {
		if other.exit != nil {
			running++
		}
	}
	m.Must(m.call.Budget.Check(running, m.call.Budget.Limits.Jobs, "Jobs", "jobs at once"))
	s.exit = make(chan int, 1)
	go func() {
		defer end()
		s.exit <- m.shell(s.name, child)
	}()
}

func (m *machine) output(mode, name string) *stream {
	switch s := m.outputs[name]; {
	case s != nil:
		return s
	case name == "/dev/stdout" || name == "-" && mode != "|":
		return m.stdout
	case name == "/dev/stderr":
		return m.stderr
	}
	m.Must(m.call.Reserve(streamBytes))
	s := &stream{name: name}
	if mode == "|" {
		r, w := io.Pipe()
		s.out, s.closer = bufio.NewWriter(w), w
		m.start(s, command.Child{Stdin: r}, func() { r.CloseWithError(syscall.EPIPE) })
	} else {
		flag := os.O_TRUNC
		if mode == ">>" {
			flag = os.O_APPEND
		}
		f, err := m.call.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag)
		if err != nil {
			m.fail("cannot open %q for output (%s)", name, command.Reason(err))
		}
		s.out, s.closer = bufio.NewWriter(f), f
	}
	m.outputs[name], m.opened = s, append(m.opened, s)
	return s
}

// input returns nil for a file that cannot be opened.
func (m *machine) input(mode, name string) *stream {
	if s := m.inputs[name]; s != nil {
		return s
	}
	s := &stream{name: name}
	if mode == "|" {
		r, w := io.Pipe()
		s.in, s.closer = r, closerFunc(func() error { return r.CloseWithError(syscall.EPIPE) })
		m.start(s, command.Child{Stdout: w}, func() { _ = w.Close() })
	} else if s, _ = m.openFile(name); s == nil || s == m.stdin {
		return s
	}
	m.inputs[name], m.opened = s, append(m.opened, s)
	m.Must(m.call.Reserve(streamBytes))
	return s
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

func (m *machine) openFile(name string) (*stream, error) {
	if name == "-" || name == "/dev/stdin" {
		return m.stdin, nil
	}
	f, err := m.call.Open(name)
	if err != nil {
		m.errno.value = text(command.Reason(err))
		return nil, err
	}
	return &stream{name: name, in: f, closer: f}, nil
}

func (m *machine) flushAll() {
	m.Must(m.stdout.out.Flush())
	for _, s := range m.opened {
		if s.out != nil {
			m.Must(s.out.Flush())
		}
	}
}

// close returns the exit code of a command.
func (m *machine) close(s *stream) (code int, err error) {
	if s.out != nil {
		if err = s.out.Flush(); s.exit != nil {
			err = nil // a command need not read all of its input
		}
	}
	if s.closer != nil {
		err = cmp.Or(err, s.closer.Close())
		m.call.Release(int64(cap(s.buf)))
	}
	if s.exit != nil {
		code = <-s.exit
	}
	return code, err
}

func (m *machine) closeNamed(name string) int {
	code := -1
	for _, open := range []map[string]*stream{m.outputs, m.inputs} {
		if s := open[name]; s != nil {
			if s.exit != nil {
				m.Must(m.stdout.out.Flush())
			}
			delete(open, name)
			m.opened = slices.DeleteFunc(m.opened, func(other *stream) bool { return other == s })
			m.call.Release(streamBytes)
			var err error
			code, err = m.close(s)
			m.Must(err)
		}
	}
	return code
}

func (m *machine) closeAll() error {
	err := m.stdout.out.Flush()
	if m.current != nil {
		m.opened = append(m.opened, m.current)
	}
	for _, s := range m.opened {
		_, failure := m.close(s)
		err = cmp.Or(err, failure)
	}
	return err
}

// read returns the next record, as RS parts them.
func (m *machine) read(s *stream) (string, bool) {
	separator := m.text(m.rs.value)
	for searched := 0; ; {
		held := regex.View(s.buf[s.start:])
		var start, end int
		switch len(separator) {
		case 1:
			if start = strings.IndexByte(held[searched:], separator[0]); start >= 0 {
				start, end = searched+start, searched+start+1
			}
		case 0:
			s.start, held = len(s.buf)-len(strings.TrimLeft(held, "\n")), strings.TrimLeft(held, "\n")
			if start = strings.Index(held, "\n\n"); start >= 0 {
				if end = len(held) - len(strings.TrimLeft(held[start:], "\n")); end == len(held) && !s.ended && m.dialect == gawk {
					start = -1 // RT has all of the newlines
				}
			} else if s.ended && strings.HasSuffix(held, "\n") {
				start, end = len(held)-1, len(held)
			}
		default:
			if start, end = m.findSeparator(m.regexp(separator), held, 0); end == len(held) && !s.ended {
				start = -1 // the separator may go on
			}
		}
		switch {
		case start < 0 && !s.ended:
			searched = len(held)
			m.refill(s)
			continue
		case held == "":
			return "", false
		case start < 0:
			start, end = len(held), len(held)
		}
		m.Allocate(end)
		line := strings.Clone(held[:end])
		s.start, m.rt.value = s.start+end, value{s: line[start:], kind: textual, part: true}
		return line[:start], true
	}
}

func (m *machine) refill(s *stream) {
	const first, comfortable = 4 << 10, 64 << 10
	m.Check()
	m.Must(m.stdout.out.Flush())
	held := s.buf[s.start:]
	if size := cap(s.buf); len(s.buf) == size && (size < comfortable || len(held) > size/2) {
		m.Must(m.call.Reserve(int64(max(size, first))))
		s.buf = append(make([]byte, 0, size+max(size, first)), held...)
	} else if s.start > 0 {
		s.buf = append(s.buf[:0], held...)
	}
	n, err := s.in.Read(s.buf[len(s.buf):cap(s.buf)])
	if s.buf, s.start, s.ended = s.buf[:len(s.buf)+n], 0, err != nil; !errors.Is(err, io.EOF) {
		s.err = err
	}
}

func (c *compiler) getline(n *node) func() float64 {
	m := c.machine
	set := func(v value) { m.setLine(v.s) }
	if n.args[0] != nil {
		set = c.setter(n.args[0])
	}
	var name func() string
	if n.args[1] != nil {
		name = c.string(n.args[1])
	}
	return func() float64 {
		line, more := "", false
		if name == nil {
			line, more = m.next()
		} else if s := m.input(n.text, name()); s == nil {
			return -1
		} else if line, more = m.read(s); !more && s.err != nil {
			m.errno.value = text(command.Reason(s.err))
			return -1
		}
		if more {
			set(fromInput(line))
		}
		return truth(more)
	}
}
