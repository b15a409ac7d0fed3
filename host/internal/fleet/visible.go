package fleet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/layer"
)

// A sandbox on the host's system sees a snapshot's files only in its own few
// folders. This file keeps the others from going out of sight unannounced.

// ownFolders lists where a sandbox has its files, if its level shows it no others.
func ownFolders(workspace string) []string { return []string{workspace, home, "/tmp", "/var/tmp"} }

// strayFiles names a few of the files in some layers that lie outside the own folders, or returns "".
func (f *Fleet) strayFiles(ctx context.Context, layers []string, workspaceDir string) (string, error) {
	const examples = 3
	own := ownFolders(workspaceDir)
	w := &work{Fleet: f, Job: layer.Job{Kind: layer.Find, Limit: int64(examples + len(own)), Source: layer.View{Skip: own}}}
	defer w.close()
	for _, name := range layers {
		w.Source.Layers = append(w.Source.Layers, w.folder(name))
	}
	if w.err != nil {
		return "", w.err
	}
	result, err := w.Run() // this is on the way of every create, and seldom needs a helper's rights
	if errors.Is(err, fs.ErrPermission) {
		result, err = w.run(ctx)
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

// checkVisible refuses a sandbox that would not see all the files of the snapshot that it is made from.
func (f *Fleet) checkVisible(planned *record, base *snapshot) error {
	cfg := f.settings.Load()
	if base == nil || planned.Rooted || !cfg.levelOf(planned).OwnFoldersOnly {
		return nil
	} else if source, _ := cfg.Levels().Find(base.Isolation); source.OwnFoldersOnly {
		return nil
	}
	var layers []string
	for _, s := range f.chain(base.ID) {
		layers = append(layers, f.store.snapshotFiles(s.ID))
	}
	strays, err := f.strayFiles(f.closing, layers, planned.Workspace)
	if err != nil || strays == "" {
		return storageError("reading the snapshot", err)
	}
	return invalid("template", fmt.Errorf(`with isolation %q a sandbox has files of its own only in %s, so it would not see %s; `+
		`move them there first, or use a template with a rootfs or with isolation %s`, planned.Isolation, strings.Join(ownFolders(planned.Workspace), ", "), strays, cfg.seeingAllFiles()))
}

// placePlainArchive looks at an unpacked tar that has no manifest. One whose paths are
// a sandbox's stays as it is, a project's files become the workspace, and the rest is refused.
func (f *Fleet) placePlainArchive(ctx context.Context, id string) error {
	cfg := f.settings.Load()
	keepPaths := `to keep its paths for a template with a rootfs or with isolation ` + cfg.seeingAllFiles() + `, add the member .sandhost-snapshot.json with the text {"format": 1}`
	files := f.store.snapshotFiles(id)
	root, err := os.OpenRoot(files)
	if err != nil {
		return err
	}
	defer root.Close()
	has := func(name string) bool {
		_, err := root.Lstat(strings.TrimPrefix(name, "/"))
		return err == nil
	}
	strays, err := f.strayFiles(ctx, []string{files}, usualWorkspace)
	switch sandboxPaths := has(usualWorkspace) || has(home); {
	case err != nil:
		return err
	case has("oci-layout") && has("blobs"), has("manifest.json") && (has("repositories") || hasImageLayer(root.FS())):
		return badArchive(`the archive is a container image, as "docker save" writes it, and holds layers instead of files; unpack "docker export" of a container into a folder, and make that a template's rootfs`)
	case strays == "" && (sandboxPaths || has("tmp") || has("var/tmp")), sandboxPaths && !cfg.Level().OwnFoldersOnly:
		return nil
	case has("etc") && has("usr"):
		return badArchive("the archive holds a system, with etc/ and usr/; unpack it into a folder and make that a template's rootfs, or, %s", keepPaths)
	case sandboxPaths:
		return badArchive("the archive has a sandbox's paths, such as workspace/, but a sandbox would not see %s; put every member under workspace/, or, %s", strays, keepPaths)
	}
	project := f.store.snapshot(id, "project")
	if err := errors.Join(os.Rename(files, project), f.makeLayer(files)); err != nil {
		return err
	}
	return os.Rename(project, filepath.Join(files, usualWorkspace))
}

// hasImageLayer reports whether an archive has the layers of an image in Docker's or Podman's older layout.
func hasImageLayer(archive fs.FS) bool {
	return slices.ContainsFunc([]string{"*/layer.tar", strings.Repeat("[0-9a-f]", 64) + ".tar*"}, func(pattern string) bool {
		found, _ := fs.Glob(archive, pattern) // the patterns are valid
		return len(found) > 0
	})
}
