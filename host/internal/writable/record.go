package writable

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/workspace"
)

const (
	recordFormat = 1
	// maxRecords bounds the records in one directory, and maxRecordSize each of them.
	maxRecords    = 1000
	maxRecordSize = 64 << 10
	// A folder that has left its path was moved or deleted, and nothing tells which. Its
	// record is renamed to ID_NAME.moved, and read only when a folder with that ID turns up.
	movedSuffix = ".moved"
	// maxMoved bounds those records in one directory. Past it, the oldest are dropped.
	maxMoved = 20_000
)

// record is a [Folder] on disk.
type record struct {
	Format int `json:"format"`
	Folder
}

// Read returns the folders that are recorded in the given directories.
func Read(dirs ...string) (Set, error) {
	var all Set
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		// This user's servers have written nothing where this user cannot look.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.ENOTDIR) {
			return nil, err
		}
		for _, entry := range entries {
			if id, _, ok := strings.Cut(entry.Name(), "_"); ok && strings.HasSuffix(entry.Name(), movedSuffix) {
				all = append(all, Folder{ID: id, Record: filepath.Join(dir, entry.Name())})
			}
			if !entry.Type().IsRegular() || !strings.HasSuffix(entry.Name(), ".json") {
				continue
			}
			if f, err := readRecord(filepath.Join(dir, entry.Name())); err == nil {
				all = append(all, f)
			} else if !errors.Is(err, fs.ErrNotExist) { // another server may have just dropped it
				return nil, err
			}
		}
	}
	return all, nil
}

func readRecord(name string) (Folder, error) {
	info, err := os.Stat(name)
	if err != nil {
		return Folder{}, err
	}
	var r record
	if info.Size() <= maxRecordSize {
		data, err := os.ReadFile(name)
		if err != nil {
			return Folder{}, err
		}
		_ = json.Unmarshal(data, &r) // a damaged record fails the check below
	}
	if r.Format != recordFormat || !filepath.IsAbs(r.Path) {
		return Folder{}, fmt.Errorf("%s is not a record of a workspace in format %d; upgrade Sandhost, or delete the file if it is damaged", name, recordFormat)
	}
	r.Record = name
	return r.Folder, nil
}

// Save records a folder in a directory. A record is never changed: a folder that
// is shared on other terms gets another, and a path must then pass both.
func Save(dir string, f Folder) error {
	data, err := json.Marshal(record{recordFormat, f})
	if err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	name := filepath.Join(dir, fmt.Sprintf("%x.json", sum[:12]))
	if _, err := os.Stat(name); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := makeRoom(dir); err != nil {
		return err
	}
	return workspace.Replace(workspace.Disk(), name, bytes.NewReader(append(data, '\n')), 0o600)
}

// ErrFull is returned by [Save] for a directory whose records are all of folders that still exist.
var ErrFull = fmt.Errorf("%d workspaces are recorded, which is the limit", maxRecords)

// makeRoom sets aside the records of folders that have left their paths, once the directory is full.
func makeRoom(dir string) error {
	all, err := Read(dir)
	all = slices.DeleteFunc(all, Folder.unread)
	if err != nil || len(all) < maxRecords {
		return err
	}
	kept := slices.DeleteFunc(all, func(f Folder) bool {
		if f.ID == "" {
			_, err := os.Lstat(f.Path)
			return errors.Is(err, fs.ErrNotExist) && os.Remove(f.Record) == nil
		}
		return identity(f.Path) != f.ID && os.Rename(f.Record, filepath.Join(dir, filepath.Base(f.ID)+"_"+filepath.Base(f.Record)+movedSuffix)) == nil
	})
	if len(kept) >= maxRecords {
		return fmt.Errorf("%w; delete some of the files in %s", ErrFull, dir)
	}
	return trimMoved(dir, maxMoved)
}

// trimMoved drops all but the newest records of folders that have left their paths.
func trimMoved(dir string, limit int) error {
	entries, err := os.ReadDir(dir)
	var moved []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), movedSuffix) {
			moved = append(moved, info)
		}
	}
	slices.SortFunc(moved, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range moved[min(limit, len(moved)):] {
		_ = os.Remove(filepath.Join(dir, info.Name())) // another server may have just dropped it
	}
	return err
}

// unread reports whether only the ID of a moved folder's record is known.
func (f Folder) unread() bool { return f.Path == "" }
