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

const maxManifest = 64 << 10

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
	for archive := tar.NewReader(plain); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// The checksum comes after the padding, of which no tar writes this much.
			if _, err = io.CopyN(io.Discard, plain, 64<<20); errors.Is(err, io.EOF) {
				return nil
			}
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
	case name == "/"+manifestName:
		manifest, err := io.ReadAll(io.LimitReader(content, maxManifest))
		im.Result.Manifest = string(manifest)
		return err
	}
	if im.Bytes += max(min(h.Size, 1<<60), minCost); im.Limit > 0 && im.Bytes > im.Limit {
		return fmt.Errorf("the archive holds more than %d bytes: %w", im.Limit, unix.EFBIG)
	}
	return im.inParent(h.Name, func(dir int, name string) error {
		e := &entry{name: name, path: h.Name}
		e.stat.Mtim = unix.NsecToTimespec(h.ModTime.UnixNano())
		setMode(&e.stat.Mode, h.Mode&0o1777) // and no set-id bit
		// As with tar, a later member replaces an earlier one.
		_ = unix.Unlinkat(dir, name, 0)
		switch h.Typeflag {
		case tar.TypeDir:
			return im.addFolder(dir, e, h.PAXRecords[opaqueRecord] == "y")
		case tar.TypeReg, tar.TypeGNUSparse:
			return addFile(dir, e, content)
		case tar.TypeSymlink:
			return unix.Symlinkat(h.Linkname, dir, name)
		case tar.TypeLink:
			return im.inParent(h.Linkname, func(from int, old string) error { return unix.Linkat(from, old, dir, name, 0) })
		case tar.TypeFifo:
			return makeNode(dir, name, unix.S_IFIFO|e.perm())
		case tar.TypeChar:
			if h.Devmajor == 0 && h.Devminor == 0 {
				return makeNode(dir, name, unix.S_IFCHR)
			}
		}
		return badArchive("the archive's member %.200q is a device, or of an unknown type", h.Name)
	})
}

func setMode[T uint16 | uint32](field *T, mode int64) { *field = T(mode) }

func (im *importer) addFolder(parent int, e *entry, opaque bool) error {
	if err := unix.Mkdirat(parent, e.name, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	dir, err := openDir(parent, e.name)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	e.path = path.Clean("/" + e.path)
	if im.folders = append(im.folders, e); opaque {
		return MarkOpaque(dir)
	}
	return nil
}

func addFile(dir int, e *entry, content io.Reader) error {
	fd, err := unix.Openat(dir, e.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), e.path)
	_, err = io.Copy(f, content)
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return stamp(dir, e)
}
