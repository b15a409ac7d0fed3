// Package overview makes the pages of the console's list of sandboxes. Each replica searches its own
// records in memory, and measures only the sandboxes of the page. One replica then merges the parts.
// Nothing here wakes a sandbox, or counts as its use.
package overview

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

// Busy is the value of [Query.Status] for the sandboxes in which something runs.
const Busy = "busy"

// What a row keeps of a sandbox's labels and commands.
const (
	maxLabels, maxLabel     = 16, 200
	maxCommands, maxCommand = 3, 500
)

// Query asks for a page.
type Query struct {
	Caller principal.Principal `json:"caller"`
	// Words must all be found, and are in lower case. Status and ID may be empty.
	Words  []string `json:"words"`
	Status string   `json:"status"`
	ID     string   `json:"id"`
	Cursor Cursor   `json:"cursor"`
	Limit  int      `json:"limit"`
}

// Row is a sandbox with what it uses and runs.
type Row struct {
	fleet.Info
	IsDefault    bool        `json:"is_default,omitempty"`
	LabelsTotal  int         `json:"labels_total"`
	Usage        fleet.Gauge `json:"usage"`
	Running      []Command   `json:"running"`
	RunningTotal int         `json:"running_total"`
}

// Command is a [broker.Command] for a client. Its times are in milliseconds, and absent where they are not known.
type Command struct {
	Command    string `json:"command"`
	Kind       string `json:"kind"`
	Plugin     string `json:"plugin"`
	Background bool   `json:"background"`
	StartedAt  int64  `json:"started_at,omitempty"`
	Elapsed    *int64 `json:"elapsed_ms,omitempty"`
	// Quiet is the time since its last output.
	Quiet *int64 `json:"quiet_ms,omitempty"`
}

// Describe returns a command for a client, with at most limit bytes of its text.
func Describe(c broker.Command, limit int) Command {
	out := Command{Command: termtext.Shorten(c.Label, limit), Kind: c.Kind, Plugin: c.Plugin, Background: c.Background}
	if !c.StartedAt.IsZero() {
		out.StartedAt, out.Elapsed, out.Quiet = c.StartedAt.UnixMilli(), new(time.Since(c.StartedAt).Milliseconds()), new(time.Since(c.OutputAt).Milliseconds())
	}
	return out
}

// Part is one replica's answer to a [Query].
type Part struct {
	// Rows are the matches nearest to the cursor.
	Rows []Placed `json:"rows"`
	// Counts has all that the caller sees, by status. Above counts the matches that come before the cursor in the list.
	Counts  map[string]int `json:"counts"`
	Matched int            `json:"matched"`
	Above   int            `json:"above"`

	// pinned is the caller's default sandbox, which is in none of the counts.
	pinned       *Row
	pinnedStatus string
}

// Placed is a row with its place in the list.
type Placed struct {
	Key Key `json:"key"`
	Row Row `json:"row"`
}

// Local answers for this server's sandboxes.
type Local struct {
	Fleet  *fleet.Fleet
	Broker *broker.Broker
}

// Answer returns this server's part of a page, for another replica.
func (l Local) Answer(ctx context.Context, q Query) Part { return l.part(ctx, q, false) }

// part is [Local.Answer]. With pin it sets the caller's default sandbox apart.
func (l Local) part(ctx context.Context, q Query, pin bool) Part {
	part, cards := Part{Counts: map[string]int{}}, l.Fleet.Cards(q.Caller)
	isPinned := func(c *fleet.Card) bool { return pin && c.Default && c.Team == q.Caller.Team() }
	for i := range cards {
		if c := &cards[i]; isPinned(c) {
			part.pinnedStatus = c.Status
		} else {
			part.Counts[c.Status]++
		}
	}
	var near, pinned []match
	for _, m := range l.search(cards, q) {
		if isPinned(m.card) {
			pinned = append(pinned, m)
			continue
		}
		if part.Matched++; q.Cursor.hasAbove(m.key) {
			part.Above++
		}
		if q.Cursor.admits(m.key) {
			near = keepNearest(near, m, q)
		}
	}
	if q.Cursor != (Cursor{}) {
		pinned = nil
	}
	for _, placed := range l.describe(ctx, append(near, pinned...)) {
		if len(pinned) > 0 && placed.Key == pinned[0].key {
			part.pinned = &placed.Row
		} else {
			part.Rows = append(part.Rows, placed)
		}
	}
	return part
}

// keepNearest adds a match to those nearest to the cursor, which stay in that order and within the limit.
func keepNearest(near []match, m match, q Query) []match {
	i, _ := slices.BinarySearchFunc(near, m, func(a, b match) int { return q.Cursor.nearestFirst(a.key, b.key) })
	if i == q.Limit {
		return near
	}
	return slices.Insert(near[:min(len(near), q.Limit-1)], i, m)
}

// describe makes the rows side by side, as each may wait a moment for a measurement. It leaves out what has just been deleted.
func (l Local) describe(ctx context.Context, matches []match) []Placed {
	rows := make([]Placed, len(matches))
	var wg sync.WaitGroup
	for i, m := range matches {
		wg.Go(func() {
			if info, err := l.Fleet.Get(m.card.ID); err == nil {
				rows[i] = Placed{m.key, l.row(ctx, m, info)}
			}
		})
	}
	wg.Wait()
	return slices.DeleteFunc(rows, func(p Placed) bool { return p.Key == Key{} })
}

func (l Local) row(ctx context.Context, m match, info fleet.Info) Row {
	c, commands := m.card, m.commands
	row := Row{Info: info, IsDefault: c.Default, LabelsTotal: len(info.Labels), Usage: l.Fleet.Gauge(ctx, c.ID), Running: []Command{}}
	row.ID, row.Labels = c.ID, map[string]string{}
	if c.Default {
		row.Name = cmp.Or(row.Name, info.ID)
	}
	for _, key := range slices.Sorted(maps.Keys(info.Labels))[:min(len(info.Labels), maxLabels)] {
		row.Labels[termtext.Shorten(key, maxLabel)] = termtext.Shorten(info.Labels[key], maxLabel)
	}
	if commands == nil {
		commands = l.commands(c)
	}
	row.RunningTotal = len(commands)
	for _, command := range commands[:min(len(commands), maxCommands)] {
		row.Running = append(row.Running, Describe(command, maxCommand))
	}
	return row
}
