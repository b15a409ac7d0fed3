package jscmd

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"net/http"
	"sync"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/netcmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/stream"
	"github.com/sandhost/sandhost/workspace"
)

const (
	// maxHead bounds a request's line of JSON, which holds paths, a URL, headers or a command line.
	maxHead = 2 << 20
	// maxJobs bounds the fetches, commands and reads that are unfinished, and maxRunning those that are under way.
	maxJobs, maxRunning = 4096, 32
	jobCost             = 16 << 10
)

// request is a line of JSON, and then a body that ends when the engine starts to read.
// Each operation uses a few of the fields.
type request struct {
	Op string
	// Job, if it is not zero, has the operation run in the background. A later "wait" gets its reply.
	Job int
	// Text asks for the reply's body as valid UTF-8.
	Text bool

	Name, Path, To, Dir, Method, Redirect string
	FD, Flags                             int
	Mode                                  uint32
	Size, Timeout                         int64
	Position                              *int64
	Times                                 [2]float64
	Args, Env, Stdio                      []string
	Headers                               [][2]string

	body []byte
}

// reply is a line of JSON, and then a body of Size bytes.
type reply struct {
	Job   int      `json:"job,omitempty"`
	Value any      `json:"value"`
	Error *failure `json:"error,omitempty"`
	Size  int      `json:"size"`

	body []byte
}

// failure is an error, with Node's code and number where it is a system's.
type failure struct {
	Message string `json:"message"`
	Code    string `json:"code,omitempty"`
	Errno   int    `json:"errno,omitempty"`
}

func describe(err error) *failure {
	errno, ok := errors.AsType[syscall.Errno](err)
	for kind, number := range map[error]syscall.Errno{fs.ErrNotExist: syscall.ENOENT, fs.ErrExist: syscall.EEXIST, fs.ErrPermission: syscall.EACCES, syscall.ENOSPC: syscall.ENOSPC} {
		if !ok && errors.Is(err, kind) {
			errno, ok = number, true
		}
	}
	if !ok {
		return &failure{Message: err.Error()}
	}
	message := errno.Error()
	if errno == syscall.ENOSPC {
		message = command.Reason(err) // which names the limit
	}
	return &failure{Message: message, Code: unix.ErrnoName(errno), Errno: -int(errno)}
}

// host answers the requests of one run. It is the engine's stdin and stdout.
type host struct {
	ctx        context.Context
	stop       context.CancelCauseFunc
	call       *command.Call
	program    program
	stdin      stream.Reader
	sources    *sources
	files      map[int]workspace.File
	client     *http.Client
	disconnect func()
	// interrupts is nil, and SIGINT ends the command, except in a session.
	interrupts <-chan struct{}

	incoming capture
	outgoing [2][]byte // a reply's line and body
	held     int64     // the bytes that are reserved for outgoing

	jobs     map[int]context.CancelFunc
	running  chan struct{}
	finished chan reply
	group    sync.WaitGroup
}

func newHost(ctx context.Context, stop context.CancelCauseFunc, c *command.Call, p program, network netcmd.Options) *host {
	client, disconnect := network.Client(false, 0)
	return &host{
		ctx: ctx, stop: stop, call: c, program: p, stdin: stream.NewReader(c.Stdin), sources: newSources(), files: map[int]workspace.File{},
		client: client, disconnect: disconnect, incoming: capture{budget: c.Budget, limit: 1 << 32},
		jobs: map[int]context.CancelFunc{}, running: make(chan struct{}, maxRunning), finished: make(chan reply),
	}
}

func (h *host) close() {
	h.stop(nil)
	h.group.Wait()
	h.incoming.release()
	h.disconnect()
	for _, f := range h.files {
		_ = f.Close() // as the end of a process does
	}
}

func (h *host) Write(p []byte) (int, error) { return h.incoming.Write(p) }

// Read answers the request that has been written, if there is one.
func (h *host) Read(p []byte) (n int, err error) {
	if len(h.incoming.data) > 0 {
		err = h.answer()
		h.incoming.release()
	}
	if err != nil {
		h.stop(err)
		return 0, err
	}
	for i, part := range h.outgoing {
		copied := copy(p[n:], part)
		h.outgoing[i], n = part[copied:], n+copied
	}
	if len(h.outgoing[0])+len(h.outgoing[1]) == 0 {
		h.call.Release(h.held)
		h.outgoing, h.held = [2][]byte{}, 0
	}
	return n, nil
}

// hold reserves memory until the engine has read the reply.
func (h *host) hold(size int64) error {
	err := h.call.Reserve(size)
	if err == nil {
		h.held += size
	}
	return err
}

