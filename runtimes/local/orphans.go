package local

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// reapEvery spaces out the searches for zombies under a stream of commands.
const reapEvery = 200 * time.Millisecond

// AdoptOrphans makes this program the parent of every process that its
// launchers' trees orphan, where the system allows it, and reaps them. That
// spares a container an init process. It affects the whole program, so only a
// main function should call it.
//
// The function that it returns kills the orphans that remain, which catches
// even those that escaped their tree.
func AdoptOrphans() (killOrphans func()) {
	becomeSubreaper()
	exits, stop, stopped := make(chan os.Signal, 1), make(chan struct{}), make(chan struct{})
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			case <-exits:
			}
			signal.Stop(exits) // or each command's end would wake a thread for nothing
			select {
			case <-stop:
				return
			case <-time.After(reapEvery):
				signal.Notify(exits, syscall.SIGCHLD)
				sweepOrphans(0)
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
		signal.Stop(exits)
		for deadline := time.Now().Add(5 * time.Second); sweepOrphans(syscall.SIGKILL) && time.Now().Before(deadline); {
			time.Sleep(2 * time.Millisecond)
		}
	}
}

// sweepOrphans reaps the dead orphans, signals the rest, and reports whether
// there were any. Children in this program's own session come from os/exec,
// which reaps them itself.
func sweepOrphans(sig syscall.Signal) (found bool) {
	session, _ := unix.Getsid(0) // cannot fail for the caller itself
	children := readChildren()
	starting.Lock()
	defer starting.Unlock()
	for _, e := range children {
		if _, leader := leaders.Load(e.pid); leader || e.session == session {
			continue
		}
		found = true
		if pid, err := syscall.Wait4(e.pid, nil, syscall.WNOHANG, nil); err == nil && pid == 0 {
			_ = syscall.Kill(e.pid, sig) // it may have just ended
		}
	}
	return found
}

func childrenByScan() []entry {
	var children []entry
	self := os.Getpid()
	for _, e := range readEntries() {
		if e.parent == self {
			children = append(children, e)
		}
	}
	return children
}
