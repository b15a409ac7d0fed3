package fleet

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
)

// What the default sandbox wrote over one image would damage another. So for each value that
// sandbox.image has had, it has a folder with a store, and with a record of the image below that.
const (
	imageFolderPrefix = "image-"
	imageFile         = "image.json"
)

type imageRecord struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Image  string `json:"image"`
	Name   string `json:"image_name"`
}

// retainDefaultImages keeps the image of each such folder, and returns their ids by their names.
func (f *Fleet) retainDefaultImages() (map[string]string, error) {
	ids := map[string]string{}
	entries, _ := os.ReadDir(f.paths.sandbox(sandbox.DefaultID)) // there may be no folder yet
	for _, entry := range entries {
		var r imageRecord
		if !entry.IsDir() {
			continue
		}
		err := stored.Read(f.paths.sandbox(sandbox.DefaultID, entry.Name(), imageFile), sandbox.DefaultID, &r)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err == nil {
			err = f.Images("").Retain(r.Image)
		}
		if err != nil {
			return nil, err
		}
		ids[r.Name] = r.Image
	}
	return ids, nil
}

// giveDefaultImage gives the default sandbox the image of sandbox.image: the one
// that it had under that name before, or else the stored one, or else it pulls that.
func (f *Fleet) giveDefaultImage(cfg *config.Config, r *record) error {
	before, err := f.retainDefaultImages()
	if err != nil || cfg.Sandbox.Image == "" {
		return err
	}
	r.Rooted, r.ImageName, r.Image = true, cfg.Sandbox.Image, before[cfg.Sandbox.Image]
	r.storeFolder = imageFolderPrefix + hashToken(r.ImageName)[:16]
	r.project += "-" + r.storeFolder
	folder := f.paths.sandbox(r.ID, r.storeFolder)

	if r.Image == "" {
		img, err := f.Images("").Use(f.closing, r.ImageName, nil)
		if err != nil {
			return cfg.Errorf([]string{"sandbox", "image"}, "%w; to import or build it, start the server once without this key", err)
		}
		r.Image = img.ID
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
		if err := stored.Write(filepath.Join(folder, imageFile), imageRecord{stored.OwnersFormat, r.ID, r.Image, r.ImageName}); err != nil {
			return err
		}
	} else if now, err := f.Images("").Describe(r.ImageName); err == nil && now.ID != r.Image {
		f.opts.Log.Warn("the default sandbox keeps the image that its files lie on, although that name now means another; "+
			"to start afresh on the new one, stop the server and delete this folder", "image", r.ImageName, "folder", folder)
	}
	if !r.ownsHostFolder {
		return nil
	}
	return f.followWorkdir(r)
}
