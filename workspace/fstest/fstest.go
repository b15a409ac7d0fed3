// Package fstest checks that a [workspace.FS] behaves as the machine's disk does.
// Its tests hold on Linux, which is the reference.
package fstest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandhost/sandhost/workspace"
)

// Subject is a filesystem to test.
type Subject struct {
	// New returns a filesystem, and a folder in it that holds files, which are
	// named relative to it as for [workspace.WriteFiles]. See [Fill].
	New func(t *testing.T, files map[string]string) (fsys workspace.FS, dir string)
	// CleansPaths says that it takes "..", "." and a final slash as [path.Clean] does.
	CleansPaths bool
	// Unprivileged says that it checks permissions even if the test runs as root.
	Unprivileged bool
	// ReadersKeepOldContent says that a file of New that is open for reading does not show later changes.
	ReadersKeepOldContent bool
}

// Fill writes files below dir, and returns its first arguments, for [Subject.New].
func Fill(t *testing.T, fsys workspace.FS, dir string, files map[string]string) (workspace.FS, string) {
	t.Helper()
	absolute := map[string]string{dir + "/": ""}
	for name, content := range files {
		absolute[dir+"/"+name] = content
	}
	must(t, workspace.WriteFiles(fsys, absolute))
	return fsys, dir
}

// Run runs the whole suite: scripts of operations, both fixed and seeded
// random, against the subject and the disk, and then tests of its own.
func Run(t *testing.T, s Subject) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux as the reference")
	}
	for _, script := range scripts() {
		if script.unclean && s.CleansPaths || script.reader && s.ReadersKeepOldContent {
			continue
		}
		t.Run(script.name, func(t *testing.T) { s.compare(t, strings.Split(script.steps, "; ")) })
	}
	t.Run("random", func(t *testing.T) {
		for seed := range uint64(randomSeeds) {
			s.Random(t, seed)
		}
	})
	if os.Getuid() != 0 || s.Unprivileged { // no permission stops root
		t.Run("permissions", s.permissions)
	}
	t.Run("within", s.within)
	t.Run("notify", s.notify)
	t.Run("times", s.times)
	t.Run("paged listing", s.pagedListing)
	t.Run("concurrent appends", s.concurrentAppends)
}

func startingFiles() map[string]string {
	return map[string]string{"f": "first\n", "g": "second\n", "d/f": "inner\n", "d/e/f": "deep\n", "empty/": ""}
}

func (s Subject) permissions(t *testing.T) {
	fsys, dir := s.New(t, startingFiles())
	p := &player{fsys: fsys, dir: dir}
	defer p.close()
	defer fsys.Chmod(dir+"/empty/d", 0o700) //nolint:errcheck // only a subject that renames by copying has left it
	for step := range strings.SplitSeq("chmod f 200; !read f; write f x; chmod f 400; read f; !write f x; !open 0 f rw; rename f h; "+
		"chmod d 500; !write d/new x; !mkdir d/new; !remove d/f; !rename d/f i; !rename g d/g; !symlink g d/s; !link g d/l; write d/f x; !rename d empty/d; "+
		"chmod d 600; !stat d/f; !read d/e/f; chmod d 300; !list d; chmod d 700; open 0 locked w+create+excl 0; put 0 x; !read locked; removeall d", "; ") {
		step, denied := strings.CutPrefix(step, "!")
		if _, err := p.play(step); denied && !errors.Is(err, fs.ErrPermission) || !denied && err != nil {
			t.Errorf("%s: got %v, want denied = %v", step, err, denied)
		}
	}
}

func (s Subject) within(t *testing.T) {
	fsys, dir := s.New(t, startingFiles())
	must(t, fsys.Symlink("../f", dir+"/d/up"), fsys.Symlink(dir, dir+"/d/top"), fsys.Symlink("e/f", dir+"/d/in"))
	whole := &player{fsys: fsys, dir: dir}
	before := whole.tree(t, ".")
	p := &player{fsys: fsys.Within(dir + "/d").Within(dir), dir: dir}
	for step := range strings.SplitSeq("read f; read d/up; read d/top/f; read d/../f; stat d/up; lstat d/top/f; list d/top; write d/up x; write d/top/new x; mkdir d/top/new; "+
		"mkdirall d/top/a/b; chmod d/up 600; chtimes d/up 5; remove d/top/f; removeall d/top/empty; rename d/f new; rename f d/new; link f d/new; link d/f new; symlink f new", "; ") {
		if _, err := p.play(step); err == nil {
			t.Errorf("%s reached outside", step)
		}
	}
	if after := whole.tree(t, "."); after != before {
		t.Errorf("the files changed from\n%s\nto\n%s", before, after)
	}
	for step := range strings.SplitSeq("read d/in; list d; lstat d/up; write d/new x; rename d/new d/e/new; mkdirall d/a/b; removeall d/e", "; ") {
		if _, err := p.play(step); err != nil {
			t.Errorf("%s: %v", step, err)
		}
	}
}

