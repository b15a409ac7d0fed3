package fleet

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"strconv"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

// timelineFile lies beside a sandbox's record. No snapshot, fork or export has it.
const timelineFile = "timeline"

// timelineName returns the file of a sandbox's timeline, or "" if nothing is to be kept on disk.
func (p paths) timelineName(r *record) string {
	switch {
	case r.forgetsPlugins || r.warming || r.bare:
		return ""
	case r.project != "":
		return p.sandbox(r.ID, timelineFile+"-"+r.project)
	}
	return p.sandbox(r.ID, timelineFile)
}

// openTimeline gives a run that is about to boot its timeline, and has its gate report there.
func (f *Fleet) openTimeline(rec *record, r *run) {
	sb := r.Sandbox
	sb.Timeline = timeline.New(f.paths.timelineName(rec), func() *mask.Set { return f.tenant.Masks(sb) }, f.opts.Log)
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

// dropTimeline removes the timeline of a sandbox that does not run, as that quotes its files.
func (f *Fleet) dropTimeline(r *record) error {
	if err := os.Remove(f.paths.timelineName(r)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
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
		history, err := timeline.ReadFile(f.paths.timelineName(&rec), paused)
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
