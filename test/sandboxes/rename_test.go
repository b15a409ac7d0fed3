package sandboxes_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// makeFolder and describeFolder cover all that a rename keeps. The latter takes the folder's name.
const (
	makeFolder = `mkdir -p src/{sub/deep,empty,locked,shared} && cd src && echo 1 >file && ln file sub/hard && ln -s file link && mkfifo fifo &&
		echo 2 >sub/deep/more && echo 3 >locked/in && echo 4 >gone && truncate -s 1G hole && chmod 555 locked && chmod 2775 shared && chmod 400 sub/deep/more &&
		python3 -c 'import os; os.setxattr("sub", "user.k", b"v")' && touch -h -d 2001-02-03 . * sub/*`
	describeFolder = `cd %s && python3 -c '
import glob, os
for name in ["."] + sorted(glob.glob("**", recursive=True)):
    s = os.lstat(name)
    keys = [key for key in os.listxattr(name, follow_symlinks=False) if key.startswith("user.")]
    print(name, s.st_mode, s.st_uid, s.st_gid, s.st_mtime_ns, s.st_blocks < 2048, keys)
print(os.path.samefile("file", "sub/hard"))' && cat file locked/in sub/deep/more`
	rename = `python3 -c 'import os, sys; os.rename(*sys.argv[1:])' `
)

func (b box) output(t *testing.T, format string, args ...any) string {
	t.Helper()
	return strings.TrimSpace(b.runs(t, format, args...).Text("data.stdout"))
}

func TestAFolderOfASnapshotCanBeRenamed(t *testing.T) {
	t.Parallel()
	harness.Need(t, "python3", "git")
	s := start(t, harness.Options{NoRace: true})
	origin := create(t, s, J{})
	origin.runs(t, "mkdir -p other full repo/pkg/sub && touch other/o full/f repo/pkg/{a,sub/b} && git -C repo init -q && git -C repo add . && "+makeFolder)

	parallel(t, "git mv", func(t *testing.T) {
		origin.fork(t).prints(t, "lib lib/a lib/sub/b", "cd repo && git mv pkg lib && git diff --quiet && echo * $(git ls-files)")
	})
	parallel(t, "all is kept", func(t *testing.T) {
		b := origin.fork(t)
		b.runs(t, "rm src/gone && mkdir src/sub/new && echo new >src/sub/new/file")
		want := b.output(t, describeFolder, "src")
		b.runs(t, rename+"src/ other/moved")
		for _, moved := range []box{b, b.fork(t)} {
			moved.prints(t, want, describeFolder, "other/moved")
			moved.cannot(t, "ls src", "ls /.sandhost-moving")
		}
		origin.prints(t, "4", "cat src/gone")
	})
	parallel(t, "open files and sockets go along", func(t *testing.T) {
		origin.fork(t).prints(t, "2\nmore", `python3 -c '
import os, socket
read, log, server = open("src/sub/deep/more"), open("src/sub/log", "w"), socket.socket(socket.AF_UNIX)
server.bind("src/socket")
server.listen()
os.rename("src", "moved", src_dir_fd=os.open(".", os.O_PATH))
socket.socket(socket.AF_UNIX).connect("moved/socket")
print("more", file=log, flush=True)
print(read.read() + open("moved/sub/log").read())'`)
	})
	parallel(t, "from inside the folder", func(t *testing.T) {
		origin.fork(t).prints(t, "1", "(cd src/sub && "+rename+"../../src ../../moved) && cat moved/file")
	})
	parallel(t, "another process never finds it half moved", func(t *testing.T) {
		busy := create(t, s, J{})
		busy.runs(t, "mkdir d && touch d/{1..2000} && echo first >d/log")
		busy.fork(t).prints(t, "first 2001 True", `python3 -c '
import os, subprocess
mover, lines = subprocess.Popen(["mv", "d", "e"]), 0
while mover.poll() is None:
    try:
        with open("d/log", "a") as log:
            log.write("more\n")
        lines += 1
    except FileNotFoundError:
        pass
log = open("e/log").read().split()
print(log[0], len(os.listdir("e")), len(log) == 1 + lines)'`)
	})
	parallel(t, "an exchange", func(t *testing.T) {
		origin.fork(t).prints(t, "full/o other/f", `python3 -c '
import ctypes
assert ctypes.CDLL(None).renameat2(-100, b"other", -100, b"full", 2) == 0' && echo full/* other/*`)
	})
	parallel(t, "a rename that fails copies nothing", func(t *testing.T) {
		b := origin.fork(t)
		b.runs(t, "mkdir -m 555 closed")
		for to, cause := range map[string]string{"closed/x": "Permission denied", "src/sub/x": "Invalid argument", "full/f": "Not a directory", "none/x": "No such file", "/dev/shm/x": "cross-device"} {
			b.exec(t, rename+"src %s", to).Has("data.stderr", cause)
		}
		if _, err := os.Stat(filepath.Join(s.DataDir, "sandboxes", b.id, "store/files/workspace/src/sub/deep")); err == nil {
			t.Error("the folder was copied")
		}
	})
}

