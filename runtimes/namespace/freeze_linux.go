package namespace

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
)

const (
	// stillPatience bounds the wait for processes that are busy in the kernel, as in a long write.
	stillPatience = 30 * time.Second
	// maxGenerations bounds the rounds in which processes are stopped in order. The rest are stopped at once.
	maxGenerations = 64
)

// errContinued says that a process was stopped and then got a SIGCONT, as from a timer.
var errContinued = errors.New("it keeps being continued")

// pauseLocked freezes all of the sandbox's processes until resume is called: with the
// cgroup freezer, or else with SIGSTOP. After an error they are running. s.held must be
// locked, since the init would hang on a child that was stopped before its exec.
func (s *Sandbox) pauseLocked(patience time.Duration) (resume func(), err error) {
	if s.cell != nil {
		return s.cell.guest.Pause()
	}
	deadline := time.Now().Add(patience)
	if resume, err = s.beginPauseLocked(deadline); err != nil {
		return nil, err
	}
	if s.cgroups.Work == "" {
		err = s.awaitAll(deadline, isStill)
	} else if err = s.cgroups.AwaitFrozen(patience); err != nil {
		err = fmt.Errorf("%w: %w", runtimes.ErrNotStill, err)
	}
	if err != nil {
		resume()
		return nil, err
	}
	return resume, nil
}

// beginPauseLocked is [Sandbox.pauseLocked] without the wait for processes that are busy in the kernel.
func (s *Sandbox) beginPauseLocked(deadline time.Time) (resume func(), err error) {
	var thaw func()
	if s.cgroups.Work == "" {
		thaw, err = s.stopLocked(deadline)
	} else if thaw, err = s.cgroups.Freeze(); err != nil {
		err = fmt.Errorf("%w: %w", runtimes.ErrNotStill, err)
	}
	if err != nil {
		return nil, err
	}
	s.pause.set(true)
	return func() {
		s.pause.set(false)
		thaw()
	}, nil
}

// awaitAll waits until every process passes a test.
func (s *Sandbox) awaitAll(deadline time.Time, still func(*procFS, int) bool) (err error) {
	if failed := s.withProc(func(proc *procFS) { err = awaitEach(proc, proc.pids(), deadline, still) }); failed != nil {
		return fmt.Errorf("%w: reading its /proc: %w", runtimes.ErrNotStill, failed)
	}
	return err
}

// stopLocked sends SIGSTOP to every process. s.held must be locked.
func (s *Sandbox) stopLocked(deadline time.Time) (resume func(), err error) {
	st := &stopper{init: s.init, deadline: deadline, seen: map[int]bool{}}
	resume = func() {
		if (len(st.stopped) > 0 || st.signalledAll) && s.withProc(st.resume) != nil {
			// This needs no descriptor. It continues jobs that the user had stopped too, which is the lesser harm.
			s.signalAll(unix.SIGCONT)
		}
		s.jobControl.release()
	}
	s.jobControl.holdBack()
	if failed := s.withProc(func(proc *procFS) { err = st.stopAll(proc) }); failed != nil {
		err = fmt.Errorf("%w: reading its /proc: %w", runtimes.ErrNotStill, failed)
	}
	if err != nil {
		resume()
		return nil, err
	}
	return resume, nil
}

// stopper stops a sandbox's processes with signals, so that none sees another
// stopped. A shell that saw its job stopped would move it to the background, so
// parents are stopped before their children, and continued after them.
type stopper struct {
	init     *initProcess
	deadline time.Time
	// seen holds the processes handled so far. The value is true for one that was already stopped, and must stay stopped.
	seen map[int]bool
	// stopped lists those to continue, in the order in which they were stopped.
	stopped []int
	// signalledAll says that SIGSTOP was sent to every process, including those not in seen.
	signalledAll bool
}

func (st *stopper) stopAll(proc *procFS) error {
	for range maxGenerations {
		next := st.nextGeneration(proc)
		if len(next) == 0 {
			break
		}
		for _, pid := range next {
			if st.seen[pid] = isStopped(proc, pid); !st.seen[pid] {
				proc.signal(pid, unix.SIGSTOP)
				st.stopped = append(st.stopped, pid)
			}
		}
		if err := awaitEach(proc, next, st.deadline, isStillOrAwaitsInit); err != nil {
			return err
		}
	}
	for pid, wasStopped := range st.seen {
		if wasStopped && !isStopped(proc, pid) { // another process has continued it since
			st.seen[pid], st.stopped = false, append(st.stopped, pid)
		}
	}
	if proc.err != nil {
		return proc.err
	}
	// This also stops processes that fork faster than /proc can be read, and those in the middle of a fork.
	st.signalledAll = true
	_, _, err := st.init.call(pid1.Request{SignalAll: unix.SIGSTOP})
	return err
}

// nextGeneration returns the new processes whose parents are stopped. Orphans come last:
// Linux sends SIGHUP to a job that has a stopped member when its last link to its shell ends.
func (st *stopper) nextGeneration(proc *procFS) (next []int) {
	var orphans []int
	for _, pid := range proc.pids() {
		if _, seen := st.seen[pid]; seen {
			continue
		}
		stat, alive := proc.stat(proc.dir(pid))
		if _, parentSeen := st.seen[stat.parent]; parentSeen || stat.parent == 1 && stat.session == pid {
			next = append(next, pid)
		} else if alive && stat.parent == 1 {
			orphans = append(orphans, pid)
		}
	}
	if len(next) == 0 {
		return orphans
	}
	return next
}

