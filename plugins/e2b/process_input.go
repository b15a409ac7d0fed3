package main

import (
	"encoding/json"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// stdinTimeout is how long a process may leave its input unread, if the call has no timeout.
const stdinTimeout = 10 * time.Minute

func init() {
	unary("process_input", func(t *pdk.Task, in processInput) (any, error) {
		record, _, err := findProcess(t, in.Process)
		if err != nil {
			return nil, err
		}
		return nil, writeInput(t, record, in.Input)
	})
	unary("process_close_stdin", closeStdin)
	streaming("process_stream_input", streamInput)
}

// processData is input for a command's stdin or for a terminal.
type processData struct {
	Stdin []byte `json:"stdin"`
	PTY   []byte `json:"pty"`
}

// inputEvent is a message of StreamInput. One with neither field keeps the connection alive.
type inputEvent struct {
	Start *processInput `json:"start"`
	Data  *processInput `json:"data"`
}

func writeInput(t *pdk.Task, to processRecord, input processData) error {
	data := input.Stdin
	switch {
	case to.Terminal && len(input.Stdin) > 0:
		return rpcInvalid("the process has a PTY and no stdin; send the input to the PTY")
	case to.Terminal:
		data = input.PTY
	case len(input.PTY) > 0:
		return rpcInvalid("the process has no PTY; send the input to its stdin")
	}
	timeout, err := rpcTimeout(t)
	if err != nil {
		return err
	} else if timeout == 0 {
		timeout = pdk.Millis(stdinTimeout)
	}
	_, _, err = pdk.Exchange(t, abi.ProcWrite, abi.WriteArgs{Proc: to.Handle, Timeout: timeout}, data)
	return err
}

func closeStdin(t *pdk.Task, in processInput) (any, error) {
	record, _, err := findProcess(t, in.Process)
	if err != nil {
		return nil, err
	} else if record.Terminal {
		return nil, rpcInvalid("a PTY's input cannot be closed; send Ctrl+D (0x04) instead")
	}
	if _, err = pdk.Do(t, abi.ProcWrite, abi.WriteArgs{Proc: record.Handle, Close: true}); abi.CodeOf(err) == abi.CodeClosed {
		return nil, nil // it was closed already
	}
	return nil, err
}

func streamInput(t *pdk.Task, event inputEvent) (err error) {
	var to processRecord
	for {
		switch {
		case event.Start != nil:
			to, _, err = findProcess(t, event.Start.Process)
		case event.Data != nil && to.Handle == "":
			err = rpcInvalid("the stream must start by naming a process")
		case event.Data != nil:
			err = writeInput(t, to, event.Data.Input)
		}
		if err != nil {
			return err
		}
		head, message, err := t.NextMessage()
		if err != nil {
			return err
		} else if head.End {
			return t.ReplyBytes(abi.ReplyArgs{Headers: rpcStreamHeaders}, appendMessage(appendMessage(nil, 0, "{}"), rpcEndFlag, "{}"))
		}
		event = inputEvent{}
		if err := json.Unmarshal(message, &event); err != nil {
			return rpcInvalid("a message is no StreamInputRequest: %v", err)
		}
	}
}
