package pid1

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
	"github.com/sandhost/sandhost/workspace/layer"
)

// file is a file that the server has opened.
type file struct{ *os.File }

func (f file) control(do func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = do(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

// currentPath returns where the kernel says that the file is now, or "".
func (f file) currentPath() (name string) {
	_ = f.control(func(fd int) (err error) { // then it is not known
		name, err = os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
		return err
	})
	return name
}

func (f file) read(_ request, a wire.ReadArgs) (data []byte, err error) {
	var n int
	if data = make([]byte, min(a.Size, wire.MaxBlock)); a.Offset == wire.AtPosition {
		n, err = f.Read(data)
	} else {
		n, err = f.ReadAt(data, a.Offset)
	}
	if n > 0 || errors.Is(err, io.EOF) { // the next read meets any error again
		err = nil
	}
	return data[:n], err
}

func (f file) write(a wire.WriteArgs) (written wire.Written, err error) {
	if a.Offset == wire.AtPosition {
		written.Count, err = f.Write(a.Data)
	} else {
		written.Count, err = f.WriteAt(a.Data, a.Offset)
	}
	if err != nil {
		written.Failure = wire.NewFailure(err)
	}
	return written, nil
}

func (f file) readDir(n int) (entries []wire.Entry, err error) {
	infos, err := f.Readdir(min(n, wire.MaxEntries))
	for _, info := range infos {
		stat, _ := describe(info, nil) // cannot fail
		entries = append(entries, wire.Entry{Name: info.Name(), Stat: stat})
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return entries, err
}

// asUser serves an operation on an open file for which the kernel asks who makes it.
func asUser[Args, Result any](s *server, op wire.Op[Args, Result], serve func(file, Args) (Result, error)) {
	handleOn(s, op, func(f file, r request, args Args) (Result, error) {
		return as(r.User, func() (Result, error) { return serve(f, args) })
	})
}

func (s *server) handleOpenFiles() {
	handleOn(s, wire.Read, file.read)
	handleOn(s, wire.Seek, func(f file, _ request, a wire.SeekArgs) (int64, error) { return f.Seek(a.Offset, a.Whence) })
	handleOn(s, wire.StatFile, func(f file, _ request, _ wire.None) (wire.Stat, error) { return describe(f.Stat()) })
	handleOn(s, wire.CurrentPath, func(f file, _ request, _ wire.None) (string, error) { return f.currentPath(), nil })
	handleOn(s, wire.Writers, func(f file, _ request, _ wire.None) (wire.Writing, error) {
		stat, err := describe(f.Stat())
		if err != nil {
			return wire.Writing{}, err
		}
		return findWriters(stat), nil
	})
	asUser(s, wire.Write, file.write)
	asUser(s, wire.ReadDir, file.readDir)
	asUser(s, wire.ChmodFile, func(f file, mode uint32) (wire.None, error) { return none, f.Chmod(fs.FileMode(mode)) })
	asUser(s, wire.Chown, func(f file, to wire.User) (wire.None, error) { return none, f.Chown(to.UID, to.GID) })
	asUser(s, wire.Truncate, func(f file, size int64) (wire.None, error) { return none, f.Truncate(size) })
	asUser(s, wire.CopyXattrs, func(f file, id uint64) (wire.None, error) {
		s.mu.Lock()
		other := s.objects[id]
		s.mu.Unlock()
		source, err := valueOf[file](other)
		if err != nil {
			return none, err
		}
		return none, source.control(func(from int) error {
			return f.control(func(to int) error { return layer.CopyXattrs(to, from) })
		})
	})
}
