package layer

import (
	"archive/tar"
	"bufio"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// maxSymlinks bounds the symlinks that are followed for one path, as in Linux.
const maxSymlinks = 40

func (j *Job) pack() error {
	top, err := j.Source.open()
	if err != nil {
		return err
	}
	opened := []*folder{top}
	defer func() {
		for _, f := range opened {
			f.close()
		}
	}()
	file, err := resolve(&opened, j.Path)
	if err != nil {
		return &fs.PathError{Op: "read", Path: j.Path, Err: err}
	}
	return j.Target.use(func(out *os.File) error {
		buffered := bufio.NewWriterSize(out, 64<<10)
		w := &exporter{Writer: tar.NewWriter(buffered), stream: buffered, oneUser: j.OneUser, seen: map[[2]uint64]string{}}
		if file != nil {
			err = w.addAs(path.Base(j.Path), file, nil)
		} else {
			last := opened[len(opened)-1]
			opened = opened[:len(opened)-1]
			err = w.addTree(last)
		}
		if err != nil {
			return err
		}
		return errors.Join(w.Close(), buffered.Flush())
	})
}

// addTree adds a folder as ".", with all that is in it, and closes the folder.
func (w *exporter) addTree(f *folder) (err error) {
	w.root = strings.TrimSuffix(f.path, "/") + "/"
	if len(f.parts) > 0 {
		e := &entry{name: ".", path: f.path, in: f.parts}
		if err = unix.Fstat(f.parts[0], &e.stat); err == nil {
			err = w.addAs(".", e, f)
		}
	}
	if err != nil {
		f.close()
		return err
	}
	return f.walk(w.add)
}

// resolve follows a path, and its symlinks, within a view. It is given the view's top folder, and
// adds the folders on the way. The result is the file at the end, or nil if that is the last folder.
func resolve(opened *[]*folder, name string) (*entry, error) {
	leaveTo := func(depth int) {
		for _, f := range (*opened)[depth+1:] {
			f.close()
		}
		*opened = (*opened)[:depth+1]
	}
	for names, followed := strings.Split(name, "/"), 0; len(names) > 0; {
		name, names = names[0], names[1:]
		at := (*opened)[len(*opened)-1]
		if name == "" || name == "." {
			continue
		} else if name == ".." {
			leaveTo(max(at.depth-1, 0))
			continue
		}
		switch e, err := at.lookUp(name); {
		case err != nil:
			return nil, err
		case e == nil:
			return nil, unix.ENOENT
		case e.isDir():
			sub, err := at.enter(e)
			if err != nil {
				return nil, err
			}
			*opened = append(*opened, sub)
		case e.kind() == unix.S_IFLNK:
			target, err := e.readLink()
			if followed++; err != nil {
				return nil, err
			} else if followed > maxSymlinks {
				return nil, unix.ELOOP
			} else if path.IsAbs(target) {
				leaveTo(0)
			}
			names = append(strings.Split(target, "/"), names...)
		case len(names) > 0:
			return nil, unix.ENOTDIR
		default:
			return e, nil
		}
	}
	return nil, nil
}
