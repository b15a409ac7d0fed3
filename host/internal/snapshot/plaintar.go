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
)

// placePlainArchive looks at an unpacked tar that has no manifest. One whose paths are
// a sandbox's stays as it is, a project's files become the workspace, and the rest is refused.
func (s *Store) placePlainArchive(ctx context.Context, id string) error {
	keepPaths := `to keep its paths for a template with an image or with isolation ` + s.levelsSeeingAll() + `, add the member .sandhost-snapshot.json with the text {"format": 1}`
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
	strays, err := s.strayFiles(ctx, []string{files}, sandbox.UsualWorkspace)
	switch sandboxPaths := has(sandbox.UsualWorkspace) || has(sandbox.Home); {
	case err != nil:
		return err
	case has("oci-layout") && has("blobs"), has("manifest.json") && (has("repositories") || hasImageLayer(root.FS())):
		return badArchive(`the archive is a container image, as "docker save" writes it, and holds layers instead of files; send it to POST /v1/images/import`)
	case has("etc") && has("usr") && (has("bin") || !sandboxPaths):
		return badArchive("the archive holds a system, with etc/ and usr/; send it to POST /v1/images/import, or, %s", keepPaths)
	case strays == "" && (sandboxPaths || has("tmp") || has("var/tmp")), sandboxPaths && !s.config.Load().Level().OwnFoldersOnly:
		return nil
	case sandboxPaths:
		return badArchive("the archive has a sandbox's paths, such as workspace/, but a sandbox would not see %s; put every member under workspace/, or, %s", strays, keepPaths)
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
