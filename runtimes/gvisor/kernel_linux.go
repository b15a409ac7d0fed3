package gvisor

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
	"github.com/sandhost/sandhost/runtimes/namespace"
)

// limitPatience bounds a request that enforces a limit, which waits while the sandbox is frozen. The next measurement repeats it.
const limitPatience = 5 * time.Second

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

func (k kernel) askBriefly(request guest.Request) (guest.Reply, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limitPatience)
	defer cancel()
	return k.ask(ctx, request)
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
	_, err := k.ask(context.Background(), guest.Request{Pins: paths})
	return err
}

func (k kernel) Processes() int {
	reply, err := k.askBriefly(guest.Request{Count: true})
	if err != nil {
		return 1
	}
	return reply.Processes
}

func (k kernel) KillAll() {
	_, _ = k.askBriefly(guest.Request{KillAll: true}) // see limitPatience
}

func (k kernel) KillLargest() bool {
	reply, _ := k.askBriefly(guest.Request{KillLargest: true}) // see limitPatience
	return reply.Killed
}

func (k kernel) LimitFiles(size uint64) {
	_, _ = k.askBriefly(guest.Request{FileSize: k.fileLimit(size)}) // the watch on the disk limit goes on
}

// fileLimit returns the RLIMIT_FSIZE of the sandbox's processes. A soft limit of zero stands for the hard one.
func (m *machine) fileLimit(soft uint64) *unix.Rlimit {
	hard := cmp.Or(uint64(m.spec.Limits.Disk), unix.RLIM_INFINITY)
	return &unix.Rlimit{Cur: cmp.Or(soft, hard), Max: hard}
}
