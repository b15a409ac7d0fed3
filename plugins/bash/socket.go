package main

import (
	"encoding/json"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type attachInput struct {
	target
	Offset       int64 `json:"offset"`
	StderrOffset int64 `json:"stderr_offset"`
}

// attachment is what the handlers of one WebSocket know.
type attachment struct {
	Command abi.Handle `json:"command"`
	Stream  abi.Handle `json:"stream,omitempty"`
}

// attach leaves the bytes to the host. What is left for the plugin is text:
// signals from the client, and the exit.
func attach(t *pdk.Task, in attachInput) (any, error) {
	s, _, command, err := in.find(t)
	switch {
	case err != nil:
		return nil, err
	case command == nil:
		return nil, pdk.Fail(409, "the session has no command to attach to")
	case in.Offset > command.Stdout.End:
		return nil, pdk.Invalid("offset", "stdout has only %d bytes", command.Stdout.End)
	case in.StderrOffset > command.Stderr.End:
		return nil, pdk.Invalid("stderr_offset", "stderr has only %d bytes", command.Stderr.End)
	}
	state := attachment{Command: command.Handle}
	socket, err := t.AttachWebSocket(s.Handle, abi.Attach{Proc: command.Handle, Stdout: in.Offset, Stderr: in.StderrOffset}, "message", state)
	if err != nil {
		return nil, err
	}
	state.Stream = socket.Handle
	exit := t.Process(command.Handle).Exited()
	if _, err = t.Subscribe(abi.SubscribeArgs{For: []abi.Condition{exit}, Handler: "exited", Owner: socket.Handle}, state); err != nil {
		_ = socket.Close() // or its client would wait for ever
	}
	return nil, err
}

type exitMessage struct {
	Type      string `json:"type"`
	CommandID string `json:"command_id"`
	Status    string `json:"status"`
	ExitCode  *int   `json:"exit_code"`
	Hint      string `json:"hint,omitempty"`
}

func exited(t *pdk.Task, state attachment, fired abi.Fired) error {
	if fired.Proc == nil {
		return t.Close(state.Stream)
	}
	info := describeCommand(*fired.Proc, "")
	return t.Stream(state.Stream).Send(exitMessage{"exit", info.CommandID, info.Status, info.ExitCode, stopHint(*fired.Proc)})
}

type errorMessage struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

func message(t *pdk.Task, state attachment, socket pdk.Stream, text []byte) error {
	var in struct {
		Type   string `json:"type"`
		Signal string `json:"signal"`
	}
	if json.Unmarshal(text, &in) != nil || in.Type != "signal" {
		return socket.Send(errorMessage{"error", `a text message is like {"type": "signal", "signal": "SIGINT"}; stdin goes in binary messages`})
	}
	if err := signal(t, state.Command, in.Signal); err != nil {
		return socket.Send(errorMessage{"error", err.Error()})
	}
	return nil
}
