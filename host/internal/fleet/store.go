package fleet

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

// recordFormat is the version of both kinds of record, and of archives.
const recordFormat = 1

// A sandbox or snapshot is a folder, and exists only while its record does.
// That is written last and removed first, so a crash leaves it whole or absent.
const (
	sandboxesDir, sandboxFile  = "sandboxes", "sandbox.json"
	snapshotsDir, snapshotFile = "snapshots", "snapshot.json"
	// unlistedFile is the record of a snapshot that is kept only for what is built
	// on it. A rename can delete a snapshot even on a full disk.
	unlistedFile = "unlisted.json"
	storeDir     = "store"
	indexFile    = "index"
)

// record is what lasts of a sandbox, beside its files.
type record struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Name   string `json:"name,omitempty"`
	// Template is "" for a sandbox that has the settings of the [sandbox] table.
	Template  string `json:"template"`
	Isolation string `json:"isolation"`
	TokenHash string `json:"token_sha256"`
	// Base is the snapshot below its own files.
	Base      string `json:"base,omitempty"`
	Workspace string `json:"workspace"`
	// Rooted says that its files lie over a root filesystem.
	Rooted bool `json:"rooted,omitempty"`
	// Env, Limits, Network and IdleStop are what its caller asked for, beyond the template.
	Env       map[string]string `json:"env,omitempty"`
	Limits    config.Resources  `json:"limits"`
	Network   *config.Network   `json:"network,omitempty"`
	IdleStop  *config.Duration  `json:"idle_stop,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	CreatedAt time.Time         `json:"created_at"`
	ExpiresAt time.Time         `json:"expires_at,omitzero"`
	OnExpiry  string            `json:"on_expiry,omitempty"`
	// Lifetime is the latest that it was given, which a fork gets too.
	Lifetime config.Duration `json:"lifetime,omitempty"`

	traits
}

// traits is the part of a record that only sandbox.toml can give, and that is never stored.
type traits struct {
	// builtin says that requests cannot change or delete the sandbox. It is in no list, and counts towards no limit.
	builtin bool
	// hostname replaces the id as the machine's name.
	hostname string
	// hostFolder is a folder of the host that is the workspace. With ownsHostFolder it
	// is the server's own folder and not the operator's, and counts towards the disk limit.
	hostFolder     string
	ownsHostFolder bool
	// project names a subfolder for what plugins keep. With forgetsPlugins they keep nothing on disk.
	project        string
	forgetsPlugins bool
}

// snapshotRecord is what lasts of a snapshot, beside its layer.
type snapshotRecord struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Name   string `json:"name,omitempty"`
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
	// HasLinks says that a file has several names in its layer.
	HasLinks bool `json:"has_links,omitempty"`
	// Isolation is that of its source. An import has none, nor has a snapshot of the first release.
	Isolation string `json:"isolation,omitempty"`
}

// store is the fleet's part of a data directory.
type store struct{ dir string }

func (s store) sandbox(id string, below ...string) string {
	return filepath.Join(append([]string{s.dir, sandboxesDir, id}, below...)...)
}

func (s store) snapshot(id string, below ...string) string {
	return filepath.Join(append([]string{s.dir, snapshotsDir, id}, below...)...)
}

func (s store) sandboxFiles(id string) string  { return s.sandbox(id, storeDir, runtimes.FilesDir) }
func (s store) snapshotFiles(id string) string { return s.snapshot(id, runtimes.FilesDir) }

func newID(prefix string) string { return prefix + strings.ToLower(rand.Text()[:16]) }

// writeRecord replaces a file, durably, or leaves it as it was.
func writeRecord(name string, record any) error {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(name, append(data, '\n'), 0o600, renameio.WithTempDir(filepath.Dir(name))); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(name)); err == nil {
		_ = dir.Sync() // the record is in force by now
		_ = dir.Close()
	}
	return nil
}

func readRecord(name, id string, record any) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	var head struct {
		Format int
		ID     string
	}
	if err = json.Unmarshal(data, &head); err == nil && head.Format != recordFormat {
		return fmt.Errorf("%s has format %d, and this Sandhost reads format %d; upgrade it", name, head.Format, recordFormat)
	} else if err == nil && head.ID != id {
		err = errors.New("its id is not its folder's name")
	}
	if err = errors.Join(err, json.Unmarshal(data, record)); err != nil {
		return fmt.Errorf("%s is damaged (%v); repair it, or move its folder out of the data directory", name, err) //nolint:errorlint // it must not pass for a missing file
	}
	return nil
}

// removeFolder removes a folder in which nothing runs, whatever its modes and depth.
func removeFolder(name string) error {
	fd, err := layer.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer syscall.Close(int(fd))
	if _, err := (&layer.Job{Kind: layer.Clear, Target: fd}).Run(); err != nil {
		return err
	}
	return os.Remove(name)
}

// discard removes a folder that has no record. If that fails, the next start tries again.
func (f *Fleet) discard(name string) {
	if err := removeFolder(name); err != nil {
		f.opts.Log.Warn("a folder that is no longer needed could not be removed", "path", name, "error", err)
	}
}

// storageError names a full disk for what it is.
func storageError(doing string, err error) error {
	_, refused := errors.AsType[*manifest.InputError](err)
	switch {
	case err == nil || refused || abi.CodeOf(err) != "":
		return err
	case errors.Is(err, runtimes.ErrNotStill):
		return abi.Errorf(abi.CodeUnavailable, "%s: %v", doing, err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return &FullError{fmt.Errorf("%s: the server's disk is full, and nothing was changed; free some space (%w)", doing, err)}
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// FullError says that the disk of the data directory is full.
type FullError struct{ error }

func (f *Fleet) load() error {
	list := func(kind string) ([]fs.DirEntry, error) {
		dir := filepath.Join(f.store.dir, kind)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		return os.ReadDir(dir)
	}
	snapshots, err := list(snapshotsDir)
	for _, entry := range snapshots {
		if entry.IsDir() {
			err = errors.Join(err, f.loadSnapshot(entry.Name()))
		}
	}
	sandboxes, failed := list(sandboxesDir)
	for _, entry := range sandboxes {
		if entry.IsDir() && f.sandboxes[entry.Name()] == nil {
			err = errors.Join(err, f.loadSandbox(entry.Name()))
		}
	}
	if err = errors.Join(err, failed, f.countUses()); err != nil {
		return err
	}
	for _, s := range f.snapshots {
		s.uses++
		f.release(s)
	}
	return nil
}

func (f *Fleet) loadSandbox(id string) error {
	m := &member{listed: true}
	err := readRecord(f.store.sandbox(id, sandboxFile), id, &m.record)
	if errors.Is(err, fs.ErrNotExist) {
		f.discard(f.store.sandbox(id))
		return nil
	} else if err == nil {
		f.add(m)
		f.clearDrafts(id)
	}
	return err
}

func (f *Fleet) loadSnapshot(id string) error {
	s := &snapshot{listed: true}
	err := readRecord(f.store.snapshot(id, snapshotFile), id, &s.snapshotRecord)
	if errors.Is(err, fs.ErrNotExist) {
		s.listed, err = false, readRecord(f.store.snapshot(id, unlistedFile), id, &s.snapshotRecord)
	}
	if errors.Is(err, fs.ErrNotExist) {
		f.discard(f.store.snapshot(id))
		return nil
	} else if err == nil {
		f.snapshots[id] = s
	}
	return err
}

func (f *Fleet) countUses() (err error) {
	use := func(id, by string) {
		if s := f.snapshots[id]; s != nil {
			s.uses++
		} else if id != "" {
			err = errors.Join(err, fmt.Errorf("%s is built on the snapshot %s, which is missing; restore that, or move the folder out of the data directory", by, id))
		}
	}
	for _, s := range f.snapshots {
		use(s.Parent, f.store.snapshot(s.ID))
	}
	for _, m := range f.sandboxes {
		use(m.Base, f.store.sandbox(m.ID))
	}
	return err
}

// now is the time as records keep it.
func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
