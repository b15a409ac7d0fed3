package pdk

import "github.com/sandhost/sandhost/abi"

// StreamEventsIn is [Task.StreamEvents] for a stream that ends with its owner.
// A session is in use for as long as it owns a stream.
func (t *Task) StreamEventsIn(owner abi.Handle) (Stream, error) {
	return t.opened(Do(t, abi.ReplyStream, abi.StreamArgs{Owner: owner, Headers: map[string]string{
		"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no",
	}}))
}
