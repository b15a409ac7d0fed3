package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

// Command is something that runs now, whether it is a process, an activity, a job or a held request.
type Command struct {
	Label, Kind, Plugin string
	// Background says that no request or terminal waits for it.
	Background bool
	// OutputAt is when it last had output, or else StartedAt. Both are zero where the level does not know.
	StartedAt, OutputAt time.Time
}

// Commands returns what runs in the work, as [Inspector.Commands] orders it.
func (w Work) Commands() (commands []Command) {
	for _, a := range w.Activities {
		commands = append(commands, commandOf(a))
	}
	for _, p := range w.Procs {
		commands = append(commands, commandsOf(p)...)
	}
	for i := range commands {
		commands[i].Plugin = w.Plugin
	}
	slices.SortStableFunc(commands, compareCommands)
	return commands
}

func commandOf(a process.ActivityView) Command {
	return Command{Label: a.Label, Kind: a.Kind, StartedAt: time.UnixMilli(a.StartedAt), OutputAt: a.OutputAt}
}

func commandsOf(p process.View) (commands []Command) {
	for _, a := range p.Activities {
		commands = append(commands, commandOf(a))
	}
	for _, job := range p.Jobs {
		if len(p.Activities) > 0 && (job.Foreground || !p.Terminal) { // the activity stands for it
			continue
		}
		c := Command{Label: cmp.Or(job.Command, p.Latest, p.Label), Kind: timeline.KindCommand, Background: !job.Foreground || !p.Running}
		if job.Age > 0 {
			c.StartedAt = time.Now().Add(-job.Age)
			c.OutputAt = slices.MaxFunc([]time.Time{c.StartedAt, p.OutputAt}, time.Time.Compare)
		} else if !p.Running {
			c.StartedAt, c.OutputAt = p.StartedAt, p.OutputAt
		}
		commands = append(commands, c)
	}
	switch {
	case len(commands) > 0:
	case p.Running && !p.Resident:
		commands = append(commands, Command{Label: p.Label, Kind: cmp.Or(p.Kind, timeline.KindCommand), StartedAt: p.StartedAt, OutputAt: p.OutputAt})
	case p.SaysBusy: // a thread or a timer that its last work has left
		commands = append(commands, Command{Label: cmp.Or(p.Latest, p.Label), Kind: timeline.KindCommand, Background: true})
	}
	return commands
}

func compareCommands(a, b Command) int { return cmp.Compare(b.Rank(), a.Rank()) }

// Rank is greater for a command that is more likely to be stuck: one in the foreground, and then one that has run for longer.
func (c Command) Rank() int64 {
	const latest = 1 << 50 // in milliseconds since the epoch, which no start reaches
	var rank int64 = 1
	if !c.StartedAt.IsZero() {
		rank = latest - c.StartedAt.UnixMilli()
	}
	if !c.Background {
		rank += latest
	}
	return rank
}

// Commands returns all that runs in the sandbox or waits there for approval, by falling [Command.Rank].
func (in Inspector) Commands() (commands []Command) {
	commands = slices.DeleteFunc(in.RecordedCommands(), func(c Command) bool { return c.Kind != timeline.KindHold })
	for _, w := range in.Live() {
		commands = append(commands, w.Commands()...)
	}
	slices.SortStableFunc(commands, compareCommands)
	return commands
}

// RecordedCommands is [Inspector.Commands] from the timeline alone. It asks the sandbox nothing, and so knows no jobs.
func (in Inspector) RecordedCommands() (commands []Command) {
	masks := in.Broker.Masks(in.Sandbox)
	for _, work := range in.Sandbox.Timeline.Running() {
		e := work.Event()
		// The time of its last output is not known, and it must not be called silent.
		commands = append(commands, Command{Label: masks.String(e.Label), Kind: e.Kind, Plugin: e.Plugin, StartedAt: time.UnixMilli(e.StartedAt), OutputAt: time.Now()})
	}
	slices.SortStableFunc(commands, compareCommands)
	return commands
}
