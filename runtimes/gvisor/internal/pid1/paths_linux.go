package pid1

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
	"github.com/sandhost/sandhost/workspace"
)

// onPath serves an operation on a path, with the rights and within the folder of its request.
func onPath[Args, Result any](s *server, op wire.Op[Args, Result], serve func(workspace.FS, request, Args) (Result, error)) {
	handle(s, op, func(r request, args Args) (Result, error) {
		result, err := as(r.User, func() (Result, error) { return serve(workspace.Disk().Within(cmp.Or(r.Within, "/")), r, args) })
		if _, known := errors.AsType[syscall.Errno](err); err != nil && !known { // package os has none for a path that leads out
			err = syscall.EACCES
		}
		return result, err
	})
}

func (s *server) handlePaths() {
	type args = wire.PathArgs
	for op, change := range map[wire.Op[args, wire.None]]func(workspace.FS, args) error{
		wire.Mkdir:     func(f workspace.FS, a args) error { return f.Mkdir(a.Path, fs.FileMode(a.Mode)) },
		wire.MkdirAll:  func(f workspace.FS, a args) error { return f.MkdirAll(a.Path, fs.FileMode(a.Mode)) },
		wire.Symlink:   func(f workspace.FS, a args) error { return f.Symlink(a.To, a.Path) },
		wire.Link:      func(f workspace.FS, a args) error { return f.Link(a.Path, a.To) },
		wire.Chmod:     func(f workspace.FS, a args) error { return f.Chmod(a.Path, fs.FileMode(a.Mode)) },
		wire.Rename:    func(f workspace.FS, a args) error { return f.Rename(a.Path, a.To) },
		wire.Remove:    func(f workspace.FS, a args) error { return f.Remove(a.Path) },
		wire.RemoveAll: func(f workspace.FS, a args) error { return f.RemoveAll(a.Path) },
	} {
		onPath(s, op, func(f workspace.FS, _ request, a args) (wire.None, error) { return none, change(f, a) })
	}
	onPath(s, wire.Open, open)
	onPath(s, wire.Lstat, func(f workspace.FS, _ request, a args) (wire.Stat, error) { return describe(f.Lstat(a.Path)) })
	onPath(s, wire.StatPath, func(f workspace.FS, _ request, a args) (wire.Stat, error) { return describe(f.Stat(a.Path)) })
	onPath(s, wire.Readlink, func(f workspace.FS, _ request, a args) (string, error) { return f.Readlink(a.Path) })
	onPath(s, wire.Chtimes, func(f workspace.FS, _ request, a wire.TimesArgs) (wire.None, error) {
		return none, f.Chtimes(a.Path, timeOf(a.Accessed), timeOf(a.Modified))
	})
	onPath(s, wire.Xattrs, func(f workspace.FS, _ request, a wire.XattrsArgs) (list []wire.Xattr, err error) {
		values, err := workspace.Xattrs(f, a.Path, a.Prefix)
		for name, value := range values {
			list = append(list, wire.Xattr{Name: name, Value: value})
		}
		return list, err
	})
	onPath(s, wire.ReplaceXattrs, func(f workspace.FS, _ request, a wire.XattrsArgs) (wire.None, error) {
		values := map[string]string{}
		for _, x := range a.Values {
			values[x.Name] = x.Value
		}
		return none, workspace.ReplaceXattrs(f, a.Path, a.Prefix, values)
	})
}

func open(fsys workspace.FS, r request, a wire.PathArgs) (wire.Stat, error) {
	opened, err := fsys.OpenFile(a.Path, a.Flags, fs.FileMode(a.Mode))
	if err != nil {
		return wire.Stat{}, err
	}
	f := file{opened.(*os.File)}
	stat, err := describe(f.Stat())
	if err == nil && f.exposesInit(stat) {
		err = syscall.EACCES
	}
	if err != nil {
		_ = f.Close()
		return wire.Stat{}, err
	}
	r.fresh.value = f
	return stat, nil
}

// exposesInit reports whether a symlink has led to what the kernel shows only to the init:
// one of its pipes, which may be the link, or a file in its own folder of /proc.
func (f file) exposesInit(stat wire.Stat) bool {
	var on unix.Statfs_t
	if f.control(func(fd int) error { return unix.Fstatfs(fd, &on) }) != nil || stat.RawMode&unix.S_IFMT == unix.S_IFIFO {
		return !strings.HasPrefix(f.currentPath(), "/")
	} else if on.Type != unix.PROC_SUPER_MAGIC {
		return false
	}
	id, _, _ := strings.Cut(strings.TrimPrefix(f.currentPath(), "/proc/"), "/")
	thread, err := strconv.Atoi(id)
	return err == nil && !errors.Is(unix.Tgkill(1, thread, 0), unix.ESRCH)
}

func timeOf(t *wire.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return time.Unix(t.Seconds, t.Nanos)
}

func describe(info fs.FileInfo, err error) (wire.Stat, error) {
	if err != nil {
		return wire.Stat{}, err
	}
	s := info.Sys().(*syscall.Stat_t)
	at := func(t syscall.Timespec) wire.Time { return wire.Time{Seconds: t.Sec, Nanos: t.Nsec} }
	return wire.Stat{
		Mode: uint32(info.Mode()), RawMode: s.Mode, UID: s.Uid, GID: s.Gid, Device: s.Dev, Inode: s.Ino, Links: workspace.AttributesOf(info).Links,
		Size: s.Size, Blocks: s.Blocks, Accessed: at(s.Atim), Modified: at(s.Mtim), Changed: at(s.Ctim),
	}, nil
}
