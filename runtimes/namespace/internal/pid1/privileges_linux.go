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

// rootCapabilities are those of root in a sandbox with an image: enough to manage its
// users, files and processes. With none of them can it mount, change the network's
// settings, raise a hard limit, or inspect a process that has hidden its memory.
const rootCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_KILL |
	1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_NET_RAW |
	1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_AUDIT_WRITE | 1<<unix.CAP_SETFCAP

// limitCapabilities leaves the calling thread, and so the processes that it forks, no capability but these, for good.
func limitCapabilities(keep uint64) error {
	var err error
	for capability := uintptr(0); err == nil; capability++ {
		if keep&(1<<capability) == 0 {
			err = unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		}
	}
	if errors.Is(err, unix.EINVAL) { // which says that the last one has gone
		sets := [2]unix.CapUserData{{Effective: uint32(keep), Permitted: uint32(keep)}}
		err = unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	}
	if err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	return nil
}

// enableCapabilities sets which of the calling thread's capabilities are in effect.
func enableCapabilities(effective uint64) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Effective, sets[1].Effective = uint32(effective), uint32(effective>>32)
	return unix.Capset(&header, &sets[0])
}

// dropPrivileges drops all capabilities of the calling thread, and the ways to regain any.
func dropPrivileges() error {
	if err := errors.Join(unix.Prctl(unix.PR_SET_SECUREBITS, secureBits, 0, 0, 0), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return fmt.Errorf("forbidding new privileges: %w", err)
	}
	return limitCapabilities(0)
}

// confine drops the calling thread's privileges, and puts it under a seccomp filter
// that all it forks inherit. With the flag for a listener, it returns the listener.
func confine(rules filterRules, flags uintptr) (listener int, err error) {
	// The filter comes first, since a thread that set-id programs still work for needs CAP_SYS_ADMIN to install it.
	fd, err := installFilter(seccompFilter(rules), flags)
	switch {
	case err != nil:
		return 0, err
	case rules.image == nil:
		return fd, dropPrivileges()
	case rules.noSetID: // a file's capabilities are as dangerous there as its set-id bits
		return fd, limitCapabilities(rootCapabilities &^ (1 << unix.CAP_SETFCAP))
	}
	return fd, limitCapabilities(rootCapabilities)
}

// installFilter filters the calls of this thread. With the flag for a listener, it returns the listener.
func installFilter(filter program, flags uintptr) (listener int, err error) {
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
