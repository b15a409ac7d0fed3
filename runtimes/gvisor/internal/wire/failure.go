package wire

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// maxFailure bounds the text of an error.
const maxFailure = 8 << 10

// knownErrors keep their identity across the link. Their order is part of the protocol.
var knownErrors = []error{runtimes.ErrNoTerminal, workspace.ErrWatchLimit, fs.ErrNotExist, fs.ErrPermission, fs.ErrClosed, errors.ErrUnsupported}

// Failure is an error of the init's. A reply starts with one, or with nil and then has the result.
type Failure struct {
	Text  string
	Errno syscall.Errno
	// Known counts from 1 in knownErrors, if there is no errno.
	Known uint
}

// NewFailure describes an error.
func NewFailure(err error) *Failure {
	f := &Failure{Text: err.Error()}
	if !errors.As(err, &f.Errno) {
		f.Known = uint(slices.IndexFunc(knownErrors, func(known error) bool { return errors.Is(err, known) }) + 1)
	}
	f.Text = f.Error()
	return f
}

func (f *Failure) Error() string { return f.Text[:min(len(f.Text), maxFailure)] }

// Unwrap returns the errno or known error, if there is one.
func (f *Failure) Unwrap() error {
	switch {
	case f.Errno != 0:
		return f.Errno
	case f.Known > 0 && f.Known <= uint(len(knownErrors)):
		return knownErrors[f.Known-1]
	}
	return nil
}
