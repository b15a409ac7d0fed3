package fleet

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes"
)

// A memory image is a private folder, beside a paused sandbox's store or in a snapshot. No file in it
// ever changes, so a copy is a tree of hard links. A sandbox that starts from a snapshot is first
// given such a copy, and is then a paused sandbox like any other.
//
// An image fits the files of one moment only. So a sandbox's own has three names in turn:
const (
	// draftMemoryDir is being written.
	draftMemoryDir = "memory.draft"
	// memoryDir is whole, and nothing has run over the sandbox's files since.
	memoryDir = "memory"
	// usedMemoryDir is void. It has this name, durably, before any process runs.
	usedMemoryDir = "memory.used"
)

// What an image has, beside the tenant's files and a namesFile.
const (
	savedFile = "memory.json"
	// machineDir is the driver's.
	machineDir = "machine"
	// authorityFile has the keys that its processes trust for the hosts of secrets.
	authorityFile = "authority"
	// ownFile marks the image of a sandbox's own pause. No copy has it.
	ownFile = "own"
)

const (
	// savedFormat is the version of an image. The driver's and the tenant's files have their own.
	savedFormat = 1
	// memoryHeadroom is what a lower memory limit must leave beyond an image's size.
	memoryHeadroom = 64 << 20
)

// savedMemory describes an image.
type savedMemory struct {
	Format    int    `json:"format"`
	Team      string `json:"team,omitempty"`
	Isolation string `json:"isolation"`
	Workspace string `json:"workspace"`
	Template  string `json:"template,omitempty"`
	RootFS    string `json:"rootfs,omitempty"`
	Rooted    bool   `json:"rooted,omitempty"`
	Image     string `json:"image,omitempty"`
	// MemoryLimit and StartedAt are those of the run that was saved.
	MemoryLimit int64     `json:"memory_limit"`
	StartedAt   time.Time `json:"started_at"`
	// Bytes is the image's size, and FileBytes that of the sandbox's own files then, if they were measured.
	Bytes     int64 `json:"bytes"`
	FileBytes int64 `json:"file_bytes,omitempty"`
	// Files is the [digestFiles] of the default sandbox's store. An older server runs that sandbox, and leaves its image in place.
	Files string `json:"files,omitempty"`
	// HasHooks says that a stop has hooks to run, and so must first resume it.
	HasHooks bool `json:"has_hooks,omitempty"`
	// WarmCommands are [run.warmCommands].
	WarmCommands []runtimes.ID `json:"warm_commands,omitempty"`
}

// beside returns a path next to a sandbox's store.
func (p paths) beside(r *record, name string) string { return p.sandbox(r.ID, r.storeFolder, name) }

// isPassing reports whether a file that exists could not be read, which says nothing about its content.
func isPassing(err error) bool {
	_, unread := errors.AsType[*fs.PathError](err)
	return unread && !errors.Is(err, fs.ErrNotExist)
}

func readSaved(dir string) (*savedMemory, error) {
	var saved savedMemory
	text, err := os.ReadFile(filepath.Join(dir, savedFile))
	switch {
	case isPassing(err):
		return nil, err
	case err != nil || json.Unmarshal(text, &saved) != nil:
		return nil, errors.New("its description is missing or damaged")
	case saved.Format != savedFormat:
		return nil, fmt.Errorf("it has format %d, and this Sandhost reads format %d", saved.Format, savedFormat)
	}
	return &saved, nil
}

// write completes an image, and sets its size.
func (s *savedMemory) write(dir string) error {
	err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			s.Bytes += info.Size()
		}
		return err
	})
	text, _ := json.Marshal(s) // cannot fail
	return cmp.Or(err, os.WriteFile(filepath.Join(dir, savedFile), text, 0o600))
}

// digestFiles returns a hash that changes when anything below dir is added, removed or written.
func digestFiles(dir string) string {
	hash := sha256.New()
	_ = filepath.Walk(dir, func(name string, info fs.FileInfo, _ error) error { // what cannot be read counts by its name
		fmt.Fprintf(hash, "%q", strings.TrimPrefix(name, dir))
		if info != nil && !info.IsDir() {
			fmt.Fprintln(hash, info.Size(), info.ModTime().UnixNano())
		}
		return nil
	})
	return hex.EncodeToString(hash.Sum(nil))
}

// checkFits says why a sandbox cannot run from the image.
func (s *savedMemory) checkFits(cfg *settings, r *record) error {
	t, _ := cfg.template(r) // starting it reports a template that is gone
	limit := t.MachineLimits().Memory
	lowered := limit > 0 && (s.MemoryLimit == 0 || limit < s.MemoryLimit)
	switch {
	case s.Team != r.Team:
		return errors.New("memory never passes between teams, or between a team and the operator")
	case s.Isolation != r.Isolation:
		return fmt.Errorf("it needs isolation %q, and the sandbox has %q", s.Isolation, r.Isolation)
	case s.Template != r.Template && s.Template != "" && !cfg.offers(r.Team, s.Template): // its processes have that template's variables
		return fmt.Errorf("it was saved under the template %q, which is no longer offered", s.Template)
	case s.Rooted != r.Rooted || s.Image != r.Image || s.RootFS != t.RootFS:
		return errors.New("it was saved over another image or rootfs")
	case s.Workspace != r.Workspace:
		return fmt.Errorf("it was saved with the workspace at %s", s.Workspace)
	case lowered && s.Bytes+memoryHeadroom > limit:
		return fmt.Errorf("it needs a limits.memory of at least %v", config.Size((s.Bytes+memoryHeadroom)>>20+1)<<20)
	}
	return nil
}

// linkMemory copies an image to a new folder.
func linkMemory(from, to string) error {
	err := filepath.Walk(from, func(name string, info fs.FileInfo, err error) error {
		below, _ := filepath.Rel(from, name) // it is below
		switch copied := filepath.Join(to, below); {
		case err != nil || below == ownFile:
			return err
		case info.IsDir():
			return cmp.Or(os.Mkdir(copied, 0o700), os.Chmod(copied, info.Mode().Perm()))
		default:
			return os.Link(name, copied)
		}
	})
	if err == nil { // a snapshot's image is renamed before it is removed, so the walk has missed nothing
		_, err = os.Stat(from)
	}
	return err
}

// copyIfThere copies a small private file, if there is one.
func copyIfThere(from, to string) error {
	data, err := os.ReadFile(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o600)
}

// renameDurably renames a folder within its parent, so that a power cut cannot undo it.
func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	parent, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}
