package syscmd

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// The exit codes of commands that run another.
const (
	timedOut   = 124
	ownFailure = 125
	cannotRun  = 126
	notFound   = 127
	signalled  = 128
)

// execute says why if it cannot run the child.
func execute(r *gnu.Run, child command.Child) (code int, ran bool) {
	r.Flush()
	code, err := r.Exec(child)
	if err == nil {
		return code, true
	}
	if r.Err() == nil {
		r.Warnf("‘%s’: %s", child.Args[0], gnu.ExecReason(err))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return notFound, false
	}
	return cannotRun, false
}

func runOperands(r *gnu.Run) error {
	code, _ := execute(r, command.Child{Args: r.Operands})
	return command.Exit(code)
}

func nohup(r *gnu.Run) error {
	code, _ := execute(r, command.Child{Args: r.Operands, Ignored: []syscall.Signal{syscall.SIGHUP}})
	return command.Exit(code)
}
