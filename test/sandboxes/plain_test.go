package sandboxes_test

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// These tests hold the promises that a cgroup makes easy to a server that has none.

const noCgroup = "[sandbox]\nuse_cgroup = false"

func withAndWithoutCgroup(t *testing.T, test func(*testing.T, *harness.Server)) {
	t.Helper()
	for name, config := range map[string]string{"as the machine allows": "", "without a cgroup": noCgroup} {
		parallel(t, name, func(t *testing.T) { test(t, start(t, harness.Options{NoRace: true, Config: config})) })
	}
}

// background starts a script, and waits until it has made the file "ready".
func (b box) background(t *testing.T, script string) {
	t.Helper()
	b.Post(t, b.api("/v1/bash/exec"), J{"command": script, "async_mode": true, "session_id": "background"}).OK()
	b.runs(t, "until [ -e ready ]; do sleep 0.02; done")
}

const sqliteWriter = `python3 - <<'END'
import os, sqlite3
db = sqlite3.connect("db", isolation_level=None)
db.executescript("pragma synchronous=off; create table t(id integer primary key, n, pad); create index by_pad on t(pad)")
db.executemany("insert into t values (?, 0, ?)", [(i, os.urandom(2000)) for i in range(2000)])
open("ready", "w")
while True:
    db.execute("update t set n = n + 1, pad = randomblob(2000)")
END`

const sqliteCheck = `python3 -c 'import sqlite3; db = sqlite3.connect("db"); print(*db.execute("pragma integrity_check").fetchone(), *db.execute("select count(distinct n) from t").fetchone())'`

func TestAForkIsOneMoment(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true, Config: noCgroup})
	for name, c := range map[string]struct{ needs, writer, check, want string }{
		"SQLite": {"python3", sqliteWriter, sqliteCheck, "ok 1"},
		"git": {
			"git", `git init -q; git config user.name a; git config user.email a@b; git config gc.auto 0
			while :; do for f in $(seq 20); do echo $RANDOM >$f; done; git add .; git commit -qm next; touch ready; done`,
			"git fsck --no-dangling 2>/dev/null && echo whole", "whole",
		},
		// Each writer starts the next and ends, so that none is there for long enough to be listed.
		"processes that are being born": {
			"perl", `head -c 20M /dev/zero >m; perl -e 'for ($n = 1; ; $n++) { for ("a", "z") { open F, ">>$_"; print F "x"; close F } open F, ">ready"; exit if fork }'`,
			`echo $(( ($(wc -c <a) - $(wc -c <z)) ** 2 <= 1 ))`, "1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			harness.Need(t, c.needs)
			b := create(t, s, J{})
			defer s.Do(t, "DELETE", b.record(""), nil)
			b.background(t, c.writer)
			for range 4 {
				b.fork(t).prints(t, c.want, "%s", c.check)
			}
		})
	}
}

func TestAForkLeavesProcessesAsTheyWere(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true, Config: noCgroup})
	parallel(t, "stopped and running", func(t *testing.T) {
		b := create(t, s, J{})
		b.runs(t, "sleep 600 & echo $! >running; sleep 600 & kill -STOP $!; echo $! >stopped")
		b.fork(t)
		b.prints(t, "T 0", `echo $(cut -d' ' -f3 /proc/$(<stopped)/stat) $(grep -c 'State:.T' /proc/$(<running)/status)`)
	})
	parallel(t, "a parent in vfork", func(t *testing.T) {
		harness.Need(t, "python3")
		b := create(t, s, J{})
		b.background(t, `mkfifo fifo; python3 -c 'import os; os.posix_spawn("/bin/true", ["true"], {}, file_actions=[
			(os.POSIX_SPAWN_OPEN, 3, "ready", os.O_CREAT, 0o644), (os.POSIX_SPAWN_OPEN, 4, "fifo", os.O_RDONLY, 0)])'`)
		b.fork(t)
	})
	for _, shell := range []string{"bash --norc -i", "zsh -fi", "fish -Ni", "dash -i"} {
		parallel(t, "the foreground job of "+shell, func(t *testing.T) {
			harness.Need(t, strings.Fields(shell)[0])
			b := create(t, s, J{"files": J{"job": "touch ready; until [ -e go ]; do sleep 0.01; done; echo job >>order"}})
			b.Post(t, b.api("/v1/shell/sessions/create"), J{"id": "a"}).OK()
			b.Post(t, b.api("/v1/shell/write"), J{"id": "a", "input": shell + " -c 'sh job | cat; echo shell >>order; touch end'", "press_enter": true}).OK()
			b.runs(t, "until [ -e ready ]; do sleep 0.02; done")
			for range 5 {
				b.snapshot(t)
			}
			b.prints(t, "job\nshell", "touch go; until [ -e end ]; do sleep 0.02; done; cat order")
			if view := b.Post(t, b.api("/v1/shell/view"), J{"id": "a"}).Text("data.output"); strings.Contains(strings.ToLower(view), "stopped") || strings.Contains(view, "suspended") {
				t.Errorf("the terminal shows %q", view)
			}
		})
	}
}

