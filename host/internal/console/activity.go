package console

import (
	"cmp"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

const (
	maxEntries   = 500
	maxProcesses = 100
	// shortCommand and longCommand are how many bytes of a command the list and the detail give.
	shortCommand, longCommand = 200, 2000
)

// entry is a session, or a process that belongs to none.
type entry struct {
	ID      abi.Handle `json:"id"`
	Plugin  string     `json:"plugin"`
	Session *session   `json:"session"`
	Busy    bool       `json:"busy"`
	// Command is the latest that runs, or else the latest.
	Command string `json:"command"`
}

type session struct {
	Name string `json:"name"`
	// Kind is set for a session that a plugin keeps for itself.
	Kind      string `json:"kind"`
	CreatedAt int64  `json:"created_at"`
	UsedAt    int64  `json:"used_at"`
}

type process struct {
	ID       abi.Handle `json:"id"`
	Command  string     `json:"command"`
	Running  bool       `json:"running"`
	Resident bool       `json:"resident"`
	Terminal bool       `json:"terminal"`
	ExitCode *int       `json:"exit_code"`
	Killed   bool       `json:"killed"`
	TimedOut bool       `json:"timed_out"`
}

func summarize(w broker.Work) entry {
	e := entry{ID: w.Handle, Plugin: w.Plugin}
	var latest, running string
	terminal := false
	for _, p := range w.Procs {
		if latest = p.Label; p.Running {
			running = p.Label
		}
		e.Busy = e.Busy || p.Busy || p.Running && !p.Resident
		terminal = terminal || p.Terminal
	}
	e.Command = termtext.Shorten(cmp.Or(running, latest), shortCommand)
	if s := w.Session; s != nil {
		e.Session = &session{Name: s.Name, Kind: s.Kind, CreatedAt: s.CreatedAt.UnixMilli(), UsedAt: s.UsedAt.UnixMilli()}
		// A kernel works while a request uses it; a terminal is also in use while it is only watched.
		e.Busy = e.Busy || s.InUse && !terminal
	}
	return e
}

func (con console) activity(c *httpapi.Call) error {
	busy, idle := []entry{}, []entry{}
	for _, w := range con.List() {
		if e := summarize(w); e.Busy {
			busy = append(busy, e)
		} else {
			idle = append(idle, e)
		}
	}
	total := len(busy) + len(idle)
	return c.Data(struct {
		Entries []entry `json:"entries"`
		Total   int     `json:"total"`
		Busy    int     `json:"busy"`
	}{append(busy, idle...)[:min(total, maxEntries)], total, len(busy)})
}

func (con console) detail(c *httpapi.Call, id abi.Handle) error {
	all := con.List()
	i := slices.IndexFunc(all, func(w broker.Work) bool { return w.Handle == id })
	if i < 0 {
		return abi.Errorf(abi.CodeNotFound, "there is no session or command %.64q; it may have ended or been closed", id)
	}
	running, ended := []process{}, []process{}
	for _, p := range slices.Backward(all[i].Procs) {
		view := process{
			ID: p.Handle, Command: termtext.Shorten(p.Label, longCommand), Running: p.Running,
			Resident: p.Resident, Terminal: p.Terminal, Killed: p.Killed, TimedOut: p.TimedOut,
		}
		if p.Running {
			running = append(running, view)
		} else {
			view.ExitCode = &p.ExitCode
			ended = append(ended, view)
		}
	}
	return c.Data(struct {
		entry
		Processes []process `json:"processes"`
	}{summarize(all[i]), append(running, ended...)[:min(len(all[i].Procs), maxProcesses)]})
}
