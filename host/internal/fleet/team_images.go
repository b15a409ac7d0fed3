package fleet

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// teamsDir has a folder for each team that has stored an image.
const teamsDir = "teams"

func (f *Fleet) imageOptions(team string) image.Options {
	opts := image.Options{Log: f.opts.Log, Dir: filepath.Join(f.opts.Dir, "images"), Layers: f.layers(), Proxy: f.proxy, Replica: f.opts.Replica, Closing: f.closing}
	if team != "" {
		opts.Team, opts.Dir = team, filepath.Join(f.opts.Dir, teamsDir, team, "images")
		opts.OtherBytes = func() int64 { return f.fileBytes(f.team(team), watchInterval) }
	}
	return opts
}

// loadImages reads the images of the operator and of each team that has a folder.
func (f *Fleet) loadImages() error {
	folders, err := os.ReadDir(filepath.Join(f.opts.Dir, teamsDir))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	err = errors.Join(err, f.Images("").Load())
	for _, folder := range folders {
		if folder.IsDir() {
			err = errors.Join(err, f.Images(folder.Name()).Load())
		}
	}
	return err
}

// Images returns a team's images, or with "" the operator's.
func (f *Fleet) Images(team string) *image.Store { return f.team(team).images }

// ListImages describes the images that a caller sees, oldest first.
func (f *Fleet) ListImages(caller principal.Principal) []image.Info {
	infos := []image.Info{}
	for _, t := range f.allTeams() {
		if caller.Sees(t.name) {
			infos = append(infos, t.images.List()...)
		}
	}
	slices.SortStableFunc(infos, func(a, b image.Info) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return infos
}

// heldImages implements snapshot.Images.
type heldImages struct{ fleet *Fleet }

func (h heldImages) Retain(team, id string) error { return h.fleet.Images(team).Retain(id) }
func (h heldImages) Release(team, id string)      { h.fleet.Images(team).Release(id) }
