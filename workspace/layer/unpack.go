package layer

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// An OCI layer deletes the file x of the layers below with a member .wh.x, and
// all that they have in a folder with a member .wh..wh..opq in that folder.
const (
	whiteoutPrefix = ".wh."
	opaqueMember   = ".wh..wh..opq"
)

// maxMemberName bounds a member's path, in bytes.
const maxMemberName = 16 << 10

// unpacker makes an overlay's layer of an OCI layer. It resolves every path itself, one
// name at a time and within the layers, so that no member can lead out of the target.
type unpacker struct {
	extractor
	// opened is the folders on the way to the latest member, the top one first.
	opened []openFolder
	// remembered is about how much memory the folders' plans take.
	remembered int64
}

func (j *Job) unpack() (Result, error) {
	u := &unpacker{extractor: j.newExtractor()}
	u.written = fewFiles // the caller flushes
	defer u.leaveTo(-1)
	if err := u.openTop(); err != nil {
		return Result{}, err
	}
	if err := j.Stream.use(u.read); err != nil {
		return Result{}, err
	}
	if err := u.finishTop(); err != nil {
		return Result{}, err
	}
	u.Copied, u.Unflushed = u.Bytes, true
	return u.Result, nil
}

func (u *unpacker) read(stream *os.File) error {
	// Headers that describe no member count for nothing else, and could go on for ever.
	bounded := &io.LimitedReader{R: bufio.NewReaderSize(stream, 128<<10), N: math.MaxInt64}
	if u.Limit > 0 {
		bounded.N = 2*min(u.Limit, 1<<60) + maxPadding
	}
	archive := NewTarReader(bounded)
	next := archive.Next
	if u.Digested {
		next = archive.Reader.Next
	}
	for {
		h, err := next()
		switch {
		case errors.Is(err, io.EOF):
			_, err = io.Copy(io.Discard, bounded) // the digest covers the padding too
		case h == nil:
			err = badArchive("the archive is cut short, damaged, or no tar: %v", err)
		default:
			err = blameMember(h.Name, u.add(h, faultyReader{archive}))
		}
		if bounded.N == 0 {
			return u.errLimit()
		} else if err != nil || h == nil {
			return err
		}
	}
}

// splitMember returns the folders on the way to a member, and its name, which is "" for the top.
func splitMember(member string) (parents []string, name string, _ error) {
	if len(member) > maxMemberName {
		return nil, "", badArchive("the archive's member %.200q has a name of more than %d bytes", member, maxMemberName)
	} else if clean := path.Clean(strings.TrimLeft(member, "/")); clean == ".." || strings.HasPrefix(clean, "../") {
		return nil, "", badArchive("the archive's member %.200q leads out of it", member)
	}
	names := strings.Split(path.Clean("/" + member)[1:], "/")
	return names[:len(names)-1], names[len(names)-1], nil
}

func isWhiteout(name string) bool { return strings.HasPrefix(name, whiteoutPrefix) }

func (u *unpacker) add(h *tar.Header, content io.Reader) error {
	if err := u.reserveMember(h); err != nil || h.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	parents, name, err := splitMember(h.Name)
	switch {
	case err != nil:
		return err
	case name == "" && h.Typeflag == tar.TypeDir, slices.ContainsFunc(parents, isWhiteout):
		return nil
	case name == "":
		return badArchive("the archive's member %.200q is its top, but no folder", h.Name)
	case isWhiteout(name):
		return u.addWhiteout(h.Name, parents, name)
	case h.Typeflag == tar.TypeLink:
		return u.addLink(h, parents, name)
	}
	in, err := u.reach(parents, true)
	if err != nil {
		return err
	} else if h.Typeflag == tar.TypeDir {
		return u.addFolder(in, name, h)
	} else if err := u.remove(in, name); err != nil {
		return err
	}
	switch {
	case fileKinds[h.Typeflag] != 0:
		return u.extract(in.fd, name, h, content)
	case h.Typeflag == tar.TypeChar, h.Typeflag == tar.TypeBlock:
		return u.hide(in, name, byDevice)
	}
	return badArchive("the archive's member %.200q has the unknown type %q", h.Name, h.Typeflag)
}

func (u *unpacker) addWhiteout(member string, parents []string, name string) error {
	deleted := strings.TrimPrefix(name, whiteoutPrefix)
	if deleted == "" || deleted == "." || deleted == ".." {
		return badArchive("the archive's member %.200q deletes no file", member)
	}
	// Some builders list what was in a folder that a file or symlink has replaced.
	in, err := u.reach(parents, false)
	switch {
	case errors.Is(err, unix.ENOTDIR):
		return nil
	case err != nil:
		return err
	case name == opaqueMember:
		in.plan.opaque = true
		return nil
	}
	return u.hide(in, deleted, byWhiteout)
}

func (u *unpacker) addFolder(in openFolder, name string, h *tar.Header) error {
	e, err := describe(h, name, unix.S_IFDIR)
	if err != nil {
		return err
	}
	if in.plan.folders[name] == nil {
		// A file of this layer has hidden what lay below, and so does the folder that replaces it.
		if err = unix.Unlinkat(in.fd, name, 0); err == nil {
			err = u.hide(in, name, byWhiteout)
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return u.makeFolder(in, e, xattrsOf(h.PAXRecords))
}

// remove frees a name for a later member, which replaces an earlier one as with tar.
func (u *unpacker) remove(in openFolder, name string) error {
	if in.plan.folders[name] == nil {
		if err := unix.Unlinkat(in.fd, name, 0); !errors.Is(err, unix.ENOENT) {
			return err
		}
		return nil
	}
	u.leaveTo(in.below.depth)
	delete(in.plan.folders, name)
	dir, err := openDir(in.fd, name)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if err := empty(dir); err != nil {
		return err
	}
	return unix.Unlinkat(in.fd, name, unix.AT_REMOVEDIR)
}

func (u *unpacker) addLink(h *tar.Header, parents []string, name string) error {
	oldParents, oldName, err := splitMember(h.Linkname)
	if err != nil {
		return err
	}
	old, err := u.reach(oldParents, true)
	if err != nil {
		return err
	}
	err = u.copyUp(old, oldName)
	isDevice := errors.Is(err, unix.ENOENT) && old.plan.hidden[oldName] == byDevice
	if errors.Is(err, unix.ENOENT) && !isDevice {
		return badArchive("the archive's member %.200q is a hard link to %.200q, which is no file of the image", h.Name, h.Linkname)
	} else if err != nil && !isDevice {
		return err
	}
	from, err := openDir(old.fd, ".") // the next reach closes the other
	if err != nil {
		return err
	}
	defer unix.Close(from)
	in, err := u.reach(parents, true)
	if err != nil || in.plan == old.plan && name == oldName {
		return err
	} else if err := u.remove(in, name); err != nil {
		return err
	} else if isDevice {
		return u.hide(in, name, byDevice)
	}
	u.HasLinks = true
	return unix.Linkat(from, oldName, in.fd, name, 0)
}

// copyUp copies a file of the layers below into this one, unless this one has the name.
func (u *unpacker) copyUp(in openFolder, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(in.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); !errors.Is(err, unix.ENOENT) {
		return err
	}
	e, err := u.lookBelow(in, name)
	if err != nil {
		return err
	} else if e == nil || e.isDir() {
		return unix.ENOENT
	} else if err := u.reserve(e.cost()); err != nil {
		return err
	} else if e.kind() != unix.S_IFREG {
		return u.special(e, in.fd)
	}
	from, err := e.openFile()
	if err != nil {
		return err
	}
	defer from.Close()
	return u.copyFile(e, from, in.fd)
}
