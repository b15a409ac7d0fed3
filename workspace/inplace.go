package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// This file changes a file without replacing its inode, so that hard links and open
// descriptors see the new content. The steps that need more space come first, and
// a failed step is undone.

var (
	// errStale says that the file has changed since the edit read it.
	errStale = errors.New("the file was rewritten")
	// errHalfWritten says that a failure could not be undone.
	errHalfWritten = errors.New("the file is half written")
)

// Pauser is a [File] whose [FS] can keep its processes from writing for a moment.
type Pauser interface {
	// PauseWriters pauses the sandbox's processes while it calls do with this file.
	// do must not grow the file. If they cannot be paused, do is not called.
	PauseWriters(do func(File) error) error
}

// copyInPlace runs write, which gives the file the draft's content. If a crash interrupts
// write, or it fails and cannot be undone, the draft is kept under its recovered name.
func (d *draft) copyInPlace(write func() error) error {
	d.writers.note(d, true)
	err := write()
	switch {
	case errors.Is(err, syscall.ETXTBSY): // a running program can only be replaced
		return d.renameTo(d.name)
	case errors.Is(err, errHalfWritten) && d.renameTo(d.recoveredName()) == nil:
		return fmt.Errorf("%w; its new content is in %s", err, d.recoveredName())
	}
	return err
}

// halfWritten marks the error of a write that has left the file partly changed.
func halfWritten(err error) error { return fmt.Errorf("%w, and %w", err, errHalfWritten) }

// afterUndo returns the error of a write, marked as [halfWritten] if the undo failed too.
func afterUndo(err, undoErr error) error {
	if undoErr != nil {
		return halfWritten(err)
	}
	return err
}

// writeOver writes data at an offset where the file holds old. On failure it restores old.
func writeOver(f File, offset int64, data, old []byte) error {
	_, err := f.WriteAt(data, offset)
	if err == nil {
		return nil
	}
	// Restore only the bytes that changed: rewriting the others could hit the same error.
	now := make([]byte, min(len(data), len(old)))
	if _, failed := f.ReadAt(now, offset); failed != nil {
		return afterUndo(err, failed)
	}
	changed := len(now)
	for changed > 0 && now[changed-1] == old[changed-1] {
		changed--
	}
	_, failed := f.WriteAt(old[:changed], offset)
	if changed == 0 {
		failed = nil
	}
	return afterUndo(err, failed)
}

