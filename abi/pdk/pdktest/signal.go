package pdktest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// signals holds Linux's, each at its number less one.
var signals = strings.Fields(`SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
	SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGSTKFLT SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ
	SIGVTALRM SIGPROF SIGWINCH SIGIO SIGPWR SIGSYS`)

var harmless = strings.Fields("SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGWINCH")

func (p *Process) signal(name string) {
	if !p.Running() {
		return
	}
	p.Signals = append(p.Signals, name)
	if p.outcome.OnSignal != nil && name != "SIGKILL" {
		p.outcome.OnSignal(p, name)
	} else if !slices.Contains(harmless, name) {
		p.status.Signal, p.status.Killed = name, !p.status.TimedOut
		p.end(128 + 1 + slices.Index(signals, name))
	}
}

// kill sends a signal that is meant to end the process, and records why if it
// is the first.
func (p *Process) kill(name string, timedOut bool) {
	if p.Running() && !p.status.TimedOut && !p.status.Killed {
		p.status.TimedOut, p.status.Killed = timedOut, !timedOut
	}
	p.signal(name)
}

func (p *Process) stop(name string, timedOut bool) {
	p.kill(name, timedOut)
	p.host.at(p.host.now+KillGrace.Milliseconds(), p.Running, func() { p.signal("SIGKILL") })
}

// signalJobs signals the one job that a scripted process can have.
func (p *Process) signalJobs(name string) {
	p.JobSignals = append(p.JobSignals, name)
	if p.outcome.OnJobSignal != nil {
		p.outcome.OnJobSignal(p, name)
	}
	if name == "SIGKILL" || p.outcome.OnJobSignal == nil && !slices.Contains(harmless, name) {
		p.busy = false
	}
}

func procMark(c *call, args abi.HandleArgs) (abi.Mark, error) {
	_, err := find[*Process](c.host, args.Handle, "process")
	c.host.counter++
	return abi.Mark{Mark: strconv.FormatUint(c.host.counter, 10)}, err
}

func procSignal(c *call, args abi.SignalArgs) (none abi.None, _ error) {
	p, err := find[*Process](c.host, args.Proc, "process")
	name := "SIG" + strings.TrimPrefix(strings.ToUpper(args.Signal), "SIG")
	switch {
	case err != nil:
		return none, err
	case !slices.Contains(signals, name):
		return none, abi.Errorf(abi.CodeInvalid, "%q is not a signal; use a name such as SIGTERM, SIGINT or SIGKILL", args.Signal)
	case args.Target != abi.TargetTree && (args.Stop || args.Since != ""):
		return none, abi.Errorf(abi.CodeInvalid, "stop and since apply only to a tree")
	case args.Since != "":
		c.host.at(c.host.now, p.Running, func() { p.signalJobs(name) })
		if args.Stop {
			stillStopping := true
			c.host.at(c.host.now+KillGrace.Milliseconds(), func() bool { return stillStopping }, func() { p.signalJobs("SIGKILL") })
			return later(c, nil, func() (abi.None, bool, error) {
				stillStopping = p.busy
				return none, !p.busy, nil
			})
		}
		return later(c, nil, func() (abi.None, bool, error) { return none, true, nil })
	}
	c.host.at(c.host.now, p.Running, func() {
		if args.Stop {
			p.stop(name, false)
		} else {
			p.signal(name)
		}
	})
	return later(c, nil, func() (abi.None, bool, error) { return none, !args.Stop || !p.Running(), nil })
}
