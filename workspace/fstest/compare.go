package fstest

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/workspace"
)

const randomSeeds, randomSteps = 6, 150

type script struct {
	name, steps     string
	unclean, reader bool
}

func scripts() []script {
	return []script{
		{name: "open flags", steps: "open 0 f w+create+excl; open 0 new r; open 0 d w; open 0 d r+create; open 0 f/x r; open 0 f w+append; put 0 x; get 0 1; get 0 0; " +
			"open 1 f r; put 1 x; truncate 1 0; get 1 99; get 1 1; open 2 f rw+trunc; put 2 abc; put 0 y; open 3 d r; get 3 1; open 3 f r+dir; close 0; put 0 x; close 0"},
		{name: "offsets", steps: "open 0 f rw; seek 0 10 0; put 0 x; getat 0 20 3; truncate 0 2; truncate 0 9; putat 0 y 12; seek 0 -3 2; get 0 9; seek 0 -99 1; fstat 0"},
		{name: "open files outlive their names", steps: "open 0 f rw; remove f; put 0 x; getat 0 9 0; fstat 0; write f new; fstat 0; open 1 g r; rename f g; get 1 99"},
		{name: "a reader sees later writes", reader: true, steps: "open 0 f r; append f more; get 0 99; write f x; getat 0 9 0"},
		{name: "hard links", steps: "link f h; append h x; read f; same f h; same f g; chmod f 600; rename f h; remove f; link d l; link g h; link no l; symlink g s; link s t"},
		{name: "symlinks", steps: "symlink d/e s; read s/f; readlink s; readlink f; symlink no dangling; stat dangling; open 0 dangling w+create+excl; mkdir dangling; " +
			"write dangling x; symlink loop loop; read loop; lstat loop; symlink f g; chmod s 700; open 0 dangling r+nofollow; rename s t; removeall t; mkdirall loop/a"},
		{name: "rename", steps: "rename f g; rename g d; rename d g; rename d d/e/x; rename no x; rename d empty; rename d new; read new/e/f; stat d; mkdir d; list d; rename g g; rename new/e e"},
		{name: "remove", steps: "remove d; remove no; remove f/x; remove empty; removeall no; removeall d; mkdirall d/e; list d/e; remove f; write f new; mkdirall f/a; mkdir g"},
		{name: "names", steps: "write é\xff x; write " + strings.Repeat("n", 255) + " x; write " + strings.Repeat("n", 256) + " x; write a\x00b x"},
		{name: "dots", unclean: true, steps: "symlink d/e s; read s/../f; read no/../f; read f/../g; stat d/.; stat f/.; remove empty/.; remove d/e/..; mkdir d/.; mkdirall a/../b/./c; open 0 d/. w+create; read d//./f"},
		{name: "final slashes", unclean: true, steps: "read f/; write new/ x; write f/ x; mkdir new/; symlink d s; lstat s/; readlink s/; remove s/; remove f/; rename f h/; rename f/ h; rename new/ old/; symlink f t/; link f t/; remove old/"},
	}
}

