package bytelog

import (
	"bytes"
	"math/rand"
	"os"
	"testing"

	"github.com/sandhost/sandhost/host/internal/share"
)

func newStore(t *testing.T) *Store {
	return &Store{Dir: t.TempDir(), Memory: 64, Disk: 1000, AllDisk: share.New(1 << 20)}
}

// check compares a log with all that was written to it.
func check(t *testing.T, l *Log, written []byte, wantHeld int64) {
	t.Helper()
	start, end, _ := l.Span()
	if end != int64(len(written)) || end-start != min(end, wantHeld) {
		t.Fatalf("holds [%d, %d) of %d bytes, want the last %d", start, end, len(written), wantHeld)
	}
	if got, from := l.Read(0, end); from != start || !bytes.Equal(got, written[start:]) {
		t.Fatalf("read %d wrong bytes from %d", len(got), from)
	}
}

func fill(t *testing.T, l *Log, wantHeld int64) {
	t.Helper()
	random := rand.New(rand.NewSource(1))
	var written []byte
	for range 200 {
		piece := make([]byte, random.Intn(1<<random.Intn(12)))
		random.Read(piece)
		if n, err := l.Write(piece); n != len(piece) || err != nil {
			t.Fatal(n, err)
		}
		written = append(written, piece...)
		check(t, l, written, wantHeld)
	}
}

func TestKeepsTheLatestBytes(t *testing.T) {
	store := newStore(t)
	l := store.New()
	fill(t, l, store.Disk)
	if names, _ := os.ReadDir(store.Dir); len(names) != 0 {
		t.Errorf("a spill file has a name: %v", names)
	}
	if l.Release(); store.AllDisk.Used() != 0 {
		t.Errorf("%d bytes are still counted", store.AllDisk.Used())
	}
}

func TestStaysSmallWhenTheTotalIsSpent(t *testing.T) {
	store := newStore(t)
	store.AllDisk = share.New(400)
	fill(t, store.New(), 256)
	fill(t, store.New(), store.Memory)
}

func TestStaysInMemoryWithoutADisk(t *testing.T) {
	store := newStore(t)
	store.Dir += "/missing"
	fill(t, store.New(), store.Memory)
}

func TestGoesOnWhenTheDiskFails(t *testing.T) {
	store := newStore(t)
	l := store.New()
	_, _ = l.Write(make([]byte, 200))
	_ = l.file.Close()
	_, _ = l.Write([]byte("after"))
	if got, from := l.Read(0, 205); string(got) != "after" || from != 200 || store.AllDisk.Used() != 0 {
		t.Errorf("read %q from %d, with %d bytes counted", got, from, store.AllDisk.Used())
	}
}

func TestLosslessWriterWaitsForTrim(t *testing.T) {
	l := newStore(t).NewLossless()
	want := make([]byte, 20_000)
	rand.New(rand.NewSource(1)).Read(want)
	wake := make(chan struct{}, 1)
	l.Changed.Watch(wake)
	go func() { _, _ = l.Write(want) }()
	var got []byte
	for len(got) < len(want) {
		piece, from := l.Read(int64(len(got)), int64(len(got)+333))
		if from != int64(len(got)) {
			t.Fatalf("dropped the bytes from %d to %d", len(got), from)
		}
		if got = append(got, piece...); len(piece) == 0 {
			<-wake
		}
		l.Trim(int64(len(got)))
	}
	if !bytes.Equal(got, want) {
		t.Error("the bytes differ")
	}
}

func TestRetainedLogOutlivesItsOwner(t *testing.T) {
	data := bytes.Repeat([]byte("x"), 5000)
	l := newStore(t).Of(data).Retain()
	l.Release()
	check(t, l, data, 5000)
	if _, err := l.Write([]byte("y")); err == nil {
		t.Error("wrote to a closed log")
	}
}

func TestFindAcrossPieces(t *testing.T) {
	store := &Store{Memory: 1 << 20}
	needles := [][]byte{[]byte("ee"), []byte("needle")}
	for at := int64(chunk - 8); at < chunk+2; at++ {
		data := make([]byte, 3*chunk)
		copy(data[at:], "needle")
		copy(data[2*chunk-1:], "ee")
		l := store.Of(data)
		if index, offset := l.Find(0, 3*chunk, needles, false); index != 1 || offset != at {
			t.Errorf("first match of one at %d: %d at %d", at, index, offset)
		}
		if index, offset := l.Find(0, 3*chunk, needles, true); index != 0 || offset != 2*chunk-1 {
			t.Errorf("last match: %d at %d", index, offset)
		}
		if index, _ := l.Find(0, at+5, needles[1:], false); index != -1 {
			t.Error("matched beyond the range")
		}
	}
}

func TestOneOwnersLogsLeaveRoomForAnothers(t *testing.T) {
	store := Store{Dir: t.TempDir(), Memory: 32 << 10, Disk: 64 << 10, AllMemory: share.New(128 << 10), AllDisk: share.New(512 << 10), AllFiles: share.New(100)}
	data := make([]byte, 64<<10)
	rand.New(rand.NewSource(1)).Read(data)
	var logs []*Log
	write := func(owner string, size int) *Log {
		l := store.For(owner).New()
		_, _ = l.Write(data[:size])
		logs = append(logs, l)
		return l
	}
	for range 10 { // more than fits in memory, so the later ones go to disk early
		check(t, write("hog", 30<<10), data[:30<<10], 30<<10)
	}
	for range 50 {
		write("hog", 30<<10)
	}
	last := write("hog", len(data))
	if start, end, _ := last.Span(); end-start < freeMemory || end-start >= store.Memory {
		t.Errorf("with both shares spent, a log holds %d bytes", end-start)
	}
	if !store.For("hog").Of(data).Overdrawn() {
		t.Error("a whole text was given room that there is not")
	}
	check(t, write("other", len(data)), data, store.Disk)

	for _, l := range logs {
		if l != last {
			l.Release()
		}
	}
	_, _ = last.Write(data)
	_, _ = last.Write(data)
	check(t, last, bytes.Repeat(data, 3), store.Disk) // it grows again once there is room
	if last.Release(); store.AllMemory.Used()+store.AllDisk.Used()+store.AllFiles.Used() != 0 {
		t.Errorf("still counted: %d in memory, %d on disk, %d files", store.AllMemory.Used(), store.AllDisk.Used(), store.AllFiles.Used())
	}
}
