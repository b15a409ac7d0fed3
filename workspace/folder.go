package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Folder is an [FS] whose "/" is a folder of the machine's disk. As under
// chroot, an absolute symlink resolves inside it, and ".." stops at its top. No
// path leads out, even if the folder is changed meanwhile. It opens no FIFO or
// device, and makes no file setuid or setgid.
type Folder struct {
	FS
	member rooted
}

// OpenFolder opens dir. The caller should call [Folder.Close].
func OpenFolder(dir string) (*Folder, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	member := rooted{root: root, dir: strings.TrimSuffix(dir, "/"), within: "/"}
	return &Folder{FS: &table{mounts: []*mount{{"/", member}}}, member: member}, nil
}

// Close ends all use of the folder, except for files that are open.
func (f *Folder) Close() error { return f.member.root.Close() }

func (f *Folder) linkFree(name string) bool { return f.member.linkFree(name) }

// rooted takes paths that a table has resolved. Should a symlink be swapped in
// after that, [os.Root] refuses to follow it out.
type rooted struct {
	root        *os.Root
	dir, within string
}

// linkFree only spares the table its walk, so it need not be free of races.
func (r rooted) linkFree(name string) bool {
	for end := 1; end < len(name); end++ {
		if end+1 < len(name) && name[end+1] != '/' {
			continue
		}
		var stat syscall.Stat_t
		if err := syscall.Lstat(r.dir+name[:end+1], &stat); err != nil {
			return end+1 == len(name) && errors.Is(err, fs.ErrNotExist)
		}
		if stat.Mode&syscall.S_IFMT == syscall.S_IFLNK {
			return false
		}
	}
	return true
}

func (r rooted) local(name string) string {
	if name = strings.TrimLeft(strings.TrimPrefix(name, r.within), "/"); name == "" {
		return "."
	}
	return name
}

func (r rooted) at(name string, do func(root *os.Root, name string) error) error {
	if r.within == "/" {
		return do(r.root, r.local(name))
	}
	if !Contains(r.within, name) {
		return syscall.EACCES
	}
	root, err := r.root.OpenRoot(r.within[1:])
	if err != nil {
		return err
	}
	defer root.Close()
	return do(root, r.local(name))
}

func (r rooted) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	if inOwnProc(r.dir + name) {
		return nil, syscall.EACCES
	}
	special := func(info fs.FileInfo, err error) bool { return err == nil && !info.IsDir() && !info.Mode().IsRegular() }
	var file *os.File
	err := r.at(name, func(root *os.Root, name string) (err error) {
		// Merely opening a device has effects, so it is looked at before as well as after.
		if flag&syscall.O_DIRECTORY == 0 && special(root.Stat(name)) {
			return syscall.ENXIO
		}
		if file, err = root.OpenFile(name, flag|syscall.O_NONBLOCK|syscall.O_NOCTTY, perm.Perm()); err == nil && special(file.Stat()) {
			_ = file.Close()
			return syscall.ENXIO
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return rootedFile{file}, nil
}

type rootedFile struct{ *os.File }

const privilegeBits = fs.ModeSetuid | fs.ModeSetgid

func (f rootedFile) Chmod(mode fs.FileMode) error { return f.File.Chmod(mode &^ privilegeBits) }

func (r rooted) Lstat(name string) (info fs.FileInfo, err error) {
	err = r.at(name, func(root *os.Root, name string) (err error) {
		info, err = root.Lstat(name)
		return err
	})
	return info, err
}

func (r rooted) Stat(name string) (fs.FileInfo, error) { return r.Lstat(name) }

func (r rooted) Readlink(name string) (target string, err error) {
	err = r.at(name, func(root *os.Root, name string) (err error) {
		target, err = root.Readlink(name)
		return err
	})
	return target, err
}

func (r rooted) Mkdir(name string, perm fs.FileMode) error {
	return r.at(name, func(root *os.Root, name string) error { return root.Mkdir(name, perm.Perm()) })
}

func (r rooted) MkdirAll(name string, perm fs.FileMode) error { return mkdirAll(r, name, perm) }

func (r rooted) Symlink(target, name string) error {
	return r.at(name, func(root *os.Root, name string) error { return root.Symlink(target, name) })
}

func (r rooted) Link(from, to string) error {
	return r.at(from, func(root *os.Root, from string) error { return root.Link(from, r.local(to)) })
}

func (r rooted) Chmod(name string, mode fs.FileMode) error {
	return r.at(name, func(root *os.Root, name string) error { return root.Chmod(name, mode&^privilegeBits) })
}

func (r rooted) Chtimes(name string, accessed, modified time.Time) error {
	return r.at(name, func(root *os.Root, name string) error { return root.Chtimes(name, accessed, modified) })
}

func (r rooted) Rename(from, to string) error {
	return r.at(from, func(root *os.Root, from string) error { return root.Rename(from, r.local(to)) })
}

func (r rooted) Remove(name string) error    { return r.at(name, (*os.Root).Remove) }
func (r rooted) RemoveAll(name string) error { return r.at(name, (*os.Root).RemoveAll) }

func (r rooted) Within(dir string) FS {
	r.within = dir
	return r
}

func (r rooted) Notify(hint func(Hint)) (Notifier, error) {
	notifier, err := Disk().Notify(func(h Hint) {
		if h.Path != "" {
			h.Path = path.Join("/", strings.TrimPrefix(h.Path, r.dir))
		}
		hint(h)
	})
	return rootedNotifier{notifier, r.dir}, err
}

type rootedNotifier struct {
	Notifier
	dir string
}

func (n rootedNotifier) Add(dir string) error { return cause(n.Notifier.Add(path.Clean(n.dir + dir))) }
func (n rootedNotifier) Remove(dir string)    { n.Notifier.Remove(path.Clean(n.dir + dir)) }
