package workspace

import (
	"errors"
	"io/fs"
	"os"

	"github.com/sandhost/sandhost/workspace/xattr"
)

// XattrFS is an [FS] that handles extended attributes by itself, as the server's own rights would not do.
type XattrFS interface {
	Xattrs(name, prefix string) (map[string]string, error)
	ReplaceXattrs(name, prefix string, values map[string]string) error
}

// Xattrs is [xattr.Read] for a regular file or a folder.
func Xattrs(fsys FS, name, prefix string) (values map[string]string, err error) {
	if own, ok := fsys.(XattrFS); ok {
		return own.Xattrs(name, prefix)
	}
	err = withOpened(fsys, name, func(fd int) (err error) {
		values, err = xattr.Read(xattr.Descriptor(fd), prefix)
		return err
	})
	return values, err
}

// ReplaceXattrs is [xattr.Replace] for a regular file or a folder.
func ReplaceXattrs(fsys FS, name, prefix string, values map[string]string) error {
	if own, ok := fsys.(XattrFS); ok {
		return own.ReplaceXattrs(name, prefix, values)
	}
	err := withOpened(fsys, name, func(fd int) error { return xattr.Replace(xattr.Descriptor(fd), prefix, values) })
	if errors.Is(err, errors.ErrUnsupported) && len(values) == 0 {
		return nil
	} else if err != nil {
		return &fs.PathError{Op: "setxattr", Path: name, Err: err}
	}
	return nil
}

func withOpened(fsys FS, name string, do func(fd int) error) error {
	f, err := fsys.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return withDescriptor(f, do)
}
