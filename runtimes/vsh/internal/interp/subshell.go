package interp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/stream"
)

// only runs a statement that is all that a subshell is for.
func (sh *Shell) only(s *script.Stmt) {
	switch c := s.Cmd.(type) {
	case *script.Subshell:
		if !s.Negated {
			// This process is the subshell already.
			if saved, ok := sh.redirect(s.Redirects); ok {
				saved.close()
				if sh.lastly(c.Body); sh.status != 0 && sh.tolerant == 0 && sh.parentTraps[trapError] != "" && !sh.halted() {
					// Bash runs the parent's ERR trap in a stage of this form too.
					sh.traps.edit(sh)[trapError] = sh.parentTraps[trapError]
					sh.trap(trapError)
				}
			} else {
				saved.close()
				sh.settle(1)
			}
			return
		}
	case *script.Simple:
		// The parent has run the DEBUG trap, and will run ERR's.
		sh.traps.m, sh.final = nil, !s.Negated
	}
	sh.foreground(s)
}

func (sh *Shell) pipeline(c *script.Pipeline) {
	codes, last := make([]int, len(c.Stages)), len(c.Stages)-1
	here := sh.options.has(optLastpipe) && !sh.options.has(optMonitor)
	size := int64(last) * stream.Capacity
	sh.charge(size)
	var stages sync.WaitGroup
	var in *file
	for i, stage := range c.Stages {
		if _, simple := stage.Cmd.(*script.Simple); simple && len(sh.traps.m) > 0 && (i < last || !here) {
			sh.reach(stage)
			sh.announce(stage)
		}
		if i == last && here || sh.halted() {
			break
		}
		child := sh.fork(false, false)
		if in != nil {
			child.fds.swap(0, in).drop()
			in = nil
		}
		if i == last {
			codes[i] = child.alone(func() { child.only(stage) })
			break
		}
		next, out := newPipe()
		child.fds.set(1, out)
		in = next.hold()
		stages.Add(1)
		child.spawn(func() { child.only(stage) }, func(code int) {
			codes[i] = code
			stages.Done()
		})
		if len(sh.traps.m) > 0 || here {
			sh.disown() // this shell runs on beside its stages
		}
	}
	if here && !sh.halted() {
		saved := descriptors{{0, sh.fds.swap(0, in)}}
		sh.stmt(c.Stages[last])
		sh.undo(saved)
		codes[last] = sh.status
	} else {
		in.drop()
	}
	stages.Wait()
	sh.rejoin()
	sh.charge(-size)
	status := codes[last]
	for _, code := range codes {
		if code != 0 && sh.options.has(optPipefail) {
			status = code
		}
	}
	sh.pipeStatus = codes
	sh.reach(c.Stages[last])
	sh.settle(status)
}

// capture gathers the output of a command substitution.
type capture struct {
	mu     sync.Mutex
	budget *command.Budget
	data   []byte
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
	c.data = append(c.data, p...)
	return len(p), nil
}

func (c *capture) take() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.taken = true
	c.budget.Release(int64(len(c.data)))
	return c.data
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
	data := output.take()
	if sh.halted() {
		return ""
	}
	sh.status, sh.substituted = code, true
	if bytes.IndexByte(data, 0) >= 0 {
		sh.errorf("warning: command substitution: ignored null byte in input")
		data = slices.DeleteFunc(data, func(c byte) bool { return c == 0 })
	}
	return string(bytes.TrimRight(data, "\n"))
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

// substitution is a process substitution whose command is under way.
type substitution struct {
	fd   int
	file *file
	job  *job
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

func (sh *Shell) background(s *script.Stmt) {
	if _, simple := s.Cmd.(*script.Simple); simple && !sh.announce(s) {
		return
	}
	child := sh.fork(true, true)
	if child.jobs = nil; !sh.options.has(optMonitor) {
		child.ignoreInterrupts()
	}
	if in := sh.fds.get(0); in == sh.stdin && in != nil {
		null, err := sh.open(os.DevNull, os.O_RDONLY)
		if err != nil {
			null = newDocument("")
		}
		child.fds.set(0, null)
	}
	j := sh.startJob(child, s, func() { child.only(s) })
	if sh.status = 0; sh.atPrompt() {
		sh.warn(fmt.Sprintf("[%d] %d\n", j.number, j.pid))
	}
}

func (sh *Shell) coprocess(c *script.Coproc) {
	from, to := sh.fds.free(63, -1), sh.fds.free(60, -1)
	if from == to {
		to = sh.fds.free(from-1, -1)
	}
	if from < 0 || to < 0 {
		sh.status = sh.failf(1, "coproc: %s", command.Reason(syscall.EMFILE))
		return
	}
	child := sh.fork(true, true)
	childIn, ourOut := newPipe()
	ourIn, childOut := newPipe()
	child.fds.set(0, childIn)
	child.fds.set(1, childOut)
	sh.fds.set(from, ourIn)
	sh.fds.set(to, ourOut)
	j := sh.startJob(child, &script.Stmt{Cmd: c}, func() { child.only(c.Stmt) })
	sh.status = statusOf(script.IsName(c.Name) && sh.assignArray(c.Name, []string{strconv.Itoa(from), strconv.Itoa(to)}) &&
		sh.assign(c.Name+"_PID", strconv.Itoa(j.pid)))
}

// timed runs "time". No processor time is measured, so user and sys are zero.
func (sh *Shell) timed(c *script.Time) {
	start := time.Now()
	if c.Stmt == nil {
		sh.status = 0
	} else if sh.stmt(c.Stmt); sh.flow == stopped {
		return
	}
	elapsed := time.Since(start)
	format, ok := sh.lookup("TIMEFORMAT")
	if c.Posix {
		format = "real %2R\nuser %2U\nsys %2S"
	} else if !ok {
		format = "\nreal\t%3lR\nuser\t%3lU\nsys\t%3lS"
	}
	if format != "" {
		sh.warn(formatTimes(format, elapsed) + "\n")
	}
}

func formatTimes(format string, elapsed time.Duration) string {
	var b []byte
	for {
		text, spec, _ := strings.Cut(format, "%")
		if b = append(b, text...); spec == "" {
			return string(b)
		}
		digits := 3
		if isPositional(spec[:1]) {
			digits, spec = min(int(spec[0]-'0'), 3), spec[1:]
		}
		spec, long := strings.CutPrefix(spec, "l")
		var d time.Duration
		if strings.HasPrefix(spec, "R") {
			d = elapsed
		}
		switch format = spec[min(1, len(spec)):]; {
		case strings.HasPrefix(spec, "%"):
			b = append(b, '%')
		case long:
			b = fmt.Appendf(b, "%dm%.*fs", d/time.Minute, digits, (d % time.Minute).Seconds())
		default:
			b = fmt.Appendf(b, "%.*f", digits, d.Seconds())
		}
	}
}
