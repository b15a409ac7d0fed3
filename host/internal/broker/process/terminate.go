package process

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	// shellSettle is how long a shell must have been without jobs before it is hung up on.
	// It may be about to run a trap, or be between two commands of one.
	shellSettle = 100 * time.Millisecond
	// reportTime bounds the wait for tasks to tell their clients how the processes ended.
	reportTime = 500 * time.Millisecond
	// spawnTime bounds the wait for processes that were being started when the stop began.
	spawnTime = 5 * time.Second
	stopPoll  = 10 * time.Millisecond
)

// stop ends the tree, and records the reason unless an earlier stop has.
func (p *Process) stop(sig syscall.Signal, grace time.Duration, timedOut bool) {
	p.mu.Lock()
	if timedOut && p.exited {
		p.mu.Unlock()
		return
	}
	if p.stopping == nil && !p.exited {
		p.stopping, p.timedOut, p.killed = make(chan struct{}), timedOut, !timedOut
		defer close(p.stopping)
	}
	p.mu.Unlock()
	p.sandbox.StopTree(p.process, sig, "", grace)
}

// expireAfter gives the process its timeout, before it is supervised.
func (p *Process) expireAfter(timeout time.Duration) {
	p.deadline = p.sandbox.Clock.Now().Add(timeout)
	p.cancelTimeout = p.sandbox.Clock.AfterFunc(timeout, func() { p.stop(syscall.SIGTERM, p.grace, true) })
}

// destroy kills the tree and frees the process.
func (p *Process) destroy() {
	for _, o := range []handle.Output{p.stdout, p.stderr} {
		if o.Log.Lossless() {
			_ = o.Log.Close() // or its writer could wait for ever
		}
	}
	p.stop(syscall.SIGKILL, 0, false)
	p.awaitEnd()
	p.process.Close()
}

// awaitEnd waits until a stopped process's last output is in the logs. It gives
// up after a second, as that output may be waiting for a reader.
func (p *Process) awaitEnd() {
	select {
	case <-p.ended:
	case <-time.After(time.Second):
	}
}

// Kill stops the tree for an operator, and returns when it is gone.
func (p *Process) Kill() {
	sig := syscall.SIGTERM
	if p.HasTerminal() {
		sig = syscall.SIGHUP // an interactive shell ignores SIGTERM, but passes a hangup on to its jobs
	}
	p.stop(sig, p.grace, false)
	p.awaitEnd()
}

// PrepareSignal checks the arguments of [abi.ProcSignal], and returns the function that sends the signal, which may wait.
func (p *Process) PrepareSignal(args abi.SignalArgs) (send func(), err error) {
	sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(args.Signal), "SIG"))
	switch {
	case sig == 0:
		return nil, abi.Errorf(abi.CodeInvalid, "%.32q is not a signal; use a name such as SIGTERM, SIGINT or SIGKILL", args.Signal)
	case args.Target != abi.TargetTree && args.Target != abi.TargetProcess && args.Target != abi.TargetForeground:
		return nil, abi.Errorf(abi.CodeUnsupported, "there is no target %.32q", args.Target)
	case args.Target != abi.TargetTree && (args.Stop || args.Since != ""):
		return nil, abi.Errorf(abi.CodeInvalid, "stop and since apply only to a tree")
	}
	if args.Since == "" {
		p.mu.Lock()
		p.signalled = sig
		p.mu.Unlock()
	}
	return func() {
		switch since := runtimes.Mark(args.Since); {
		case args.Target == abi.TargetProcess:
			p.process.Signal(sig)
		case args.Target == abi.TargetForeground:
			p.process.SignalForeground(sig)
		case !args.Stop:
			p.process.SignalTree(sig, since)
		case since != "":
			p.sandbox.StopTree(p.process, sig, since, p.grace)
		default:
			p.stop(sig, p.grace, false)
			p.awaitEnd()
		}
	}, nil
}

// Terminate ends the process trees in the scopes of a sandbox that is
// stopping: with SIGTERM, and with SIGKILL for what is left after the grace.
// Sessions and tasks stay, so a request that waits for a process sees it exit.
func Terminate(scopes []*handle.Scope) {
	var (
		wg          sync.WaitGroup
		interrupted atomic.Bool
	)
	for _, s := range scopes {
		awaitQuiet(spawnTime, 0, func() bool { return s.Sandbox.Spawning.Load() > 0 })
		for _, group := range s.Groups() {
			for _, p := range Of(group.Jobs) {
				wg.Go(func() {
					if !p.HasEnded() {
						interrupted.Store(true)
					}
					p.terminate()
				})
			}
		}
	}
	wg.Wait()
	if interrupted.Load() {
		awaitQuiet(reportTime, 2*stopPoll, func() bool { return slices.ContainsFunc(scopes, (*handle.Scope).HasTasks) })
	}
}

// terminate ends the tree because its sandbox is stopping.
func (p *Process) terminate() {
	p.mu.Lock()
	shell := p.resident && p.terminal != nil && !p.exited
	p.mu.Unlock()
	if !shell {
		p.stop(syscall.SIGTERM, p.grace, false)
		return
	}
	// An interactive shell ignores SIGTERM. SIGINT makes it drop the rest of its command list,
	// but also a trap for SIGTERM. SIGHUP ends it, and is passed on to its jobs, so that comes last.
	began := time.Now()
	if !runtimes.Observe(p.process).Catches(syscall.SIGTERM) {
		p.process.Signal(syscall.SIGINT)
	}
	p.process.SignalTree(syscall.SIGTERM, "")
	p.process.SignalTree(syscall.SIGCONT, "")
	awaitQuiet(p.grace, shellSettle, p.process.HasChildren)
	p.stop(syscall.SIGHUP, max(0, p.grace-time.Since(began)), false)
}

// stopCause says why the sandbox is stopping, if the process still ran when that began.
func (p *Process) stopCause() string {
	if p.HasEnded() {
		return p.endCause
	}
	return p.sandbox.StopCause()
}

// awaitQuiet returns once busy has been false for the time quiet, or after limit.
func awaitQuiet(limit, quiet time.Duration, busy func() bool) {
	began := time.Now()
	for busyAt := began; time.Since(began) < limit; time.Sleep(stopPoll) {
		if busy() {
			busyAt = time.Now()
		} else if time.Since(busyAt) >= quiet {
			return
		}
	}
}
