package link

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
	"github.com/sandhost/sandhost/workspace"
)

var _ workspace.XattrFS = files{}

// files implements [workspace.FS]. The init makes each call, so that the sandbox's kernel knows of it.
type files struct {
	client *Client
	user   *User
	within string
}

// Files returns the sandbox's files with a user's rights. Its open files are of the type [*File].
func (c *Client) Files(user *User) workspace.FS { return files{client: c, user: user, within: "/"} }

func (f files) head(object uint64) wire.Head {
	return wire.Head{Object: object, User: f.user, Within: f.within}
}

// pathError names the operation and the path in an error.
func pathError(op, name string, err error) error {
	if failure, ok := errors.AsType[*wire.Failure](err); ok && failure.Errno != 0 {
		err = failure.Errno
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

// fileCall makes a call about a path, or about an open file if object is not 0.
func fileCall[Args, Result any](f files, op wire.Op[Args, Result], object uint64, args Args) (Result, error) {
	patience := filePatience
	if byte(op) == byte(wire.RemoveAll) {
		patience = removePatience
	}
	defer f.client.expectAnswer(patience)()
	return call(context.Background(), f.client, op, f.head(object), args)
}

func (f files) change(name string, op wire.Op[wire.PathArgs, wire.None], args wire.PathArgs) error {
	_, err := fileCall(f, op, 0, args)
	return pathError(name, args.Path, err)
}

func (f files) OpenFile(name string, flag int, perm fs.FileMode) (workspace.File, error) {
	defer f.client.expectAnswer(filePatience)()
	id, stat, err := create(context.Background(), f.client, wire.Open, f.head(0), wire.PathArgs{Path: name, Flags: flag, Mode: uint32(perm)})
	if err != nil {
		return nil, pathError("open", name, err)
	}
	readOnly := flag&unix.O_ACCMODE == os.O_RDONLY
	// The files of /proc claim to be empty, and are made anew for each read.
	return &File{files: f, id: id, name: name, readOnly: readOnly, readsAhead: readOnly && fs.FileMode(stat.Mode).IsRegular() && stat.Size > 0}, nil
}

func (f files) stat(opName string, op wire.Op[wire.PathArgs, wire.Stat], name string) (fs.FileInfo, error) {
	stat, err := fileCall(f, op, 0, wire.PathArgs{Path: name})
	if err != nil {
		return nil, pathError(opName, name, err)
	}
	return &fileInfo{path.Base(name), stat}, nil
}

func (f files) Lstat(name string) (fs.FileInfo, error) { return f.stat("lstat", wire.Lstat, name) }
func (f files) Stat(name string) (fs.FileInfo, error)  { return f.stat("stat", wire.StatPath, name) }

func (f files) Readlink(name string) (string, error) {
	target, err := fileCall(f, wire.Readlink, 0, wire.PathArgs{Path: name})
	if len(target) > unix.PathMax {
		target, err = "", syscall.ENAMETOOLONG
	}
	return target, pathError("readlink", name, err)
}

func (f files) Mkdir(name string, perm fs.FileMode) error {
	return f.change("mkdir", wire.Mkdir, wire.PathArgs{Path: name, Mode: uint32(perm)})
}

func (f files) MkdirAll(name string, perm fs.FileMode) error {
	return f.change("mkdir", wire.MkdirAll, wire.PathArgs{Path: name, Mode: uint32(perm)})
}

func (f files) Symlink(target, name string) error {
	return f.change("symlink", wire.Symlink, wire.PathArgs{Path: name, To: target})
}

func (f files) Link(from, to string) error {
	return f.change("link", wire.Link, wire.PathArgs{Path: from, To: to})
}

func (f files) Chmod(name string, mode fs.FileMode) error {
	return f.change("chmod", wire.Chmod, wire.PathArgs{Path: name, Mode: uint32(mode)})
}

func (f files) Rename(from, to string) error {
	return f.change("rename", wire.Rename, wire.PathArgs{Path: from, To: to})
}

func (f files) Remove(name string) error {
	return f.change("remove", wire.Remove, wire.PathArgs{Path: name})
}

func (f files) RemoveAll(name string) error {
	return f.change("remove", wire.RemoveAll, wire.PathArgs{Path: name})
}

func (f files) Chtimes(name string, accessed, modified time.Time) error {
	given := func(t time.Time) *wire.Time {
		if t.IsZero() {
			return nil
		}
		return &wire.Time{Seconds: t.Unix(), Nanos: int64(t.Nanosecond())}
	}
	_, err := fileCall(f, wire.Chtimes, 0, wire.TimesArgs{Path: name, Accessed: given(accessed), Modified: given(modified)})
	return pathError("chtimes", name, err)
}

func (f files) Xattrs(name, prefix string) (values map[string]string, err error) {
	list, err := fileCall(f, wire.Xattrs, 0, wire.XattrsArgs{Path: name, Prefix: prefix})
	if len(list) > 0 {
		values = map[string]string{}
	}
	for _, x := range list {
		values[x.Name] = x.Value
	}
	return values, pathError("getxattr", name, err)
}

func (f files) ReplaceXattrs(name, prefix string, values map[string]string) error {
	args := wire.XattrsArgs{Path: name, Prefix: prefix}
	for name, value := range values {
		args.Values = append(args.Values, wire.Xattr{Name: name, Value: value})
	}
	_, err := fileCall(f, wire.ReplaceXattrs, 0, args)
	return pathError("setxattr", name, err)
}

func (f files) Within(dir string) workspace.FS {
	if dir = path.Clean(dir); workspace.Contains(f.within, dir) {
		f.within = dir
	}
	return f
}

// fileInfo is a file as the init has described it.
type fileInfo struct {
	name string
	stat wire.Stat
}

func (i *fileInfo) Name() string      { return i.name }
func (i *fileInfo) Size() int64       { return max(i.stat.Size, 0) }
func (i *fileInfo) Mode() fs.FileMode { return fs.FileMode(i.stat.Mode) }
func (i *fileInfo) IsDir() bool       { return i.Mode().IsDir() }
func (i *fileInfo) ModTime() time.Time {
	return time.Unix(i.stat.Modified.Seconds, i.stat.Modified.Nanos)
}

func (i *fileInfo) Sys() any {
	s := i.stat
	timespec := func(t wire.Time) syscall.Timespec { return syscall.Timespec{Sec: t.Seconds, Nsec: t.Nanos} }
	stat := &syscall.Stat_t{
		Dev: s.Device, Ino: s.Inode, Mode: s.RawMode, Uid: s.UID, Gid: s.GID, Size: i.Size(), Blocks: s.Blocks,
		Atim: timespec(s.Accessed), Mtim: timespec(s.Modified), Ctim: timespec(s.Changed),
	}
	setLinks(&stat.Nlink, s.Links)
	return stat
}

// setLinks sets a field whose type varies with the processor.
func setLinks[T uint32 | uint64](field *T, links uint64) { *field = T(links) }

// notifier implements [workspace.Notifier].
type notifier struct {
	files files
	id    uint64
	stop  func()
}

func (f files) Notify(hint func(workspace.Hint)) (workspace.Notifier, error) {
	defer f.client.expectAnswer(filePatience)()
	id, _, err := create(context.Background(), f.client, wire.Notify, f.head(0), wire.None{})
	if err != nil {
		return nil, err
	}
	watching, end := context.WithCancel(context.Background())
	go func() {
		for {
			hints, err := call(watching, f.client, wire.NextHints, wire.Head{Object: id}, wire.None{})
			if err != nil {
				return
			}
			for _, h := range hints {
				if !path.IsAbs(h.Path) || path.Clean(h.Path) != h.Path || len(h.Path) > 2*unix.PathMax {
					h.Path = ""
				}
				hint(workspace.Hint(h))
			}
		}
	}()
	return notifier{f, id, sync.OnceFunc(func() {
		end()
		f.client.closeObject(id)
	})}, nil
}

func (n notifier) Add(dir string) error {
	_, err := fileCall(n.files, wire.Watch, n.id, dir)
	if errors.Is(err, workspace.ErrWatchLimit) {
		return err
	}
	return pathError("watch", dir, err)
}

func (n notifier) Remove(dir string) {
	_, _ = fileCall(n.files, wire.Unwatch, n.id, dir) // a hint too many does no harm
}

func (n notifier) Close() { n.stop() }
