package interp

import (
	"fmt"
	"os"
	"strconv"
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

// spawn runs work in a subshell on a goroutine of its own, and then gives done
// its exit code.
func (sh *Shell) spawn(work func(), done func(code int)) {
	tree, m := sh.proc.Tree, sh.meter
	m.users.Add(1)
	sh.charge(jobCost)
	// A loop can start short jobs faster than they get their turn to run.
	for range jobPatience / time.Millisecond {
		if m.Limits.Jobs < 0 || tree.Jobs.Load() < m.Limits.Jobs || sh.ctx.Err() != nil {
			break
		}
		time.Sleep(time.Millisecond)
	}
	_ = m.Check(tree.Jobs.Add(1), m.Limits.Jobs, "Jobs", "jobs and pipeline stages at once") // the context ends
	if pool := m.Limits.Pool; pool != nil && pool.Processes > 0 {
		_ = m.Check(int64(sh.sys.procs.Len()), pool.Processes, "Pool.Processes", "processes in all") // likewise
	}
	go func() {
		if !sh.halted() {
			sh.guarded(work)
		}
		code := LimitCode
		sh.guarded(func() { code = sh.finish() })
		tree.Jobs.Add(-1)
		m.release()
		sh.proc.Exit()
		done(code)
	}()
}

// alone runs work in a subshell on this goroutine, and returns its exit code.
func (sh *Shell) alone(work func()) int {
	sh.guarded(work)
	code := sh.finish()
	sh.proc.Exit()
	return code
}

// wait is [Shell.alone] for the only child that is running.
func (sh *Shell) wait(child *Shell, work func()) int {
	defer sh.rejoin()
	return child.alone(work)
}
