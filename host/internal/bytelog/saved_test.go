package bytelog

import (
	"bytes"
	"testing"

	"github.com/sandhost/sandhost/host/internal/share"
)

func saveAndRestore(t *testing.T, l *Log, to *Store) (*Log, error) {
	t.Helper()
	var content bytes.Buffer
	state, err := l.Save(&content)
	if err != nil {
		t.Fatal(err)
	}
	return to.Restore(state, &content)
}

func TestARestoredLogKeepsItsOffsets(t *testing.T) {
	store := &Store{Dir: t.TempDir(), Memory: 8 << 10, Disk: 1 << 20}
	for _, size := range []int{0, 100, 20 << 10, 3<<20 + 17} { // in memory, on disk, and wrapped around
		all := make([]byte, size+4)
		for i := range all {
			all[i] = byte(i % 251)
		}
		l := store.New()
		_, _ = l.Write(all[:size])
		l.MarkSent(int64(size / 2))
		start, _, _ := l.Span()
		restored, err := saveAndRestore(t, l, store)
		if err != nil {
			t.Fatal(err)
		}
		if got, from := restored.Read(0, int64(size)); from != start || !bytes.Equal(got, all[start:size]) || restored.Sent() != int64(size/2) {
			t.Errorf("%d bytes: got %d from %d, want those from %d", size, len(got), from, start)
		}
		_, _ = restored.Write(all[size:])
		if got, _ := restored.Read(int64(size), int64(len(all))); !bytes.Equal(got, all[size:]) {
			t.Errorf("%d bytes: it went on with %v", size, got)
		}
		l.Release()
		restored.Release()
	}
}

func TestARestoredWindowIsStillFull(t *testing.T) {
	store := &Store{Memory: 8 << 10}
	l := store.NewWindow(8)
	_, _ = l.Write([]byte("01234"))
	l.Trim(3)
	_, _ = l.Write([]byte("56789a"))
	restored, err := saveAndRestore(t, l, store)
	if err != nil {
		t.Fatal(err)
	}
	restored.Trim(5)
	n, _ := restored.WriteUnless([]byte("bcdef"), func() bool { return true })
	if got, _ := restored.Read(0, 99); n != 2 || string(got) != "56789abc" {
		t.Errorf("it took %d bytes, and has %q", n, got)
	}
}

func TestALosslessLogIsWholeThoughItNoLongerFits(t *testing.T) {
	l, content := (&Store{Memory: 64 << 10}).NewLossless(), bytes.Repeat([]byte("123"), 10<<10)
	_, _ = l.Write(content)
	restored, err := saveAndRestore(t, l, &Store{Memory: 8 << 10, AllMemory: share.New(1), AllDisk: share.New(1)})
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := restored.Read(0, 1<<20); !bytes.Equal(got, content) {
		t.Errorf("it has %d of %d bytes", len(got), len(content))
	}
}
