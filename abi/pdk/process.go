package pdk

import (
	"time"

	"github.com/sandhost/sandhost/abi"
)

// Process is a process and its status as last seen.
type Process struct {
	abi.Proc
	task *Task
}

// Spawn starts a process, with stdin as its input. Unless args names an owner,
// the process and all that it starts are killed when the task ends.
func (t *Task) Spawn(args abi.SpawnArgs, stdin []byte) (*Process, error) {
	proc, _, err := Exchange(t, abi.ProcSpawn, args, stdin)
	return &Process{Proc: proc, task: t}, err
}

// Process returns the process with that handle, without asking for its status.
func (t *Task) Process(h abi.Handle) *Process { return &Process{Proc: abi.Proc{Handle: h}, task: t} }

// Refresh fetches the status.
func (p *Process) Refresh() error {
	proc, err := Do(p.task, abi.ProcStatus, abi.HandleArgs{Handle: p.Handle})
	if err == nil {
		p.Proc = proc
	}
	return err
}

// Exited is the condition that the process has ended.
func (p *Process) Exited() abi.Condition { return abi.Condition{When: abi.WhenExit, Handle: p.Handle} }

// Wait waits for the process to end, for at most timeout unless that is 0, and
// updates the status either way.
func (p *Process) Wait(timeout time.Duration) error {
	fired, err := p.task.Wait(timeout, p.Exited())
	if err != nil {
		return err
	}
	if fired.Proc == nil {
		return p.Refresh()
	}
	p.Proc = *fired.Proc
	return nil
}

// StdoutText is all of stdout up to the last status.
func (p *Process) StdoutText() Text { return wholeText(p.Stdout) }

// StderrText is all of stderr up to the last status.
func (p *Process) StderrText() Text { return wholeText(p.Stderr) }

func wholeText(log abi.Log) Text { return LogText(log.Handle, 0, log.EndAs(abi.AsText), abi.AsText) }

// Write writes to stdin, and returns once the process has taken it.
func (p *Process) Write(data []byte) error {
	_, _, err := Exchange(p.task, abi.ProcWrite, abi.WriteArgs{Proc: p.Handle}, data)
	return err
}

// Signal sends a signal such as "SIGINT".
func (p *Process) Signal(signal string, target abi.Target) error {
	return do(p.task, abi.ProcSignal, abi.SignalArgs{Proc: p.Handle, Signal: signal, Target: target})
}

// Stop ends the process's tree: SIGTERM, and SIGKILL after the server's grace.
func (p *Process) Stop() error {
	return do(p.task, abi.ProcSignal, abi.SignalArgs{Proc: p.Handle, Signal: "SIGTERM", Stop: true})
}

// Socket is a connection to something that the plugin spawned.
type Socket struct {
	Handle abi.Handle
	task   *Task
}

// Dial connects to a Unix socket on which the process listens, or soon will.
func (p *Process) Dial(path string, protocol abi.Protocol, timeout time.Duration) (Socket, error) {
	sock, err := Do(p.task, abi.SockDial, abi.DialArgs{Proc: p.Handle, Path: path, Protocol: protocol, Timeout: Millis(timeout)})
	return p.task.Socket(sock.Handle), err
}

// Socket returns the socket with that handle.
func (t *Task) Socket(h abi.Handle) Socket { return Socket{Handle: h, task: t} }

// Readable is the condition that [Socket.Receive] has something to say.
func (s Socket) Readable() abi.Condition {
	return abi.Condition{When: abi.WhenMessage, Handle: s.Handle}
}

// Has is [Socket.Readable], but lets messages gather until one has text in a
// small frame, or there are all that [Socket.Receive] takes.
func (s Socket) Has(text string) abi.Condition {
	return abi.Condition{When: abi.WhenMessage, Handle: s.Handle, Text: text}
}

// Send sends the frames as one message.
func (s Socket) Send(frames ...[]byte) error {
	args := abi.SockSendArgs{Sock: s.Handle}
	var payload []byte
	for _, frame := range frames {
		args.Frames = append(args.Frames, len(frame))
		payload = append(payload, frame...)
	}
	_, _, err := Exchange(s.task, abi.SockSend, args, payload)
	return err
}

// Frame is one part of a message. A small one is in Data. A large one stays in
// the host, as a log that the task owns.
type Frame struct {
	abi.Frame
	Data []byte
}

// Receive takes messages that have arrived. It does not wait for any.
func (s Socket) Receive() ([][]Frame, error) {
	received, payload, err := Exchange(s.task, abi.SockRecv, abi.HandleArgs{Handle: s.Handle}, nil)
	messages := make([][]Frame, len(received.Messages))
	for i, frames := range received.Messages {
		messages[i] = make([]Frame, len(frames))
		for j, frame := range frames {
			messages[i][j].Frame = frame
			if frame.Log == "" && !frame.Dropped {
				messages[i][j].Data, payload = payload[:frame.Size:frame.Size], payload[frame.Size:]
			}
		}
	}
	return messages, err
}
