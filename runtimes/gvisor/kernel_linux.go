package gvisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
	"github.com/sandhost/sandhost/runtimes/namespace"
)

// limitPatience is how long the init may take over a request that enforces a limit or guards a mount.
// Time in which the sandbox is frozen does not count. The sandbox's root can stop the init, so the sandbox is then killed.
const limitPatience = 15 * time.Second

// kernel implements [namespace.Guest].
type kernel struct{ *machine }

func (m *machine) ask(ctx context.Context, request guest.Request) (reply guest.Reply, err error) {
	message, err := json.Marshal(request)
	if err == nil {
		message, err = m.link.Control(ctx, message)
	}
	if err == nil {
		err = json.Unmarshal(message, &reply)
	}
	return reply, err
}

// demand is [machine.ask] for a request that the sandbox must not outlive unanswered.
func (k kernel) demand(request guest.Request) (guest.Reply, error) {
	const step = 100 * time.Millisecond
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		for waited := time.Duration(0); waited < limitPatience; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(step):
			}
			if !k.cell.IsFrozen() {
				waited += step
			}
		}
	}()
	reply, err := k.ask(ctx, request)
	if err != nil && !errors.Is(err, runtimes.ErrStopped) {
		k.End("its init has not enforced a limit or guarded a mount: " + err.Error())
	}
	return reply, err
}

func (k kernel) End(cause string) {
	k.driver.log.Warn("a sandbox is killed", "hostname", k.spec.Hostname, "cause", cause)
	k.cell.Kill()
}

func (k kernel) Pause() (resume func(), err error) {
	thawed := k.link.ExpectSilence()
	if err := k.cell.Run(namespace.Command{Argv: runsc("pause")}); err != nil {
		thawed()
		return nil, err
	}
	return func() {
		defer thawed()
		if err := k.cell.Run(namespace.Command{Argv: runsc("resume")}); err != nil && !k.hasEnded() {
			k.driver.log.Warn("a sandbox could not be resumed, and is stopped", "error", err)
			k.cell.Kill()
		}
	}, nil
}

func (k kernel) Pin(paths []string) error {
	_, err := k.demand(guest.Request{Pins: paths})
	return err
}

func (k kernel) Processes() int {
	reply, err := k.demand(guest.Request{Count: true})
	if err != nil {
		return 1
	}
	return reply.Processes
}

func (k kernel) KillAll() {
	_, _ = k.demand(guest.Request{KillAll: true}) // a failure ends the sandbox
}

func (k kernel) KillLargest() bool {
	reply, _ := k.demand(guest.Request{KillLargest: true}) // a failure ends the sandbox
	return reply.Killed
}

func (k kernel) LimitFiles(size uint64) {
	_, _ = k.demand(guest.Request{FileSize: k.fileLimit(size)}) // a failure ends the sandbox
}

// fileLimit returns the RLIMIT_FSIZE of the sandbox's processes. A soft limit of zero stands for the hard one.
func (m *machine) fileLimit(soft uint64) *unix.Rlimit {
	hard := cmp.Or(uint64(m.spec.Limits.Disk), unix.RLIM_INFINITY)
	return &unix.Rlimit{Cur: cmp.Or(soft, hard), Max: hard}
}
