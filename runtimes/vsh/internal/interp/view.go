package interp

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/workspace"
)

// view is the filesystem as one process sees it. It adds the process's own
// descriptors in /dev and the commands in /bin, which so cost no memory.
type view struct {
	workspace.FS
	task *task
}

func (t *task) view() view { return view{t.sys.FS, t} }

// Lchtimes implements [workspace.LinkTimer].
func (v view) Lchtimes(name string, accessed, modified time.Time) error {
	return workspace.Lchtimes(v.FS, name, accessed, modified)
}

// View returns the filesystem as a process with no descriptors sees it.
func (s *System) View() workspace.FS { return (&task{sys: s, origin: &origin{}}).view() }

// path makes a name absolute, and leaves ".." to the filesystem.
func (t *task) path(name string) string {
	if name == "" || name[0] == '/' {
		return name
	}
	return strings.TrimSuffix(t.dir, "/") + "/" + name
}

// entry describes a file that the view adds.
type entry struct {
	name string
	mode fs.FileMode
	size int64
}

func (e entry) Name() string               { return e.name }
func (e entry) Size() int64                { return e.size }
func (e entry) Mode() fs.FileMode          { return e.mode }
func (e entry) Type() fs.FileMode          { return e.mode.Type() }
func (e entry) ModTime() time.Time         { return time.Unix(0, 0) }
func (e entry) IsDir() bool                { return e.mode.IsDir() }
func (e entry) Sys() any                   { return nil }
func (e entry) Info() (fs.FileInfo, error) { return e, nil }

// stub is the content of a command's file, so that a copy of it runs too.
func stub(name string) string { return "#!/bin/sh\nexec /bin/" + name + " \"$@\"\n" }

func programEntry(name string) entry { return entry{name, 0o755, int64(len(stub(name)))} }

func isBin(dir string) bool { return dir == "/bin" || dir == "/usr/bin" }

// program returns the command that a path names, or "".
func (s *System) program(name string) string {
	if !strings.Contains(name, "bin/") || strings.HasSuffix(name, "/") {
		return ""
	}
	if name = path.Clean(name); isBin(path.Dir(name)) && (s.command(path.Base(name)) != nil || isShellProgram(path.Base(name))) {
		return path.Base(name)
	}
	return ""
}

