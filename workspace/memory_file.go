package workspace

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"
)

// maxFileSize holds even without a limit, so that a wild offset is an error and not a panic.
const maxFileSize = 1 << 36

const accessMode = os.O_RDONLY | os.O_WRONLY | os.O_RDWR

type memoryFile struct {
	*store
	node *node
	name string
	flag int
	// below is the lower file, which has the content for as long as the node has an origin.
	below  File
	offset int64
	unread []fs.DirEntry
	listed bool
	closed bool
}

// OpenFile implements [FS].
func (m *Memory) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	m.mu.Lock()
	f, err := m.open(name, flag, perm)
	var lazy *lazyContent
	if err == nil {
		lazy = f.node.lazy
	}
	m.unlock()
	if lazy != nil {
		if err = f.fill(lazy); err != nil {
			_ = f.Close()
		}
	}
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return f, nil
}

func (m *Memory) open(name string, flag int, perm fs.FileMode) (*memoryFile, error) {
	create := flag&os.O_CREATE != 0
	exclusive := create && flag&os.O_EXCL != 0
	p, err := m.locate(name, followingOf(flag))
	if err != nil {
		return nil, err
	}
	needs := [...]fs.FileMode{mayRead, mayWrite, mayRead | mayWrite, mayRead | mayWrite}[flag&accessMode]
	if flag&os.O_TRUNC != 0 {
		needs |= mayWrite
	}
	n := p.node
	switch {
	case create && p.slash && !p.unnamed():
		err = syscall.EISDIR
	case n == nil && !create:
		err = syscall.ENOENT
	case n == nil:
		n = m.newNode(perm & modeBits)
		err = m.add(p, n)
	case exclusive:
		err = syscall.EEXIST
	case n.mode.IsDir() && (create || needs&mayWrite != 0):
		err = syscall.EISDIR
	case !n.mode.IsDir() && (p.slash || flag&syscall.O_DIRECTORY != 0):
		err = syscall.ENOTDIR
	case n.mode&fs.ModeSymlink != 0:
		err = syscall.ELOOP
	case n.mode&needs != needs:
		err = syscall.EACCES
	case n.mode.IsDir() || n.device != 0:
	case !n.mode.IsRegular():
		err = syscall.ENXIO // a FIFO or device of the lower filesystem would lead out
	case flag&os.O_TRUNC != 0:
		m.own(n)
		n.origin, n.lazy = "", nil
		err = m.resize(n, 0)
	case n.origin != "" && needs&mayWrite != 0:
		err = m.copyUp(n)
	}
	if err != nil {
		return nil, err
	}
	f := &memoryFile{store: m.store, node: n, name: name, flag: flag}
	if n.origin != "" && n.mode.IsRegular() {
		if f.below, err = m.lower.OpenFile(n.origin, os.O_RDONLY, 0); err != nil {
			return nil, cause(err)
		}
		if n.borrowed {
			n.parent.put(n.name, n) // so that this reader sees later writes
		}
	}
	n.opens++
	return f, nil
}

func followingOf(flag int) following {
	create, noFollow := flag&os.O_CREATE != 0, flag&syscall.O_NOFOLLOW != 0
	switch {
	case create && (noFollow || flag&os.O_EXCL != 0):
		return followNever
	case create:
		return followToCreate
	case noFollow:
		return followWithSlash
	}
	return followAlways
}

// resize gives n data of its own, of that length, and notes a write.
func (s *store) resize(n *node, size int64) error {
	old := int64(len(n.data))
	if err := s.room(size - old); err != nil {
		return err
	}
	switch {
	case size > maxFileSize:
		return syscall.EFBIG
	case n.shared || size > int64(cap(n.data)) || size < old && size < int64(cap(n.data))/2:
		spare := int64(0)
		if size > old {
			spare = old
			if s.limits.Bytes >= 0 {
				spare = min(spare, s.limits.Bytes-s.bytes-(size-old))
			}
		}
		data := make([]byte, size, max(size, old+spare))
		copy(data, n.data)
		n.data, n.shared = data, false
	case size < old:
		clear(n.data[size:]) // spare capacity stays zero, for holes
		fallthrough
	default:
		n.data = n.data[:size]
	}
	s.bytes += size - old
	n.modified = stampOf(time.Now())
	n.changed = n.modified
	s.hint(n.parent, n.name, n, true)
	return nil
}

// check fails for a file that is closed, or open only in the wrong mode.
func (f *memoryFile) check(op string, wrongMode int) error {
	switch {
	case f.closed:
		return pathError(op, f.name, fs.ErrClosed)
	case f.flag&accessMode == wrongMode:
		return pathError(op, f.name, syscall.EBADF)
	}
	return nil
}

const anyMode = -1

func (f *memoryFile) Read(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.read(p, f.offset)
	if f.offset += int64(n); n > 0 {
		return n, nil
	}
	return 0, err
}

