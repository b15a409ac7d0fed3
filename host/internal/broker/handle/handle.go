// Package handle owns what plugins hold in sandboxes.
//
// A [Scope] is all that one plugin holds in one sandbox: a tree of handles, in
// which closing a node closes everything below it.
//
//	sandbox                the root, with the plugin's store and locks
//	├── task               a [Holder]; closed when its handler ends
//	│   └── lock
//	└── session            with a store and locks of its own
//	    ├── log, log
//	    ├── subscription
//	    └── process
//	        └── log, log, socket
//
// Each handle stands for a [Resource]. Sessions, logs, locks, subscriptions,
// scratch folders and file watches are defined here. Processes and sockets are
// in package process, and streams in package stream.
//
// A [Cut] saves all the trees of a sandbox beside its memory, and [Registry.Restore] brings them back.
//
// The package knows nothing of wasm, so a scope outlasts any instance or version
// of its plugin. One mutex, Scope.mu, guards a whole tree. Package broker gives the lock order.
package handle

import (
	"time"

	"github.com/sandhost/sandhost/abi"
)

// Resource is what a handle stands for. The tree treats all kinds alike, through
// this interface. A resource keeps its state in its own fields, and the tree keeps
// only its owner, its store and its locks.
type Resource interface {
	// Kind must also work on the type's zero value.
	Kind() Kind
	// CloseLocked is called once, when the handle or an owner above it closes.
	// The scope's lock is held, so it must not wait or call the scope.
	CloseLocked() Teardown
	// SaveLocked returns the state, for JSON, from which the kind's entry in [Restorers] makes the resource
	// again. With nil, a restore closes its handle. The scope's lock is held, as for CloseLocked.
	SaveLocked(*Saver) any
}

// Kind names a type of [Resource].
type Kind struct {
	// Prefix starts its handles, and Noun stands for it in error messages.
	Prefix, Noun string
}

// Teardown is what is left to do after [Resource.CloseLocked]. Any field may be zero.
type Teardown struct {
	// Kill runs in the background, beside the Kill of the other resources that close with it.
	Kill func()
	// Remove runs after all of those, when no process can write files any more.
	Remove func()
	// Readable keeps the handle valid until the users of its closed session have left,
	// so that they can still report how their commands ended.
	Readable bool
	// Release runs, under the scope's lock, when the handle stops being valid.
	Release func()
}

// Job is a [Resource] that runs a program. Sessions need to know more of these than of other resources.
type Job interface {
	Resource
	// Working reports whether closing the job would kill work in progress.
	// It may be called with the scope's lock held.
	Working() bool
	// Finished returns when the job ended, once the task that started it has ended too.
	// It may be called with the scope's lock held.
	Finished() (at time.Time, ok bool)
	// Flush is called when a condition on one of the job's logs or sockets holds.
	Flush()
}

// Errors that every part of the broker gives.
var (
	ErrShuttingDown = abi.Errorf(abi.CodeUnavailable, "the server is shutting down")
	ErrPaused       = abi.Errorf(abi.CodeUnavailable, "the sandbox was paused just as this request came, and nothing was run; send it again")
	ErrCancelled    = abi.Errorf(abi.CodeCancelled, "the client has gone")
)

func badHandle(h abi.Handle, noun string) error {
	return abi.Errorf(abi.CodeBadHandle, "%.64q is not an open %s of this plugin; its session may have ended", h, noun)
}
