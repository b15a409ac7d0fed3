package stream

import "github.com/sandhost/sandhost/host/internal/broker/handle"

// SaveLocked implements [handle.Resource]. A client does not come along, so a restore closes the stream.
func (*Stream) SaveLocked(*handle.Saver) any { return nil }

// SaveLocked implements [handle.Resource]. A pipe ends with its stream.
func (*pipe) SaveLocked(*handle.Saver) any { return nil }
