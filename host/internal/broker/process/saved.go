package process

import (
	"errors"
	"io/fs"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/screen"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/runtimes"
)

// maxAside bounds the output that holds set aside for a reader that has stalled. Each may add one write.
const maxAside = 32 << 20

// Hold implements [handle.Holdable].
func (p *Process) Hold() (release func(), err error) {
	aside := p.tees[0].hold() + p.tees[1].hold()
	if p.stdin != nil {
		p.stdin.valve.shut(p.stdin.input.SetWriteDeadline)
	}
	release = func() {
		p.tees[0].release()
		p.tees[1].release()
		if p.stdin != nil {
			p.stdin.valve.open()
		}
	}
	if aside > maxAside {
		release()
		return nil, abi.Errorf(abi.CodeLimit, "the command %s has more than %d MiB of output that waits for its reader; read it, or end the command", p.handle, maxAside>>20)
	}
	return release, nil
}

// RunsAlone implements [handle.Unattended].
func (p *Process) RunsAlone() (alone, hasTimeout bool) {
	needsInput := p.stdin != nil && !p.stdin.closed.Load()
	return !p.HasEnded() && !p.resident && !needsInput && !p.stdout.Log.Lossless(), !p.deadline.IsZero()
}

type savedProcess struct {
	ID             runtimes.ID
	Stdout, Stderr handle.SavedOutput
	Tees           [2]savedTee
	Stdin          *savedStdin `json:",omitempty"`
	Resident       bool        `json:",omitempty"`
	BusyFile       string      `json:",omitempty"`
	Label          string      `json:",omitempty"`
	Shown          savedShown  `json:",omitzero"`
	Grace          time.Duration
	// Typed is the line that a client has begun.
	Typed []byte `json:",omitempty"`
	// TimeLeft is the rest of its timeout, if it has one.
	TimeLeft time.Duration `json:",omitempty"`
	// Stopping says that its tree has been told to end.
	Stopping, TimedOut, Killed bool           `json:",omitempty"`
	Signalled                  syscall.Signal `json:",omitempty"`
	// Exit is set if it has ended.
	Exit     *runtimes.Exit  `json:",omitempty"`
	EndedAt  time.Time       `json:",omitzero"`
	Terminal *runtimes.Size  `json:",omitempty"`
	Picture  *screen.Picture `json:",omitempty"`
	// DrawnTo is the offset up to which Picture shows the output, and Resizes has those that came later.
	DrawnTo int64    `json:",omitempty"`
	Resizes []resize `json:",omitempty"`
}

