// Package buildjob runs builds in the background, for clients that upload a context in
// parts and then poll. It owns those uploads, and the logs and results of the latest builds.
package buildjob

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/dockerfile"
	"github.com/sandhost/sandhost/host/internal/image"
)

const (
	maxJobs = 128
	// maxOutput bounds the steps' output in one log, where a line counts lineOverhead more than its text.
	maxOutput, lineOverhead = 1 << 20, 24
	// A longer line is broken, so that output with no newline shows too.
	maxLine   = 16 << 10
	pageLines = 100
)

var errCancelled = abi.Errorf(abi.CodeConflict, "the build was cancelled, as the name of its image was deleted")

// Jobs holds the latest builds. The zero value is ready, and safe for concurrent use.
type Jobs struct {
	Uploads Uploads

	mu   sync.Mutex
	jobs []*job // oldest first
}

// job is one build.
type job struct {
	key    key
	cancel context.CancelCauseFunc

	// naming guards names, and is held while the image gets them.
	naming sync.Mutex
	names  []string

	mu    sync.Mutex
	state abi.Build
	// partial is output after the last newline, and logged counts towards maxOutput.
	partial string
	logged  int
	// layers has the last status of each layer, which a pull repeats many times.
	layers map[string]string
}

// Builder builds an image, which the caller releases.
type Builder func(context.Context, dockerfile.Options) (*image.Image, error)

// Start begins a plugin's build of a Dockerfile.
func (s *Jobs) Start(plugin string, args abi.NewBuild, text []byte, images *image.Store, build Builder) error {
	j := &job{key: key{plugin, args.ID}, names: slices.Clone(args.Names), layers: map[string]string{}}
	if err := j.key.check(); err != nil {
		return err
	} else if len(args.Names) == 0 {
		return abi.Errorf(abi.CodeInvalid, "a build needs a name for its image")
	}
	for _, name := range args.Names {
		if err := image.CheckName(name); err != nil {
			return err
		}
	}
	archives, err := s.Uploads.hold(plugin, args.Uploads)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	j.cancel = cancel
	if err := s.add(j); err != nil {
		cancel(nil)
		s.Uploads.release(archives)
		return err
	}
	r, w := io.Pipe()
	go func() {
		defer s.Uploads.release(archives)
		w.CloseWithError(writeContext(w, text, archives))
	}()
	go func() {
		defer cancel(nil)
		img, err := build(ctx, dockerfile.Options{
			Context: r, Dockerfile: dockerfileName, BuildArgs: args.Args, Labels: args.Labels, FreshFrom: args.FreshFrom, Report: j.report,
		})
		r.CloseWithError(io.ErrClosedPipe)
		if err != nil {
			j.end("", err)
			return
		}
		defer images.Release(img.ID)
		if err := j.name(img, images); err != nil {
			j.end("", err)
			return
		}
		j.end(img.ID, nil)
	}()
	return nil
}

// name gives the built image the names that have not been withdrawn.
func (j *job) name(img *image.Image, images *image.Store) error {
	j.naming.Lock()
	defer j.naming.Unlock()
	if len(j.names) == 0 {
		return errCancelled
	}
	for _, name := range j.names {
		if _, err := images.Name(img, name); err != nil {
			return err
		}
	}
	return nil
}

// Withdraw keeps a plugin's unfinished builds from giving their images a name,
// spelled as at their start. It cancels those that have no name left.
func (s *Jobs) Withdraw(plugin, name string) {
	s.mu.Lock()
	jobs := slices.Clone(s.jobs)
	s.mu.Unlock()
	for _, j := range jobs {
		if j.key.plugin != plugin {
			continue
		}
		j.naming.Lock()
		if j.names = slices.DeleteFunc(j.names, func(own string) bool { return own == name }); len(j.names) == 0 {
			j.cancel(errCancelled)
		}
		j.naming.Unlock()
	}
}

// add lists a job. At the limit, the oldest one that has ended is dropped.
func (s *Jobs) add(j *job) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.jobs, func(other *job) bool { return other.key == j.key }) {
		return abi.Errorf(abi.CodeConflict, "the build %q has been started already", j.key.name)
	}
	if len(s.jobs) == maxJobs {
		i := slices.IndexFunc(s.jobs, func(old *job) bool { return old.describe(0).EndedAt != 0 })
		if i < 0 {
			return abi.Errorf(abi.CodeLimit, "%d builds are running or waiting, which is the limit", maxJobs)
		}
		s.jobs = slices.Delete(s.jobs, i, i+1)
	}
	s.jobs = append(s.jobs, j)
	return nil
}

// Get describes a plugin's build.
func (s *Jobs) Get(plugin string, args abi.BuildArgs) (abi.Build, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.jobs {
		if j.key == (key{plugin, args.ID}) {
			return j.describe(args.From), nil
		}
	}
	return abi.Build{}, abi.Errorf(abi.CodeNotFound, "there is no build %.128q", args.ID)
}

func (j *job) describe(from int) abi.Build {
	j.mu.Lock()
	defer j.mu.Unlock()
	state := j.state
	from = min(max(from, 0), len(state.Log))
	state.Log = slices.Clone(state.Log[from:min(from+pageLines, len(state.Log))])
	return state
}

func (j *job) report(p image.Progress) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if p.Status != "" && p.Status != j.layers[p.Layer] {
		j.layers[p.Layer] = p.Status
		j.logLocked(strings.TrimSpace(p.Status + " " + p.Layer))
	}
	if j.logged > maxOutput {
		return
	}
	for j.partial += p.Text; j.logged <= maxOutput; {
		line, rest, whole := strings.Cut(j.partial, "\n")
		if len(line) > maxLine {
			line, rest = line[:maxLine], j.partial[maxLine:]
		} else if !whole {
			return
		}
		j.partial, j.logged = rest, j.logged+len(line)+lineOverhead
		j.logLocked(strings.TrimRight(line, "\r"))
	}
	j.partial = ""
	j.logLocked(fmt.Sprintf("[the rest of the steps' output is left out: the limit is %d MiB]", maxOutput>>20))
}

// logLocked adds a line to the log. j.mu must be held.
func (j *job) logLocked(text string) {
	j.state.Log = append(j.state.Log, abi.BuildLine{At: time.Now().UnixMilli(), Text: strings.ToValidUTF8(text, "\uFFFD")})
}

func (j *job) end(imageID string, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state.EndedAt, j.state.Image = time.Now().UnixMilli(), imageID
	if err != nil {
		j.state.Error = err.Error()
		_, _ = fmt.Sscanf(j.state.Error, "Dockerfile line %d:", &j.state.Line) // an error about no line leaves it 0
	}
}
