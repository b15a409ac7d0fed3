package main

import (
	"bytes"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// relay joins a client's WebSocket to a socket of the bridge, on which each message is a line.
type relay struct {
	Socket abi.Handle `json:"socket"`
	Stream abi.Handle `json:"stream,omitempty"`
}

func watch(t *pdk.Task, _ struct{}) (any, error) {
	b, err := openBrowser(t)
	if err != nil {
		return nil, err
	}
	return nil, b.relay(request{Op: "watch"})
}

// relay accepts the task's WebSocket, for one of the bridge's streams.
func (b browser) relay(r request) error {
	t := b.task
	sock, err := b.dial(r)
	if err != nil {
		return err
	}
	state := relay{Socket: sock.Handle}
	stream, err := t.AcceptWebSocket(b.Handle, "from_client", state)
	if err != nil {
		return err
	}
	state.Stream = stream.Handle
	if err = t.Move(sock.Handle, stream.Handle); err == nil {
		err = state.follow(t)
	}
	if err != nil {
		_ = stream.Close() // or its client would wait for ever
	}
	return err
}

func (r relay) follow(t *pdk.Task) error {
	_, err := t.Subscribe(abi.SubscribeArgs{For: []abi.Condition{t.Socket(r.Socket).Readable()}, Handler: "from_bridge", Owner: r.Stream}, r)
	return err
}

func fromClient(t *pdk.Task, r relay, stream pdk.Stream, message []byte) error {
	// In JSON, a line break can only be white space.
	if err := t.Socket(r.Socket).Send(bytes.ReplaceAll(message, []byte{'\n'}, []byte{' '}), []byte{'\n'}); err != nil {
		return stream.Close()
	}
	return nil
}

func fromBridge(t *pdk.Task, r relay, _ abi.Fired) error {
	err := r.forward(t)
	if err == nil {
		err = r.follow(t)
	}
	if err != nil {
		_ = t.Close(r.Stream) // either end has gone
	}
	return err
}

// forward sends the client the messages that have come.
func (r relay) forward(t *pdk.Task) error {
	messages, err := t.Socket(r.Socket).Receive()
	if err != nil {
		return err
	}
	for _, frames := range messages {
		if line := frames[0]; line.Log != "" {
			err = t.Stream(r.Stream).Send(verbatim(line))
		} else {
			_, _, err = pdk.Exchange(t, abi.StreamSend, abi.SendArgs{Stream: r.Stream}, line.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
