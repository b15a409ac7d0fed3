package layer

import (
	"bytes"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// capture copies source into a new folder, with the help of the previous one, if any.
func capture(t *testing.T, source, previous string) (dir string, _ Result) {
	t.Helper()
	dir = t.TempDir()
	indexOf := func(dir string) FD {
		f, err := os.OpenFile(dir+".index", os.O_RDWR|os.O_CREATE, 0o600)
		must(t, err)
		t.Cleanup(func() { _ = f.Close() })
		return FD(f.Fd())
	}
	job := Job{Kind: Capture, Source: View{Layers: []FD{open(t, source)}}, Target: open(t, dir), Index: indexOf(dir)}
	if previous != "" {
		job.Other.Layers, job.OtherIndex = []FD{open(t, previous)}, indexOf(previous)
	}
	result, err := job.Run()
	must(t, err)
	return dir, result
}

func holds(t *testing.T, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(name); err != nil || string(got) != want {
		t.Errorf("%s holds %.40q (%v), want %.40q", name, got, err, want)
	}
}

// A store to a dirty page changes no time, just as the rest of a write that has begun does not.
func TestAChangeThatLeavesTheTimesIsCaptured(t *testing.T) {
	for _, parent := range []string{t.TempDir(), "/dev/shm"} {
		source, err := os.MkdirTemp(parent, "layer-")
		must(t, err)
		t.Cleanup(func() { _ = os.RemoveAll(source) })
		name := filepath.Join(source, "file")
		must(t, os.WriteFile(name, []byte("0"), 0o644), os.WriteFile(source+"/still", make([]byte, 1<<20), 0o644))
		previous, _ := capture(t, source, "")

		f, err := os.OpenFile(name, os.O_RDWR, 0)
		must(t, err)
		mapped, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		must(t, err, f.Close())
		mapped[0]++
		previous, _ = capture(t, source, previous)
		holds(t, previous+"/file", "1")

		mapped[0]++
		must(t, unix.Munmap(mapped))
		last, result := capture(t, source, previous)
		if holds(t, last+"/file", "2"); result.Copied >= 1<<20 {
			t.Errorf("in %s, a file that has not changed was copied again", parent)
		}
	}
}

func TestACaptureDuringOneLongWriteIsNotReused(t *testing.T) {
	source, content := t.TempDir(), bytes.Repeat([]byte("x"), 64<<20)
	f, err := os.Create(source + "/file")
	must(t, err, f.Truncate(int64(len(content)))) // so that not even the size changes
	done := make(chan error)
	go func() {
		_, err := f.Write(content)
		done <- errors.Join(err, f.Close())
	}()
	first, _ := capture(t, source, "")
	must(t, <-done)
	second, _ := capture(t, source, first)
	holds(t, second+"/file", string(content))
}

func TestAnIndexOfTheFirstFormatIsNotTrusted(t *testing.T) {
	source, previous := t.TempDir(), t.TempDir()
	var stat unix.Stat_t
	must(t, os.WriteFile(source+"/file", []byte("whole"), 0o644), os.WriteFile(previous+"/file", []byte("wh"), 0o644), unix.Stat(source+"/file", &stat))
	type version struct {
		Inode   uint64
		Changed int64
	}
	var old bytes.Buffer
	must(t, gob.NewEncoder(&old).Encode(map[version]string{{stat.Ino, stat.Ctim.Nano()}: "/file"}))
	must(t, os.WriteFile(previous+".index", old.Bytes(), 0o600))
	next, _ := capture(t, source, previous)
	holds(t, next+"/file", "whole")
}

func TestAFileWithMoreHolesThanAMapHoldsIsExported(t *testing.T) {
	const pieces, step = maxExtents + 100, 2 * holeSize
	source, target := t.TempDir(), t.TempDir()
	f, err := os.Create(source + "/file")
	must(t, err)
	defer f.Close()
	for i := range int64(pieces) {
		_, err := f.WriteAt([]byte{1}, i*step+i/1000<<20)
		must(t, err)
	}
	packed, pipe, err := os.Pipe()
	must(t, err)
	defer packed.Close()
	export, done := Job{Kind: Export, Source: View{Layers: []FD{open(t, source)}}, Target: FD(pipe.Fd()), Manifest: "{}"}, make(chan error, 1)
	go func() {
		_, err := export.Run()
		done <- errors.Join(err, pipe.Close())
	}()
	result, err := (&Job{Kind: Import, Stream: FD(packed.Fd()), Target: open(t, target)}).Run()
	must(t, err)
	must(t, <-done)
	copied, err := os.Open(target + "/file")
	must(t, err)
	defer copied.Close()
	info, err := f.Stat()
	must(t, err)
	if same, err := sameBytes(f, copied, info.Size()); !same || result.Bytes > pieces*holeSize+minCost {
		t.Errorf("the copy takes %d bytes, and is the same: %v, %v", result.Bytes, same, err)
	}
}
