package main

import (
	"fmt"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type outputInput struct {
	target
	Offset       int64   `json:"offset"`
	StderrOffset int64   `json:"stderr_offset"`
	Wait         bool    `json:"wait"`
	WaitTimeout  float64 `json:"wait_timeout"`
	Encoding     string  `json:"encoding"`
}

// streams is a stretch of stdout and stderr, and the offsets at which it ends.
type streams struct {
	SessionID    string   `json:"session_id"`
	Stdout       pdk.Text `json:"stdout"`
	Stderr       pdk.Text `json:"stderr"`
	Offset       int64    `json:"offset"`
	StderrOffset int64    `json:"stderr_offset"`
	// Dropped counts the bytes that were asked for and that the logs no longer hold.
	Dropped       int64 `json:"dropped,omitempty"`
	StderrDropped int64 `json:"stderr_dropped,omitempty"`
}

func read(t *pdk.Task, s *session, stdout, stderr abi.Log, offset, stderrOffset int64, as abi.Encoding) streams {
	out := streams{
		SessionID: s.Name, Offset: max(offset, stdout.EndAs(as)), StderrOffset: max(stderrOffset, stderr.EndAs(as)),
		Dropped: max(0, stdout.Start-offset), StderrDropped: max(0, stderr.Start-stderrOffset),
	}
	out.Stdout = pdk.LogText(stdout.Handle, offset, out.Offset, as)
	out.Stderr = pdk.LogText(stderr.Handle, stderrOffset, out.StderrOffset, as)
	if lost := out.Dropped + out.StderrDropped; lost > 0 {
		t.AddHint(fmt.Sprintf("The oldest %d bytes of output were dropped. To keep all of it, redirect it to a file.", lost))
	}
	return out
}

type outputResult struct {
	streams
	Command *commandInfo `json:"command"`
}

func output(t *pdk.Task, in outputInput) (outputResult, error) {
	s, _, command, err := in.find(t)
	if err != nil {
		return outputResult{}, err
	}
	as := abi.AsText
	if in.Encoding == "base64" {
		as = abi.AsBase64
	}
	stdout, stderr := s.Stdout, s.Stderr
	if in.CommandID != "" {
		stdout, stderr = command.Stdout.Handle, command.Stderr.Handle
	}
	// With no command yet there is one to wait for; after one has ended there is not.
	if in.Wait && in.WaitTimeout > 0 && (command == nil || command.Running) {
		news := []abi.Condition{
			{When: abi.WhenOutput, Handle: stdout, Offset: in.Offset, As: as},
			{When: abi.WhenOutput, Handle: stderr, Offset: in.StderrOffset, As: as},
		}
		if command != nil {
			news = append(news, t.Process(command.Handle).Exited())
		}
		if _, err := t.Wait(pdk.Seconds(in.WaitTimeout), news...); err != nil {
			return outputResult{}, err
		}
		if command, err = latest(t, s, command); err != nil {
			return outputResult{}, err
		}
	}

	// The status was read before the logs, so an ended command's output is all here.
	var result outputResult
	if command != nil {
		t.AddHint(stopHint(*command))
		result.Command = new(describeCommand(*command, command.Label))
	}
	outLog, err := t.StatLog(stdout)
	if err != nil {
		return result, err
	}
	errLog, err := t.StatLog(stderr)
	result.streams = read(t, s, outLog, errLog, in.Offset, in.StderrOffset, as)
	return result, err
}

// latest returns a command's status anew, or if there was none the session's first.
func latest(t *pdk.Task, s *session, command *abi.Proc) (*abi.Proc, error) {
	if command != nil {
		p := t.Process(command.Handle)
		return &p.Proc, p.Refresh()
	}
	commands, err := commandsOf(t, s)
	if err != nil {
		return nil, err
	}
	return pick(commands, "")
}