func (f *memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, pathError("readat", f.name, syscall.EINVAL)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.read(p, offset)
}

func (f *memoryFile) read(p []byte, offset int64) (n int, err error) {
	if len(p) == 0 { // package os does not ask the system then
		return 0, f.check("read", anyMode)
	}
	if err := f.check("read", os.O_WRONLY); err != nil {
		return 0, err
	}
	switch {
	case f.node.mode.IsDir():
		return 0, pathError("read", f.name, syscall.EISDIR)
	case f.node.device != 0:
		return f.node.device.read(p)
	case f.node.origin != "":
		if n, err = f.below.ReadAt(p, offset); err != nil && !errors.Is(err, io.EOF) {
			err = pathError("read", f.name, cause(err))
		}
		return n, err
	}
	return bytes.NewReader(f.node.data).ReadAt(p, offset)
}

func (f *memoryFile) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.unlock()
	if f.flag&os.O_APPEND != 0 && len(p) > 0 && f.flag&accessMode != os.O_RDONLY {
		f.offset = int64(len(f.node.data))
	}
	n, err := f.write(p, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *memoryFile) WriteAt(p []byte, offset int64) (int, error) {
	if offset < 0 || f.flag&os.O_APPEND != 0 {
		return 0, pathError("writeat", f.name, syscall.EINVAL)
	}
	f.mu.Lock()
	defer f.unlock()
	return f.write(p, offset)
}

func (f *memoryFile) write(p []byte, offset int64) (int, error) {
	if err := f.check("write", os.O_RDONLY); err != nil || len(p) == 0 {
		return 0, err
	}
	switch f.node.device {
	case 0:
	case deviceFull:
		return 0, pathError("write", f.name, syscall.ENOSPC)
	default:
		return len(p), nil
	}
	if err := f.resize(f.node, max(min(offset, maxFileSize)+int64(len(p)), int64(len(f.node.data)))); err != nil {
		return 0, pathError("write", f.name, err)
	}
	return copy(f.node.data[offset:], p), nil
}

func (f *memoryFile) Seek(offset int64, whence int) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.check("seek", anyMode); err != nil || f.node.device != 0 {
		return 0, err
	}
	switch whence {
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		offset += f.node.length()
	}
	if offset < 0 || whence < io.SeekStart || whence > io.SeekEnd {
		return 0, pathError("seek", f.name, syscall.EINVAL)
	}
	f.offset, f.listed = offset, f.listed && offset != 0
	return offset, nil
}

func (f *memoryFile) Truncate(size int64) error {
	f.mu.Lock()
	defer f.unlock()
	if err := f.check("truncate", anyMode); err != nil {
		return err
	}
	if size < 0 || f.flag&accessMode == os.O_RDONLY || !f.node.mode.IsRegular() {
		return pathError("truncate", f.name, syscall.EINVAL)
	}
	return pathError("truncate", f.name, f.resize(f.node, size))
}

func (f *memoryFile) Stat() (fs.FileInfo, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.check("stat", anyMode); err != nil {
		return nil, err
	}
	return f.info(f.node, f.name), nil
}

// ReadDir gives the entries in the order of their names.
func (f *memoryFile) ReadDir(n int) ([]fs.DirEntry, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.check("readdir", anyMode)
	switch {
	case err != nil:
		return nil, err
	case !f.node.mode.IsDir():
		return nil, pathError("readdir", f.name, syscall.ENOTDIR)
	case !f.listed:
		if f.unread, err = f.list(f.node); err != nil {
			return nil, pathError("readdir", f.name, err)
		}
		f.listed = true
	}
	return nextEntries(&f.unread, n)
}

// nextEntries takes from unread as [os.File.ReadDir] would.
func nextEntries(unread *[]fs.DirEntry, n int) ([]fs.DirEntry, error) {
	if n > 0 && len(*unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(*unread) {
		n = len(*unread)
	}
	entries := slices.Clip((*unread)[:n])
	*unread = (*unread)[n:]
	return entries, nil
}

func (f *memoryFile) Chmod(mode fs.FileMode) error {
	f.mu.Lock()
	defer f.unlock()
	err := f.check("chmod", anyMode)
	if err == nil {
		f.amended(f.node)
		f.node.mode = f.node.mode&^modeBits | mode&modeBits
	}
	return err
}

func (f *memoryFile) Chown(uid, gid int) error {
	if uid != -1 && uid != UserID || gid != -1 && gid != UserID {
		return pathError("chown", f.name, syscall.EPERM)
	}
	return nil
}

func (f *memoryFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.check("close", anyMode); err != nil {
		return err
	}
	n := f.node
	f.closed = true
	n.opens--
	f.release(n)
	if f.below == nil {
		return nil
	}
	if n.borrowed && n.opens == 0 {
		delete(n.parent.children, n.name)
	}
	return f.below.Close()
}
