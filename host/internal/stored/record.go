// Package stored has what sandboxes and snapshots share as things in the data
// directory: their ids and names, their record files, and the errors of a full disk.
//
// Each is a folder, and exists only while its record does. The record is
// written last and removed first, so a crash leaves the thing whole or absent.
package stored

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

// The versions of records and archives. Each is written in the lowest that describes
// it, so that an older server opens what it can, and refuses what it would misread.
const (
	// Format is the first version, in which all files belong to one user.
	Format = 1
	// OwnersFormat is for files that lie on an image, or may have other owners, set-id bits or capabilities.
	OwnersFormat = 2
	// TeamFormat is for a record that names a team. An older server would take it for the operator's. No archive has it.
	TeamFormat = 3
	// latestFormat is the highest that this server reads.
	latestFormat = TeamFormat
)

// FormatFor returns [OwnersFormat] if it is needed, and otherwise [Format].
func FormatFor(needsOwners bool) int {
	if needsOwners {
		return OwnersFormat
	}
	return Format
}

// CheckFormat refuses a version beyond the latest that this server knows. Its error is to follow a name.
func CheckFormat(format, latest int) error {
	if format < Format || format > latest {
		return fmt.Errorf("has format %d, and this Sandhost reads formats up to %d; upgrade it", format, latest)
	}
	return nil
}

// Now is the time as records keep it.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// Write replaces a record file, durably, or leaves it as it was.
func Write(name string, record any) error {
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

// Read reads a record file, which must have a known format and the given id.
func Read(name, id string, record any) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	var head struct {
		Format int
		ID     string
	}
	if err = json.Unmarshal(data, &head); err == nil && CheckFormat(head.Format, latestFormat) != nil {
		return fmt.Errorf("%s %w", name, CheckFormat(head.Format, latestFormat))
	} else if err == nil && head.ID != id {
		err = errors.New("its id is not its folder's name")
	}
	if err = errors.Join(err, json.Unmarshal(data, record)); err != nil {
		return fmt.Errorf("%s is damaged (%v); repair it, or move its folder out of the data directory", name, err) //nolint:errorlint // it must not pass for a missing file
	}
	return nil
}

// IDs returns the names of the folders in dir, which it makes if need be.
func IDs(dir string) (ids []string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// MakeLayer makes a folder that belongs to the sandboxes' user, so that a job can fill it.
func MakeLayer(layers runtimes.Layers, name string) error {
	if err := os.Mkdir(name, 0o755); err != nil {
		return err
	}
	return layers.Give(name)
}

// RemoveFolder removes a folder in which nothing runs, whatever its owners, modes and depth.
func RemoveFolder(layers runtimes.Layers, name string) error {
	fd, err := layer.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer syscall.Close(int(fd))
	job := &layer.Job{Kind: layer.Clear, Target: fd}
	// A job takes another process, which only a plain server needs, and only for the files of a sandbox's other users.
	if _, err = job.Run(); err != nil {
		_, err = layers.Run(context.Background(), job)
	}
	if err != nil {
		return err
	}
	return os.Remove(name)
}

// Discard removes a folder that has no record. It logs a failure, and the next start tries again.
func Discard(log *slog.Logger, layers runtimes.Layers, name string) {
	if err := RemoveFolder(layers, name); err != nil {
		log.Warn("a folder that is no longer needed could not be removed", "path", name, "error", err)
	}
}

// FullError says that the disk of the data directory is full.
type FullError struct{ error }

// Explain adds what was being done to an error, and names a full disk for what it is.
// An error that is already meant for a client passes unchanged, as does nil.
func Explain(doing string, err error) error {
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
