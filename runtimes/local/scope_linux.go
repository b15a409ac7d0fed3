package local

import (
	"context"

	"github.com/sandhost/sandhost/runtimes/internal/cgroup"
)

// EnterScope has systemd give this program a cgroup of its own, where it has
// none that it can use. It moves the whole program, so only a main function
// should call it, before it starts any process, and call release at exit.
func EnterScope(ctx context.Context) (release func(), err error) { return cgroup.EnterScope(ctx) }
