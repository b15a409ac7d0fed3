package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/workspace/layer"
)

// placePlainArchive looks at an unpacked tar that has no manifest. One whose paths are
// a sandbox's stays as it is, a project's files become the workspace, and the rest is refused.
func (s *Store) placePlainArchive(ctx context.Context, id string) error {
	keepPaths := `to keep its paths for a sandbox with an image or with isolation ` + s.levelsSeeingAll() + `, add the member .sandhost-snapshot.json with the text {"format": 1}`
	files := s.files(id)
	root, err := os.OpenRoot(files)
	if err != nil {
		return err
	}
	defer root.Close()
	has := func(name string) bool {
		_, err := root.Lstat(strings.TrimPrefix(name, "/"))
		return err == nil
	}
	own := sandbox.OwnFolders(sandbox.UsualWorkspace)
	others, err := s.findFiles(ctx, []string{files}, nil, own)
	onlyOwn := !slices.ContainsFunc(others, func(file layer.Change) bool { return !isLinkAbove(file, own) })
	var hidden string
	if system := s.config.Load().Level().SystemPaths; system != nil && err == nil {
		hidden, err = s.hiddenFiles(ctx, []string{files}, system())
	}
	switch sandboxPaths := has(sandbox.UsualWorkspace) || has(sandbox.Home); {
	case err != nil:
		return err
	case has("oci-layout") && has("blobs"), has("manifest.json") && (has("repositories") || hasImageLayer(root.FS())):
		return badArchive(`the archive is a container image, as "docker save" writes it, and holds layers instead of files; use "sandhost image import" (POST /v1/images/import)`)
	case has("etc") && has("usr") && (has("bin") || !sandboxPaths):
		return badArchive("the archive holds a system, with etc/ and usr/; use \"sandhost image import\" (POST /v1/images/import), or, %s", keepPaths)
	case onlyOwn && (has("tmp") || has("var/tmp")), sandboxPaths && hidden == "":
		return nil
	case sandboxPaths:
		return badArchive("the archive has a sandbox's paths, such as workspace/, but a sandbox would not see %s under the host's system; move those, or, %s", hidden, keepPaths)
	}
	project := s.path(id, "project")
	if err := errors.Join(os.Rename(files, project), stored.MakeLayer(s.opts.Layers, files)); err != nil {
		return err
	}
	return os.Rename(project, filepath.Join(files, sandbox.UsualWorkspace))
}

// hasImageLayer reports whether an archive has the layers of an image in Docker's or Podman's older layout.
func hasImageLayer(archive fs.FS) bool {
	return slices.ContainsFunc([]string{"*/layer.tar", strings.Repeat("[0-9a-f]", 64) + ".tar*"}, func(pattern string) bool {
		found, _ := fs.Glob(archive, pattern) // the patterns are valid
		return len(found) > 0
	})
}