func TestEveryKindOfMemoryCounts(t *testing.T) {
	t.Parallel()
	harness.Need(t, "python3")
	s := start(t, harness.Options{NoRace: true, Config: noCgroup})
	const python = "python3 -c 'import ctypes, mmap, os, subprocess, time\nM = 1 << 20\n%s'"
	b := create(t, s, J{"limits": J{"memory": "128 MiB"}})
	for name, code := range map[string]string{
		"private":         `x = b"x" * 300 * M`,
		"shared":          "m = mmap.mmap(-1, 300 * M)\nfor _ in range(300): m.write(bytes(M))",
		"memfd":           "f = os.memfd_create(\"f\")\nfor _ in range(300): os.write(f, bytes(M))",
		"files in memory": "open(\"/dev/shm/a\", \"wb\").write(bytes(60 * M)); open(\"/run/a\", \"wb\").write(bytes(30 * M)); x = b\"x\" * 60 * M",
		"System V": "c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p\n" +
			"for _ in range(10): at = c.shmat(c.shmget(0, 30 * M, 0o600), None, 0); ctypes.memset(at, 1, 30 * M); c.shmdt(ctypes.c_void_p(at))",
		"many processes": "for _ in range(8):\n  if not os.fork(): x = b\"x\" * 40 * M; time.sleep(20); os._exit(0)\nos._exit(128 + os.wait()[1])",
	} {
		t.Run(name, func(t *testing.T) {
			b.Post(t, b.api("/v1/bash/exec"), J{"command": strings.Replace(python, "%s", code+"\ntime.sleep(20)", 1), "session_id": "hog"}).
				OK(J{"exit_code": 137}).Has("data.stderr", "ran out of memory at its limit of 128 MiB")
			b.Post(t, b.record("/stop"), J{}).OK()
		})
	}
	t.Run("a segment takes no bystander with it", func(t *testing.T) {
		const fill = "c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p\n" +
			"def fill(n): at = c.shmat(c.shmget(0, n * M, 0o600), None, 0); ctypes.memset(at, 1, n * M); c.shmdt(ctypes.c_void_p(at))\n"
		b.runs(t, "sleep 600 & echo $! >bystander")
		b.exec(t, python, fill+"fill(300); time.sleep(20)").OK(J{"exit_code": 137})
		// This segment outlives its creator, and is then the largest use of memory.
		b.runs(t, python, fill+"fill(90)")
		b.runs(t, python, `x = b"x" * 50 * M`+"\nwhile len(open(\"/proc/sysvipc/shm\").readlines()) > 1: time.sleep(0.02)")
		b.runs(t, "kill $(<bystander)")
	})
	t.Run("what is shared or cached counts once or not at all", func(t *testing.T) {
		b.runs(t, "head -c 200M /dev/zero >cached; "+python, `x = b"x" * 80 * M
for _ in range(4):
  if not os.fork(): time.sleep(1); os._exit(0)
m = mmap.mmap(os.open("cached", os.O_RDONLY), 0, prot=mmap.PROT_READ); m.find(b"y")
for _ in range(100): subprocess.run("true", check=True)
assert not any(os.wait()[1] for _ in range(4))`)
	})
}

func TestAKillEndsWhatHasShedItsSessionAndEnvironment(t *testing.T) {
	t.Parallel()
	b := create(t, start(t, harness.Options{NoRace: true, Config: noCgroup}), J{})
	b.background(t, `(setsid env -i bash -c 'ulimit -x 5; echo $$ >pid; touch ready; exec sleep 600' >/dev/null 2>&1 &); sleep 600`)
	b.Post(t, b.api("/v1/bash/kill"), J{"session_id": "background", "signal": "SIGKILL"}).OK()
	harness.Eventually(t, "it has ended", func() bool { return b.exec(t, "kill -0 $(<pid)").Int("data.exit_code") == 1 })
}

func TestEachSandboxHasItsOwnShareOfInotify(t *testing.T) {
	harness.Need(t, "python3")
	s := start(t, harness.Options{NoRace: true})
	greedy, neighbour := create(t, s, J{}), create(t, s, J{})
	greedy.background(t, `ulimit -n hard; python3 -c 'import ctypes, time
c = ctypes.CDLL(None)
print(sum(1 for _ in iter(c.inotify_init, -1)), file=open("taken", "w"), flush=True); open("ready", "w"); time.sleep(600)'`)
	whole := func(kind string) string {
		return strings.TrimSpace(harness.ReadFile(t, "/proc/sys/fs/inotify/max_user_"+kind))
	}
	greedy.prints(t, "1 1", "echo $(( $(<taken) <= %s / 4 )) $(( $(</proc/sys/user/max_inotify_watches) <= %s / 4 ))", whole("instances"), whole("watches"))
	greedy.Post(t, greedy.api("/v1/file/watch"), J{"path": "/workspace"}).Fails(429, "share of inotify")
	neighbour.runs(t, `python3 -c 'import ctypes; c = ctypes.CDLL(None); assert c.inotify_add_watch(c.inotify_init(), b".", 2) > 0'`)
	neighbour.Post(t, neighbour.api("/v1/file/watch"), J{"path": "/workspace"}).OK()
}
