package pid1

import (
	"os"
	"runtime"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// OwnThreads is the room that an init keeps beyond the sandbox's limit on
// processes, which Linux counts together with the init's threads. Go may want
// another at any time, and ends a program that cannot start one.
const OwnThreads = 32

// startSpareThreads makes it rare that Go wants another thread. That would take the
// place of a running command's next child, and could be refused during [forkWithin].
func startSpareThreads() {
	const count = 4
	var started sync.WaitGroup
	started.Add(count)
	for range count {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		}()
	}
	started.Wait()
}

// forkWithin holds the init itself to the sandbox's limit, if there is one, for the time of a fork.
func forkWithin(processes uint64, fork func() (int, error)) (int, error) {
	var own unix.Rlimit
	if processes == 0 {
		return fork()
	} else if err := unix.Getrlimit(unix.RLIMIT_NPROC, &own); err != nil {
		return 0, err
	}
	threads, _ := runtime.ThreadCreateProfile(nil)
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: min(processes+uint64(threads), own.Max), Max: own.Max}); err != nil {
		return 0, err
	}
	defer unix.Setrlimit(unix.RLIMIT_NPROC, &own) //nolint:errcheck // it has just had that limit
	return fork()
}

func lower(resource int, to uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil || to == 0 {
		return err
	}
	to = min(to, limit.Max)
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: to, Max: to})
}

// limitFiles sets the soft RLIMIT_FSIZE of every process, including the init, from which new ones inherit it.
func limitFiles(size uint64) {
	entries, _ := os.ReadDir("/proc") // a partial list is still of use
	for _, entry := range entries {
		var limit unix.Rlimit
		if pid, err := strconv.Atoi(entry.Name()); err == nil && unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &limit) == nil {
			limit.Cur = min(size, limit.Max)
			_ = unix.Prlimit(pid, unix.RLIMIT_FSIZE, &limit, nil) // it may have just ended
		}
	}
}

// limitNamespace sets the limits of the sandbox's user namespace. proc is the sandbox's
// new /proc: a lookup in the host's would scan every other sandbox's entry of the same name.
func limitNamespace(proc int, setup Setup, isCell bool) error {
	// In a nested user namespace, processes would get capabilities back.
	limits := map[string]int{"max_user_namespaces": 0}
	if isCell { // the runtime confines its kernel and its file server in one each
		limits["max_user_namespaces"] = 2
	}
	if setup.InotifyInstances > 0 && setup.InotifyWatches > 0 {
		limits["max_inotify_instances"], limits["max_inotify_watches"] = setup.InotifyInstances, setup.InotifyWatches
	}
	for name, value := range limits {
		if err := setSysctl(proc, "user/"+name, strconv.Itoa(value)); err != nil {
			return err
		}
	}
	return nil
}

// setMark sets the soft RLIMIT_LOCKS, which Linux does not use, and returns the
// one before. The seccomp filter refuses this to all threads but the privileged one.
func (s *server) setMark(mark uint64) (before uint64) {
	s.asPrivileged(func() {
		var limit unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) // cannot fail
		before, limit.Cur = limit.Cur, mark
		_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) // if the hard limit is too low, descendants are found by their session and environment alone
	})
	return before
}