// overwriteInPlace gives a file size bytes of content.
func overwriteInPlace(fsys FS, name string, content io.ReaderAt, size int64) error {
	f, info, err := OpenRegular(fsys, name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if size != info.Size() && hasPositionedWriter(f, info, min(size, info.Size())) {
		return errors.Join(errPositionedWriter(name), f.Close())
	}
	copyRange := func(from, to int64) error {
		_, err := io.CopyBuffer(io.NewOffsetWriter(f, from), io.NewSectionReader(content, from, to-from), make([]byte, max(min(to-from, 1<<20), 1)))
		return err
	}
	// Only the first MaxEdit bytes of the old content are kept in memory, so a failure past them cannot be undone.
	overlap := min(size, info.Size())
	head, oldHead := make([]byte, min(overlap, MaxEdit)), make([]byte, min(overlap, MaxEdit))
	if err = errors.Join(readAt(content, head, 0), readAt(f, oldHead, 0)); err == nil {
		err = copyRange(overlap, size)
	}
	if err == nil {
		err = writeOver(f, 0, head, oldHead)
	}
	if err == nil {
		if err = copyRange(int64(len(head)), overlap); err == nil {
			err = f.Truncate(size)
		}
		if err != nil && overlap > MaxEdit {
			err = halfWritten(err)
		} else if err != nil {
			err = afterUndo(err, writeOver(f, 0, oldHead, head))
		}
	}
	if err != nil && size > info.Size() {
		err = afterUndo(err, f.Truncate(info.Size()))
	}
	return errors.Join(err, f.Close())
}

// readAt fills p, and fails with [ErrChanged] if the file has become too short.
func readAt(f io.ReaderAt, p []byte, offset int64) error {
	if n, err := f.ReadAt(p, offset); n == len(p) {
		return nil
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return ErrChanged
}

// editInPlace replaces before, with which the file starts, by after. Bytes that
// are appended during the edit end up behind after, whole and in order.
func editInPlace(fsys FS, name string, before, after []byte) (err error) {
	f, info, err := OpenRegular(fsys, name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	now := make([]byte, len(before))
	if err := readAt(f, now, 0); err != nil && !errors.Is(err, ErrChanged) {
		return err
	} else if err != nil || !bytes.Equal(now, before) {
		return errStale
	}
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	if len(after) != len(before) && hasPositionedWriter(f, info, int64(same)) {
		return errPositionedWriter(name)
	}
	if len(after) > len(before) {
		return growInPlace(fsys, name, f, same, before, after)
	}
	if err := writeOver(f, int64(same), after[same:], before[same:]); err != nil || len(after) == len(before) {
		return err
	}
	if err := cutOut(f, int64(len(after)), int64(len(before))); err != nil {
		_, failed := f.WriteAt(before[same:len(after)], int64(same))
		return afterUndo(fmt.Errorf("%s: %w", name, err), failed)
	}
	return nil
}

func errPositionedWriter(name string) error {
	return fmt.Errorf("%w: %s is open for writing without append (> instead of >>), so changing its length would corrupt it; stop that process first", syscall.EBUSY, name)
}

// growInPlace is [editInPlace] for a longer content. It extends the file with O_APPEND, which
// cannot overwrite another appender's bytes. before and after share their first same bytes.
func growInPlace(fsys FS, name string, f File, same int, before, after []byte) error {
	appender, opened, err := OpenRegular(fsys, name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer appender.Close()
	if info, err := f.Stat(); err != nil || Inode(info) != Inode(opened) {
		return errStale
	}
	added, err := appender.Write(after[len(before):])
	if added <= 0 {
		return err
	}
	end, failed := appender.Seek(0, io.SeekCurrent)
	if failed != nil {
		return halfWritten(failed)
	}
	room, size := end-int64(added), int64(len(before))
	if err == nil && (room < size || room-size > MaxEdit) {
		err = errStale
	}
	if err == nil {
		// Lines that were appended before the room was made move behind the new content.
		old := make([]byte, end-int64(same))
		if err = readAt(f, old, int64(same)); err == nil {
			appended := old[size-int64(same) : room-int64(same)]
			err = writeOver(f, int64(same), append(bytes.Clone(after[same:]), appended...), old)
		}
	}
	if err != nil {
		return afterUndo(err, cutOut(f, room, end))
	}
	return nil
}

// cutOut removes a range of bytes from a file, or changes nothing. It has to move the
// tail and then truncate, which would lose a line appended in between. So it pauses the
// sandbox's processes, and waits until any other writer has stopped growing the file.
func cutOut(f File, from, to int64) error {
	const tries = 200
	cut := func(f File) error {
		for range tries {
			if done, err := cutIfQuiet(f, from, to); done || err != nil {
				return err
			}
		}
		return fmt.Errorf("%w: it is appended to without a pause, so it cannot be shortened", ErrChanged)
	}
	if pauser, ok := innermost(f).(Pauser); ok {
		return pauser.PauseWriters(cut)
	}
	return cut(f)
}

// cutIfQuiet is one attempt of [cutOut]. It changes nothing if the file grows meanwhile.
func cutIfQuiet(f File, from, to int64) (done bool, _ error) {
	info, err := f.Stat()
	if err != nil {
		return false, err
	} else if info.Size() < to || info.Size()-to > MaxEdit {
		return false, ErrChanged
	}
	quiet := func() bool {
		now, err := f.Stat()
		return err == nil && now.Size() == info.Size()
	}
	defer releaseLease(f)
	if !excludeAll(f) {
		time.Sleep(time.Millisecond)
	}
	if !quiet() {
		return false, nil
	}
	old := make([]byte, info.Size()-from)
	if err := readAt(f, old, from); err != nil {
		return false, err
	}
	tail := old[to-from:]
	if err := writeOver(f, from, tail, old); err != nil {
		return false, err
	}
	if quiet() {
		if err = f.Truncate(from + int64(len(tail))); err == nil {
			return true, nil
		}
	}
	if _, failed := f.WriteAt(old[:len(tail)], from); failed != nil {
		return false, halfWritten(failed)
	}
	return false, err
}
