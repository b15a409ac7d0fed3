package runtimes

import (
	"context"
	"errors"
	"io"
	"net"
)

// Checkpointer is a [Machine] that can save its memory, as those of a level with [Level.Memory] can.
//
// A caller holds the machine, saves what it knows about the machine's processes and connections,
// and writes the checkpoint. Each byte of output, input and socket traffic is then on exactly one side:
//
//   - Output that was written to [Spec.Stdout] or [Spec.Stderr], and bytes that a connection's
//     Read has returned, are the caller's. A restored machine goes on with the next byte.
//   - Bytes that a Write to an [Input] or a connection has counted are the machine's, also if the
//     Write then failed on its deadline. So is a Close that has returned nil.
type Checkpointer interface {
	// Hold stops the traffic of all processes and connections, until the release. It waits for
	// writes to Stdout and Stderr that have begun, so the caller must see that those can end.
	//
	// Meanwhile no output is delivered or closed, and no Wait newly returns. Reads and writes move no
	// byte: they wait, and a deadline ends them with their exact count. Processes run on, and other methods work.
	Hold(context.Context) (release func(), err error)
	// Checkpoint writes the memory of a held machine into an empty folder. It leaves the machine
	// frozen as [Machine.Freeze] does, with its files as of the same moment as the memory.
	// Any method but Close may wait for the end of that freeze. After an error the machine runs on, unless it is Done.
	//
	// To pause the machine, close it in place of the two releases, and before its processes.
	// Its store then stays as it was at the checkpoint.
	Checkpoint(ctx context.Context, dir string) (Frozen, error)
}

// Restorer is the [Driver] of a level with [Level.Memory].
type Restorer interface {
	// Restore starts a machine from a folder that [Checkpointer.Checkpoint] has written. The spec's store and
	// layers must together hold the files of that moment. The folder is only read, and can start many machines.
	// If the memory is of no use here, the error is [ErrCannotRestore], and [Driver.Boot] can still start the files.
	// After any other error, but that of the context, no process has run.
	Restore(ctx context.Context, spec BootSpec, dir string) (Restored, error)
}

// ErrCannotRestore is returned for a checkpoint that is damaged, or that this program or processor cannot run.
var ErrCannotRestore = errors.New("the sandbox's memory cannot be restored")

// Restored is a machine that has started from a checkpoint. It has each process and dialled connection that
// was not closed at that moment, and gives each back once. For any other id the error is [io/fs.ErrNotExist].
// Open files, watches and the connections that [View.Listeners] had accepted are closed.
type Restored interface {
	Machine
	// TakeProcess gives back a process, with new writers for the rest of its output. One that has
	// ended, before the checkpoint or since, reports its exit and closes the writers as usual. Its marks stay valid.
	TakeProcess(id ID, stdout, stderr io.WriteCloser) (Process, error)
	// TakeConn gives back a connection that [Process.Dial] or [Machine.Dial] has made. It has no deadline.
	TakeConn(id ID) (net.Conn, error)
	// CloseRest closes the processes and connections that have not been taken, which kills their trees.
	CloseRest()
}

// ID names a process or connection of one machine, and of all that are restored from it. It is never 0.
type ID uint64

// Identified is a [Process] or dialled connection of a [Checkpointer]. A wrapper must pass the method on.
type Identified interface {
	ID() ID
}

// IDOf returns the id of a process or connection, or 0 if it cannot outlast its machine.
func IDOf(v any) ID {
	if known, ok := v.(Identified); ok {
		return known.ID()
	}
	return 0
}
