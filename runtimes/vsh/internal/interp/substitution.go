package interp

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// capture gathers the output of a command substitution.
type capture struct {
	mu     sync.Mutex
	budget *command.Budget
	// chunks spare it the copies of one growing buffer.
	chunks [][]byte
	size   int
	taken  bool
}

func (c *capture) WriteContext(_ context.Context, p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.taken {
		return 0, syscall.EPIPE
	}
	if err := c.budget.Reserve(int64(len(p))); err != nil {
		return 0, err
	}
	const chunkSize = 256 << 10
	if last := len(c.chunks) - 1; last >= 0 && len(c.chunks[last])+len(p) <= max(cap(c.chunks[last]), chunkSize) {
		c.chunks[last] = append(c.chunks[last], p...)
	} else if last >= 0 && len(p) < chunkSize {
		c.chunks = append(c.chunks, append(make([]byte, 0, chunkSize), p...))
	} else {
		c.chunks = append(c.chunks, bytes.Clone(p))
	}
	c.size += len(p)
	return len(p), nil
}

// take returns the output, or nothing if it does not fit.
func (c *capture) take(stopped bool) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	chunks := c.chunks
	c.taken, c.chunks = true, nil
	c.budget.Release(int64(c.size))
	switch {
	case len(chunks) == 1:
		return chunks[0]
	case stopped || c.budget.Fits(int64(c.size+c.size/16)) != nil: // with some of the copy that joins them
		return nil
	}
	return bytes.Join(chunks, nil)
}

// substitute runs $(...) or `...`.
func (sh *Shell) substitute(p *script.Part) string {
	output, closed := &capture{budget: sh.meter.Budget}, make(chan struct{})
	child := sh.fork(false, false)
	child.fds.set(1, &file{out: output, onClose: func() { close(closed) }})
	child.options.set(optErrexit, sh.options.has(optErrexit) && sh.options.has(optInheritErrexit))
	child.options.set(optVerbose, false)
	child.traceDepth++
	code := sh.wait(child, func() {
		if p.Kind == script.Backquote {
			child.backquoted(p.Text)
		} else {
			child.substitution(p.Body)
		}
	})
	select {
	case <-closed: // a background job may hold it
	case <-sh.ctx.Done():
	}
	data := output.take(sh.halted())
	if sh.halted() {
		return ""
	}
	sh.status, sh.substituted = code, true
	if bytes.IndexByte(data, 0) >= 0 {
		sh.errorf("warning: command substitution: ignored null byte in input")
		data = slices.DeleteFunc(data, func(c byte) bool { return c == 0 })
	}
	return ownText(bytes.TrimRight(data, "\n"))
}

func (sh *Shell) backquoted(text string) {
	sh.special, sh.lineShift = false, 0
	if strings.HasPrefix(strings.TrimSpace(text), "<") {
		r := script.NewReader(host{sh}, text, sh.line)
		if list, err := r.Next(); err == nil && r.Exhausted() {
			sh.substitution(list)
			return
		}
	}
	sh.interpret(script.NewReader(host{sh}, text, sh.line), true)
}

// substitution runs the commands of a command or process substitution.
func (sh *Shell) substitution(body script.List) {
	switch {
	case len(body) == 0:
		sh.status = 0
	case isFileRead(body):
		sh.copyFile(body[0].Redirects)
	default:
		if body[0].Line > 0 {
			sh.lineShift = sh.line - body[0].Line
		}
		sh.lastly(body)
	}
}

// substitution is a process substitution whose command is under way.
type substitution struct {
	fd   int
	file *file
	job  *job
}

// isFileRead recognises $(< file).
func isFileRead(body script.List) bool {
	c, ok := body[0].Cmd.(*script.Simple)
	redirects := body[0].Redirects
	return ok && len(body) == 1 && len(c.Words)+len(c.Assigns) == 0 && len(redirects) == 1 && redirects[0].Op == "<" && redirects[0].FD <= 0
}

func (sh *Shell) copyFile(redirects []*script.Redirect) {
	saved, ok := sh.redirect(redirects)
	if saved.close(); ok {
		// Bash gives nothing, and no error, for a folder.
		_, _ = io.CopyBuffer(&port{&sh.task, sh.fds.get(1)}, &port{&sh.task, sh.fds.get(0)}, make([]byte, 4<<10))
	}
	sh.settle(statusOf(ok))
}

// substituteProcess starts <(...) or >(...), and returns the path that leads to it.
func (sh *Shell) substituteProcess(p *script.Part) string {
	fd := sh.fds.free(63, -1)
	if fd < 0 {
		if fd = sh.fds.free(64, 1); fd < 0 {
			sh.abortf("cannot make pipe for process substitution: %s", command.Reason(syscall.EMFILE))
			return ""
		}
	}
	ours, theirs := newPipe()
	child := sh.fork(true, false)
	for _, other := range sh.substitutions {
		child.fds.set(other.fd, nil)
	}
	if child.traceDepth++; p.Kind == script.WriteTo {
		ours, theirs = theirs, ours
		child.fds.set(0, theirs)
	} else {
		child.fds.set(1, theirs)
	}
	sh.fds.set(fd, ours)
	j := sh.startJob(child, nil, func() { child.substitution(p.Body) })
	sh.substitutions = append(sh.substitutions, substitution{fd, ours, j})
	return "/dev/fd/" + strconv.Itoa(fd)
}

// endSubstitutions closes those after the first n. It waits for a >(...) whose
// input has thereby ended, so that what it writes is there for the next command.
func (sh *Shell) endSubstitutions(n int) {
	ended := sh.substitutions[n:]
	for _, s := range ended {
		if sh.fds.get(s.fd) == s.file {
			sh.fds.set(s.fd, nil)
		}
	}
	for _, s := range ended {
		if s.file.out != nil && s.file.users.Load() == 0 {
			select {
			case <-s.job.done:
			case <-sh.ctx.Done():
			}
		}
	}
	sh.substitutions = slices.Delete(sh.substitutions, n, len(sh.substitutions))
}
