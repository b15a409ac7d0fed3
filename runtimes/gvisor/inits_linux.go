package gvisor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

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

// find returns the init of a build. For the running build that is its own file, unless an upgrade has replaced it.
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
	_ = os.Link(filepath.Join(i.dir, id+usedSuffix), filepath.Join(dir, "init"+usedSuffix)) // without the link, the init is kept for unusedInitTime
	return nil
}
