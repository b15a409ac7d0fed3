package main

import (
	"encoding/base64"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type writeInput struct {
	target
	Input    *string `json:"input"`
	Encoding string  `json:"encoding"`
	Offset   *int64  `json:"offset"`
	Close    bool    `json:"close"`
	Timeout  float64 `json:"timeout"`
}

type writeResult struct {
	CommandID string `json:"command_id"`
	// Offset counts all the bytes that stdin has taken.
	Offset int64 `json:"offset"`
}

func (in writeInput) bytes() ([]byte, error) {
	switch {
	case in.Input == nil && in.Close:
		return nil, nil
	case in.Input == nil:
		return nil, pdk.Invalid("input", "is required")
	case in.Encoding != "base64":
		return []byte(*in.Input), nil
	}
	data, err := base64.StdEncoding.DecodeString(*in.Input)
	if err != nil {
		return nil, pdk.Invalid("input", "is not standard base64: %v", err)
	}
	return data, nil
}

func write(t *pdk.Task, in writeInput) (writeResult, error) {
	data, err := in.bytes()
	if err != nil {
		return writeResult{}, err
	}
	_, _, command, err := in.find(t)
	if err != nil {
		return writeResult{}, err
	}
	if command == nil {
		return writeResult{}, pdk.Fail(409, "the session has no command to write to")
	}
	args := abi.WriteArgs{Proc: command.Handle, Offset: in.Offset, Close: in.Close, Timeout: pdk.Millis(pdk.Seconds(in.Timeout))}
	written, _, err := pdk.Exchange(t, abi.ProcWrite, args, data)
	switch code := abi.CodeOf(err); {
	case code == abi.CodeClosed && command.Running:
		t.Hint = "Stdin stays open only for a command started with async_mode or timeout, and without stdin."
	case code == abi.CodeTimeout:
		t.Hint = "Part of the input may have been written. Send it again with its offset, and that part is skipped."
	}
	return writeResult{CommandID: string(command.Handle), Offset: written.Offset}, err
}

type killInput struct {
	target
	Signal string `json:"signal"`
}

func kill(t *pdk.Task, in killInput) (any, error) {
	_, commands, command, err := in.find(t)
	if err != nil {
		return nil, err
	}
	t.Message = "No command is running; anything that earlier ones left behind was signalled"
	if command != nil && (command.Running || in.CommandID != "") {
		commands, t.Message = []abi.Proc{*command}, "Signal sent"
	}
	for _, command := range commands {
		if err := signal(t, command.Handle, in.Signal); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func signal(t *pdk.Task, command abi.Handle, name string) error {
	name = "SIG" + strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "SIG")
	// A program may handle any other signal and go on, as a REPL does on SIGINT.
	_, err := pdk.Do(t, abi.ProcSignal, abi.SignalArgs{Proc: command, Signal: name, Stop: name == "SIGTERM" || name == "SIGKILL"})
	switch {
	case abi.CodeOf(err) == abi.CodeInvalid:
		return pdk.Invalid("signal", "%v", err)
	case pdk.Gone(err):
		return nil
	}
	return err
}
