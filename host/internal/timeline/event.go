// Package timeline records what has happened in a sandbox: commands and cells with their results,
// refused connections, starts and stops. Only what still runs stays in memory. The rest goes
// to one file, which can be read while the sandbox is stopped.
package timeline

import (
	"cmp"
	"slices"
)

// A timeline keeps its latest MaxEvents events, as far as they fit in MaxBytes.
// At most maxRefusals are refusals, so that a program that retries cannot push out the commands.
const (
	MaxEvents   = 500
	MaxBytes    = 1 << 20
	maxRefusals = 100
)

const (
	// MaxLabel is how much of a label an event keeps, and keptTail how much of each stream.
	MaxLabel = 8 << 10
	keptTail = 8 << 10
	// MaxTail is how much of each stream is shown while the work runs.
	MaxTail = 64 << 10
)

// The kinds of event that the host gives. A plugin may choose others.
const (
	KindCommand = "command"
	KindRefusal = "refusal"
	KindSandbox = "sandbox"
	// KindHold is the wait of a request for an operator's approval. Its plugin is the filter that holds it.
	KindHold = "hold"
)

// Status says whether an event is over, and how it ended. The values of [abi.Outcome] are statuses too.
type Status string

// The statuses that no plugin gives.
const (
	Running Status = "running"
	// Paused is for work whose sandbox is paused.
	Paused Status = "paused"
	// Lost is for work whose end is not known, as after a crash.
	Lost    Status = "lost"
	Refused Status = "refused"
	// Noted is for what has no outcome, such as a start.
	Noted Status = "noted"
	// These end a hold. A dropped one has lost its client or its sandbox.
	Approved Status = "approved"
	Denied   Status = "denied"
	Dropped  Status = "dropped"
)

// Event is one entry of a timeline. It is a stored format: add fields freely, and for any other change raise [format].
type Event struct {
	// Seq identifies the event, and is greater for one that began later.
	Seq     int64  `json:"seq"`
	Kind    string `json:"kind"`
	Plugin  string `json:"plugin,omitempty"`
	Session string `json:"session,omitempty"`
	// Process is the handle of the process that did the work, if one did.
	Process  string `json:"process,omitempty"`
	Label    string `json:"label"`
	Status   Status `json:"status"`
	ExitCode *int   `json:"exit_code,omitempty"`
	// The times are milliseconds since the epoch. For a refusal, EndedAt is that of the latest of Count attempts.
	StartedAt int64 `json:"started_at"`
	EndedAt   int64 `json:"ended_at,omitempty"`
	Count     int   `json:"count,omitempty"`
	Stdout    Tail  `json:"stdout,omitzero"`
	Stderr    Tail  `json:"stderr,omitzero"`
}

// size is about what the event takes, in memory or in the file.
func (e *Event) size() int {
	const fields = 200
	return fields + len(e.Session) + len(e.Label) + len(e.Stdout.Text) + len(e.Stderr.Text)
}

// latest returns the last record of each event, in the order of the records and within the limits. It
// drops the earliest records, so a long command that has just ended stays. It overwrites records.
func latest(records []*Event) (kept []*Event, dropped bool) {
	seen := make(map[int64]bool, len(records))
	bytes, refusals, first := 0, 0, len(records)
	for _, e := range slices.Backward(records) {
		if seen[e.Seq] {
			continue
		}
		seen[e.Seq] = true
		if e.Status == Refused {
			if refusals++; refusals > maxRefusals {
				dropped = true
				continue
			}
		}
		if bytes += e.size(); bytes > MaxBytes || len(records)-first == MaxEvents {
			dropped = true
			break
		}
		first--
		records[first] = e
	}
	return slices.Clone(records[first:]), dropped
}

func newestFirst(a, b Event) int { return cmp.Compare(b.Seq, a.Seq) }
