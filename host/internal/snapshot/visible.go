package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/layer"
)

// At some levels a sandbox without an image has the host's system mounted over
// its files. This file refuses the snapshots whose files that would hide.

// examples is how many files an error names.
const examples = 3

// findFiles returns the first few files of some layers that lie at, below or on the way
// to one of the paths in only, or anywhere if that is empty, and not at those in skip.
func (s *Store) findFiles(ctx context.Context, layers, only, skip []string) ([]layer.Change, error) {
	// The limit leaves room for one file at each of those paths, which the caller may drop.
	limit := examples + 1 + len(only) + len(skip)
	j := s.newJob(layer.Job{Kind: layer.Find, Limit: int64(limit), Given: only, Source: layer.View{Skip: skip}})
	defer j.close()
	j.Source.Layers = j.folders(layers...)
	if j.err != nil {
		return nil, j.err
	}
	result, err := j.Run() // this is on the way of a create, and seldom needs a helper's rights
	if errors.Is(err, fs.ErrPermission) {
		result, err = j.run(ctx)
	}
	return result.Changes, err
}

// isLinkAbove reports whether a file is a symlink in the place of a folder above one of the
// paths. Such a link holds nothing, and is moved aside when the sandbox starts.
func isLinkAbove(file layer.Change, paths []string) bool {
	return file.Type == "symlink" && slices.ContainsFunc(paths, func(name string) bool { return name != file.Path && workspace.Contains(file.Path, name) })
}

// hiddenFiles names a few of the files in some layers that mounts at the paths would hide, or returns "".
func (s *Store) hiddenFiles(ctx context.Context, layers, paths []string) (string, error) {
	found, err := s.findFiles(ctx, layers, paths, nil)
	var names []string
	for _, file := range found {
		isMountPoint := file.Type == "file" && file.Size == 0 && slices.Contains(paths, file.Path)
		if !isMountPoint && !isLinkAbove(file, paths) {
			names = append(names, fmt.Sprintf("%.200q", file.Path))
		}
	}
	if len(names) > examples {
		names = append(names[:examples], "and more")
	}
	return strings.Join(names, ", "), err
}

// CheckVisible refuses a sandbox without an image, and with these mounts, that would not see all the files of a snapshot.
func (s *Store) CheckVisible(ctx context.Context, base *Record, level runtimes.Level, mounts []runtimes.Mount) error {
	if level.SystemPaths == nil || base.Isolation == level.Name {
		return nil
	}
	paths := level.SystemPaths()
	for _, m := range mounts {
		paths = append(paths, m.Path)
	}
	hidden, err := s.hiddenFiles(ctx, s.Folders(base.ID), paths)
	if err != nil || hidden == "" {
		return stored.Explain("reading the snapshot", err)
	}
	return manifest.BadValue(fmt.Sprintf("with isolation %q and no image, the host's system is mounted over some of the snapshot's files, so the sandbox would not see %s; "+
		"move them first, or use an image or a template with isolation %s", level.Name, hidden, s.levelsSeeingAll()), "template")
}

// levelsSeeingAll names, for an error, the levels whose sandboxes see every file of a snapshot.
func (s *Store) levelsSeeingAll() string {
	return s.config.Load().Levels().Where(func(l runtimes.Level) bool { return !l.Unconfined && l.SystemPaths == nil }).AnyOf()
}
