package process

import (
	"errors"
	"io/fs"
	"net"
	"slices"

	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/framing"
	"github.com/sandhost/sandhost/runtimes"
)

// Hold implements [handle.Holdable].
func (k *Socket) Hold() (release func(), err error) {
	k.reading.shut(k.conn.SetReadDeadline)
	k.writing.shut(k.conn.SetWriteDeadline)
	return func() {
		k.writing.open()
		k.reading.open()
	}, nil
}

type savedSocket struct {
	ID      runtimes.ID
	Framing framing.State
	Queue   [][]framing.Frame `json:",omitempty"`
	// Unsent is the rest of a message that was being sent. Those behind it were of tasks that are lost.
	Unsent []byte `json:",omitempty"`
	// MaskTail is [mask.Messages.Tail].
	MaskTail []byte `json:",omitempty"`
	// Ended says why there will be no more messages, if so.
	Ended string `json:",omitempty"`
}

// SaveLocked implements [handle.Resource].
func (k *Socket) SaveLocked(*handle.Saver) any {
	k.mu.Lock()
	defer k.mu.Unlock()
	saved := savedSocket{ID: runtimes.IDOf(k.conn), Framing: k.framed.State(), Queue: slices.Clone(k.queue), Unsent: k.unsent, MaskTail: k.Received.Tail()}
	if k.err != nil {
		saved.Ended = k.err.Error()
	}
	return saved
}

func restoreSocket(r *handle.Restoring, saved savedSocket, machine runtimes.Restored) (handle.Resource, error) {
	conn, err := machine.TakeConn(saved.ID)
	if errors.Is(err, fs.ErrNotExist) { // a send had failed, and closed it
		conn, _ = net.Pipe()
		err = conn.Close()
	}
	if err != nil {
		return nil, err
	}
	k := newSocket(&r.Scope.Sandbox.Clock)
	k.conn, k.framed, k.queue = conn, framing.Resume(conn, saved.Framing), saved.Queue
	k.Received.Resume(saved.MaskTail)
	for _, message := range k.queue {
		k.queued += weight(message)
	}
	if saved.Ended != "" {
		k.err = errors.New(saved.Ended)
	}
	if k.unsent = saved.Unsent; len(k.unsent) > 0 {
		go k.sends.Take()(func() { _ = k.send(saved.Unsent) }) // a failure closes the socket, which its next user finds
	}
	go k.receive()
	return k, nil
}