func (s Subject) notify(t *testing.T) {
	fsys, dir := s.New(t, startingFiles())
	hints := make(chan workspace.Hint, 1000)
	notifier, err := fsys.Notify(func(h workspace.Hint) { hints <- h })
	must(t, err)
	defer notifier.Close()
	must(t, notifier.Add(dir+"/d"))
	p := &player{fsys: fsys, dir: dir}
	for _, c := range []struct{ step, path string }{
		{"write d/f x", "f"}, {"mkdir d/new", "new"}, {"rename g d/g", "g"}, {"chmod d/e 700", "e"}, {"remove d/f", "f"}, {"rename d/g g", "g"},
	} {
		_, err := p.play(c.step)
		must(t, err)
		want := workspace.Hint{Path: dir + "/d/" + c.path, Wrote: strings.HasPrefix(c.step, "write")}
		for got := (workspace.Hint{}); got != want; {
			select {
			case got = <-hints:
			case <-time.After(30 * time.Second):
				t.Fatalf("%s gave no hint %v", c.step, want)
			}
		}
	}
}

func (s Subject) times(t *testing.T) {
	fsys, dir := s.New(t, startingFiles())
	accessed, modified := time.Unix(1e9, 5000), time.Unix(1.1e9, 7000)
	p := &player{fsys: fsys, dir: dir}
	for _, c := range []struct{ name, step string }{{"f", "append f x"}, {"d", "mkdir d/new"}, {"d", "remove d/f"}, {"g", "open 0 g w+trunc"}} {
		must(t, fsys.Chtimes(dir+"/"+c.name, accessed, time.Time{}), fsys.Chtimes(dir+"/"+c.name, time.Time{}, modified))
		info, err := fsys.Stat(dir + "/" + c.name)
		must(t, err)
		if got := workspace.AttributesOf(info).Accessed; !got.Equal(accessed) || !info.ModTime().Equal(modified) {
			t.Errorf("%s has the times %v and %v", c.name, got, info.ModTime())
		}
		_, err = p.play(c.step)
		must(t, err)
		if info, err = fsys.Stat(dir + "/" + c.name); err != nil || !info.ModTime().After(modified) {
			t.Errorf("%s left the time of %s: %v", c.step, c.name, err)
		}
	}
	p.close()
}

func (s Subject) pagedListing(t *testing.T) {
	fsys, dir := s.New(t, startingFiles())
	must(t, fsys.Mkdir(dir+"/new", 0o755))
	f, err := fsys.OpenFile(dir, os.O_RDONLY, 0)
	must(t, err)
	defer f.Close()
	for _, want := range []int{2, 2, 1, 0} {
		if page, err := f.ReadDir(2); len(page) != want || errors.Is(err, io.EOF) != (want == 0) {
			t.Fatalf("got %d entries and %v, want %d", len(page), err, want)
		}
	}
}

func (s Subject) concurrentAppends(t *testing.T) {
	const writers, rounds = 4, 25
	fsys, dir := s.New(t, map[string]string{"log": ""})
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			p, own := &player{fsys: fsys, dir: dir}, "w"+strconv.Itoa(i)
			for range rounds {
				for _, step := range []string{"append log x", "mkdirall " + own + "/a", "read log", "removeall " + own} {
					if _, err := p.play(step); err != nil {
						t.Errorf("%s: %v", step, err)
					}
				}
			}
		})
	}
	group.Wait()
	if info, err := fsys.Stat(dir + "/log"); err != nil || info.Size() != writers*rounds {
		t.Errorf("appends were lost: %v, %v", info, err)
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