// SaveLocked implements [handle.Resource].
func (p *Process) SaveLocked(sv *handle.Saver) any {
	saved := savedProcess{
		ID: runtimes.IDOf(p.process), Stdout: sv.Output(p.stdout), Stderr: sv.Output(p.stderr), Tees: [2]savedTee{p.tees[0].save(sv), p.tees[1].save(sv)},
		Resident: p.resident, BusyFile: p.busyFile, Label: p.label, Shown: p.shown.save(), Grace: p.grace,
	}
	if p.stdin != nil {
		saved.Stdin = p.stdin.save()
	}
	if !p.deadline.IsZero() {
		saved.TimeLeft = max(1, p.deadline.Sub(p.sandbox.Clock.Now()))
	}
	p.typed.mu.Lock()
	saved.Typed = p.typed.text
	p.typed.mu.Unlock()
	p.display.mu.Lock()
	defer p.display.mu.Unlock()
	saved.Picture, saved.DrawnTo = p.display.picture, p.display.drawnTo
	if p.display.screen != nil {
		saved.Picture = p.display.screen.Picture()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	saved.Resizes = p.resizes
	saved.Stopping, saved.TimedOut, saved.Killed, saved.Signalled, saved.Terminal = p.stopping != nil, p.timedOut, p.killed, p.signalled, p.terminal
	if p.HasEnded() {
		saved.Exit, saved.EndedAt = new(p.exit), p.endedAt
	}
	return saved
}

// AddRestorers adds processes and sockets, which a restored machine gives back, and activities.
// Input counts the bytes that wait for the processes.
func AddRestorers(all handle.Restorers, machine runtimes.Restored, input share.Account) {
	handle.AddRestorer(all, (*Process).Kind(nil), func(r *handle.Restoring, n *handle.Node, saved savedProcess) (handle.Resource, error) {
		return restoreProcess(r, n, saved, machine, input)
	})
	handle.AddRestorer(all, (*Activity).Kind(nil), restoreActivity)
	handle.AddRestorer(all, (*Socket).Kind(nil), func(r *handle.Restoring, _ *handle.Node, saved savedSocket) (handle.Resource, error) {
		return restoreSocket(r, saved, machine)
	})
}

func restoreProcess(r *handle.Restoring, n *handle.Node, saved savedProcess, machine runtimes.Restored, memory share.Account) (_ handle.Resource, err error) {
	sb, spawnerDone := r.Scope.Sandbox, make(chan struct{})
	close(spawnerDone)
	p := &Process{
		handle: n.Handle, sandbox: sb, stdout: r.Output(saved.Stdout), stderr: r.Output(saved.Stderr),
		tees:     [2]*tee{restoreTee(r, saved.Tees[0]), restoreTee(r, saved.Tees[1])},
		resident: saved.Resident, busyFile: saved.BusyFile, label: saved.Label, grace: saved.Grace, ended: make(chan struct{}), spawnerDone: spawnerDone, added: spawnerDone,
		timedOut: saved.TimedOut, killed: saved.Killed, signalled: saved.Signalled, terminal: saved.Terminal,
		display: display{picture: saved.Picture, drawnTo: saved.DrawnTo}, resizes: saved.Resizes, typed: typedLine{text: saved.Typed},
	}
	if saved.Terminal != nil && saved.Picture == nil {
		p.display.picture = &screen.Picture{Cols: saved.Terminal.Cols, Rows: saved.Terminal.Rows}
	}
	p.shown.restore(saved.Shown)
	if saved.Shown.Event != nil && saved.Exit == nil {
		p.keepTails()
	}
	if p.process, err = machine.TakeProcess(saved.ID, p.tees[0], p.tees[1]); errors.Is(err, fs.ErrNotExist) {
		return nil, nil // its handle closed between the save and the checkpoint, as with the stream that owned it
	} else if err != nil {
		return nil, err
	}
	if input := p.process.Input(); input != nil && saved.Stdin != nil {
		p.stdin = &stdin{input: input, clock: &sb.Clock, memory: memory}
		p.stdin.restore(*saved.Stdin)
	}
	if saved.Exit != nil {
		p.exit, p.exited, p.endedAt = *saved.Exit, true, saved.EndedAt
		close(p.ended)
		return p, nil
	}
	sb.Adopt()
	if e := saved.Shown.Event; e != nil {
		p.beginWork(*e)
	}
	if saved.Stopping {
		p.stopping = make(chan struct{})
		go func() {
			defer close(p.stopping)
			sb.StopTree(p.process, 0, "", p.grace) // it has had its signal, and gets the grace anew
		}()
	} else if saved.TimeLeft > 0 {
		p.expireAfter(saved.TimeLeft)
	}
	go p.supervise()
	return p, nil
}

type savedStdin struct {
	Written int64
	Closed  bool `json:",omitempty"`
	// Feeding says that First is the rest of the process's only input, after which stdin is to close.
	Feeding bool         `json:",omitempty"`
	First   []byte       `json:",omitempty"`
	Queue   []savedWrite `json:",omitempty"`
}

type savedWrite struct {
	Data     []byte
	Offset   *int64
	Close    bool
	Patience time.Duration
}

// save needs the valve to be shut.
func (s *stdin) save() *savedStdin {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := &savedStdin{Written: s.written.Load(), Closed: s.closed.Load(), Feeding: s.feeding, First: s.first}
	for _, w := range s.queue {
		patience := w.patience
		if w.abandoned != nil { // its WebSocket will be gone, and cannot end the wait
			patience = writePatience
		}
		saved.Queue = append(saved.Queue, savedWrite{Data: w.data, Offset: w.offset, Close: w.close, Patience: patience})
	}
	return saved
}

func (s *stdin) restore(saved savedStdin) {
	s.written.Store(saved.Written)
	s.closed.Store(saved.Closed)
	if saved.Feeding {
		s.feedOnly(saved.First)
	}
	for _, w := range saved.Queue {
		cost := inputCost(w.Data)
		s.memory.Force(cost)
		s.submit(&Write{data: w.Data, offset: w.Offset, close: w.Close, patience: w.Patience, cost: cost})
	}
}