func (s *System) programs() []string {
	names := strings.Fields(shellPrograms)
	for _, commands := range s.Commands {
		names = slices.AppendSeq(names, maps.Keys(commands))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// device returns the open file that a path names, which is nil if that descriptor is closed.
func (t *task) device(name string) (f *file, ok bool) {
	if !strings.HasPrefix(name, "/dev/") && !strings.HasPrefix(name, "/proc/self/fd/") {
		return nil, false
	}
	name = path.Clean(name)
	if fd := slices.Index([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, name); fd >= 0 {
		return t.fds.get(fd), true
	}
	if name == "/dev/tty" {
		return t.origin.tty, true
	}
	fd, err := strconv.Atoi(strings.TrimPrefix(strings.TrimPrefix(name, "/dev/fd/"), "/proc/self/fd/"))
	return t.fds.get(fd), err == nil
}

// added returns what the view adds at a path, or nil.
func (v view) added(name string) (workspace.File, error) {
	if f, ok := v.task.device(name); ok && f != nil {
		return &port{v.task, f}, nil
	} else if ok && name == "/dev/tty" {
		return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ENXIO}
	} else if ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
	}
	if program := v.task.sys.program(name); program != "" {
		return &programFile{port{v.task, newDocument(stub(program))}, program}, nil
	}
	return nil, nil
}

// linked returns where a symlink leads if the filesystem has nothing there, or "".
func (v view) linked(name string, err error) string {
	if !errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	if _, err := v.Readlink(name); err != nil {
		return ""
	}
	target, _ := workspace.Resolve(v.FS, name) // the first error stands
	return target
}

func (v view) stat(name string, stat func(string) (fs.FileInfo, error)) (fs.FileInfo, error) {
	if f, err := v.added(name); err != nil {
		return nil, err
	} else if f != nil {
		return f.Stat()
	}
	info, err := stat(name)
	if f, _ := v.added(v.linked(name, err)); f != nil {
		return f.Stat()
	}
	if errors.Is(err, fs.ErrNotExist) && isAddedDir(path.Clean(name)) {
		return entry{name: path.Base(name), mode: fs.ModeDir | 0o755}, nil
	}
	return info, err
}

func isAddedDir(name string) bool { return isBin(name) || name == "/dev/fd" }

func (v view) Stat(name string) (fs.FileInfo, error)  { return v.stat(name, v.FS.Stat) }
func (v view) Lstat(name string) (fs.FileInfo, error) { return v.stat(name, v.FS.Lstat) }

func (v view) OpenFile(name string, flag int, perm fs.FileMode) (workspace.File, error) {
	f, err := v.added(name)
	switch f := f.(type) {
	case *programFile:
		if flag&(os.O_WRONLY|os.O_RDWR) != 0 {
			return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.EACCES}
		}
	case *port:
		// Linux opens the file anew, from its start.
		if f.file.stored != nil && flag&(os.O_WRONLY|os.O_RDWR) == 0 {
			if again, err := v.FS.OpenFile(f.file.path, flag, perm); err == nil {
				return again, nil
			}
		}
	}
	if f != nil || err != nil {
		return f, err
	}
	f, err = v.FS.OpenFile(name, flag, perm)
	if f, _ := v.added(v.linked(name, err)); f != nil {
		return f, nil
	}
	if !strings.Contains(name, "bin") && !strings.HasPrefix(name, "/dev/fd") || !isAddedDir(path.Clean(name)) {
		return f, err
	}
	if errors.Is(err, fs.ErrNotExist) && flag&(os.O_WRONLY|os.O_RDWR) == 0 {
		f, err = &port{task: v.task}, nil
	}
	if err != nil {
		return nil, err
	}
	return v.listing(f, path.Clean(name)), nil
}

func (v view) listing(dir workspace.File, name string) *listing {
	l := &listing{File: dir, name: path.Base(name)}
	if isBin(name) {
		for _, program := range v.task.sys.programs() {
			l.entries = append(l.entries, programEntry(program))
		}
	} else {
		for _, d := range v.task.fds {
			l.entries = append(l.entries, entry{name: strconv.Itoa(d.fd), mode: fs.ModeNamedPipe | 0o600})
		}
	}
	stored, _ := dir.ReadDir(-1) // there may be no such folder
	l.entries = append(l.entries, slices.DeleteFunc(stored, func(e fs.DirEntry) bool { return v.task.sys.program(name+"/"+e.Name()) != "" })...)
	return l
}

// listing is a folder with entries that the view adds.
type listing struct {
	workspace.File
	name    string
	entries []fs.DirEntry
}

func (l *listing) Stat() (fs.FileInfo, error) {
	if info, err := l.File.Stat(); err == nil {
		return info, nil
	}
	return entry{name: l.name, mode: fs.ModeDir | 0o755}, nil
}

func (l *listing) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(l.entries) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(l.entries) {
		n = len(l.entries)
	}
	entries := l.entries[:n:n]
	l.entries = l.entries[n:]
	return entries, nil
}

type programFile struct {
	port
	name string
}

func (p *programFile) Stat() (fs.FileInfo, error) { return programEntry(p.name), nil }

// refuse keeps a command's file from being changed.
func (v view) refuse(op, name string, change func(string) error) error {
	if v.task.sys.program(name) != "" {
		return &fs.PathError{Op: op, Path: name, Err: syscall.EACCES}
	}
	return change(name)
}

func (v view) Remove(name string) error    { return v.refuse("remove", name, v.FS.Remove) }
func (v view) RemoveAll(name string) error { return v.refuse("remove", name, v.FS.RemoveAll) }
