package fleet

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

// timelineFile lies beside a sandbox's record. No snapshot, fork or export has it.
// The default sandbox has one for each workspace, whose names start with this.
const timelineFile = "timeline"

// timelineName returns the file of a sandbox's timeline, or "" if nothing is to be kept on disk.
func (f *Fleet) timelineName(r *record) string {
	switch {
	case !f.settings.Load().Server.StoreTimelines || r.forgetsPlugins || r.warming || r.bare:
		return ""
	case r.project != "":
		return f.paths.sandbox(r.ID, timelineFile+"-"+r.project)
	}
	return f.paths.sandbox(r.ID, timelineFile)
}

// openTimeline gives a run that is about to boot its timeline, on which its network gate records refused connections.
func (f *Fleet) openTimeline(rec *record, r *run) {
	sb := r.Sandbox
	sb.Timeline = timeline.New(f.timelineName(rec), func() *mask.Set { return f.tenant.Masks(sb) }, f.opts.Log)
	if r.gate == nil {
		return
	}
	r.gate.OnRefusal = func(refusal egress.Refusal) {
		target := refusal.Host
		if refusal.Port != 0 {
			target = net.JoinHostPort(target, strconv.Itoa(int(refusal.Port)))
		}
		sb.Timeline.Refuse(target, refusal.Message)
	}
}

// removeTimelines deletes the timeline files of a sandbox that does not run, with any draft that a crash has left.
func (f *Fleet) removeTimelines(id string) error {
	entries, err := os.ReadDir(f.paths.sandbox(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), timelineFile) {
			err = errors.Join(err, os.Remove(f.paths.sandbox(id, entry.Name())))
		}
	}
	return err
}

// removeAllTimelines deletes what was stored before the operator turned server.store_timelines off. It is for [Open].
func (f *Fleet) removeAllTimelines() {
	for id := range f.sandboxes {
		if err := f.removeTimelines(id); err != nil {
			f.opts.Log.Warn("server.store_timelines is false, but a stored timeline could not be deleted", "sandbox", id, "error", err)
		}
	}
}

// History returns a sandbox's timeline and its template, and does not wake it.
func (f *Fleet) History(id string) (_ timeline.History, template string, err error) {
	m, err := f.find(id)
	if err != nil {
		return timeline.History{}, "", err
	}
	f.mu.Lock()
	rec, live, frozen, paused := m.record, m.timeline, m.paused != nil, m.saved != nil
	f.mu.Unlock()
	if live == nil {
		history, err := timeline.ReadFile(f.timelineName(&rec), paused)
		return history, rec.Template, err
	}
	history, err := live.Read()
	for i, e := range history.Events {
		if frozen && e.Status == timeline.Running {
			history.Events[i].Status = timeline.Paused
		}
	}
	return history, rec.Template, err
}
