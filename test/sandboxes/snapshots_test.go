package sandboxes_test

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func change(path, kind, what string, size int64) J {
	return J{"path": path, "kind": kind, "type": what, "size": size}
}

const (
	// oddFiles makes one of each kind of thing that a copy can get wrong.
	oddFiles = `mkdir -p a/b empty locked && echo one >a/b/file && ln a/b/file hard && ln -s /etc/passwd link && mkfifo fifo && printf x >$'new\nline\xff' &&
		truncate -s 50M sparse && echo end >>sparse && echo secret >locked/file && chmod 0 locked/file locked && echo home >~/file && echo tmp >/tmp/file &&
		printf '#!/bin/sh' >run && chmod 751 run && touch -d 2001-02-03 run`
	// describeFiles lists all that must be the same in a copy.
	describeFiles = `{ find . ~/file /tmp/file -mindepth 0 ! -name . -printf '%%p %%y %%m %%l\n' 2>/dev/null | sort; stat -c '%%n %%Y' run; find . -samefile hard 2>/dev/null | sort; cksum a/b/file sparse ~/file /tmp/file; } | base64 -w0`
)

func TestSnapshots(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	from := func(t *testing.T, snapshot harness.Reply) box {
		t.Helper()
		return create(t, s, J{"snapshot": snapshot.Text("data.id")})
	}

	parallel(t, "every copy has the same files, and goes its own way", func(t *testing.T) {
		b := create(t, s, J{"env": J{"KEPT": "yes"}})
		b.runs(t, oddFiles)
		want, snapshot := b.runs(t, describeFiles).Text("data.stdout"), b.snapshot(t)
		if copied := snapshot.Int("data.copied_bytes"); copied > 1<<20 {
			t.Errorf("a sparse file made it copy %d bytes", copied)
		}
		archive := s.Get(t, "/v1/snapshots/"+snapshot.Text("data.id")+"/export")
		fork := b.fork(t)
		fork.prints(t, "yes", "echo $KEPT")
		for _, copied := range []box{fork, from(t, snapshot), from(t, s.Post(t, "/v1/snapshots/import?name=back", string(archive.Body)).OK(J{"name": "back"}))} {
			copied.prints(t, want, describeFiles)
			copied.prints(t, "secret", "chmod 700 locked locked/file && cat locked/file && echo two >>a/b/file && rm -r empty run")
		}
		b.prints(t, want, describeFiles)
		b.runs(t, "echo later >a/b/file")
		from(t, snapshot).prints(t, "one", "cat a/b/file")
	})
	parallel(t, "changes are listed", func(t *testing.T) {
		b := create(t, s, J{"files": J{"same": "1", "edited": "1", "touched": "1", "mode": "1", "gone/file": "1", "redone/old": "1"}})
		snapshot := b.snapshot(t)
		want := J{"since": snapshot.Text("data.id"), "truncated": false, "changes": []J{
			change("/workspace/edited", "modified", "file", 1), change("/workspace/gone", "deleted", "directory", 0), change("/workspace/link", "added", "symlink", 0),
			change("/workspace/mode", "modified", "file", 1), change("/workspace/redone/new", "added", "file", 0), change("/workspace/redone/old", "deleted", "file", 1),
		}}
		for _, b := range []box{b, from(t, snapshot)} {
			s.Get(t, b.record("/changes")).OK(J{"changes": []J{}})
			b.runs(t, "printf 2 >edited; touch -r same edited; touch touched; chmod +x mode; rm -r gone redone; mkdir redone; touch redone/new; ln -s same link")
			s.Get(t, b.record("/changes")).OK(want)
			s.Post(t, b.record("/stop"), nil).OK()
			s.Get(t, b.record("/changes?since="+snapshot.Text("data.id"))).OK(want)
			s.Get(t, b.record("/changes?limit=2")).OK(J{"truncated": true, "changes.1.path": "/workspace/gone", "changes.2": nil})
			b.fork(t).prints(t, "edited link mode redone redone/new same touched", "echo $(find * | sort)")
		}
	})
	parallel(t, "a file that is written through memory is copied again", func(t *testing.T) {
		harness.Need(t, "python3")
		b := create(t, s, J{"files": J{"mapped": "0"}})
		b.runs(t, `mkfifo /run/next /run/done; python3 -c '
import mmap, os
m = mmap.mmap(os.open("mapped", os.O_RDWR), 1)
while True:
    m[:] = open("/run/next", "rb").read(1)
    open("/run/done", "w").close()' &`)
		for _, digit := range []string{"1", "2"} {
			b.runs(t, "echo %s >/run/next; cat /run/done", digit)
			from(t, b.snapshot(t)).prints(t, digit, "cat mapped")
		}
	})
	parallel(t, "forks of forks go on without end", func(t *testing.T) {
		b := create(t, s, J{"files": J{"deleted": "", "dir/deleted": ""}})
		for i := range 19 {
			b.runs(t, "touch %d; case %[1]d in 3) rm deleted;; 5) rm -r dir; mkdir dir;; esac", i)
			next := b.fork(t)
			s.Do(t, "DELETE", b.record(""), nil).OK()
			b = next
		}
		b.prints(t, "20", "find . -mindepth 1 | wc -l")
	})
	parallel(t, "the default sandbox can be forked", func(t *testing.T) {
		defaultBox(s).runs(t, "echo workspace >file; echo home >~/file")
		defaultBox(s).fork(t).prints(t, s.Workspace+" workspace home", "echo $PWD $(cat file ~/file); rm file")
		defaultBox(s).prints(t, "workspace", "cat file")
	})
	parallel(t, "a symlink or dot-dot in an archive leads nowhere", func(t *testing.T) {
		outside := t.TempDir()
		harness.WriteFile(t, filepath.Join(outside, "secret"), "secret")
		link := tar.Header{Name: "workspace/link", Typeflag: tar.TypeSymlink, Linkname: outside}
		for message, members := range map[string][]tar.Header{
			"leads out":       {{Name: "../../../../../../.." + outside + "/file"}},
			"below a symlink": {link, {Name: "workspace/link/file"}},
			"symlink or a":    {link, {Name: "hard", Typeflag: tar.TypeLink, Linkname: "workspace/link/secret"}},
			"cannot be":       {{Name: "hard", Typeflag: tar.TypeLink, Linkname: "missing"}},
			"device":          {{Name: "disk", Typeflag: tar.TypeBlock, Devmajor: 8}},
		} {
			s.Post(t, "/v1/snapshots/import?name=bad", archiveOf(t, members...)).Fails(422, message)
		}
		whole := string(s.Get(t, create(t, s, J{}).record("/export")).Body)
		for _, body := range []string{"", "not an archive", whole[:len(whole)-6]} {
			s.Post(t, "/v1/snapshots/import?name=bad", body).Fails(422, "archive")
		}
		s.Get(t, "/v1/snapshots/bad").Fails(404)

		// What is mounted must not be found through these.
		link.Name = "workspace"
		b := from(t, s.Post(t, "/v1/snapshots/import", archiveOf(t, link, tar.Header{Name: "/home", Typeflag: tar.TypeSymlink, Linkname: "/"}, tar.Header{Name: "tmp/file", Mode: 0o4755})).OK())
		b.prints(t, "755", "ls -A . ~ | grep -v : | xargs -r; touch file ~/file; stat -c %%a /tmp/file")
		if entries(t, outside) != 1 {
			t.Error("something was written outside")
		}
	})
}