func (h *host) answer() error {
	head, body, _ := bytes.Cut(h.incoming.data, []byte{'\n'})
	q := &request{body: body}
	var r reply
	var err error
	switch {
	case len(head) > maxHead:
		err = syscall.E2BIG
	case json.Unmarshal(head, q) != nil:
		err = syscall.EINVAL
	case q.Job != 0:
		err = h.startJob(q)
	default:
		r, err = h.do(q)
	}
	if err != nil {
		r = reply{Error: describe(err)}
	}
	if err := h.hold(int64(len(r.body))); err != nil {
		return err
	}
	if q.Text && !utf8.Valid(r.body) {
		if err := h.hold(3 * int64(len(r.body))); err != nil { // U+FFFD has three bytes
			return err
		}
		r.body, _ = unicode.UTF8.NewDecoder().Bytes(r.body) // it replaces, and never fails
	}
	r.Size = len(r.body)
	line, err := json.Marshal(r)
	h.outgoing = [2][]byte{append(line, '\n'), r.body}
	return errors.Join(err, context.Cause(h.ctx))
}

func (h *host) do(q *request) (r reply, err error) {
	switch q.Op {
	case "start":
		r.Value = h.program
	case "echo": // turns text into bytes, and bytes into text
		r.body = q.body
	case "publish":
		err = h.sources.publish(h.call, q.Name, q.body)
	case "scan":
		const copies = 6 // as text, rewritten, and as JSON
		if err = h.hold(copies * int64(len(q.body))); err == nil {
			r.Value = scan(q.body, q.Name, q.Flags != 0)
		}
	case "url":
		r.Value, err = parseURL(q)
	case "hash":
		r.body, err = digest(q.Name, q.body)
	case "random":
		r.body = q.body
		_, err = rand.Read(r.body)
	case "run":
		invoke(h.ctx, h.call, func(c *command.Call) { r, err = h.runCommand(c, q) })
	case "wait":
		r = h.wait(q.Timeout)
	case "interrupted":
		select {
		case <-h.interrupts:
			r.Value = true
		default:
		}
	case "cancel":
		if cancel := h.jobs[q.FD]; cancel != nil {
			cancel()
		}
	default:
		return h.doFile(q)
	}
	return r, err
}

// invoke gives do a Call of its own, whose reserved memory is released when it returns.
func invoke(ctx context.Context, parent *command.Call, do func(*command.Call)) {
	own := command.Command{Run: func(c *command.Call) error { do(c); return nil }}
	own.Invoke(&command.Call{Context: ctx, Budget: parent.Budget, Exec: parent.Exec})
}

func (h *host) startJob(q *request) error {
	work := map[string]func(*command.Call, *request) (reply, error){"fetch": h.fetch, "run": h.runCommand, "stdin": h.readStdin}[q.Op]
	if work == nil || h.jobs[q.Job] != nil {
		return syscall.EINVAL
	} else if len(h.jobs) >= maxJobs {
		return fmt.Errorf("more than %d fetches and commands are unfinished", maxJobs)
	}
	cost := jobCost + 2*int64(len(h.incoming.data))
	if err := h.call.Budget.Reserve(cost); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(h.ctx)
	h.jobs[q.Job], q.body = cancel, bytes.Clone(q.body)
	h.group.Go(func() {
		defer h.call.Budget.Release(cost)
		invoke(ctx, h.call, func(c *command.Call) {
			h.running <- struct{}{}
			r, err := work(c, q)
			<-h.running
			if err != nil {
				r = reply{Error: describe(err)}
			}
			r.Job = q.Job
			select {
			case h.finished <- r:
			case <-h.ctx.Done():
			}
		})
	})
	return nil
}

// wait returns the reply of a job, or true for an interrupt, or nothing after so many milliseconds.
func (h *host) wait(milliseconds int64) (r reply) {
	timer := time.NewTimer(time.Duration(milliseconds) * time.Millisecond)
	defer timer.Stop()
	select {
	case r = <-h.finished:
		h.jobs[r.Job]()
		delete(h.jobs, r.Job)
	case <-h.interrupts:
		r.Value = true
	case <-timer.C:
	case <-h.ctx.Done():
	}
	return r
}

func (h *host) readStdin(c *command.Call, _ *request) (reply, error) {
	buffer := make([]byte, stream.Capacity)
	n, err := h.stdin.ReadContext(c.Context, buffer)
	return reply{body: buffer[:n]}, unlessEOF(err)
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func digest(name string, data []byte) ([]byte, error) {
	start := map[string]func() hash.Hash{"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New}[name]
	if start == nil {
		return nil, fmt.Errorf("the digest %q %s", name, realNode)
	}
	sum := start()
	_, err := sum.Write(data)
	return sum.Sum(nil), err
}

// capture keeps what is written to it, up to a limit, and counts that against the script's memory.
type capture struct {
	budget *command.Budget
	limit  int64
	data   []byte
	full   bool
}

func (c *capture) Write(p []byte) (int, error) {
	kept := p[:min(int64(len(p)), c.limit-int64(len(c.data)))]
	if size := len(c.data) + len(kept); size > cap(c.data) {
		size += len(c.data) / 2
		if err := c.budget.Reserve(int64(size - cap(c.data))); err != nil {
			return 0, err
		}
		c.data = append(make([]byte, 0, size), c.data...)
	}
	if c.data = append(c.data, kept...); len(kept) < len(p) {
		c.full = true
		return len(kept), syscall.EPIPE
	}
	return len(p), nil
}

func (c *capture) release() {
	c.budget.Release(int64(cap(c.data)))
	c.data = nil
}