// Random compares the subject with the disk over the operations that a seed gives.
func (s Subject) Random(t *testing.T, seed uint64) {
	t.Helper()
	r := rand.New(rand.NewPCG(seed, 7))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	// No path or symlink climbs above the folder, wherever it is moved.
	target := func() string {
		return pick("", "", "", "", "d/", "d/", "d/e/", "a/", "b/") + pick("a", "b", "d", "e", "f", "g")
	}
	name := func() string {
		if s.CleansPaths {
			return target()
		}
		return target() + pick("", "", "", "", "", "", "", "", "", "", "", "", "/", "/.")
	}
	words := map[string]func() string{
		"NAME": name, "PLAIN": target, "FILE": func() string { return pick("0", "1", "2") }, "N": func() string { return fmt.Sprint(r.IntN(20)) },
		"TEXT": func() string { return fmt.Sprintf("%x", r.Uint32()) }, "MODE": func() string { return pick("700", "755", "750") },
		"FLAGS": func() string {
			if s.ReadersKeepOldContent {
				return pick("w", "rw") + pick("", "+create", "+create+excl", "+trunc", "+append")
			}
			return pick("r", "r+nofollow", "w", "rw", "rw+create", "w+create+excl", "rw+trunc", "rw+append")
		},
	}
	steps := make([]string, randomSteps)
	for i := range steps {
		step := strings.Fields(pick("write NAME TEXT", "append NAME TEXT", "read NAME", "mkdir NAME", "mkdirall NAME", "symlink PLAIN NAME", "link NAME NAME",
			"rename NAME NAME", "rename NAME NAME", "remove NAME", "removeall PLAIN", "chmod NAME MODE", "chtimes NAME N", "stat NAME", "lstat NAME", "readlink NAME",
			"list NAME", "same NAME NAME", "open FILE NAME FLAGS", "open FILE NAME FLAGS", "put FILE TEXT", "get FILE N", "truncate FILE N", "fstat FILE"))
		for j, word := range step {
			if fill := words[word]; fill != nil {
				step[j] = fill()
			}
		}
		steps[i] = strings.Join(step, " ")
	}
	s.compare(t, steps)
}

func (s Subject) compare(t *testing.T, steps []string) {
	t.Helper()
	subject, disk := &player{}, &player{}
	subject.fsys, subject.dir = s.New(t, startingFiles())
	disk.fsys, disk.dir = Fill(t, kernel{workspace.Disk()}, t.TempDir(), startingFiles())
	defer subject.close()
	defer disk.close()
	var done []string
	for _, step := range steps {
		got, gotErr := subject.play(step)
		want, wantErr := disk.play(step)
		if got != want || !sameCause(step, gotErr, wantErr) {
			t.Fatalf("%q\n got %q, %v\nwant %q, %v\nafter %s", step, got, gotErr, want, wantErr, strings.Join(done, "; "))
		}
		if wantErr == nil {
			done = append(done, step)
		}
	}
	if got, want := subject.tree(t, "."), disk.tree(t, "."); got != want {
		t.Fatalf("got\n%s\nwant\n%s\nafter %s", got, want, strings.Join(done, "; "))
	}
}

func sameCause(step string, got, want error) bool {
	// Where several things are wrong at once, which one is named depends on the kernel and on package os.
	verb, _, _ := strings.Cut(step, " ")
	if got == nil || want == nil || verb == "rename" || verb == "link" || verb == "removeall" {
		return (got == nil) == (want == nil)
	}
	if errno, ok := errors.AsType[syscall.Errno](want); ok {
		return errors.Is(got, errno)
	}
	return errors.Is(got, fs.ErrClosed) == errors.Is(want, fs.ErrClosed)
}

// kernel passes paths to the system as they are.
type kernel struct{ workspace.FS }

func (kernel) OpenFile(name string, flag int, perm fs.FileMode) (workspace.File, error) {
	return os.OpenFile(name, flag, perm)
}
func (kernel) Lstat(name string) (fs.FileInfo, error)       { return os.Lstat(name) }
func (kernel) Stat(name string) (fs.FileInfo, error)        { return os.Stat(name) }
func (kernel) Readlink(name string) (string, error)         { return os.Readlink(name) }
func (kernel) Mkdir(name string, perm fs.FileMode) error    { return os.Mkdir(name, perm) }
func (kernel) MkdirAll(name string, perm fs.FileMode) error { return os.MkdirAll(name, perm) }
func (kernel) Symlink(target, name string) error            { return os.Symlink(target, name) }
func (kernel) Link(from, to string) error                   { return os.Link(from, to) }
func (kernel) Chmod(name string, mode fs.FileMode) error    { return os.Chmod(name, mode) }
func (kernel) Chtimes(name string, a, m time.Time) error    { return os.Chtimes(name, a, m) }
func (kernel) Rename(from, to string) error                 { return os.Rename(from, to) }
func (kernel) Remove(name string) error                     { return os.Remove(name) }
func (kernel) RemoveAll(name string) error                  { return os.RemoveAll(name) }
