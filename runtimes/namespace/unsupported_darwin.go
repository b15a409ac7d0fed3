package namespace

import (
	"context"
	"errors"

	"github.com/sandhost/sandhost/runtimes"
)

var errNotLinux = errors.New("only Linux has namespaces")

func openDriver(context.Context, runtimes.Settings) (runtimes.Driver, error) {
	return nil, unavailable(errNotLinux)
}

// Host cannot be opened on macOS.
type Host struct{}

// Open fails.
func Open(HostOptions) (*Host, error) { return nil, errNotLinux }

// Probe fails.
func (*Host) Probe() error { return errNotLinux }

// Close does nothing.
func (*Host) Close() {}
