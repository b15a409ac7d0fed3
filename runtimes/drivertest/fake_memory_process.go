package drivertest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

// fakePipeSize is the most that a fake process or connection holds unread, as a pipe does.
const fakePipeSize = 64 << 10

// deadline is that of one direction of a fake input or connection.
type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (m *memoryMachine) setDeadline(d *deadline, at time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
	if d.at = at; !at.IsZero() {
		d.timer = time.AfterFunc(time.Until(at), m.wake)
	}
	return nil
}

// awaitLocked waits until no hold is in force and ready is true, or until the deadline, or until broken is true.
func (m *memoryMachine) awaitLocked(d *deadline, broken, ready func() bool) error {
	for ; ; m.changed.Wait() {
		switch {
		case broken() || m.life.Err() != nil:
			return io.ErrClosedPipe
		case !d.at.IsZero() && !time.Now().Before(d.at):
			return os.ErrDeadlineExceeded
		case !m.isHeldLocked() && ready():
			return nil
		}
	}
}

// savableProcess is a process of a [memoryMachine]. Cat and tee copy their input as it is written, and sleep
// takes a pipe's worth and reads none. Every other program has run to its end when Start returns.
type savableProcess struct {
	Argv                          []string
	Dir                           string
	Terminal, HasInput, InputDone bool
	// Until is when a sleep ends.
	Until                  time.Time
	Unread, Stdout, Stderr []byte
	Exit                   *runtimes.Exit

	machine *memoryMachine
	id      runtimes.ID
	writes  deadline
	done    chan struct{}
}

