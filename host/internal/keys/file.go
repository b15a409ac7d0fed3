package keys

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/host/internal/writable"
)

// File is a [Backend] at a path, which may be on a volume that servers share.
// Writers take turns by a lock on a second file, as each replaces the first.
type File string

func (f File) String() string { return string(f) }

func (File) lease() time.Duration { return 250 * time.Millisecond }

func (f File) read(context.Context) ([]byte, error) {
	file, err := os.Open(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxDocument+1))
	if len(text) > maxDocument {
		return nil, fmt.Errorf("it is larger than %d MiB", maxDocument>>20)
	}
	return text, err
}

func (f File) update(ctx context.Context, change func([]byte) ([]byte, error)) error {
	path := writable.Resolve(string(f)) // a rename would replace a symlink, and so end the sharing
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	for {
		if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			break
		} else if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("locking %s: %w", lock.Name(), err)
		} else if err := backOff(ctx); err != nil {
			return err
		}
	}
	text, err := f.read(ctx)
	if err != nil {
		return err
	}
	if text, err = change(text); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, append(text, '\n'), 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return err
	}
	// Without this, a power cut could bring a revoked key back.
	dir, err := os.Open(filepath.Dir(path))
	if err == nil {
		_ = dir.Sync() // the change is in force by now
		_ = dir.Close()
	}
	return nil
}
