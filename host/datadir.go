package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/workspace"
)

// The contents of the data directory's FORMAT file.
const (
	dataFormat = "sandhost-data 1"
	// ownersDataFormat says that the default sandbox, which has no record to say so, may have files of several owners.
	ownersDataFormat = "sandhost-data 2"
)

// raiseDataFormat keeps older servers out of the data directory once its default sandbox has a system of its own.
func raiseDataFormat(cfg *config.Config) error {
	if !cfg.Level().Images || cfg.Sandbox.Image == "" && cfg.Sandbox.RootFS == "" {
		return nil
	}
	marker := filepath.Join(cfg.Server.DataDir, "FORMAT")
	if format, _ := os.ReadFile(marker); strings.TrimSpace(string(format)) == ownersDataFormat { // a full disk must not stop a restart
		return nil
	}
	if err := workspace.Replace(workspace.Disk(), marker, strings.NewReader(ownersDataFormat+"\n"), 0o644); err != nil {
		return fmt.Errorf("preparing the data directory: %w", err)
	}
	return nil
}

// prepareDataDir makes the data directory or checks its format, and returns
// the folder in it for output that outgrows memory.
func prepareDataDir(dir string) (spill string, err error) {
	spill = filepath.Join(dir, "spill")
	marker := filepath.Join(dir, "FORMAT")
	format, err := os.ReadFile(marker)
	if found := strings.TrimSpace(string(format)); err == nil && found != dataFormat && found != ownersDataFormat {
		return "", fmt.Errorf("the data directory %s has the format %.40q, and this Sandhost reads up to %q; upgrade it, or pass another --data-dir", dir, found, ownersDataFormat)
	}
	fresh := errors.Is(err, fs.ErrNotExist)
	if err == nil || fresh {
		err = os.MkdirAll(spill, 0o700)
	}
	if err == nil && fresh {
		err = workspace.Replace(workspace.Disk(), marker, strings.NewReader(dataFormat+"\n"), 0o644)
	}
	if err != nil {
		return "", fmt.Errorf("preparing the data directory: %w; choose another with --data-dir", err)
	}
	return spill, nil
}

// maxPrivate bounds the private servers on one data directory.
const maxPrivate = 64

// lockDataDir keeps other servers out of a folder until the file in it is closed,
// or this program ends. A private server takes the first free folder of its own.
func lockDataDir(dir string, private bool) (lock *os.File, err error) {
	if private {
		for slot := range maxPrivate {
			if lock, err = tryLock(filepath.Join(dir, "private", strconv.Itoa(slot))); lock != nil || err != nil {
				return lock, err
			}
		}
		return nil, fmt.Errorf("%d private servers use the data directory %s, which is the limit", maxPrivate, dir)
	}
	// A server that was killed a moment ago may not have let go yet.
	const tries, pause = 20, 25 * time.Millisecond
	for range tries {
		if lock, err = tryLock(dir); lock != nil || err != nil {
			return lock, err
		}
		time.Sleep(pause)
	}
	return nil, fmt.Errorf("another server has locked the data directory %s; stop it, or pass another --data-dir", dir)
}

// tryLock returns nil if another has the lock.
func tryLock(dir string) (lock *os.File, err error) {
	if err = os.MkdirAll(dir, 0o700); err == nil {
		lock, err = os.OpenFile(filepath.Join(dir, "LOCK"), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err == nil {
		if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return lock, nil
		}
		_ = lock.Close()
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, nil
	}
	return nil, fmt.Errorf("locking the data directory: %w", err)
}

func moduleCache(cfg *config.Config) string { return filepath.Join(cfg.Server.CacheDir, "modules") }
