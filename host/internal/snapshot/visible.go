package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/layer"
)

// At some levels a sandbox sees a snapshot's files only in its own few
// folders. This file keeps the others from going out of sight unannounced.

// strayFiles names a few of the files in some layers that lie outside the own folders, or returns "".
func (s *Store) strayFiles(ctx context.Context, layers []string, workspaceDir string) (string, error) {
	const examples = 3
	own := sandbox.OwnFolders(workspaceDir)
	j := s.newJob(layer.Job{Kind: layer.Find, Limit: int64(examples + len(own)), Source: layer.View{Skip: own}})
	defer j.close()
	j.Source.Layers = j.folders(layers...)
	if j.err != nil {
		return "", j.err
	}
	result, err := j.Run() // this is on the way of every create, and seldom needs a helper's rights
	if errors.Is(err, fs.ErrPermission) {
		result, err = j.run(ctx)
	}
	var names []string
	for _, found := range result.Changes {
		// A symlink in the place of /home is replaced at the start, and holds nothing.
		if found.Type != "symlink" || !slices.ContainsFunc(own, func(folder string) bool { return workspace.Contains(found.Path, folder) }) {
			names = append(names, fmt.Sprintf("%.200q", found.Path))
		}
	}
	if len(names) > examples {
		names = append(names[:examples], "and more")
	}
	return strings.Join(names, ", "), err
}

// CheckVisible refuses a sandbox without a root filesystem that would not see all the files of a snapshot.
func (s *Store) CheckVisible(ctx context.Context, base *Record, level runtimes.Level, workspaceDir string) error {
	if source, _ := s.config.Load().Levels().Find(base.Isolation); !level.OwnFoldersOnly || source.OwnFoldersOnly {
		return nil
	}
	strays, err := s.strayFiles(ctx, s.Folders(base.ID), workspaceDir)
	if err != nil || strays == "" {
		return stored.Explain("reading the snapshot", err)
	}
	return manifest.BadValue(fmt.Sprintf("with isolation %q a sandbox has files of its own only in %s, so it would not see %s; "+
		"move them there first, or use a template with an image or with isolation %s",
		level.Name, strings.Join(sandbox.OwnFolders(workspaceDir), ", "), strays, s.levelsSeeingAll()), "template")
}

// levelsSeeingAll names, for an error, the levels whose sandboxes see every file of a snapshot.
func (s *Store) levelsSeeingAll() string {
	return s.config.Load().Levels().Where(func(l runtimes.Level) bool { return !l.Unconfined && !l.OwnFoldersOnly }).AnyOf()
}
