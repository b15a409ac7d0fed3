package workspace

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// Replace is [Writers.Replace] for a file that has no other writer in the server.
func Replace(fsys FS, name string, r io.Reader, perm fs.FileMode) error {
	return new(Writers).Replace(fsys, name, r, perm)
}

// Replace gives the resolved path name the content of r, or on any failure
// leaves it as it was. A new file gets perm, and an old one keeps its mode.
//
// The content goes to a draft, which is then renamed, so that readers see all of
// the old or all of the new. A file that has other names, or that a process has
// open for writing, must stay the same file, so the draft is copied into it.
func (w *Writers) Replace(fsys FS, name string, r io.Reader, perm fs.FileMode) error {
	err := w.withDraft(fsys, name, r, perm, (*draft).replace)
	if content, ok := r.(*bytes.Reader); ok && isNoRoom(err) {
		defer w.Lock(name)()
		if info, failed := fsys.Lstat(name); failed == nil && content.Size() <= info.Size() && !w.closed {
			return overwriteInPlace(fsys, name, content, content.Size())
		}
	}
	return err
}

// ReplaceAndChange is [Writers.Replace] that first calls change with the draft's path, to set its owner or attributes.
// If the draft is then copied into the file, change is called again with the file's.
func (w *Writers) ReplaceAndChange(fsys FS, name string, r io.Reader, perm fs.FileMode, change func(path string) error) error {
	return w.withDraft(fsys, name, r, perm, func(d *draft) error {
		if err := change(d.temp); err != nil {
			return d.blame(err)
		}
		if err := d.replace(); err != nil || d.gone {
			return err
		}
		return change(name)
	})
}

// Create is [Writers.Replace] for a file that must not exist.
func (w *Writers) Create(fsys FS, name string, r io.Reader, perm fs.FileMode) error {
	return w.withDraft(fsys, name, r, perm, func(d *draft) error {
		if _, err := fsys.Lstat(name); err == nil {
			return &fs.PathError{Op: "create", Path: name, Err: syscall.EEXIST}
		}
		return d.renameTo(name)
	})
}

// withDraft fills a draft from r, then calls commit under the file's lock. The
// lock is not held while r is read, so a slow upload blocks no other write.
func (w *Writers) withDraft(fsys FS, name string, r io.Reader, perm fs.FileMode, commit func(*draft) error) error {
	unlock := w.Lock(name)
	d, err := w.newDraft(fsys, name, perm)
	unlock()
	if err != nil {
		return err
	}
	err = d.fill(r)
	defer w.Lock(name)()
	defer d.discard()
	if w.closed {
		return ErrWritersClosed
	} else if err != nil {
		return err
	}
	return commit(d)
}

// isNoRoom reports whether a write failed for want of space, and changed nothing.
func isNoRoom(err error) bool {
	return (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && !errors.Is(err, errHalfWritten)
}

func (d *draft) replace() error {
	if !isShared(d.fsys, d.name) {
		// A mount point, such as an image's /etc/hosts, can only be written in place.
		if err := d.renameTo(d.name); !errors.Is(err, syscall.EBUSY) {
			return err
		}
	}
	content, info, err := OpenRegular(d.fsys, d.temp, os.O_RDONLY, 0)
	if err != nil {
		return d.blame(err)
	}
	defer content.Close()
	return d.copyInPlace(func() error { return overwriteInPlace(d.fsys, d.name, content, info.Size()) })
}

// isShared reports whether a file has a hard link, or may be open for writing.
func isShared(fsys FS, name string) bool {
	f, info, err := OpenRegular(fsys, name, os.O_RDONLY, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	defer releaseLease(f)
	return AttributesOf(info).Links > 1 || !excludeWriters(f)
}

// Append adds all of data to a file, or none of it.
func Append(fsys FS, name string, data []byte, perm fs.FileMode) error {
	shared := isShared(fsys, name) // asked first, or the descriptor below would count
	f, info, err := OpenRegular(fsys, name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, perm)
	if err != nil {
		return err
	} else if shared && len(data) > 0 && hasPositionedWriter(f, info, info.Size()) {
		return errors.Join(errPositionedWriter(name), f.Close())
	}
	if n, err := f.Write(data); err != nil {
		// If a command has appended meanwhile, cutting would lose its bytes.
		if now, _ := f.Stat(); now != nil && now.Size() == info.Size()+int64(n) {
			err = errors.Join(err, f.Truncate(info.Size()))
		}
		return errors.Join(err, f.Close())
	}
	return f.Close()
}

// Overwrite gives a file the content data, without the draft that makes
// [Replace] safe against failures and readers.
func Overwrite(fsys FS, name string, data []byte, perm fs.FileMode) error {
	// Not O_TRUNC: ext4 takes that, like a rename, as its cue to write the file to disk.
	f, info, err := OpenRegular(fsys, name, os.O_WRONLY|os.O_CREATE, perm)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && info.Size() > int64(len(data)) {
		err = f.Truncate(int64(len(data)))
	}
	return errors.Join(err, f.Close())
}