func (m *memoryMachine) Start(ctx context.Context, spec runtimes.Spec) (runtimes.Process, error) {
	program, err := m.findProgram(ctx, spec)
	if err != nil {
		return nil, err
	}
	p := &savableProcess{Argv: spec.Argv, Dir: spec.Dir, Terminal: spec.Terminal != nil, HasInput: spec.Stdin || spec.Terminal != nil, machine: m}
	var output bytes.Buffer
	if p.is("sleep") {
		var d time.Duration
		d, err = time.ParseDuration(spec.Argv[1] + "s")
		p.Until = time.Now().Add(d)
	} else {
		err = program(call{ctx: ctx, spec: spec, args: spec.Argv[1:], files: m.view.FS, stdin: strings.NewReader(""), stdout: &output})
	}
	if p.Stdout = output.Bytes(); err != nil {
		p.Exit, p.Stderr = &runtimes.Exit{Code: 1}, fmt.Appendln(nil, err)
	} else if !p.is("sleep") && !p.copies() {
		p.Exit = &runtimes.Exit{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.memory.LastID++
	p.id, m.memory.Processes[m.memory.LastID] = m.memory.LastID, p
	p.runLocked(spec.Stdout, spec.Stderr)
	return p, nil
}

func (p *savableProcess) is(program string) bool { return path.Base(p.Argv[0]) == program }

func (p *savableProcess) copies() bool {
	return p.HasInput && (p.is("tee") || p.is("cat") && len(p.Argv) == 1)
}

// runLocked begins to deliver the output, and then the exit.
func (p *savableProcess) runLocked(stdout, stderr io.WriteCloser) {
	m := p.machine
	p.done = make(chan struct{})
	deliver := func(pending *[]byte, to io.Writer) {
		piece := (*pending)[:min(len(*pending), fakePipeSize)]
		if to != nil {
			m.stepLocked(func() { _, _ = to.Write(piece) }) // there is no one to tell
		}
		*pending = (*pending)[len(piece):]
		m.changed.Broadcast()
	}
	go func() {
		defer time.AfterFunc(time.Until(p.Until), m.wake).Stop()
		m.mu.Lock()
		defer m.mu.Unlock()
		for {
			switch stopped := m.life.Err() != nil; {
			case stopped && (p.Exit == nil || m.holds > 0 && len(p.Stdout)+len(p.Stderr) > 0):
				p.Stdout, p.Stderr = nil, nil
				p.Exit = &runtimes.Exit{Code: 128 + int(syscall.SIGKILL), Signal: syscall.SIGKILL}
			case m.isHeldLocked():
				m.changed.Wait()
			case len(p.Stderr) > 0:
				deliver(&p.Stderr, stderr)
			case len(p.Stdout) > 0:
				deliver(&p.Stdout, stdout)
			case p.Exit != nil:
				m.stepLocked(func() { closeOutputs(stdout, stderr) })
				close(p.done)
				return
			case p.copies() && p.InputDone || p.is("sleep") && !time.Now().Before(p.Until):
				p.Exit = &runtimes.Exit{}
			default:
				m.changed.Wait()
			}
		}
	}()
}

func (p *savableProcess) Wait() runtimes.Exit {
	<-p.done
	return *p.Exit
}

func (p *savableProcess) SignalTree(sig syscall.Signal, since runtimes.Mark) bool {
	m := p.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	runs := p.Exit == nil && m.life.Err() == nil && since == "" // no job has begun after any mark
	if runs && isFatal(sig) {
		p.Exit = &runtimes.Exit{Code: 128 + int(sig), Signal: sig}
		m.changed.Broadcast()
	}
	return runs
}

func (p *savableProcess) Close() {
	p.Signal(syscall.SIGKILL)
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	delete(p.machine.memory.Processes, p.id)
}

func (p *savableProcess) Resize(runtimes.Size) error {
	if !p.Terminal {
		return runtimes.ErrNoTerminal
	}
	return nil
}

func (p *savableProcess) Input() runtimes.Input {
	if !p.HasInput {
		return nil
	}
	return savableInput{p}
}

func (p *savableProcess) ID() runtimes.ID                     { return p.id }
func (p *savableProcess) Signal(sig syscall.Signal)           { p.SignalTree(sig, "") }
func (p *savableProcess) SignalForeground(sig syscall.Signal) { p.Signal(sig) }
func (*savableProcess) Busy() bool                            { return false }
func (*savableProcess) HasChildren() bool                     { return false }
func (*savableProcess) Mark() runtimes.Mark                   { return "now" }

// Dial connects to an echo, whatever the path, while the process runs.
func (p *savableProcess) Dial(context.Context, string) (net.Conn, error) {
	m := p.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.Exit != nil {
		return nil, syscall.ECONNREFUSED
	}
	m.memory.LastID++
	k := &echoConn{machine: m, id: m.memory.LastID}
	m.memory.Conns[k.id] = k
	return k, nil
}

type savableInput struct{ *savableProcess }

func (p savableInput) Write(data []byte) (n int, err error) {
	m, to := p.machine, &p.Unread
	if p.copies() {
		to = &p.Stdout
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for n < len(data) && err == nil {
		if err = m.awaitLocked(&p.writes, func() bool { return p.Exit != nil || p.InputDone }, func() bool { return len(*to) < fakePipeSize }); err != nil {
			break
		}
		piece := data[n:min(len(data), n+fakePipeSize-len(*to))]
		if p.is("tee") {
			m.stepLocked(func() { err = p.appendToFile(piece) })
		}
		*to, n = append(*to, piece...), n+len(piece)
		m.changed.Broadcast()
	}
	return n, err
}

func (p *savableProcess) appendToFile(data []byte) error {
	file, err := call{spec: runtimes.Spec{Dir: p.Dir}, args: p.Argv[1:], files: p.machine.view.FS}.open(os.O_WRONLY | os.O_APPEND)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(data)
	return err
}

func (p savableInput) SetWriteDeadline(t time.Time) error { return p.machine.setDeadline(&p.writes, t) }

func (p savableInput) Close() error {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	p.InputDone = true
	p.machine.changed.Broadcast()
	return nil
}

// echoConn is a connection whose peer sends back what it is sent.
type echoConn struct {
	Unread []byte

	machine       *memoryMachine
	id            runtimes.ID
	reads, writes deadline
	closed        bool
}

func (k *echoConn) isClosed() bool { return k.closed }

func (k *echoConn) Read(p []byte) (int, error) {
	m := k.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.awaitLocked(&k.reads, k.isClosed, func() bool { return len(k.Unread) > 0 }); err != nil {
		return 0, err
	}
	n := copy(p, k.Unread)
	k.Unread = k.Unread[n:]
	m.changed.Broadcast()
	return n, nil
}

func (k *echoConn) Write(data []byte) (n int, err error) {
	m := k.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	for n < len(data) {
		if err := m.awaitLocked(&k.writes, k.isClosed, func() bool { return len(k.Unread) < fakePipeSize }); err != nil {
			return n, err
		}
		piece := data[n:min(len(data), n+fakePipeSize-len(k.Unread))]
		k.Unread, n = append(k.Unread, piece...), n+len(piece)
		m.changed.Broadcast()
	}
	return n, nil
}

func (k *echoConn) Close() error {
	m := k.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	k.closed = true
	delete(m.memory.Conns, k.id)
	m.changed.Broadcast()
	return nil
}

func (k *echoConn) ID() runtimes.ID                    { return k.id }
func (*echoConn) LocalAddr() net.Addr                  { return &net.UnixAddr{Net: "unix"} }
func (*echoConn) RemoteAddr() net.Addr                 { return &net.UnixAddr{Net: "unix"} }
func (k *echoConn) SetReadDeadline(t time.Time) error  { return k.machine.setDeadline(&k.reads, t) }
func (k *echoConn) SetWriteDeadline(t time.Time) error { return k.machine.setDeadline(&k.writes, t) }

func (k *echoConn) SetDeadline(t time.Time) error {
	_ = k.SetReadDeadline(t) // cannot fail
	return k.SetWriteDeadline(t)
}
