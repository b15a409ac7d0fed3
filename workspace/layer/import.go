package layer

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxManifest = 64 << 10
	// Holes take time to read, so sparse members may add up to at most holesPerByte times the size limit.
	holesPerByte = 64
)

// badArchive is the error of an archive that is at fault itself. It is an
// [unix.EINVAL], which survives the way from another process.
func badArchive(format string, args ...any) error { return &archiveError{fmt.Sprintf(format, args...)} }

type archiveError struct{ message string }

func (e *archiveError) Error() string { return e.message }
func (*archiveError) Unwrap() error   { return unix.EINVAL }

type importer struct {
	*Job
	Result
	// folders get their modes and times last, or they could not be filled.
	folders []*entry
	// sparseBytes adds up the sizes of the sparse members.
	sparseBytes int64
}

func (j *Job) unpack() (Result, error) {
	im := &importer{Job: j}
	if err := j.Stream.use(im.read); err != nil {
		return Result{}, err
	}
	slices.SortStableFunc(im.folders, func(a, b *entry) int { return len(b.path) - len(a.path) })
	for _, e := range im.folders {
		if err := im.inParent(e.path, func(dir int, _ string) error { return stamp(dir, e) }); err != nil {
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

// faultyReader tells an archive's errors from the disk's.
type faultyReader struct{ io.Reader }

func (r faultyReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = badArchive("the archive is cut short or damaged: %v", err)
	}
	return n, err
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
	if errno, bare := err.(unix.Errno); bare { //nolint:errorlint // the rest have a name already
		if errno != unix.ENOSPC && errno != unix.EDQUOT && errno != unix.EIO {
			return badArchive("the archive's member %.200q cannot be unpacked: %v", member, errno)
		}
		return &fs.PathError{Op: "unpack", Path: member, Err: errno}
	}
	return err
}

func (im *importer) add(h *tar.Header, content io.Reader) error {
	switch name := path.Clean("/" + h.Name); {
	case h.Typeflag == tar.TypeXGlobalHeader, name == "/" && h.Typeflag == tar.TypeDir:
		return nil
	case name == "/"+manifestName && im.Result.Manifest == "":
		manifest, err := io.ReadAll(io.LimitReader(content, maxManifest))
		im.Result.Manifest = string(manifest)
		return err
	}
	size := min(h.Size, 1<<60)
	if isSparse(h) { // its data counts as it is written
		im.sparseBytes, size = im.sparseBytes+size, 0
	}
	if err := im.reserve(max(size, minCost)); err != nil {
		return err
	}
	return im.inParent(h.Name, func(dir int, name string) (err error) {
		e := &entry{name: name, path: h.Name}
		if e.stat.Mtim, err = unix.TimeToTimespec(h.ModTime); err != nil {
			return err
		}
		setMode(&e.stat.Mode, h.Mode&0o1777) // and no set-id bit
		// As with tar, a later member replaces an earlier one.
		_ = unix.Unlinkat(dir, name, 0)
		switch h.Typeflag {
		case tar.TypeDir:
			return im.addFolder(dir, e, h.PAXRecords)
		case tar.TypeReg, tar.TypeGNUSparse:
			return im.addFile(dir, e, h, content)
		case tar.TypeSymlink:
			if err := unix.Symlinkat(h.Linkname, dir, name); err != nil {
				return err
			}
			e.stat.Mode = unix.S_IFLNK
			return stamp(dir, e)
		case tar.TypeLink:
			im.HasLinks = true
			return im.inParent(h.Linkname, func(from int, old string) error { return unix.Linkat(from, old, dir, name, 0) })
		case tar.TypeFifo:
			if err = makeNode(dir, name, unix.S_IFIFO|0o600); err == nil {
				err = stamp(dir, e)
			}
			if errors.Is(err, unix.ENOENT) { // macOS makes none
				return nil
			}
			return err
		case tar.TypeChar:
			if h.Devmajor == 0 && h.Devminor == 0 {
				return makeNode(dir, name, unix.S_IFCHR)
			}
		}
		return badArchive("the archive's member %.200q is a device, or of an unknown type", h.Name)
	})
}

func isSparse(h *tar.Header) bool {
	return h.Typeflag == tar.TypeGNUSparse || h.PAXRecords["GNU.sparse.major"] != "" || h.PAXRecords["GNU.sparse.map"] != ""
}

// reserve counts bytes towards the limit.
func (im *importer) reserve(bytes int64) error {
	if im.Bytes += bytes; im.Limit > 0 && max(im.Bytes, im.sparseBytes/holesPerByte) > im.Limit {
		return fmt.Errorf("the archive holds more than %d bytes: %w", im.Limit, unix.EFBIG)
	}
	return nil
}

func setMode[T uint16 | uint32](field *T, mode int64) { *field = T(mode) }

func (im *importer) addFolder(parent int, e *entry, records map[string]string) error {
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
	if err := xattrsOf(records).write(dir); err != nil {
		return e.fail("unpack", err)
	}
	_ = unix.Fchmod(dir, 0o700) // an ACL has just set the mode; what follows reports a failure
	if records[opaqueRecord] == "y" {
		return MarkOpaque(dir)
	}
	return nil
}

func (im *importer) addFile(dir int, e *entry, h *tar.Header, content io.Reader) error {
	fd, err := unix.Openat(dir, e.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), e.path)
	_ = unix.Fremovexattr(fd, accessACL) // it has one only if inherited from its folder
	if isSparse(h) {
		err = writeSparse(f, content, im.reserve)
	} else {
		_, err = io.Copy(f, content)
	}
	if err == nil {
		err = e.fail("unpack", xattrsOf(h.PAXRecords).write(fd))
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return stamp(dir, e)
}
