package console

import (
	"cmp"
	"net/url"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/overview"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

const (
	maxEntries   = 500
	maxProcesses = 100
	// shortCommand and longCommand are how many bytes of a command the list and the detail give.
	shortCommand, longCommand = 200, 2000
)

// now is the server's time, against which a page works out how long things have run.
func now() int64 { return time.Now().UnixMilli() }

// entry is a session, or a process or activity that belongs to none.
type entry struct {
	ID      abi.Handle `json:"id"`
	Plugin  string     `json:"plugin"`
	Session *session   `json:"session"`
	Busy    bool       `json:"busy"`
	// Command is that of Running, or else the latest.
	Command string `json:"command"`
	// Running is what has run for longest, in the foreground if anything does.
	Running *overview.Command `json:"running,omitempty"`
}

type session struct {
	Name string `json:"name"`
	// Kind is set for a session that a plugin keeps for itself.
	Kind      string `json:"kind"`
	CreatedAt int64  `json:"created_at"`
	UsedAt    int64  `json:"used_at"`
}

type processView struct {
	ID        abi.Handle `json:"id"`
	Command   string     `json:"command"`
	Running   bool       `json:"running"`
	Resident  bool       `json:"resident"`
	Terminal  bool       `json:"terminal"`
	ExitCode  *int       `json:"exit_code"`
	Killed    bool       `json:"killed"`
	TimedOut  bool       `json:"timed_out"`
	StartedAt int64      `json:"started_at"`
	// Jobs is what a shell or interpreter has started, or an ended process has left running.
	Jobs []jobView `json:"jobs,omitempty"`
}

type jobView struct {
	ID         int    `json:"id"`
	Command    string `json:"command"`
	Foreground bool   `json:"foreground"`
	Elapsed    int64  `json:"elapsed_ms,omitempty"`
}

// activityView is a piece of work that a plugin has described, and that still runs.
type activityView struct {
	ID      abi.Handle `json:"id"`
	Command string     `json:"command"`
	Kind    string     `json:"kind"`
	// Interruptible says that the console's own route interrupts it. Otherwise InterruptPath may have its plugin's route for that.
	Interruptible bool   `json:"interruptible"`
	InterruptPath string `json:"interrupt_path,omitempty"`
	StartedAt     int64  `json:"started_at"`
}

func summarize(w broker.Work) entry {
	e := entry{ID: w.Handle, Plugin: w.Plugin}
	terminal := false
	for _, p := range w.Procs {
		e.Command = termtext.Shorten(cmp.Or(p.Latest, p.Label), shortCommand)
		e.Busy, terminal = e.Busy || p.Busy, terminal || p.Terminal
	}
	if commands := w.Commands(); len(commands) > 0 {
		e.Running = new(overview.Describe(commands[0], shortCommand))
		e.Busy, e.Command = true, e.Running.Command
	}
	if s := w.Session; s != nil {
		e.Session = &session{Name: s.Name, Kind: s.Kind, CreatedAt: s.CreatedAt.UnixMilli(), UsedAt: s.UsedAt.UnixMilli()}
		// A kernel works while a request uses it; a terminal is also in use while it is only watched.
		e.Busy = e.Busy || s.InUse && !terminal
	}
	return e
}

type activityList struct {
	Entries []entry `json:"entries"`
	Total   int     `json:"total"`
	Busy    int     `json:"busy"`
	counts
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
	var sum counts
	for _, s := range con.Stats() {
		sum.add(s)
	}
	total := len(busy) + len(idle)
	return c.Data(activityList{append(busy, idle...)[:min(total, maxEntries)], total, len(busy), sum})
}

type entryDetail struct {
	entry
	Activities []activityView `json:"activities"`
	Processes  []processView  `json:"processes"`
	Now        int64          `json:"now"`
}

func (con console) detail(c *httpapi.Call, id abi.Handle) error {
	work, found := con.Find(id)
	if !found {
		return abi.Errorf(abi.CodeNotFound, "there is no session or command %.64q; it may have ended or been closed", id)
	}
	running, ended, open := []processView{}, []processView{}, work.Activities
	for _, p := range slices.Backward(work.Procs) {
		if open = append(open, p.Activities...); p.Running || len(p.Jobs) > 0 {
			running = append(running, describeProcess(p))
		} else {
			ended = append(ended, describeProcess(p))
		}
	}
	activities := []activityView{}
	for _, a := range open[:min(len(open), maxProcesses)] {
		view := activityView{ID: a.Handle, Command: termtext.Shorten(a.Label, timeline.MaxLabel), Kind: a.Kind, Interruptible: a.Interruptible, StartedAt: a.StartedAt}
		if !a.Interruptible {
			view.InterruptPath = con.interruptPath(work)
		}
		activities = append(activities, view)
	}
	return c.Data(entryDetail{summarize(work), activities, append(running, ended...)[:min(len(work.Procs), maxProcesses)], now()})
}

// interruptPath returns the route that interrupts a language's session, as [abi.Language.Sessions] describes it, or "".
func (con console) interruptPath(w broker.Work) string {
	if w.Session == nil || w.Session.Kind != "" {
		return ""
	}
	set := con.Broker.Current()
	defer set.Release()
	if plugin, loaded := set.Plugins()[w.Plugin]; loaded {
		for _, language := range plugin.Manifest.Languages {
			if language.Sessions != "" {
				return language.Sessions + "/" + url.PathEscape(w.Session.Name) + "/interrupt"
			}
		}
	}
	return ""
}

func describeProcess(p process.View) processView {
	limit := longCommand
	if p.Running {
		limit = timeline.MaxLabel
	}
	view := processView{
		ID: p.Handle, Command: termtext.Shorten(p.Label, limit), Running: p.Running, StartedAt: p.StartedAt.UnixMilli(),
		Resident: p.Resident, Terminal: p.Terminal, Killed: p.Killed, TimedOut: p.TimedOut,
	}
	if !p.Running {
		view.ExitCode = &p.ExitCode
	}
	for _, job := range p.Jobs {
		view.Jobs = append(view.Jobs, jobView{
			ID: job.ID, Command: termtext.Shorten(job.Command, longCommand), Foreground: job.Foreground && p.Running, Elapsed: job.Age.Milliseconds(),
		})
	}
	return view
}
