package image

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/host/internal/stored"
)

// namedImage is an image of an archive, with the names that it is to get.
type namedImage struct {
	*Image
	names []string
}

// Import stores the images of an archive, compressed or not: one of "docker save", an
// OCI layout, or a flat tar of a system. A name takes the place of those in the archive.
func (s *Store) Import(ctx context.Context, stream io.Reader, name string, report func(Progress)) (_ []Info, err error) {
	defer func() { err = stored.Explain("importing the image", err) }()
	if err := cmp.Or(s.Check(), CheckName(name)); err != nil {
		return nil, err
	}
	ctx, end, err := s.begin(ReportingWaits(ctx, report))
	if err != nil {
		return nil, err
	}
	defer end()
	plain, err := Decompress(&progressReader{Reader: contextReader{ctx, stream}, progress: Progress{Status: "receiving"}, report: report})
	if err != nil {
		return nil, unreadable(err)
	}
	defer plain.Close()
	images, err := s.importTar(ctx, &wholeTar{Reader: plain}, name, report)
	for _, img := range images {
		defer s.Release(img.ID)
	}
	if err != nil {
		return nil, err
	}
	return s.nameAll(images)
}

// importTar returns images that the caller releases, even with an error.
func (s *Store) importTar(ctx context.Context, tar io.Reader, name string, report func(Progress)) (images []namedImage, err error) {
	a, err := s.readArchive(ctx, tar)
	if err != nil {
		return nil, err
	}
	defer a.close()
	if a.flat {
		img, err := s.WithTar(ctx, nil, v1.Config{}, io.MultiReader(a.written(), tar))
		if err != nil {
			return nil, err
		}
		return []namedImage{{img, []string{name}}}, checkTop(s.Folders(img)[0])
	}
	entries, err := a.images(ctx)
	if err == nil && name != "" {
		entries, err = only(entries, name)
	}
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		p, err := entry.plan()
		if err != nil {
			return images, err
		}
		img, err := s.store(ctx, p, "unpacking", report)
		if err != nil {
			return images, err
		}
		images = append(images, namedImage{img, entry.names})
	}
	return images, nil
}

// checkTop refuses the files of a flat tar that was made of a system's folder, and not of its content.
func checkTop(files string) error {
	entries, _ := os.ReadDir(files) // what cannot be read is not refused
	if len(entries) != 1 || !entries[0].IsDir() || slices.Contains(systemFolders, entries[0].Name()) {
		return nil
	}
	top := entries[0].Name()
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(files, top, name))
		return err == nil
	}
	if has("etc") && (has("bin") || has("usr")) {
		return badImage("the archive's system lies in the folder %.200q; pack that folder's content, as in: tar -C %.200[1]q -cf system.tar .", top)
	}
	return nil
}

// only returns the one image that is to get a name: the archive's only one, or the one that has that name there.
func only(entries []archived, name string) ([]archived, error) {
	wanted, _ := parseReference(name) // it has been checked
	for _, entry := range entries {
		named := slices.ContainsFunc(entry.names, func(other string) bool {
			ref, err := parseReference(other)
			return err == nil && ref.text == wanted.text
		})
		if named || len(entries) == 1 {
			return []archived{{[]string{name}, entry.plan}}, nil
		}
	}
	return nil, badImage("the archive holds %d images, and none is called %q; give one of their names, or no name to import them all", len(entries), name)
}

// nameAll lists images under their names.
func (s *Store) nameAll(images []namedImage) (infos []Info, err error) {
	var all []string
	for i, img := range images {
		if len(img.names) == 0 {
			images[i].names = []string{""}
		}
		for _, name := range images[i].names {
			if err := CheckName(name); err != nil {
				return nil, badImage("in the archive, %v; give the image another name", err)
			}
			all = append(all, storedName(img.Image, name))
		}
	}
	if err := s.checkCount(all...); err != nil {
		return nil, err
	}
	for _, img := range images {
		var info Info
		for _, name := range slices.Backward(img.names) {
			if info, err = s.Name(img.Image, name); err != nil {
				return nil, err
			}
		}
		infos = append(infos, info)
	}
	return infos, nil
}
