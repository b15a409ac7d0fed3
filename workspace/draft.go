package workspace

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

const (
	draftPrefix = ".sandhost-"
	draftRandom = 12
)

// isDraft reports whether a name is that of a draft, which walks and watches leave out.
func isDraft(base string) bool {
	random, ok := strings.CutPrefix(base, draftPrefix)
	return ok && len(random) == draftRandom && strings.Trim(random, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// draft is a temporary file that holds a file's next content, in the same folder.
type draft struct {
	writers    *Writers
	fsys       FS
	name, temp string
	// file is open until the draft is filled. old describes the file that it replaces, if any.
	file File
	old  fs.FileInfo
	// gone says that temp has been renamed.
	gone bool
}

// newDraft makes an empty draft. The file's lock must be held, and the caller must call discard.
func (w *Writers) newDraft(fsys FS, name string, perm fs.FileMode) (*draft, error) {
	if w.closed {
		return nil, ErrWritersClosed
	}
	d := &draft{writers: w, fsys: fsys, name: name, temp: path.Join(path.Dir(name), draftPrefix+rand.Text()[:draftRandom])}
	var old File
	info, err := fsys.Lstat(name)
	if err == nil {
		// Check that the file is writable: a rename needs only write permission on the folder.
		if old, _, err = OpenRegular(fsys, name, os.O_WRONLY, 0); err == nil {
			defer old.Close()
		}
		d.old, perm = info, 0o600
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ETXTBSY) {
		return nil, err
	}
	w.note(d, false)
	if d.file, err = fsys.OpenFile(d.temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm); err != nil {
		w.forget(path.Base(d.temp))
		return nil, d.blame(err)
	}
	_ = copyXattrs(d.file, old) // not every filesystem has attributes
	return d, nil
}

// fill writes all of r. The draft gets the old file's mode, and its owner where the server may arrange that.
func (d *draft) fill(r io.Reader) error {
	_, err := io.Copy(d.file, r)
	if err == nil && d.old != nil {
		if stat, ok := d.old.Sys().(*syscall.Stat_t); ok {
			_ = d.file.Chown(int(stat.Uid), int(stat.Gid)) // only root may give a file away
		}
		err = d.file.Chmod(d.old.Mode())
	}
	// A command may have moved its folder during a long upload.
	if now := pathOf(d.file); now != d.temp && path.Base(now) == path.Base(d.temp) {
		if _, err := d.fsys.Lstat(now); err == nil {
			d.temp = now
		}
	}
	if closed := d.file.Close(); err == nil {
		err = closed
	}
	return d.blame(err)
}

// blame replaces the draft's path in an error by the path of the file being written.
func (d *draft) blame(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok && isDraft(path.Base(e.Path)) {
		e.Path = d.name
	}
	return err
}

func (d *draft) renameTo(name string) error {
	err := d.fsys.Rename(d.temp, name)
	d.gone = err == nil
	return d.blame(err)
}

// recoveredName is the name under which a complete draft is kept if its file was left half written.
func (d *draft) recoveredName() string {
	const longestBase = 200
	dir, base := path.Split(d.name)
	return dir + base[:min(len(base), longestBase)] + ".recovered-" + strings.TrimPrefix(path.Base(d.temp), draftPrefix)
}

// discard removes the draft, unless it has been renamed. If the removal
// fails, the note stays, so that [Writers.Close] or [Writers.Open] tries again.
func (d *draft) discard() {
	if !d.gone {
		if err := d.fsys.Remove(d.temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
	d.writers.forget(path.Base(d.temp))
}
