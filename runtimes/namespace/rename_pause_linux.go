package namespace

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// While the init moves a folder's entries for a rename, the server pauses the sandbox, so that no process
// finds the folder half empty. The thread that asked for the rename cannot stop until the init answers it.
// So this pause does not wait for such threads, and joins any other pause, which may be waiting for them.

// liftPatience bounds the wait for that pause. The init then goes on without it, and still replaces no file.
const liftPatience = 10 * time.Second

// noListener is what a sandbox lacks if the init could not install its seccomp listener.
const noListener = "a folder of an image or snapshot cannot be renamed, and with a workspace of the host chown and set-id bits are refused, " +
	"as the sandbox has no seccomp listener (%s); run the server where no container runtime listens to its system calls"

// pauseState says whether the sandbox's processes have been told to stop. A pause cannot end while mu is locked.
type pauseState struct {
	mu    sync.Mutex
	begun bool
}

func (p *pauseState) set(begun bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.begun = begun
}

// keep makes a pause that has begun last until p.mu is unlocked, and reports whether there is one.
func (p *pauseState) keep() bool {
	p.mu.Lock()
	if p.begun {
		return true
	}
	p.mu.Unlock()
	return false
}

// servePauses serves the init's socket for pauses until the init ends, and closes it.
func (s *Sandbox) servePauses(fd int) {
	if unix.SetNonblock(fd, true) != nil { // so that waiting takes no thread
		wire.Close(fd)
		return
	}
	socket := os.NewFile(uintptr(fd), "pauses")
	defer socket.Close()
	for message := make([]byte, 1); ; {
		if _, err := socket.Read(message); err != nil {
			return
		}
		deadline := time.Now().Add(liftPatience)
		resume := func() {}
		if s.cell == nil { // a guest kernel looks up no path during a rename
			resume = s.beginOrJoinPause(deadline)
			_ = s.awaitAll(deadline, s.changesNoFolder) // see liftPatience
		}
		if _, err := socket.Write(message); err == nil {
			_, _ = socket.Read(message) // the next read fails too
		}
		resume()
	}
}

// beginOrJoinPause tells the processes to stop, unless they have been told so. At the deadline it gives up.
func (s *Sandbox) beginOrJoinPause(deadline time.Time) (resume func()) {
	for ; time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if s.pause.keep() {
			return s.pause.mu.Unlock
		}
		if !s.held.TryLock() {
			continue
		}
		thaw, err := s.beginPauseLocked(deadline)
		if err != nil {
			s.held.Unlock()
			break
		}
		return func() {
			thaw()
			s.held.Unlock()
		}
	}
	return func() {}
}

// changesNoFolder reports whether a process that has been told to stop has finished the call that it was in, or waits for the init.
func (s *Sandbox) changesNoFolder(proc *procFS, pid int) bool {
	if s.cgroups.Work == "" {
		return isStillOrAwaitsInit(proc, pid)
	}
	return allThreads(proc, pid, func(thread string, state byte) bool { // a frozen thread shows as sleeping
		return state != 'R' && (state != 'D' || awaitsChild(thread) || awaitsInit(thread))
	})
}

// awaitsInit reports whether a thread that is blocked in the kernel waits for the init to answer its call.
func awaitsInit(thread string) bool {
	// Which of these two files can be read depends on the kernel and on the process.
	if where, _ := os.ReadFile(thread + "/wchan"); len(where) > len("0") {
		return strings.Contains(string(where), "seccomp")
	}
	call, _ := os.ReadFile(thread + "/syscall")
	text, _, _ := strings.Cut(string(call), " ")
	number, err := strconv.ParseUint(text, 10, 32)
	return err == nil && slices.Contains(pid1.RenameCalls, uint32(number))
}
