// Package snapshot owns a server's snapshots: their records and layers on disk,
// and the jobs that capture, compare, export and import layers.
//
// A snapshot is a layer of files that never changes, over those of its parent. Clients
// see the listed ones. An unlisted one, deleted or made for a fork, stays while it has uses.
//
// [Store.mu] is the only lock, and nothing outside this package is called under it.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	recordFile = "snapshot.json"
	// unlistedFile is the record of a snapshot that is kept only for what is built
	// on it. A rename can delete a snapshot even on a full disk.
	unlistedFile = "unlisted.json"
	indexFile    = "index"
)

// Record is what lasts of a snapshot, beside its layer.
type Record struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Name   string `json:"name,omitempty"`
	// Team is the owner, and empty for the operator.
	Team string `json:"team,omitempty"`
	// Parent is the snapshot below its layer, and Source the sandbox that it was taken of.
	Parent    string            `json:"parent,omitempty"`
	Source    string            `json:"source,omitempty"`
	Template  string            `json:"template,omitempty"`
	Workspace string            `json:"workspace"`
	Rooted    bool              `json:"rooted,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	Bytes     int64             `json:"bytes"`
	Copied    int64             `json:"copied_bytes"`
	CreatedAt time.Time         `json:"created_at"`
	ExpiresAt time.Time         `json:"expires_at,omitzero"`
	// MemoryBytes is the size of the memory that it was made with; see [Store.MemoryFolder].
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	// Warm is the key by which [Store.UseWarm] finds it.
	Warm string `json:"warm,omitempty"`
	// HasLinks says that a file has several names in its layer.
	HasLinks bool `json:"has_links,omitempty"`
	// HasOwners says that its layers may have files of other users than 0, set-id programs or capabilities.
	HasOwners bool `json:"has_owners,omitempty"`
	// Isolation is that of its source. An import has none, nor has a snapshot of the first release.
	Isolation string `json:"isolation,omitempty"`
	// Image is the id of the image below its layers, and ImageName the reference by which that was asked for.
	Image     string `json:"image,omitempty"`
	ImageName string `json:"image_name,omitempty"`
	// ImageTeam has that image, unless it is the operator's.
	ImageTeam string `json:"image_team,omitempty"`
	// Env has variables for the sandboxes that are made of it. They may be secret, so no reply or export has them.
	Env map[string]string `json:"env,omitempty"`
}

// archiveFormat returns the lowest version that describes the snapshot's files.
func (r *Record) archiveFormat() int { return stored.FormatFor(r.Image != "" || r.HasOwners) }

// format returns the lowest version that describes the record.
func (r *Record) format() int {
	if r.Team != "" || r.ImageTeam != "" {
		return stored.TeamFormat
	}
	return r.archiveFormat()
}

// Options describes a [Store].
type Options struct {
	Log *slog.Logger
	// Dir holds a folder for each snapshot.
	Dir    string
	Layers runtimes.Layers
	// Images keeps the images that snapshots lie on. It may be nil if none does.
	Images Images
	// Replica is this server's number in a cluster, or nil, and IDPrefix what new ids start with.
	Replica  *int
	IDPrefix string
	// Closing ends when the server shuts down. That cancels the jobs, and refuses new snapshots with its cause.
	Closing context.Context
}

// Store is all of a server's snapshots. It is safe for concurrent use.
type Store struct {
	opts   Options
	config atomic.Pointer[config.Config]

	mu      sync.Mutex
	entries map[string]*entry // by id
	// building counts the snapshots that are being made, and built is signalled as each ends.
	building int
	built    sync.Cond
}

// entry is one snapshot. Its fields are under [Store.mu].
type entry struct {
	Record
	listed bool
	// warm says that it is kept for [Store.UseWarm].
	warm bool
	// uses counts the sandboxes, snapshots and requests that need it.
	uses int
	// pending says that its record is not written yet, and wanted that it is to be listed then.
	pending, wanted bool
	expiry          *time.Timer
}

// Open reads the records, and clears away what a crash has left unfinished. The
// caller then calls [Store.Retain] for each snapshot that it needs, and [Store.Prune].
func Open(cfg *config.Config, opts Options) (*Store, error) {
	s := &Store{opts: opts, entries: map[string]*entry{}}
	s.built.L = &s.mu
	s.Configure(cfg)
	ids, err := stored.IDs(opts.Dir)
	for _, id := range ids {
		err = errors.Join(err, s.load(id))
	}
	for id, e := range s.entries {
		err = errors.Join(err, s.Retain(e.Parent, s.path(id)))
		if missing := s.retainImage(e.ImageTeam, e.Image); missing != nil {
			err = errors.Join(err, fmt.Errorf("%s is built on the image %s (%w); restore that, or move the folder out of the data directory", s.path(id), e.Image, missing))
		}
	}
	return s, err
}

func (s *Store) load(id string) error {
	e := &entry{listed: true}
	err := stored.Read(s.path(id, recordFile), id, &e.Record)
	if errors.Is(err, fs.ErrNotExist) {
		e.listed, err = false, stored.Read(s.path(id, unlistedFile), id, &e.Record)
	}
	if errors.Is(err, fs.ErrNotExist) {
		stored.Discard(s.opts.Log, s.opts.Layers, s.path(id))
		return nil
	} else if err == nil {
		if _, err := os.Stat(s.MemoryFolder(id)); err == nil {
			e.keepIfWarm()
		}
		s.entries[id] = e
		if !e.listed && !e.warm {
			s.DropMemory(id)
		}
	}
	return err
}

// Prune removes the unlisted snapshots that have no use.
func (s *Store) Prune() {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.entries))
	for _, e := range s.entries {
		e.uses++
	}
	s.mu.Unlock()
	for _, id := range ids {
		s.Release(id)
	}
}

// Configure puts new limits in force.
func (s *Store) Configure(cfg *config.Config) { s.config.Store(cfg) }

// Wait returns when no snapshot is being made. [Options.Closing] must have ended.
func (s *Store) Wait() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.building > 0 {
		s.built.Wait()
	}
}

func (s *Store) path(id string, below ...string) string {
	return filepath.Join(append([]string{s.opts.Dir, id}, below...)...)
}

func (s *Store) files(id string) string { return s.path(id, runtimes.FilesDir) }

// findLocked returns a team's listed snapshot by its id or name. The operator,
// whose team is "", also finds those of teams, by their ids. s.mu must be held.
func (s *Store) findLocked(team, name string) (*entry, error) {
	if e := s.entries[name]; e != nil && e.listed && (team == "" || e.Team == team) {
		return e, nil
	}
	for _, e := range s.entries {
		if e.listed && e.Team == team && e.Name == name && name != "" {
			return e, nil
		}
	}
	return nil, abi.Errorf(abi.CodeNotFound, "there is no snapshot %.130q", name)
}

// Use finds a listed snapshot as [Store.Get] does, and keeps its files until the caller releases it.
func (s *Store) Use(team, name string) (*Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.findLocked(team, name)
	if err != nil {
		return nil, err
	}
	e.uses++
	return new(e.Record), nil
}

// useLatest returns the newest snapshot of a sandbox, which the caller releases, or else the zero record.
func (s *Store) useLatest(sandboxID string, listedOnly bool) Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	latest := &entry{}
	for _, e := range s.entries {
		if e.Source == sandboxID && !e.pending && (e.listed || !listedOnly) && (latest.ID == "" || e.CreatedAt.After(latest.CreatedAt)) {
			latest = e
		}
	}
	latest.uses++
	return latest.Record
}

// Retain adds a use of a snapshot, listed or not, for the folder that is built on it. It ignores the id "".
func (s *Store) Retain(id, folder string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[id]; e != nil {
		e.uses++
	} else if id != "" {
		return fmt.Errorf("%s is built on the snapshot %s, which is missing; restore that, or move the folder out of the data directory", folder, id)
	}
	return nil
}

// Retained returns a snapshot, listed or not, of which the caller holds a use. It returns nil for the id "".
func (s *Store) Retained(id string) *Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[id]; e != nil {
		return new(e.Record)
	}
	return nil
}

// Release gives up a use of a snapshot, and removes what is then needed no more. It ignores the id "".
func (s *Store) Release(id string) {
	for e := s.dropUse(id); e != nil; e = s.dropUse(e.Parent) {
		// The parent must outlast this record.
		if err := os.Remove(s.path(e.ID, unlistedFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.opts.Log.Warn("a snapshot that is no longer needed could not be removed", "snapshot", e.ID, "error", err)
			return
		}
		stored.Discard(s.opts.Log, s.opts.Layers, s.path(e.ID))
		s.releaseImage(e.ImageTeam, e.Image)
	}
}

// dropUse returns the snapshot if it is unlisted and has lost its last use. The store then no longer has it.
func (s *Store) dropUse(id string) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[id]
	if e == nil {
		return nil
	}
	e.uses--
	if e.uses > 0 || e.listed {
		return nil
	}
	delete(s.entries, id)
	return e
}

// Folders returns the layers of a snapshot that is in use, the top one first.
func (s *Store) Folders(id string) (folders []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := s.entries[id]; e != nil; e = s.entries[e.Parent] {
		folders = append(folders, s.files(e.ID))
	}
	return folders
}

// Delete removes a snapshot, by its id or by a name of the operator's. Its files stay for as long as anything is built on them.
func (s *Store) Delete(name string) error {
	id, err := s.unlist(name)
	if err == nil {
		s.DropMemory(id)
	}
	s.Release(id)
	return stored.Explain("deleting the snapshot", err)
}

// unlist hides a snapshot from clients, and returns its id with a use.
func (s *Store) unlist(name string) (id string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.findLocked("", name)
	if err != nil {
		return "", err
	}
	if err := os.Rename(s.path(e.ID, recordFile), s.path(e.ID, unlistedFile)); err != nil {
		return "", err
	}
	e.listed, e.uses = false, e.uses+1
	if e.expiry != nil {
		e.expiry.Stop()
	}
	return e.ID, nil
}

// Info describes a snapshot to its clients.
type Info struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Team is the owner, and empty for the operator.
	Team string `json:"team,omitempty"`
	// Replica is the server of a cluster that has it.
	Replica *int `json:"replica,omitempty"`
	// Sandbox is the one that it was taken of. A list also has that one's name, or says that it is deleted.
	Sandbox        string `json:"sandbox,omitempty"`
	SandboxName    string `json:"sandbox_name,omitempty"`
	SandboxDeleted bool   `json:"sandbox_deleted,omitempty"`
	Template       string `json:"template,omitempty"`
	Workspace      string `json:"workspace"`
	// Image is the reference of the image that it lies on, and ImageID that image's id.
	Image   string `json:"image,omitempty"`
	ImageID string `json:"image_id,omitempty"`
	// Bytes is the size of the files that it has beyond the snapshot that its
	// sandbox was made from, and Copied how much of that had to be copied.
	Bytes  int64 `json:"bytes"`
	Copied int64 `json:"copied_bytes"`
	// Memory says that it has the sandbox's processes too, which take MemoryBytes.
	Memory      bool              `json:"memory"`
	MemoryBytes int64             `json:"memory_bytes,omitempty"`
	Labels      map[string]string `json:"labels"`
	CreatedAt   time.Time         `json:"created_at"`
	ExpiresAt   time.Time         `json:"expires_at,omitzero"`
}

// Compare puts the oldest first.
func (i Info) Compare(other Info) int {
	return cmp.Or(i.CreatedAt.Compare(other.CreatedAt), cmp.Compare(i.ID, other.ID))
}

// Describe returns what clients see of a snapshot.
func (s *Store) Describe(r *Record) Info {
	info := Info{
		ID: r.ID, Name: r.Name, Team: r.Team, Replica: s.opts.Replica, Sandbox: r.Source, Template: r.Template, Workspace: r.Workspace,
		Image: r.ImageName, ImageID: r.Image, Bytes: r.Bytes, Copied: r.Copied, Labels: map[string]string{}, CreatedAt: r.CreatedAt, ExpiresAt: r.ExpiresAt,
		Memory: r.MemoryBytes > 0, MemoryBytes: r.MemoryBytes,
	}
	maps.Copy(info.Labels, r.Labels)
	return info
}

// Get describes a team's snapshot, by its id or name. With the team "" it is the operator's, or any by its id.
func (s *Store) Get(team, name string) (Info, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.findLocked(team, name)
	if err != nil {
		return Info{}, err
	}
	return s.Describe(&e.Record), nil
}

// Listed returns id if a team can see that snapshot, or else "".
func (s *Store) Listed(team, id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[id]; e != nil && e.listed && (team == "" || e.Team == team) {
		return id
	}
	return ""
}

// List describes the snapshots, oldest first.
func (s *Store) List() []Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	infos := []Info{}
	for _, e := range s.entries {
		if e.listed {
			infos = append(infos, s.Describe(&e.Record))
		}
	}
	slices.SortFunc(infos, Info.Compare)
	return infos
}

// Count returns how many snapshots count towards sandboxes.max_snapshots.
func (s *Store) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.countLocked()
}

// countLocked is [Store.Count]. s.mu must be held.
func (s *Store) countLocked() (count int) {
	for _, e := range s.entries {
		if e.listed || e.wanted {
			count++
		}
	}
	return count
}
