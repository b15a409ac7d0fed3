package layer

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const maxManifest = 64 << 10

type importer struct {
	extractor
	// folders get their owners, modes and times last, or they could not be filled.
	folders       []entry
	mayKeepOwners bool
}

func (j *Job) importArchive() (Result, error) {
	own := *j
	own.OneUser = true // until the manifest says otherwise
	im := &importer{extractor: own.newExtractor(), mayKeepOwners: !j.OneUser}
	if err := j.Stream.use(im.read); err != nil {
		return Result{}, err
	}
	slices.SortStableFunc(im.folders, func(a, b entry) int { return len(b.path) - len(a.path) })
	for _, e := range im.folders {
		if err := im.inParent(e.path, func(dir int, _ string) error { return im.finish(dir, e, -1, nil) }); err != nil {
			return Result{}, err
		}
	}
	im.Copied, im.Unflushed = im.Bytes, true
	return im.Result, nil
}

func (im *importer) read(stream *os.File) (err error) {
	buffered := bufio.NewReaderSize(stream, 64<<10)
	var plain io.Reader = buffered
	if magic, _ := buffered.Peek(2); len(magic) == 0 {
		return badArchive("the archive is empty")
	} else if string(magic) == "\x1f\x8b" {
		if plain, err = gzip.NewReader(buffered); err != nil {
			return badArchive("the archive is no valid gzip: %v", err)
		}
	}
	for archive := NewTarReader(plain); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if h == nil {
			return badArchive("the archive is cut short, damaged, or no tar: %v", err)
		}
		if err := im.add(h, faultyReader{archive}); err != nil {
			return err
		}
	}
}

// inParent calls do with the folder that holds a member, which it makes if need be.
func (im *importer) inParent(member string, do func(dir int, name string) error) error {
	names := strings.Split(path.Clean("/" + member)[1:], "/")
	if slices.Contains(strings.Split(member, "/"), "..") {
		return badArchive("the archive's member %.200q leads out of it", member)
	} else if len(names) > maxDepth {
		return badArchive("the archive's member %.200q nests more than %d deep", member, maxDepth)
	}
	dir, err := openDir(int(im.Target), ".")
	for _, name := range names[:len(names)-1] {
		if err != nil {
			break
		}
		parent := dir
		if unix.Mkdirat(parent, name, 0o755) == nil {
			im.Bytes += minCost
		}
		dir, err = openDir(parent, name)
		_ = unix.Close(parent)
	}
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return badArchive("the archive's member %.200q lies below a symlink or a file", member)
	} else if err == nil {
		err = do(dir, names[len(names)-1])
		_ = unix.Close(dir)
	}
	return blameMember(member, err)
}

func (im *importer) add(h *tar.Header, content io.Reader) error {
	switch name := path.Clean("/" + h.Name); {
	case h.Typeflag == tar.TypeXGlobalHeader, name == "/" && h.Typeflag == tar.TypeDir:
		return nil
	case name == "/"+manifestName && im.Result.Manifest == "":
		manifest, err := io.ReadAll(io.LimitReader(content, maxManifest))
		im.Result.Manifest = string(manifest)
		var head struct{ Owners bool }
		if json.Unmarshal(manifest, &head) == nil && head.Owners { // the caller reports a manifest that is damaged
			if im.Bytes > 0 {
				return badArchive("the archive's manifest has \"owners\", and so must be its first member")
			}
			im.OneUser = !im.mayKeepOwners
		}
		return err
	}
	if im.OneUser {
		maps.Copy(h.PAXRecords, xattrsOf(h.PAXRecords).renumberACLs(archivedUser, im.self).records())
	}
	if err := im.reserveMember(h); err != nil {
		return err
	}
	return im.inParent(h.Name, func(dir int, name string) error {
		// As with tar, a later member replaces an earlier one.
		_ = unix.Unlinkat(dir, name, 0)
		switch {
		case h.Typeflag == tar.TypeDir:
			return im.addFolder(dir, name, h)
		case fileKinds[h.Typeflag] != 0:
			return im.extract(dir, name, h, content)
		case h.Typeflag == tar.TypeLink:
			im.HasLinks = true
			return im.inParent(h.Linkname, func(from int, old string) error { return unix.Linkat(from, old, dir, name, 0) })
		case h.Typeflag == tar.TypeChar && h.Devmajor == 0 && h.Devminor == 0:
			return makeWhiteout(dir, name)
		case h.Typeflag == tar.TypeChar, h.Typeflag == tar.TypeBlock:
			im.Device = cmp.Or(im.Device, h.Name)
			return nil
		}
		return badArchive("the archive's member %.200q has the unknown type %q", h.Name, h.Typeflag)
	})
}

func (im *importer) addFolder(parent int, name string, h *tar.Header) error {
	e, err := describe(h, name, unix.S_IFDIR)
	if err != nil {
		return err
	}
	if err := unix.Mkdirat(parent, e.name, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	dir, err := openDir(parent, e.name)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	for _, inherited := range []string{accessACL, defaultACL} {
		_ = unix.Fremovexattr(dir, inherited) // usually there is none
	}
	e.path = path.Clean("/" + e.path)
	im.folders = append(im.folders, e)
	if err := xattrsOf(h.PAXRecords).forOneUser().write(dir); err != nil {
		return e.fail("unpack", err)
	}
	_ = unix.Fchmod(dir, 0o700) // an ACL has just set the mode; what follows reports a failure
	if h.PAXRecords[opaqueRecord] == "y" {
		return MarkOpaque(dir)
	}
	return nil
}
