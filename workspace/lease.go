package workspace

import (
	"errors"
	"syscall"
	"time"
)

// leasePatience is the longest that a file is kept leased.
const leasePatience = time.Second

// innermost returns a file without the mount tables around it.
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

// excludeWriters reports whether it is certain that nothing has a file open for
// writing. If so, a process that opens it for that waits until [releaseLease].
func excludeWriters(f File) bool {
	if stacked, ok := innermost(f).(*stackFile); ok {
		// A stack's opens cannot wait for a lease. They wait for its lock, which a rename holds too.
		defer stacked.stack.Space.Hold()()
		defer releaseLease(f)
	}
	return setLease(f, syscall.F_RDLCK)
}

// excludeAll is [excludeWriters] for readers too, and for a file that is itself open for writing.
func excludeAll(f File) bool {
	_, stacked := innermost(f).(*stackFile)
	return !stacked && setLease(f, syscall.F_WRLCK)
}

func releaseLease(f File) { setLease(f, syscall.F_UNLCK) }
