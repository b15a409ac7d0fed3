package workspace

import (
	"crypto/rand"
	"errors"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"
)

const (
	draftPrefix = ".sandhost-"
	draftRandom = 12
)

// isDraft reports whether a name is that of a [Draft], which walks and watches leave out.
func isDraft(base string) bool {
	return len(base) == len(draftPrefix)+draftRandom && strings.HasPrefix(base, draftPrefix)
}

// Draft is a file's next content, complete and beside it, but not yet in its place.
type Draft struct {
	fsys       FS
	name, temp string
}

// NewDraft writes all of r, or leaves nothing behind. A new file gets perm. An
// old one keeps its mode, and its owner where the server may arrange that.
func NewDraft(fsys FS, name string, r io.Reader, perm fs.FileMode) (*Draft, error) {
	old, err := fsys.Lstat(name)
	if err == nil {
		// A rename asks only for the folder's permission, and would overrule the file's.
		var f File
		if f, _, err = OpenRegular(fsys, name, os.O_WRONLY, 0); err == nil {
			err = f.Close()
		}
		perm = 0o600
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ETXTBSY) {
		return nil, err
	}
	d := &Draft{fsys: fsys, name: name, temp: path.Join(path.Dir(name), draftPrefix+rand.Text()[:draftRandom])}
	f, err := fsys.OpenFile(d.temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return nil, d.blame(err)
	}
	if _, err = io.Copy(f, r); err == nil && old != nil {
		if stat, ok := old.Sys().(*syscall.Stat_t); ok {
			_ = f.Chown(int(stat.Uid), int(stat.Gid)) // only root may give a file away
		}
		err = f.Chmod(old.Mode())
	}
	if closed := f.Close(); err == nil {
		err = closed
	}
	if err != nil {
		d.Discard()
		return nil, d.blame(err)
	}
	return d, nil
}

// blame makes an error name the file that the caller knows.
func (d *Draft) blame(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok && isDraft(path.Base(e.Path)) {
		e.Path = d.name
	}
	return err
}

// Commit puts the draft in the file's place, or else discards it.
func (d *Draft) Commit() error {
	err := d.fsys.Rename(d.temp, d.name)
	if err != nil {
		d.Discard()
	}
	return err
}

// CommitNew is [Draft.Commit] unless the file exists.
func (d *Draft) CommitNew() error {
	if _, err := d.fsys.Lstat(d.name); err == nil {
		d.Discard()
		return &fs.PathError{Op: "create", Path: d.name, Err: syscall.EEXIST}
	}
	return d.Commit()
}

// Discard removes the draft.
func (d *Draft) Discard() {
	_ = d.fsys.Remove(d.temp) // the caller has a better error to report
}

// Replace gives the resolved path name the content of r, or on any failure
// leaves it as it was. A new file gets perm, and an old one keeps its mode.
func Replace(fsys FS, name string, r io.Reader, perm fs.FileMode) error {
	d, err := NewDraft(fsys, name, r, perm)
	if err != nil {
		return err
	}
	return d.Commit()
}

// Append adds all of data to a file, or none of it.
func Append(fsys FS, name string, data []byte, perm fs.FileMode) error {
	f, info, err := OpenRegular(fsys, name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, perm)
	if err != nil {
		return err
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

// Locks makes the writers of a file take turns. The zero value is ready.
type Locks struct{ stripes [64]sync.Mutex }

// Lock waits its turn for a resolved path. Hold one at a time, and never while
// waiting for a client, as unrelated paths may share a lock.
func (l *Locks) Lock(name string) (unlock func()) {
	hash := fnv.New32a()
	_, _ = io.WriteString(hash, name) // never fails
	mu := &l.stripes[hash.Sum32()%uint32(len(l.stripes))]
	mu.Lock()
	return mu.Unlock
}
