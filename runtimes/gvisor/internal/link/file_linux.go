package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
	"github.com/sandhost/sandhost/workspace"
)

// maxListing bounds the memory of what one ReadDir returns. Each entry takes entryCost beside its name.
const maxListing, entryCost = 64 << 20, 176

var _ interface {
	workspace.Remote
	workspace.Pauser
} = (*File)(nil)

// File is a file that the init holds open. It implements [workspace.File].
type File struct {
	files    files
	id       uint64
	name     string
	readOnly bool
	// readsAhead says that the position is kept here, and that a run of reads fetches ever larger blocks.
	readsAhead bool

	mu       sync.Mutex
	position int64
	// A run of reads has consumed run bytes, and has reached the offset next. ahead is what it has fetched from there on.
	run, next int64
	ahead     []byte
}

// fetch reads up to one block.
func (f *File) fetch(offset int64, size int) ([]byte, error) {
	data, err := fileCall(f.files, wire.Read, f.id, wire.ReadArgs{Offset: offset, Size: size})
	if len(data) > size {
		return nil, f.files.client.failProtocol(fmt.Errorf("%w: it has read more than it was asked to", wire.ErrProtocol))
	} else if err == nil && len(data) == 0 {
		return nil, io.EOF
	}
	return data, pathError("read", f.name, err)
}

// readAtLocked reads at least one byte, or fails. f.mu must be held.
func (f *File) readAtLocked(p []byte, offset int64) (n int, err error) {
	if offset != f.next || !f.readsAhead {
		f.run, f.ahead = 0, nil
	}
	if len(f.ahead) == 0 {
		if f.ahead, err = f.fetch(offset, int(min(max(int64(len(p)), 2*f.run), wire.MaxBlock))); err != nil {
			return 0, err
		}
	}
	n = copy(p, f.ahead)
	f.run, f.next, f.ahead = f.run+int64(n), offset+int64(n), f.ahead[n:]
	return n, nil
}

// Read implements [io.Reader].
func (f *File) Read(p []byte) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case len(p) == 0:
		return 0, nil
	case f.readsAhead:
		n, err = f.readAtLocked(p, f.position)
		f.position += int64(n)
		return n, err
	}
	data, err := f.fetch(wire.AtPosition, min(len(p), wire.MaxBlock))
	return copy(p, data), err
}

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, pathError("readat", f.name, syscall.EINVAL)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for got := 0; n < len(p) && err == nil; n += got {
		got, err = f.readAtLocked(p[n:], offset+int64(n))
	}
	return n, err
}

// Seek implements [io.Seeker].
func (f *File) Seek(offset int64, whence int) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.readsAhead && whence == io.SeekCurrent {
		offset, whence = f.position+offset, io.SeekStart
	}
	position, err := fileCall(f.files, wire.Seek, f.id, wire.SeekArgs{Offset: offset, Whence: whence})
	if err != nil {
		return 0, pathError("seek", f.name, err)
	}
	f.position, f.run, f.ahead = max(position, 0), 0, nil
	return f.position, nil
}

// Write implements [io.Writer]. A write of more than a block is several writes inside the sandbox.
func (f *File) Write(p []byte) (int, error) { return f.write(p, wire.AtPosition) }

// WriteAt implements [io.WriterAt].
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, pathError("writeat", f.name, syscall.EINVAL)
	}
	return f.write(p, offset)
}

func (f *File) write(p []byte, offset int64) (n int, err error) {
	for first := true; err == nil && (first || n < len(p)); first = false {
		args := wire.WriteArgs{Offset: offset, Data: p[n:min(n+wire.MaxBlock, len(p))]}
		if offset != wire.AtPosition {
			args.Offset += int64(n)
		}
		var written wire.Written
		written, err = fileCall(f.files, wire.Write, f.id, args)
		n += min(max(written.Count, 0), len(args.Data))
		if written.Failure != nil {
			err = written.Failure
		} else if err == nil && written.Count != len(args.Data) {
			err = io.ErrShortWrite
		}
	}
	return n, pathError("write", f.name, err)
}

