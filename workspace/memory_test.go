package workspace_test

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/workspace"
)

func TestMemoryLimitsNameTheirOptionAndSpaceComesBack(t *testing.T) {
	m := workspace.NewMemory(workspace.MemoryLimits{Bytes: 100})
	full := func(err error) {
		t.Helper()
		if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "FileBytes") {
			t.Fatalf("got %v", err)
		}
	}
	succeed(t, writeTo(m, "/a", strings.Repeat("x", 60)))
	f, err := m.OpenFile("/a", os.O_RDWR, 0)
	succeed(t, err, m.Remove("/a"))
	full(writeTo(m, "/b", strings.Repeat("x", 60)))
	full(f.Truncate(1 << 62))
	_, err = f.WriteAt([]byte("x"), 1<<63-1)
	full(err)
	full(m.Symlink(strings.Repeat("x", 60), "/s"))
	succeed(t, f.Close(), writeTo(m, "/b", strings.Repeat("x", 100)), m.Mkdir("/d", 0o755))
	for name := "/d/"; err == nil || name == "/d/"; {
		name += "x"
		for _, letter := range "abcdefgh" {
			err = m.Link("/b", name+string(letter))
		}
	}
	full(err)
	succeed(t, m.RemoveAll("/d"), m.Remove("/b"))
	if bytes, entries := m.Usage(); bytes != 0 || entries != 0 {
		t.Errorf("%d bytes and %d entries are still counted", bytes, entries)
	}
}

func TestCloneKeepsHardLinksAndGoesItsOwnWay(t *testing.T) {
	m := emptyMemory()
	succeed(t, writeTo(m, "/a", "old"), m.Link("/a", "/b"))
	f, err := m.OpenFile("/a", os.O_WRONLY, 0)
	succeed(t, err)
	clone := m.Clone()
	_, err = f.Write([]byte("N"))
	succeed(t, err, workspace.Append(clone, "/a", []byte("er"), 0o644))
	if got := contentOf(m, "/b") + " " + contentOf(clone, "/b"); got != "Nld older" {
		t.Errorf("got %q", got)
	}
}

func TestLazyFileIsLoadedOnceAndOnlyIfNeeded(t *testing.T) {
	m, calls := emptyMemory(), 0
	load := func() ([]byte, error) { calls++; return []byte("lazy"), nil }
	succeed(t, m.AddLazy("/d/a", 0o644, load), m.AddLazy("/d/b", 0o644, load), m.AddLazy("/d/c", 0o644, func() ([]byte, error) { return nil, io.ErrNoProgress }))
	info, err := m.Stat("/d/a")
	if succeed(t, err, writeTo(m, "/d/b", "own")); calls != 0 {
		t.Fatal("loaded early")
	}
	clone := m.Clone()
	succeed(t, workspace.Append(m, "/d/a", []byte("!"), 0o644))
	if got := contentOf(m, "/d/a") + contentOf(clone, "/d/a") + contentOf(m, "/d/b"); got != "lazy!lazyown" || info.Size() != 4 || calls != 1 {
		t.Errorf("got %q and size %d after %d calls", got, info.Size(), calls)
	}
	if _, err := m.OpenFile("/d/c", os.O_RDONLY, 0); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("got %v", err)
	}
}

func TestUnixLayoutHasDevices(t *testing.T) {
	m := emptyMemory()
	succeed(t, m.AddUnixLayout(), m.AddUnixLayout(), writeTo(m, "/dev/null", "gone"))
	for name, want := range map[string]string{"null": "", "zero": "\x00\x00"} {
		f, err := m.OpenFile("/dev/"+name, os.O_RDONLY, 0)
		succeed(t, err)
		if got, _ := io.ReadAll(io.LimitReader(f, 2)); string(got) != want {
			t.Errorf("%s gave %q", name, got)
		}
	}
}

func BenchmarkCloneOfTheUnixLayout(b *testing.B) {
	b.ReportAllocs()
	m := emptyMemory()
	succeed(b, m.AddUnixLayout())
	for b.Loop() {
		m.Clone()
	}
}
