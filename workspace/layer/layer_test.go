package layer

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// What needs an overlay is tested through the server, in test/sandboxes.

func open(t *testing.T, dir string) FD {
	t.Helper()
	fd, err := openDir(unix.AT_FDCWD, dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Close(fd) })
	return FD(fd)
}

func TestATreeDeeperThanAnyPathIsRefusedButCanBeRemoved(t *testing.T) {
	dir := t.TempDir()
	at, err := openDir(unix.AT_FDCWD, dir)
	for depth := 0; err == nil && depth < 3*maxDepth; depth++ {
		parent := at
		if err = unix.Mkdirat(parent, "deep", 0o700); err == nil {
			at, err = openDir(parent, "deep")
		}
		err = errors.Join(err, unix.Fchmod(parent, 0o500), unix.Close(parent))
	}
	if err := errors.Join(err, unix.Close(at), os.Chmod(dir, 0o700)); err != nil {
		t.Fatal(err)
	}
	source, copied := View{Layers: []FD{open(t, dir)}}, open(t, t.TempDir())
	for _, job := range []Job{{Kind: Measure, Source: source}, {Kind: Capture, Source: source, Target: copied}} {
		if _, err := job.Run(); !errors.Is(err, ErrTooDeep) {
			t.Errorf("%s gives %v", job.Kind, err)
		}
	}
	for _, target := range []FD{source.Layers[0], copied} {
		if _, err := (&Job{Kind: Clear, Target: target}).Run(); err != nil {
			t.Fatal(err)
		}
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("%v is left: %v", left, err)
	}
}

func TestMeasureCountsAFileOnceAndAHoleNever(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(dir+"/one", make([]byte, 1<<20), 0o644), os.Link(dir+"/one", dir+"/two"),
		os.WriteFile(dir+"/hole", nil, 0o644), os.Truncate(dir+"/hole", 1<<30), os.Symlink("/usr", dir+"/link")); err != nil {
		t.Fatal(err)
	}
	result, err := (&Job{Kind: Measure, Source: View{Layers: []FD{open(t, dir)}}}).Run()
	if err != nil || result.Bytes < 3*minCost || result.Bytes > 1<<20+16*minCost {
		t.Errorf("it measures %d bytes: %v", result.Bytes, err)
	}
}
