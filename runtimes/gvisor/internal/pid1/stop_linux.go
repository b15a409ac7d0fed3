package pid1

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// stopPatience bounds the wait for the sandbox's processes to stop.
const stopPatience = 2 * time.Second

// stopped holds the processes that the init has stopped, parents first.
type stopped struct {
	server *server
	pids   []int
}

// stopProcesses stops each parent before its children, and continues it after them, so no shell sees its job stop.
func (s *server) stopProcesses(r request, _ wire.None) (wire.None, error) {
	s.starting.Lock()
	p := &stopped{server: s}
	still, signalled := map[int]bool{0: true, 1: true}, map[int]bool{}
	for deadline := time.Now().Add(stopPatience); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
		running := false
		for _, pid := range guest.Processes() {
			if still[pid] {
				continue
			}
			running = true
			switch state, parent := readState(pid); {
			case state == 'T' || state == 't' || state == 'Z':
				still[pid] = true
			case still[parent] && !signalled[pid]:
				signalled[pid], p.pids = true, append(p.pids, pid)
				_ = unix.Kill(pid, unix.SIGSTOP) // it may have just ended
			}
		}
		if !running {
			r.fresh.value = p
			return none, nil
		}
	}
	_ = p.Close() // cannot fail
	return none, unix.EBUSY
}

func (p *stopped) Close() error {
	defer p.server.starting.Unlock()
	for _, pid := range slices.Backward(p.pids) {
		_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed
	}
	return nil
}
