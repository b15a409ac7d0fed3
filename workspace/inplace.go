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

// This file changes a file without replacing it, for the sake of its other names
// and of the processes that have it open. What can fail for want of space comes
// first, and any failure is undone.

var (
	// errStale says that the content which an edit was made from is no longer the file's.
	errStale = errors.New("the file was rewritten")
	// errHalfWritten says that a failure could not be undone.
	errHalfWritten = errors.New("the file is half written")
)

// Pauser is a [File] whose [FS] can keep its processes from writing for a moment.
type Pauser interface {
	// PauseWriters calls do meanwhile, with the same file. That must not make it grow.
	PauseWriters(do func(File) error) error
}

// copyInPlace runs write, which gives the file the draft's content. If that is
// cut short by a crash, or cannot be undone, the draft is kept under a visible name.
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

// afterUndo returns the error of a write, and says so if undoing it has failed too.
func afterUndo(err, undoErr error) error {
	if undoErr != nil {
		return fmt.Errorf("%w, and %w", err, errHalfWritten)
	}
	return err
}

// writeOver writes data at an offset where the file holds old, or puts old back.
func writeOver(f File, offset int64, data, old []byte) error {
	_, err := f.WriteAt(data, offset)
	if err == nil {
		return nil
	}
	// A failed write does not say how far it came. Going further back could fail as it did.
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
	copyRange := func(from, to int64) error {
		_, err := io.CopyBuffer(io.NewOffsetWriter(f, from), io.NewSectionReader(content, from, to-from), make([]byte, max(min(to-from, 1<<20), 1)))
		return err
	}
	// Only the head is in memory, so only a failure in it can be undone.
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
			err = afterUndo(err, err)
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

// editInPlace turns the start of a file from before into after. Whatever is
// appended to it meanwhile follows that, whole and in order.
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
	if len(after) != len(before) && hasWriterPast(info, int64(same)) {
		return fmt.Errorf("%w: a process writes to %s at a position of its own, as after > and unlike after >>, so an edit that changes the file's length "+
			"would garble what it writes next; end that process first", syscall.EBUSY, name)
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

// growInPlace makes room by appending, which cannot collide with another appender.
// The first same bytes need no change.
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
		return afterUndo(failed, failed)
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

// cutOut removes a range from a file, or changes nothing. No system call does that
// in one step, and a line that was appended just before the truncation would be lost.
// So writers are paused. For those that cannot be, it waits for a quiet moment.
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
		return false, afterUndo(failed, failed)
	}
	return false, err
}
