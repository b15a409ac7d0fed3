package broker

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/workspace"
)

// withErrno adds the system's own reason for a failure, if there is one.
func withErrno(e *abi.Error, cause error) *abi.Error {
	errno, _ := errors.AsType[syscall.Errno](cause)
	if errno == 0 && errors.Is(cause, workspace.ErrNotRegular) {
		errno = syscall.EINVAL // as the system calls that need a regular file say
	}
	e.Errno, e.ErrnoName = int(errno), unix.ErrnoName(errno)
	return e
}

// classify gives the errors of package workspace their codes.
func classify(err error) error {
	switch {
	case errors.Is(err, workspace.ErrArgument):
		return abi.Errorf(abi.CodeInvalid, "%v", err)
	case errors.Is(err, workspace.ErrChanged):
		return abi.Errorf(abi.CodeConflict, "%v", err)
	case errors.Is(err, workspace.ErrWritersClosed):
		return abi.Errorf(abi.CodeUnavailable, "%v", err)
	case errors.Is(err, workspace.ErrWatchLimit):
		return abi.Errorf(abi.CodeLimit, "%v", err)
	}
	return err
}
