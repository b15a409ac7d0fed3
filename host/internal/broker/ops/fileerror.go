package ops

import (
	"errors"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/workspace"
)

// classify gives the errors of package workspace their codes.
func classify(err error) error {
	switch {
	case errors.Is(err, workspace.ErrArgument):
		return abi.Errorf(abi.CodeInvalid, "%v", err)
	case errors.Is(err, workspace.ErrChanged), errors.Is(err, mask.ErrStars):
		return abi.Errorf(abi.CodeConflict, "%v", err)
	case errors.Is(err, workspace.ErrWritersClosed):
		return abi.Errorf(abi.CodeUnavailable, "%v", err)
	case errors.Is(err, workspace.ErrWatchLimit):
		return abi.Errorf(abi.CodeLimit, "%v", err)
	}
	return err
}
