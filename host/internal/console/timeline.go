package console

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

const defaultEvents = 100

// event is a [timeline.Event] for a client.
type event struct {
	timeline.Event
	// Background says that the command has ended, and that something which it started still runs.
	Background bool `json:"background,omitempty"`
}

type eventList struct {
	Events []event `json:"events"`
	// More says that there are earlier events to ask for. Dropped and Stored are as in [timeline.History].
	More    bool  `json:"more"`
	Dropped bool  `json:"dropped"`
	Stored  bool  `json:"stored"`
	Now     int64 `json:"now"`
}

type timelineInput struct {
	Seq, Before int64
	Limit       int
}

func timelineRoutes() []*httpapi.Route[API] {
	route := func(path, summary string, input map[string]any, data any, serve func(history, *httpapi.Call, timelineInput) error) *httpapi.Route[API] {
		input["additionalProperties"] = false
		described := manifest.Route{Method: "GET", Path: path, Summary: summary, Input: input, Data: data}
		return &httpapi.Route[API]{Route: described, Passive: true, WhileStopped: true, Serve: func(api API, c *httpapi.Call) error {
			var in timelineInput
			if err := decode(c, &in); err != nil {
				return err
			}
			h, err := api.history(c)
			if err != nil {
				return err
			}
			return serve(h, c, in)
		}}
	}
	seq := func(description string) map[string]any {
		return map[string]any{"type": "integer", "minimum": 0, "maximum": 1 << 53, "description": description}
	}
	return []*httpapi.Route[API]{
		route("/v1/console/timeline", "List the sandbox's commands, cells and refused connections, newest first, even while it is stopped.", map[string]any{"properties": map[string]any{
			"before": seq("Only the events before the one with this seq."),
			"limit":  map[string]any{"type": "integer", "minimum": 1, "maximum": timeline.MaxEvents, "default": defaultEvents, "description": "Events in the reply."},
		}}, eventList{}, history.list),
		route("/v1/console/timeline/{seq}", "Describe one event of the timeline, with the end of its output.", map[string]any{
			"required": []any{"seq"}, "properties": map[string]any{"seq": seq("An event's seq.")},
		}, event{}, history.one),
	}
}

// history is a sandbox's timeline as a client may see it.
type history struct {
	timeline.History
	// masks may hide more than was hidden when the events were recorded.
	masks *mask.Set
	// background has, by their numbers, the events that have started a job which still runs.
	background map[int64]bool
}

func (api API) history(c *httpapi.Call) (history, error) {
	events, template, err := api.Fleet.History(c.SandboxID)
	h := history{History: events, masks: api.Broker.TemplateMasks(template)}
	if c.Sandbox != nil {
		h.masks, h.background = api.Broker.Masks(c.Sandbox), startersOfJobs(api.of(c).Live(), events.Events)
	}
	return h, err
}

// startersOfJobs finds the event during which each job in the background was started. Events is newest first.
func startersOfJobs(all []broker.Work, events []timeline.Event) map[int64]bool {
	starters := map[int64]bool{}
	for _, w := range all {
		for _, p := range w.Procs {
			for _, job := range p.Jobs {
				if !p.Running || job.Age > 0 && !job.Foreground { // without an age, any event of a shell may have started it
					starters[starterOf(events, string(p.Handle), time.Now().Add(-job.Age).UnixMilli())] = true
				}
			}
		}
	}
	return starters
}

// starterOf returns the number of the process's event that was under way at a time, or else of the last one before it, or 0.
func starterOf(events []timeline.Event, process string, at int64) (seq int64) {
	const slack = 30 // milliseconds, as the system rounds a job's start
	for _, e := range events {
		if e.Process != process || e.StartedAt > at+slack {
			continue
		} else if e.EndedAt != 0 && e.EndedAt < at-slack {
			return cmp.Or(seq, e.Seq)
		}
		// The time cannot tell between events that are so close, but the text may.
		if strings.Contains(strings.ReplaceAll(e.Label, "&&", ""), "&") {
			return e.Seq
		}
		seq = cmp.Or(seq, e.Seq)
	}
	return seq
}

// describe leaves out the output, and keeps at most limit bytes of the label.
func (h history) describe(e timeline.Event, limit int) event {
	e.Label, e.Session = termtext.Shorten(h.masks.String(e.Label), limit), h.masks.String(e.Session)
	e.Stdout, e.Stderr = timeline.Tail{}, timeline.Tail{}
	return event{Event: e, Background: e.EndedAt != 0 && h.background[e.Seq]}
}

func (h history) list(c *httpapi.Call, in timelineInput) error {
	events, more := []event{}, false
	for _, e := range h.Events {
		if in.Before != 0 && e.Seq >= in.Before {
			continue
		} else if more = len(events) == in.Limit; more {
			break
		}
		events = append(events, h.describe(e, longCommand))
	}
	return c.Data(eventList{events, more, h.Dropped, h.Stored, now()})
}

func (h history) one(c *httpapi.Call, in timelineInput) error {
	i := slices.IndexFunc(h.Events, func(e timeline.Event) bool { return e.Seq == in.Seq })
	if i < 0 {
		return abi.Errorf(abi.CodeNotFound, "the timeline has no event %d; it keeps the latest %d", in.Seq, timeline.MaxEvents)
	}
	e := h.describe(h.Events[i], 2*timeline.MaxLabel)
	e.Stdout, e.Stderr = h.Output(h.Events[i])
	e.Stdout.Text, e.Stderr.Text = h.masks.String(e.Stdout.Text), h.masks.String(e.Stderr.Text)
	return c.Data(e)
}
