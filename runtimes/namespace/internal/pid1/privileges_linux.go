package pid1

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// secureBits keeps user 0 from regaining capabilities by an exec, for good:
// SECBIT_NOROOT and SECBIT_NOROOT_LOCKED.
const secureBits = 1<<0 | 1<<1

// dropPrivileges drops the capabilities of the calling thread, and so of the processes that it forks.
func dropPrivileges() error {
	err := unix.Prctl(unix.PR_SET_SECUREBITS, secureBits, 0, 0, 0)
	for capability := uintptr(0); err == nil; capability++ {
		err = unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
	}
	if !errors.Is(err, unix.EINVAL) { // which says that the last one has gone
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("forbidding new privileges: %w", err)
	}
	return nil
}

// confine drops the calling thread's privileges, and puts it under a seccomp filter
// that all it forks inherit. With the flag for a listener, it returns the listener.
func confine(rules filterRules, flags uintptr) (listener int, err error) {
	if err := dropPrivileges(); err != nil {
		return 0, err
	}
	filter := seccompFilter(rules)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("installing a seccomp filter: %w", errno)
	}
	return int(fd), nil
}

// ignoreSandboxSignals takes away Go's handlers. Linux drops a signal that a
// namespace sends to its init unless there is a handler for it. It also keeps
// processes from inheriting what the server was told to ignore.
func ignoreSandboxSignals() {
	const lastSignal, maskSize = 64, 8
	var byDefault [4]uint64 // a struct sigaction with SIG_DFL
	for sig := unix.Signal(1); sig <= lastSignal; sig++ {
		if sig != unix.SIGURG { // by which Go preempts
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&byDefault)), 0, maskSize, 0, 0) // two cannot be changed
		}
	}
}