// ReadDir implements [workspace.File]. Each entry is described at once.
func (f *File) ReadDir(n int) (entries []fs.DirEntry, err error) {
	for size := 0; n <= 0 || len(entries) < n; {
		wanted := wire.MaxEntries
		if n > 0 {
			wanted = min(wanted, n-len(entries))
		}
		batch, err := fileCall(f.files, wire.ReadDir, f.id, wanted)
		switch {
		case err != nil:
			return entries, pathError("readdir", f.name, err)
		case len(batch) == 0 && len(entries) == 0 && n > 0:
			return nil, io.EOF
		case len(batch) == 0:
			return entries, nil
		case size >= maxListing:
			return entries, pathError("readdir", f.name, fmt.Errorf("a folder can be listed up to %d MiB at a time: %w", maxListing>>20, syscall.EOVERFLOW))
		}
		for _, entry := range batch {
			if len(batch) > wanted || !isName(entry.Name) {
				return nil, f.files.client.failProtocol(fmt.Errorf("%w: it has listed %.64q in a folder", wire.ErrProtocol, entry.Name))
			}
			size += len(entry.Name) + entryCost
			entries = append(entries, fs.FileInfoToDirEntry(&fileInfo{entry.Name, entry.Stat}))
		}
	}
	return entries, nil
}

func isName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= unix.NAME_MAX && !strings.ContainsAny(name, "/\x00")
}

// Stat implements [workspace.File].
func (f *File) Stat() (fs.FileInfo, error) {
	stat, err := fileCall(f.files, wire.StatFile, f.id, wire.None{})
	if err != nil {
		return nil, pathError("stat", f.name, err)
	}
	return &fileInfo{path.Base(f.name), stat}, nil
}

// Chmod implements [workspace.File].
func (f *File) Chmod(mode fs.FileMode) error {
	_, err := fileCall(f.files, wire.ChmodFile, f.id, uint32(mode))
	return pathError("chmod", f.name, err)
}

// Chown implements [workspace.File].
func (f *File) Chown(uid, gid int) error {
	_, err := fileCall(f.files, wire.Chown, f.id, wire.User{UID: uid, GID: gid})
	return pathError("chown", f.name, err)
}

// Truncate implements [workspace.File].
func (f *File) Truncate(size int64) error {
	_, err := fileCall(f.files, wire.Truncate, f.id, size)
	return pathError("truncate", f.name, err)
}

// Close implements [io.Closer]. It waits only for a file that was open for writing.
func (f *File) Close() error {
	c := f.files.client
	if !c.releaseID(f.id) {
		return pathError("close", f.name, fs.ErrClosed)
	} else if f.readOnly {
		callWithoutReply(c, wire.Close, f.id, wire.None{})
		return nil
	}
	_, err := fileCall(f.files, wire.Close, f.id, wire.None{})
	return pathError("close", f.name, err)
}

// Writers implements [workspace.Remote].
func (f *File) Writers() (some, positioned bool) {
	writing, err := fileCall(f.files, wire.Writers, f.id, wire.None{})
	return writing.Any || err != nil, writing.Positioned
}

// CurrentPath implements [workspace.Remote].
func (f *File) CurrentPath() string {
	name, _ := fileCall(f.files, wire.CurrentPath, f.id, wire.None{}) // then it is not known
	return name
}

// CopyXattrs implements [workspace.Remote].
func (f *File) CopyXattrs(from workspace.Remote) error {
	source, ok := from.(interface{ object() uint64 }) // which a wrapper has too
	if !ok {
		return errors.ErrUnsupported
	}
	_, err := fileCall(f.files, wire.CopyXattrs, f.id, source.object())
	return pathError("setxattr", f.name, err)
}

func (f *File) object() uint64 { return f.id }

// PauseWriters implements [workspace.Pauser]. The init stops the processes itself, since a freeze would stop it too.
func (f *File) PauseWriters(do func(workspace.File) error) error {
	c := f.files.client
	answered := c.expectAnswer(processPatience)
	id, _, err := create(context.Background(), c, wire.StopProcesses, wire.Head{}, wire.None{})
	answered()
	if err != nil {
		return fmt.Errorf("%w: the sandbox's processes could not be paused to shorten the file; try again", syscall.EBUSY)
	}
	defer c.closeObject(id)
	return do(f)
}
