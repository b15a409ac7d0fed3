package console

import (
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

type outputTails struct {
	Stdout timeline.Tail `json:"stdout"`
	Stderr timeline.Tail `json:"stderr"`
}

// output sends the end of each stream whole each time, rather than by
// offset, because a carriage return can redraw what was sent before.
func (con console) output(c *httpapi.Call, id abi.Handle) error {
	stdout, stderr, err := con.Output(id)
	if err == nil && stdout == (timeline.Tail{}) && stderr == (timeline.Tail{}) {
		stdout, err = con.transcript(id)
	}
	if err != nil {
		return err
	}
	return c.Data(outputTails{stdout, stderr})
}

// transcript lists an entry's events from the timeline, each followed by its output.
// It is shown for an entry whose own logs are empty, as a kernel's are.
func (con console) transcript(id abi.Handle) (timeline.Tail, error) {
	work, found := con.Find(id)
	if !found {
		return timeline.Tail{}, nil
	}
	history, err := con.Sandbox.Timeline.Read()
	var text strings.Builder
	for _, e := range slices.Backward(eventsOf(work, history)) {
		if e.Process == string(id) && !work.Procs[0].Resident { // a lone process that has printed nothing
			continue
		}
		stdout, stderr := history.Output(e)
		for _, part := range []string{">>> " + strings.TrimSpace(e.Label), stdout.Text, stderr.Text} {
			if text.WriteString(part); part != "" && !strings.HasSuffix(part, "\n") {
				text.WriteByte('\n')
			}
		}
	}
	all := con.Broker.Masks(con.Sandbox).String(text.String()) // before it is cut
	skip := max(0, len(all)-timeline.MaxTail)
	return timeline.NewTail([]byte(all[skip:]), int64(skip), false), err
}

// eventsOf returns the events of an entry's processes, or that its plugin has given its session, newest first.
func eventsOf(w broker.Work, history timeline.History) []timeline.Event {
	processes := map[string]bool{}
	for _, p := range w.Procs {
		processes[string(p.Handle)] = true
	}
	return slices.DeleteFunc(slices.Clone(history.Events), func(e timeline.Event) bool {
		s := w.Session
		return !processes[e.Process] && (s == nil || e.Plugin != w.Plugin || e.Session != s.Name || e.StartedAt < s.CreatedAt.UnixMilli())
	})
}
