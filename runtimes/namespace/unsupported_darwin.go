package namespace

import (
	"context"
	"errors"
	"net"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/layer"
)

// Host cannot be opened on macOS.
type Host struct{ unavailable }

// Sandbox cannot be booted on macOS.
type Sandbox struct {
	runtimes.Launcher
	running
	FS        workspace.FS
	Listeners []net.Listener
}

type unavailable interface {
	Watched() map[string]string
	UsesCgroup() bool
	MakeStore(dir string) error
	Give(dir string) error
	OpenTree(dir string) (layer.FD, error)
	Run(context.Context, *layer.Job) (layer.Result, error)
	Boot(Options) (*Sandbox, error)
	Probe() error
	Close()
}

type running interface {
	Done() <-chan struct{}
	Hold() (Held, error)
	DiskUsed() int64
	HasOrphans() bool
	OwnsSocket(inode uint64) bool
}

// Open fails.
func Open(HostOptions) (*Host, error) { return nil, errors.New("only Linux has namespaces") }