// awaitEach returns once each of the processes has passed a test.
func awaitEach(proc *procFS, pids []int, deadline time.Time, still func(*procFS, int) bool) error {
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		if pids = slices.DeleteFunc(pids, func(pid int) bool { return still(proc, pid) }); len(pids) == 0 || proc.err != nil {
			return proc.err
		} else if time.Now().After(deadline) {
			if wasContinued(proc, pids[0]) {
				return fmt.Errorf("%w: its process %d does not stop: %w", runtimes.ErrNotStill, pids[0], errContinued)
			}
			return fmt.Errorf("%w: its process %d does not stop", runtimes.ErrNotStill, pids[0])
		}
		time.Sleep(pause)
	}
}

func (st *stopper) resume(proc *procFS) {
	for _, pid := range proc.pids() {
		if _, seen := st.seen[pid]; !seen && st.signalledAll {
			st.stopped = append(st.stopped, pid)
		}
	}
	for _, pid := range slices.Backward(st.stopped) {
		// SIGCONT discards a Ctrl-Z that was typed meanwhile.
		suspended := proc.table(proc.dir(pid) + "/status").pending(unix.SIGTSTP)
		proc.signal(pid, unix.SIGCONT)
		if suspended {
			proc.signal(pid, unix.SIGTSTP)
		}
	}
}

// isStopped reports whether a process is stopped by a signal, or is about to be.
func isStopped(proc *procFS, pid int) bool {
	status := proc.table(proc.dir(pid) + "/status")
	return status.word("State") == "T" || status.pending(unix.SIGSTOP)
}

// wasContinued reports whether a process that was sent SIGSTOP runs on, as opposed to being blocked in the kernel.
func wasContinued(proc *procFS, pid int) bool {
	status := proc.table(proc.dir(pid) + "/status")
	state := status.word("State")
	return (state == "R" || state == "S") && !status.pending(unix.SIGSTOP)
}

// isStill reports whether every thread of a process is stopped, has ended, or waits in vfork.
func isStill(proc *procFS, pid int) bool {
	return allThreads(proc, pid, func(thread string, state byte) bool {
		return strings.ContainsRune("TtZX", rune(state)) || state == 'D' && awaitsChild(thread)
	})
}

// isStillOrAwaitsInit is [isStill], and also accepts a thread whose call the init is serving.
func isStillOrAwaitsInit(proc *procFS, pid int) bool {
	return allThreads(proc, pid, func(thread string, state byte) bool {
		return strings.ContainsRune("TtZX", rune(state)) || state == 'D' && (awaitsChild(thread) || awaitsInit(thread))
	})
}

// allThreads reports whether every living thread of a process passes a test.
func allThreads(proc *procFS, pid int, test func(thread string, state byte) bool) bool {
	// A thread that ran when the first list was made may have started another.
	threads := proc.threads(pid)
	for _, thread := range threads {
		if stat, alive := proc.stat(thread); alive && !test(thread, stat.state) {
			return false
		}
	}
	return slices.Equal(threads, proc.threads(pid))
}

// awaitsChild reports whether a thread is in vfork, where it takes no signal until its child executes or ends.
func awaitsChild(thread string) bool {
	const vforkOnAMD64 = "58" // arm64 has no vfork call, so package unix has no portable name for it
	// Which of these two files can be read depends on the kernel and on the process.
	where, _ := os.ReadFile(thread + "/wchan")
	call, _ := os.ReadFile(thread + "/syscall")
	number, arguments, _ := strings.Cut(string(call), " ")
	if number == strconv.Itoa(unix.SYS_CLONE) {
		// An ordinary fork can block too. It must finish first, or its child would miss the SIGSTOP.
		first, _, _ := strings.Cut(arguments, " ")
		flags, _ := strconv.ParseUint(first, 0, 64) // the kernel wrote it
		return flags&unix.CLONE_VFORK != 0
	}
	return string(where) == "kernel_clone" || strings.Contains(string(where), "vfork") ||
		number == strconv.Itoa(unix.SYS_CLONE3) || runtime.GOARCH == "amd64" && number == vforkOnAMD64
}

// jobControl delays the server's own stop and continue signals during a [stopper]'s pause.
// A SIGCONT would end the pause early, and a stop signal would be undone when the pause ends.
type jobControl struct {
	mu sync.Mutex
	// waiting has the latest such signal for each process. It is nil between pauses.
	waiting map[*process]func()
}

func (j *jobControl) holdBack() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waiting = map[*process]func(){}
}

func (j *jobControl) release() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, send := range j.waiting {
		send()
	}
	j.waiting = nil
}

// deliver calls send now, or after the pause.
func (j *jobControl) deliver(p *process, sig syscall.Signal, send func()) {
	if !controlsJobs(sig) {
		send()
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.waiting == nil {
		send()
	} else {
		j.waiting[p] = send
	}
}

func controlsJobs(sig syscall.Signal) bool {
	return slices.Contains([]syscall.Signal{unix.SIGCONT, unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU}, sig)
}
