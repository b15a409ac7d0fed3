package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Holes take time to read, so sparse members may add up to at most holesPerByte times the size limit.
const holesPerByte = 64

// badArchive is the error of an archive that is at fault itself. It is an
// [unix.EINVAL], which survives the way from another process.
func badArchive(format string, args ...any) error { return &archiveError{fmt.Sprintf(format, args...)} }

type archiveError struct{ message string }

func (e *archiveError) Error() string { return e.message }
func (*archiveError) Unwrap() error   { return unix.EINVAL }

// blameMember names the member in a bare error of the system, which is the archive's fault unless the disk is full or failing.
func blameMember(member string, err error) error {
	errno, bare := err.(unix.Errno) //nolint:errorlint // the rest have a name already
	if !bare {
		return err
	} else if errno != unix.ENOSPC && errno != unix.EDQUOT && errno != unix.EIO {
		return badArchive("the archive's member %.200q cannot be unpacked: %v", member, errno)
	}
	return &fs.PathError{Op: "unpack", Path: member, Err: errno}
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

// extractor makes files of a tar's members, within the job's limit.
type extractor struct {
	writer
	// sparseBytes adds up the sizes of the sparse members.
	sparseBytes int64
	buffer      []byte
}

func (j *Job) newExtractor() extractor {
	return extractor{writer: j.newWriter(), buffer: make([]byte, 128<<10)}
}

func isSparse(h *tar.Header) bool {
	return h.Typeflag == tar.TypeGNUSparse || h.PAXRecords["GNU.sparse.major"] != "" || h.PAXRecords["GNU.sparse.map"] != ""
}

// reserve counts bytes towards the limit.
func (x *extractor) reserve(bytes int64) error {
	if x.Bytes += bytes; x.Limit > 0 && max(x.Bytes, x.sparseBytes/holesPerByte) > x.Limit {
		return x.errLimit()
	}
	return nil
}

func (x *extractor) errLimit() error {
	return fmt.Errorf("the archive holds more than %d bytes, where each file or folder counts for at least %d: %w", x.Limit, minCost, unix.EFBIG)
}

// reserveMember counts a member towards the limit, whether or not it is then written.
func (x *extractor) reserveMember(h *tar.Header) error {
	size := min(max(h.Size, 0), 1<<60)
	if isSparse(h) { // its data counts as it is written
		x.sparseBytes, size = x.sparseBytes+size, 0
	}
	blocks := (size + xattrsOf(h.PAXRecords).size() + minCost - 1) / minCost
	return x.reserve(max(blocks, 1) * minCost)
}

// describe returns the entry that a member of some kind is to become, under a name.
func describe(h *tar.Header, name string, kind uint32) (e entry, err error) {
	e = entry{name: name, path: h.Name}
	setMode(&e.stat.Mode, int64(kind)|h.Mode&0o7777)
	e.stat.Uid, e.stat.Gid = uint32(h.Uid), uint32(h.Gid)
	if h.Uid < 0 || h.Uid > maxID {
		e.stat.Uid = nobodyID
		e.dropSetID(unix.S_ISUID)
	}
	if h.Gid < 0 || h.Gid > maxID {
		e.stat.Gid = nobodyID
		e.dropSetID(unix.S_ISGID)
	}
	e.stat.Mtim, err = unix.TimeToTimespec(h.ModTime)
	return e, err
}

// fileKinds has the members that [extractor.extract] makes.
var fileKinds = map[byte]uint32{
	tar.TypeReg: unix.S_IFREG, tar.TypeCont: unix.S_IFREG, tar.TypeGNUSparse: unix.S_IFREG,
	tar.TypeSymlink: unix.S_IFLNK, tar.TypeFifo: unix.S_IFIFO,
}

// extract makes a file, symlink or FIFO under a name that is free.
func (x *extractor) extract(dir int, name string, h *tar.Header, content io.Reader) error {
	e, err := describe(h, name, fileKinds[h.Typeflag])
	if err != nil {
		return err
	}
	switch e.kind() {
	case unix.S_IFREG:
		return x.extractFile(dir, e, h, content)
	case unix.S_IFLNK:
		err = unix.Symlinkat(h.Linkname, dir, name)
	default:
		err = makeNode(dir, name, unix.S_IFIFO|0o600)
	}
	if err != nil {
		return err
	}
	if err := x.finish(dir, e, -1, nil); !errors.Is(err, unix.ENOENT) { // macOS makes no FIFO
		return err
	}
	return nil
}

func (x *extractor) extractFile(dir int, e entry, h *tar.Header, content io.Reader) error {
	fd, err := unix.Openat(dir, e.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), e.path)
	_ = unix.Fremovexattr(fd, accessACL) // it has one only if inherited from its folder
	if isSparse(h) {
		err = writeSparse(f, content, x.reserve)
	} else {
		_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, x.buffer)
	}
	if err == nil {
		err = e.fail("unpack", x.finish(dir, e, fd, xattrsOf(h.PAXRecords)))
	}
	return errors.Join(err, f.Close())
}