func archiveOf(t *testing.T, members ...tar.Header) string {
	t.Helper()
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, h := range members {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return buf.String()
}

func TestOnlyWhatChangedIsCopied(t *testing.T) {
	t.Parallel()
	const large = 50 << 20
	s := start(t, harness.Options{NoRace: true})
	grows := func(what string, most int64, do func()) {
		t.Helper()
		before := diskUse(t, s.DataDir)
		do()
		if grown := diskUse(t, s.DataDir) - before; grown > most {
			t.Errorf("%s took %d bytes", what, grown)
		}
	}
	b := create(t, s, J{})
	b.runs(t, "mkdir env && head -c %d /dev/urandom | split -b 1M - env/", large)
	var snapshot string
	var made, fork box
	grows("the first snapshot", large+1<<20, func() { snapshot = b.snapshot(t).Text("data.id") })
	grows("creating from it", 1<<20, func() { made = create(t, s, J{"snapshot": snapshot}) })
	for _, b := range []box{b, made} {
		b.runs(t, "head -c 2M /dev/urandom >new; echo more >>env/aa")
		sum := b.runs(t, "cat new env/* | cksum").Text("data.stdout")
		grows("a fork", 4<<20, func() { fork = b.fork(t) })
		fork.prints(t, strings.TrimSpace(sum), "cat new env/* | cksum")
	}

	s.Do(t, "DELETE", "/v1/snapshots/"+snapshot, nil).OK()
	s.Post(t, "/v1/sandboxes", J{"snapshot": snapshot}).Fails(404)
	s.Post(t, fork.record("/stop"), nil).OK()
	fork.prints(t, "50", "ls env | wc -l")
	list := s.Get(t, "/v1/sandboxes").At("data.sandboxes").([]any)
	for _, listed := range list {
		s.Do(t, "DELETE", "/v1/sandboxes/"+listed.(J)["id"].(string), nil).OK()
	}
	if left, _ := os.ReadDir(filepath.Join(s.DataDir, "snapshots")); len(left) > 0 {
		t.Errorf("nothing needs %v any more", left)
	}
}
