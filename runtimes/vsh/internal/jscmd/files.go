package jscmd

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

const maxOpenFiles = 1024

// doFile serves the operations on files. Their paths are absolute.
func (h *host) doFile(q *request) (r reply, err error) {
	files := h.call.FS
	switch q.Op {
	case "open":
		r.Value, err = h.open(q)
	case "stat":
		r.Value, err = statOf(files.Stat(q.Path))
	case "lstat":
		r.Value, err = statOf(files.Lstat(q.Path))
	case "scandir":
		r.Value, err = h.list(q.Path)
	case "realpath":
		if _, err = files.Stat(q.Path); err == nil {
			r.Value, err = workspace.Resolve(files, q.Path)
		}
	case "readlink":
		r.Value, err = files.Readlink(q.Path)
	case "mkdir":
		err = files.Mkdir(q.Path, gnu.Bits(q.Mode).Mode())
	case "chmod":
		err = files.Chmod(q.Path, gnu.Bits(q.Mode).Mode())
	case "utime":
		err = files.Chtimes(q.Path, time.UnixMicro(int64(q.Times[0]*1e3)), time.UnixMicro(int64(q.Times[1]*1e3)))
	case "rename":
		err = files.Rename(q.Path, q.To)
	case "link":
		err = files.Link(q.Path, q.To)
	case "symlink":
		err = files.Symlink(q.Path, q.To)
	case "unlink":
		err = h.remove(q.Path, false, syscall.EISDIR)
	case "rmdir":
		err = h.remove(q.Path, true, syscall.ENOTDIR)
	case "read":
		r.body, err = h.read(q)
	case "write":
		r.Value, err = h.write(q)
	default:
		return h.doOpenFile(q)
	}
	return r, err
}

func (h *host) doOpenFile(q *request) (r reply, err error) {
	f := h.files[q.FD]
	if f == nil && q.FD >= 0 && q.FD <= 2 && q.Op == "fstat" {
		f, _ = [...]any{h.call.Stdin, h.call.Stdout, h.call.Stderr}[q.FD].(workspace.File)
	}
	switch {
	case f == nil:
		err = syscall.EBADF
	case q.Op == "fstat":
		r.Value, err = statOf(f.Stat())
	case q.Op == "ftruncate":
		err = f.Truncate(q.Size)
	case q.Op == "close":
		delete(h.files, q.FD)
		err = f.Close()
	default:
		err = syscall.ENOSYS
	}
	return r, err
}

// open takes Linux's flags, which are the library's fs.constants on any system.
func (h *host) open(q *request) (int, error) {
	if len(h.files) >= maxOpenFiles {
		return 0, syscall.EMFILE
	}
	flag := 0
	for from, to := range map[int]int{1: os.O_WRONLY, 2: os.O_RDWR, 64: os.O_CREATE, 128: os.O_EXCL, 512: os.O_TRUNC, 1024: os.O_APPEND} {
		if q.Flags&from != 0 {
			flag |= to
		}
	}
	f, err := h.call.FS.OpenFile(q.Path, flag, gnu.Bits(q.Mode).Mode())
	if err != nil {
		return 0, err
	}
	fd := 3
	for h.files[fd] != nil {
		fd++
	}
	h.files[fd] = f
	return fd, nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// read reads up to q.Size bytes, or all that is left if that is negative.
func (h *host) read(q *request) (data []byte, err error) {
	var from io.Reader
	switch f := h.files[q.FD]; {
	case q.FD == 0 && h.program.Session:
		return nil, nil // stdin carries the cells
	case q.FD == 0:
		from = readerFunc(func(p []byte) (int, error) { return h.stdin.ReadContext(h.ctx, p) })
	case f == nil:
		return nil, syscall.EBADF
	case q.Position != nil:
		from = io.NewSectionReader(f, *q.Position, q.Size)
	default:
		from = f
	}
	if q.Size < 0 {
		invoke(h.ctx, h.call, func(c *command.Call) { data, err = c.ReadAll(from) })
		return data, err
	}
	if err := h.hold(q.Size); err != nil {
		return nil, err
	}
	data = make([]byte, q.Size)
	n, err := from.Read(data)
	return data[:n], unlessEOF(err)
}

func (h *host) write(q *request) (n int, err error) {
	switch f := h.files[q.FD]; {
	case q.FD == 1 || q.FD == 2:
		if n, err = [...]io.Writer{1: h.call.Stdout, 2: h.call.Stderr}[q.FD].Write(q.body); errors.Is(err, syscall.EPIPE) {
			h.stop(err) // as SIGPIPE would
		}
		return n, err
	case f == nil:
		return 0, syscall.EBADF
	case q.Position != nil:
		return f.WriteAt(q.body, *q.Position)
	default:
		return f.Write(q.body)
	}
}

func (h *host) remove(name string, folder bool, otherwise error) error {
	if info, err := h.call.FS.Lstat(name); err == nil && info.IsDir() != folder {
		return otherwise
	}
	return h.call.FS.Remove(name)
}

// list returns the name and the type of each entry.
func (h *host) list(dir string) ([][2]any, error) {
	const entryCost = 512
	entries, err := workspace.ReadDir(h.call.FS, dir)
	if err = cmp.Or(err, h.hold(entryCost*int64(len(entries)))); err != nil {
		return nil, err
	}
	list := make([][2]any, len(entries))
	for i, entry := range entries {
		list[i] = [2]any{entry.Name(), unixMode(entry.Type())}
	}
	return list, nil
}

// unixMode returns st_mode: the type and the permissions.
func unixMode(mode fs.FileMode) uint32 {
	return uint32(gnu.BitsOf(mode)) | map[fs.FileMode]uint32{
		0: syscall.S_IFREG, fs.ModeDir: syscall.S_IFDIR, fs.ModeSymlink: syscall.S_IFLNK, fs.ModeNamedPipe: syscall.S_IFIFO,
		fs.ModeSocket: syscall.S_IFSOCK, fs.ModeDevice: syscall.S_IFBLK, fs.ModeDevice | fs.ModeCharDevice: syscall.S_IFCHR,
	}[mode.Type()]
}

// statOf gives the fields of Node's fs.Stats.
func statOf(info fs.FileInfo, err error) (map[string]any, error) {
	if err != nil {
		return nil, err
	}
	a := workspace.AttributesOf(info)
	ms := func(t time.Time) float64 { return float64(t.UnixMicro()) / 1e3 }
	return map[string]any{
		"dev": a.Device, "ino": a.Inode, "mode": unixMode(info.Mode()), "nlink": a.Links, "uid": a.UID, "gid": a.GID, "size": info.Size(),
		"atimeMs": ms(a.Accessed), "mtimeMs": ms(info.ModTime()), "ctimeMs": ms(a.Changed), "birthtimeMs": ms(a.Changed),
	}, nil
}
