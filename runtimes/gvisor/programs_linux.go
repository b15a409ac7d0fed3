package gvisor

import (
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
)

const selfPath = "/proc/self/exe"

// program is an executable file.
type program struct {
	path string
	// id differs between any two builds.
	id string
	// dynamic says that it needs the host's libraries.
	dynamic bool
}

// examine identifies a program by Go's build id, or else by its content.
func examine(path string) (program, error) {
	f, err := os.Open(path)
	if err != nil {
		return program{}, err
	}
	defer f.Close()
	binary, err := elf.NewFile(f)
	if err != nil {
		return program{}, fmt.Errorf("%s is not a compiled program for Linux: %w", path, err)
	}
	// A note has 16 bytes before its text, and a build id is four hashes.
	const shortestNote = 16 + 4*20
	content := io.Reader(f)
	if note := binary.Section(".note.go.buildid"); note != nil && note.Size >= shortestNote {
		content = note.Open()
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, content); err != nil {
		return program{}, err
	}
	dynamic := slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	return program{path: path, id: hex.EncodeToString(hash.Sum(nil)[:16]), dynamic: dynamic}, nil
}

// examineRunsc identifies runsc by its version where it has one, as all builds of a version read each other's checkpoints.
func examineRunsc(path string) (program, error) {
	runsc, err := examine(path)
	if info, unknown := buildinfo.ReadFile(path); unknown == nil && info.Main.Sum != "" {
		runsc.id = info.Main.Path + "@" + info.Main.Version
	}
	return runsc, err
}

// libraryFolders lists where a dynamic program's loader and libraries are.
func libraryFolders() []string {
	return slices.DeleteFunc([]string{"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store"}, func(folder string) bool {
		_, err := os.Stat(folder)
		return err != nil
	})
}

// ownLibraries returns the libraries that this program has loaded, and so an init too.
func ownLibraries() map[string]guest.Stamp {
	libraries := map[string]guest.Stamp{}
	maps, _ := os.ReadFile("/proc/self/maps") // without /proc no sandbox starts
	for line := range strings.Lines(string(maps)) {
		if start := strings.IndexByte(line, '/'); start >= 0 && strings.Contains(line, ".so") {
			name := strings.TrimSpace(line[start:])
			libraries[name] = stampOf(os.Stat(name))
		}
	}
	return libraries
}

// stampOf returns the zero stamp for a file that is missing.
func stampOf(info os.FileInfo, err error) guest.Stamp {
	if err != nil {
		return guest.Stamp{}
	}
	return guest.Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
}

// unusedInitTime is how long an init is kept that no checkpoint is known to need. A copy of a checkpoint may.
const unusedInitTime = 30 * 24 * time.Hour

// usedSuffix names the empty file beside a kept init. Each checkpoint has a hard link to it.
const usedSuffix = ".used"

// inits keeps a copy of each build of this program that a checkpoint has run as its
// init. gVisor maps the file again on a restore, also after the server was upgraded.
type inits struct {
	dir  string
	self program
	mu   sync.Mutex // held while a copy is made
}

func openInits(dir string) (*inits, error) {
	self, err := examine(selfPath)
	if err != nil {
		return nil, err
	}
	return &inits{dir: dir, self: self}, nil
}

// removeUnused must not run beside a sandbox.
func (i *inits) removeUnused() {
	entries, _ := os.ReadDir(i.dir) // there may be none
	for _, entry := range entries {
		name := filepath.Join(i.dir, strings.TrimSuffix(entry.Name(), usedSuffix))
		used, err := os.Stat(name + usedSuffix)
		if errors.Is(err, os.ErrNotExist) || err == nil && used.Sys().(*syscall.Stat_t).Nlink == 1 && time.Since(used.ModTime()) > unusedInitTime {
			_, _ = os.Remove(name), os.Remove(name+usedSuffix) // the next start tries again
		}
	}
}

// find returns the init of a build. The running program's own file does for that build, unless it has been replaced.
func (i *inits) find(id string) (program, error) {
	if id != i.self.id {
		kept, err := examine(filepath.Join(i.dir, filepath.Base(id)))
		if err == nil && kept.id != id {
			err = fmt.Errorf("%s is another program", kept.path)
		}
		return kept, err
	}
	own := i.self
	own.path, _ = os.Executable() // without one the copy is used
	if sameFile(own.path, selfPath) {
		return own, nil
	}
	own.path = filepath.Join(i.dir, id)
	return own, i.keep(id)
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, failed := os.Stat(b)
	return err == nil && failed == nil && os.SameFile(first, second)
}

// keep copies this program, if that is the build and it has no copy yet, and notes that the build is in use.
func (i *inits) keep(id string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	name := filepath.Join(i.dir, id)
	if err := errors.Join(os.MkdirAll(i.dir, 0o700), os.WriteFile(name+usedSuffix, nil, 0o644), os.Chtimes(name+usedSuffix, time.Time{}, time.Now())); err != nil {
		return err
	} else if _, err := os.Stat(name); err == nil || id != i.self.id {
		return err
	}
	self, err := os.Open(selfPath)
	if err != nil {
		return err
	}
	defer self.Close()
	kept, err := renameio.NewPendingFile(name, renameio.WithTempDir(i.dir), renameio.WithStaticPermissions(0o555))
	if err != nil {
		return err
	}
	defer kept.Cleanup() //nolint:errcheck // the next start removes what is left
	if _, err := io.Copy(kept.File, self); err != nil {
		return err
	}
	return kept.CloseAtomicallyReplace()
}

// keepFor keeps an init for as long as a checkpoint's folder exists.
func (i *inits) keepFor(id, dir string) error {
	if err := i.keep(id); err != nil {
		return fmt.Errorf("keeping a copy of this program, which the saved memory needs: %w", err)
	}
	_ = os.Link(filepath.Join(i.dir, id+usedSuffix), filepath.Join(dir, "init"+usedSuffix)) // on another filesystem, unusedInitTime must do
	return nil
}
