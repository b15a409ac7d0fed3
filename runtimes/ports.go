package runtimes

// PortOwner is a [Process] that can tell whether a TCP port is its own.
type PortOwner interface {
	// CheckListener returns nil if only the process's tree listens on the port.
	// Otherwise the error is ECONNREFUSED if nothing listens there, and EPERM if
	// another process does.
	CheckListener(port uint16) error
}