func TestARenameThatACrashInterruptsLosesNothing(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true})
	b := create(t, s, J{"files": J{"src/a": "a", "src/b": "b", "src/sub/c": "c"}}).fork(t)
	// This is how far the init has come when it has replaced src/sub, and moved two of src's entries.
	b.runs(t, "touch src/a src/b && mv src/sub sub && mkdir -p /tmp/moving/files && mv src/a sub /tmp/moving/files && ln -s /workspace/src /tmp/moving/path")
	s.Post(t, b.record("/stop"), J{}).OK()
	upper := filepath.Join(s.DataDir, "sandboxes", b.id, "store/files")
	if err := os.Rename(upper+"/tmp/moving", upper+"/.sandhost-moving"); err != nil {
		t.Fatal(err)
	}
	s.Get(t, b.record("/changes")).OK(J{"changes": []J{}})
	for _, whole := range []box{b.fork(t), b} {
		whole.prints(t, "abc", "cat src/a src/b src/sub/c")
	}
	if _, err := os.Lstat(upper + "/.sandhost-moving"); err == nil {
		t.Error("the start has left the unfinished move")
	}
}

func TestANameThatBothHalvesOfAnInterruptedRenameHaveIsKeptTwice(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true})
	b := create(t, s, J{"files": J{"src/log": "old"}}).fork(t)
	b.runs(t, "mkdir -p /tmp/moving/files && mv src/log /tmp/moving/files && ln -s /workspace/src /tmp/moving/path && printf new >src/log")
	s.Post(t, b.record("/stop"), J{}).OK()
	upper := filepath.Join(s.DataDir, "sandboxes", b.id, "store/files")
	if err := os.Rename(upper+"/tmp/moving", upper+"/.sandhost-moving"); err != nil {
		t.Fatal(err)
	}
	b.prints(t, "newold", "cat src/log src/log.moved")
}

func TestALockOnTheRootHoldsUpNoSnapshot(t *testing.T) {
	t.Parallel()
	harness.Need(t, "flock")
	b := create(t, start(t, harness.Options{NoRace: true}), J{})
	b.runs(t, "setsid flock / sh -c 'touch locked; sleep 600' >/dev/null 2>&1 & until [ -e locked ]; do sleep 0.05; done")
	b.fork(t).prints(t, "locked", "ls locked")
}

func TestASnapshotSeesARenameWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	harness.Need(t, "python3")
	s := start(t, harness.Options{NoRace: true})
	origin := create(t, s, J{})
	origin.runs(t, "for d in from/{1..30}/{a,b}; do mkdir -p $d && touch $d/{1..10}; done; mkdir to")
	b := origin.fork(t)
	b.runs(t, `setsid bash -c 'for i in {1..30}; do mv from/$i to; done; touch done' >/dev/null 2>&1 &`)
	for finished := false; !finished && !t.Failed(); {
		copied := b.fork(t)
		copied.prints(t, "600 30", "echo $(find from to -type f | wc -l) $(find from to -mindepth 1 -maxdepth 1 | wc -l)")
		finished = copied.output(t, "ls done || true") != ""
		s.Do(t, "DELETE", copied.record(""), nil).OK()
	}
}
