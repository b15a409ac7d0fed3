// Package abi is the wire contract between the Sandhost host and its plugins:
// the frames, the events and every operation with its arguments and result.
//
// The host, the Go PDK and its fake host are all built from the definitions
// here. Within one [Version] they only grow: both sides ignore fields that they
// do not know, and an unknown operation fails with [CodeUnsupported].
//
// Durations are milliseconds, and times are milliseconds since the Unix epoch.
package abi

// Version is the newest ABI version that this package describes.
const Version = 1

// The names by which a module and the host find each other.
const (
	// EventExport is the function that a plugin exports. Its Extism input is
	// an [Event] frame.
	EventExport = "sandhost_event"
	// CallModule and CallImport name the function that a plugin imports. It
	// takes the Extism offset of a [Call] frame and returns that of a [Result]
	// frame.
	CallModule = "extism:host/user"
	CallImport = "sandhost_call"
	// WirePath is a WASI file that carries frames far faster than Extism
	// memory does. A guest opts in by opening it while it handles
	// [EventInit]. It then reads each later event from the file. To make a
	// call it writes the frame to the file, passes offset 0 to the import, and
	// reads as many bytes as the import returns.
	WirePath = "/sandhost/wire"
)

// NextEvent is an offset with which a guest that has opened [WirePath] may call
// the import instead of returning from the export. The call returns when the
// next event is in the file, and gives its length. That spares each event the
// cost of an Extism call.
const NextEvent = 1

// MaxFrame is the size of the largest frame in either direction.
const MaxFrame = 32 << 20

// Handle names something that the host holds for a plugin: a session, process,
// log, socket, stream, lock, subscription, activity or scratch folder. It is valid only
// for that plugin and the sandbox in which it was made.
//
// Every handle has an owner and is closed with it. Where an operation takes an
// owner, the empty handle means the calling task, unless it names another default.
type Handle string

// Sandbox is the owner that lasts as long as the task's sandbox.
const Sandbox Handle = "sandbox"

// None stands for the arguments or result of an operation that has none.
type None struct{}

// Op is the name of an operation, typed by its arguments and its result.
type Op[Args, Out any] string
