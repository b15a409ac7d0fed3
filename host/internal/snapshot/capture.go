package snapshot

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/workspace/layer"
)

// maxLayers bounds the snapshots that lie on one another, as each slows a
// lookup. The next one has them all linked into a single layer.
const maxLayers = 16

// Request asks for a snapshot that clients can see.
type Request struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	// Lifetime has it deleted after so long, unless it is zero.
	Lifetime config.Duration `json:"lifetime"`
	// Memory, if false, leaves out the sandbox's processes.
	Memory *bool `json:"memory"`
	// KeepEnv is [abi.NewSnapshot.KeepEnv].
	KeepEnv bool `json:"-"`
}

// Check says what is wrong with the request by itself.
func (r *Request) Check() error {
	return cmp.Or(stored.CheckName(r.Name, stored.SnapshotPrefix), stored.CheckText("labels", r.Labels), checkLifetime(r.Lifetime))
}

// Source is the files of a sandbox, which do not change until the release.
type Source struct {
	// Dir is the sandbox's upper layer.
	Dir string
	// View says what to graft onto that layer, and what to skip. It has no layers.
	View layer.View
	// Memory, unless it is "", is a folder with the memory of the same moment, which the snapshot moves away.
	Memory      string
	MemoryBytes int64
	Release     func()
}

// Freeze holds a sandbox still. The store calls it as late, and releases the source as early, as it can.
type Freeze func(context.Context) (Source, error)

// Capture makes a snapshot of a sandbox's files. Planned names the sandbox and the snapshot below
// its files. The result is listed if there is a request, and the caller releases it.
func (s *Store) Capture(ctx context.Context, planned Record, r *Request, freeze Freeze) (*Record, error) {
	previous := s.useLatest(planned.Source, false)
	defer s.Release(previous.ID)
	made, err := s.build(planned, r, func(next *Record) error {
		result, err := s.copyFiles(ctx, freeze, next, previous.ID)
		next.Bytes, next.Copied, next.HasLinks = result.Bytes, result.Copied, result.HasLinks
		// The job does not look at the attributes of files that it only links to the previous snapshot's.
		parent := cmp.Or(s.Retained(next.Parent), &Record{})
		next.HasOwners = result.HasOwners || previous.HasOwners || parent.HasOwners
		if err == nil && len(s.Folders(next.Parent)) >= maxLayers {
			err = s.mergeLayers(ctx, next)
		}
		if err == nil && (result.Unflushed || next.MemoryBytes > 0 && (r != nil || next.Warm != "")) { // now that the sandbox runs on
			err = layer.Flush(s.path(next.ID))
		}
		return err
	})
	return made, stored.Explain("taking the snapshot", err)
}

// copyFiles fills a new snapshot's layer, with hard links to what is unchanged since the previous snapshot.
func (s *Store) copyFiles(ctx context.Context, freeze Freeze, r *Record, previous string) (layer.Result, error) {
	j := s.newJob(layer.Job{Kind: layer.Capture, OneUser: !r.Rooted})
	defer j.close()
	j.freezeSource(ctx, freeze)
	j.Target, j.Index = j.folder(s.files(r.ID)), j.file(s.path(r.ID, indexFile), os.O_WRONLY|os.O_CREATE)
	if previous != "" {
		j.Other.Layers, j.OtherIndex = j.folders(s.files(previous)), j.index(previous)
	}
	result, err := j.run(ctx)
	if err == nil && j.frozen.Memory != "" {
		r.MemoryBytes, err = j.frozen.MemoryBytes, os.Rename(j.frozen.Memory, s.MemoryFolder(r.ID))
	}
	return result, err
}

// mergeLayers makes an unfinished snapshot stand by itself.
func (s *Store) mergeLayers(ctx context.Context, r *Record) error {
	files, top := s.files(r.ID), s.path(r.ID, "top")
	if err := errors.Join(os.Rename(files, top), stored.MakeLayer(s.opts.Layers, files)); err != nil {
		return err
	}
	j := s.newJob(layer.Job{Kind: layer.Merge, OneUser: !r.Rooted})
	defer j.close()
	j.Source.Layers, j.Target = append(j.folders(top), j.layers(r.Parent)...), j.folder(files)
	result, err := j.run(ctx)
	r.Parent, r.Bytes, r.HasLinks = "", result.Bytes, result.HasLinks
	return errors.Join(err, stored.RemoveFolder(s.opts.Layers, top))
}

// build makes a snapshot, to which fill gives its files. The snapshot is listed
// if there is a request, and the caller releases it.
func (s *Store) build(planned Record, r *Request, fill func(*Record) error) (*Record, error) {
	planned.ID, planned.CreatedAt = stored.NewID(s.opts.IDPrefix), stored.Now()
	file := unlistedFile
	if r != nil {
		planned.Name, planned.Labels, file = r.Name, r.Labels, recordFile
		if r.Lifetime > 0 {
			planned.ExpiresAt = planned.CreatedAt.Add(time.Duration(r.Lifetime))
		}
	}
	e := &entry{Record: planned, uses: 1, pending: true, wanted: r != nil}
	e.Parent, e.Image = "", "" // until the entry has a use of each
	if err := s.reserve(e); err != nil {
		return nil, err
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.building--
		s.built.Broadcast()
	}()
	err := os.Mkdir(s.path(planned.ID), 0o700)
	if err == nil {
		err = stored.MakeLayer(s.opts.Layers, s.files(planned.ID))
	}
	if err == nil {
		err = fill(&planned)
	}
	if err == nil {
		planned.Format = planned.format()
		err = s.retainImage(planned.ImageTeam, planned.Image)
	}
	if err == nil {
		if err = stored.Write(s.path(planned.ID, file), planned); err != nil {
			s.releaseImage(planned.ImageTeam, planned.Image)
		}
	}
	s.mu.Lock()
	if err == nil {
		e.Record, e.listed, e.pending = planned, e.wanted, false
		e.keepIfWarm()
		if parent := s.entries[e.Parent]; parent != nil {
			parent.uses++
		}
	}
	e.wanted = false
	s.mu.Unlock()
	if err != nil {
		s.Release(planned.ID)
		return nil, err
	}
	s.expire(planned.ID)
	return &planned, nil
}

// reserve takes a place and a name for a new snapshot.
func (s *Store) reserve(e *entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.entries {
		if e.Name != "" && other.Name == e.Name && other.Team == e.Team && (other.listed || other.wanted) {
			return abi.Errorf(abi.CodeConflict, "the name %q belongs to the snapshot %s", e.Name, other.ID)
		}
	}
	if err := context.Cause(s.opts.Closing); err != nil {
		return err
	} else if err := s.checkCountLocked(e.Team); e.wanted && err != nil {
		return err
	}
	s.entries[e.ID] = e
	s.building++
	return nil
}
