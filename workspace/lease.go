package workspace

import (
	"errors"
	"syscall"
	"time"
)

// leasePatience is the longest that a file is kept leased.
const leasePatience = time.Second

// innermost unwraps a file that was opened through mount tables.
func innermost(f File) File {
	for {
		mounted, ok := f.(mountedFile)
		if !ok {
			return f
		}
		f = mounted.file
	}
}

// withDescriptor calls do with a file's descriptor, if it has one.
func withDescriptor(f File, do func(fd int) error) error {
	f = innermost(f)
	if stacked, ok := f.(*stackFile); ok {
		f = stacked.file
	}
	conn, ok := f.(syscall.Conn)
	if !ok {
		return errors.ErrUnsupported
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	if failed := raw.Control(func(fd uintptr) { err = do(int(fd)) }); failed != nil {
		return failed
	}
	return err
}

// Impersonator is a [File] that belongs to a sandbox whose user is not the server's.
type Impersonator interface {
	// AsSandbox calls do with the file permissions of the sandbox's user.
	AsSandbox(do func() error) error
}

// setLease takes or releases a lease. Only the file's owner may, or a process with
// CAP_LEASE, which root lacks in most containers.
func setLease(f File, kind int) error {
	set := func() error { return withDescriptor(f, func(fd int) error { return fcntlLease(fd, kind) }) }
	err := set()
	if owner, ok := innermost(f).(Impersonator); ok && errors.Is(err, syscall.EACCES) {
		return owner.AsSandbox(set)
	}
	return err
}

// excludeWriters reports whether no process has a file open for writing. It takes
// a read lease, so a process that then opens the file to write waits until [releaseLease].
//
// Another user's file always counts as having a writer: it cannot be leased, that
// user's descriptors cannot be inspected, and a rename would change its owner.
func excludeWriters(f File) bool {
	if remote, ok := asRemote(f); ok {
		some, _ := remote.Writers()
		return !some
	}
	if stacked, ok := innermost(f).(*stackFile); ok {
		// A stack opens files with O_NONBLOCK, which fails on a leased file. So the
		// lease is held only under the stack's lock, which keeps its writers out.
		defer stacked.stack.Space.Hold()()
		defer releaseLease(f)
	}
	err := setLease(f, syscall.F_RDLCK)
	if errors.Is(err, syscall.EINVAL) { // the filesystem has no leases, or fs.leases-enable is 0
		info, err := f.Stat()
		return err == nil && !hasWriter(info)
	}
	return err == nil
}

// excludeAll takes a write lease on a file that is open for writing, and reports
// whether it got one. It does only if no other descriptor of the file is open.
func excludeAll(f File) bool {
	return keepsLeases(f) && setLease(f, syscall.F_WRLCK) == nil
}

func releaseLease(f File) { _ = setLease(f, syscall.F_UNLCK) } // there may be no lease
