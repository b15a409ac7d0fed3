// Package buildlog keeps the outcome and the end of the output of one team's latest builds.
package buildlog

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/stored"
)

const (
	// maxBuilds bounds the builds that have ended, and maxLog the bytes of each one's output.
	maxBuilds, maxLog = 50, 256 << 10
	// maxText bounds a build's names, and its error.
	maxText = 8 << 10
	format  = 1
)

// ErrNotFound is the error for an id that no kept build has.
var ErrNotFound = abi.Errorf(abi.CodeNotFound, "there is no such build; the latest %d are kept", maxBuilds)

// Build describes a build.
type Build struct {
	ID string `json:"id"`
	// Name has the names that were asked for the image, with commas between them.
	Name      string    `json:"name,omitempty"`
	Team      string    `json:"team,omitempty"`
	StartedAt time.Time `json:"started_at"`
	// EndedAt is zero while it runs. After that it has either Image, which is an id, or Error.
	EndedAt time.Time `json:"ended_at,omitzero"`
	Image   string    `json:"image,omitempty"`
	Error   string    `json:"error,omitempty"`
}

// Detail is a build with its output.
type Detail struct {
	Build
	Log string `json:"log"`
	// Omitted counts the bytes of output before Log.
	Omitted int64 `json:"omitted_bytes"`
}

// record is the file of a build that has ended.
type record struct {
	Format int `json:"format"`
	Detail
}

// History has a file in Dir for each build that has ended. It is safe for concurrent use.
type History struct {
	Dir, Team string
	Log       *slog.Logger

	load    sync.Once
	mu      sync.Mutex
	ended   []Build // oldest first
	running []*Recorder
}

func (h *History) path(id string) string { return filepath.Join(h.Dir, id+".json") }

// readAll lists the builds of earlier runs of the server.
func (h *History) readAll() {
	entries, err := os.ReadDir(h.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.Log.Warn("the logs of builds cannot be listed", "error", err)
	}
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), ".json"); ok {
			if detail, err := h.read(id); err != nil {
				h.Log.Warn("the log of a build cannot be read", "error", err)
			} else {
				h.ended = append(h.ended, detail.Build)
			}
		}
	}
	slices.SortFunc(h.ended, func(a, b Build) int { return a.EndedAt.Compare(b.EndedAt) })
}

func (h *History) read(id string) (Detail, error) {
	var r record
	if err := stored.Read(h.path(id), id, &r); err != nil {
		return Detail{}, err
	} else if err := stored.CheckFormat(r.Format, format); err != nil {
		return Detail{}, fmt.Errorf("%s %w", h.path(id), err)
	}
	return r.Detail, nil
}

// List describes the builds that run, and the latest that have ended.
func (h *History) List() []Build {
	h.load.Do(h.readAll)
	h.mu.Lock()
	defer h.mu.Unlock()
	builds := slices.Clone(h.ended)
	for _, r := range h.running {
		builds = append(builds, r.build)
	}
	return builds
}

// Get returns a build with its output so far.
func (h *History) Get(id string) (Detail, error) {
	h.load.Do(h.readAll)
	h.mu.Lock()
	defer h.mu.Unlock()
	if i := slices.IndexFunc(h.running, func(r *Recorder) bool { return r.build.ID == id }); i >= 0 {
		return h.running[i].detail(), nil
	} else if !slices.ContainsFunc(h.ended, func(b Build) bool { return b.ID == id }) {
		return Detail{}, ErrNotFound
	}
	detail, err := h.read(id)
	return detail, stored.Explain("reading the build's log", err)
}

// Recorder takes the output of one build.
type Recorder struct {
	history *History
	build   Build
	mask    func(string) string

	// mu comes after History.mu.
	mu      sync.Mutex
	output  []byte
	omitted int64
	// layers has the last status of each layer, which a pull repeats many times.
	layers map[string]string
}

// Begin lists a build until its [Recorder.End]. Mask hides what must not be shown in its output.
func (h *History) Begin(name string, mask func(string) string) *Recorder {
	h.load.Do(h.readAll)
	r := &Recorder{history: h, mask: mask, layers: map[string]string{}}
	r.build = Build{ID: stored.NewID("build-"), Name: shorten(name), Team: h.Team, StartedAt: stored.Now()}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running = append(h.running, r)
	return r
}

func shorten(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxText)], "") }

// Report adds a step, or a step's output.
func (r *Recorder) Report(p image.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.Status != "" && p.Status != r.layers[p.Layer] {
		r.layers[p.Layer] = p.Status
		if len(r.output) > 0 && !bytes.HasSuffix(r.output, []byte("\n")) {
			r.output = append(r.output, '\n')
		}
		r.output = append(r.output, strings.TrimSpace(p.Status+" "+p.Layer)+"\n"...)
	}
	if r.output = append(r.output, p.Text...); len(r.output) > 2*maxLog {
		r.trimLocked()
	}
}

// trimLocked masks the output, so that a cut leaves no half of a hidden string, and keeps its end. r.mu must be held.
func (r *Recorder) trimLocked() {
	masked := r.mask(string(r.output))
	cut := max(0, len(masked)-maxLog)
	r.output, r.omitted = append(r.output[:0], masked[cut:]...), r.omitted+int64(cut)
}

func (r *Recorder) detail() Detail {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trimLocked()
	return Detail{r.build, strings.ToValidUTF8(string(r.output), "\uFFFD"), r.omitted}
}

// End stores the build, with its image or else its error, and drops the oldest beyond the limit.
func (r *Recorder) End(img *image.Image, failure error) {
	h, detail := r.history, r.detail()
	if detail.EndedAt = stored.Now(); failure != nil {
		detail.Error = shorten(r.mask(failure.Error()))
	} else {
		detail.Image = img.ID
	}
	err := os.MkdirAll(h.Dir, 0o700)
	if err == nil {
		err = stored.Write(h.path(detail.ID), record{format, detail})
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running = slices.DeleteFunc(h.running, func(other *Recorder) bool { return other == r })
	if err != nil {
		h.Log.Warn("the log of a build could not be stored", "error", err)
		return
	}
	for h.ended = append(h.ended, detail.Build); len(h.ended) > maxBuilds; h.ended = h.ended[1:] {
		if err := os.Remove(h.path(h.ended[0].ID)); err != nil {
			h.Log.Warn("the log of an old build could not be removed", "error", err)
		}
	}
}
