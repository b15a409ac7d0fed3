package sandboxes_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func startOn(t *testing.T, data string) *harness.Server {
	t.Helper()
	return start(t, harness.Options{NoRace: true, Args: []string{"--data-dir", data}})
}

func TestKillInMidSnapshotLeavesAllWholeOrAbsent(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	s := startOn(t, data)
	b := create(t, s, J{"name": "kept", "env": J{"KEPT": "yes"}, "files": J{"early": "1"}})
	snapshot := b.snapshot(t).Text("data.id")
	fork, expiring := b.fork(t), create(t, s, J{"lifetime": "1h"})
	sleepers := []func() bool{b.sleeper(t), fork.sleeper(t), defaultBox(s).sleeper(t)}
	b.runs(t, "mkdir many && cd many && seq 5000 | xargs touch")
	expires := s.Get(t, expiring.record("")).Text("data.expires_at")

	request := s.Request(t, "POST", b.record("/snapshot"), J{})
	go func() {
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}()
	harness.Eventually(t, "the copy has begun", func() bool {
		begun, _ := filepath.Glob(filepath.Join(data, "snapshots", "*", "files", "workspace", "many"))
		return len(begun) > 0
	})
	s.Kill(t)
	for _, alive := range sleepers {
		harness.Eventually(t, "no process lingers", func() bool { return !alive() })
	}

	s = startOn(t, data)
	b.Server, fork.Server = s, s
	s.Get(t, "/v1/sandboxes").OK(J{"sandboxes.0.name": "kept", "sandboxes.0.status": "stopped", "sandboxes.2.expires_at": expires, "sandboxes.3": nil})
	b.prints(t, "yes 5000", "echo $KEPT $(ls many | wc -l)")
	fork.prints(t, "early", "ls")
	s.Do(t, "GET", fork.api("/v1/bash/sessions"), nil, "Authorization", "Bearer "+b.token).Fails(403, b.id)
	listed := s.Get(t, "/v1/snapshots").OK(J{"snapshots.0.id": snapshot})
	if late := listed.Text("data.snapshots.1.id"); late != "" { // the copy won the race
		create(t, s, J{"snapshot": late}).prints(t, "5000", "ls many | wc -l")
	}
	if got, want := entries(t, filepath.Join(data, "snapshots")), listed.Len("data.snapshots")+1; got != want {
		t.Errorf("there are %d folders for %d snapshots", got, want)
	}
	create(t, s, J{"snapshot": snapshot}).prints(t, "early", "ls")
}

func TestADeadInitOrForkerIsStartedAgain(t *testing.T) {
	t.Parallel()
	for name, find := range map[string]func(*harness.Server, testing.TB) []harness.Child{"init": (*harness.Server).Inits, "forker": (*harness.Server).Forkers} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, harness.Options{NoRace: true})
			b := defaultBox(s)
			b.runs(t, "echo kept >~/file")
			found := find(s, t)
			if len(found) != 1 {
				t.Fatalf("the server has %v", found)
			}
			if err := syscall.Kill(found[0].PID, syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			s.AwaitLog(t, "init has ended")
			b.prints(t, "kept", "cat ~/file")
		})
	}
}

// As "pkill -f sandhost" would, or a service manager that signals the whole cgroup.
func TestTheServersSignalsStopNoSandbox(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true})
	b := defaultBox(s)
	b.runs(t, "echo kept >/dev/shm/file")
	own := append(s.Forkers(t), s.Inits(t)...)
	for _, p := range own {
		for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
			if err := syscall.Kill(p.PID, signal); err != nil {
				t.Fatal(err)
			}
		}
	}
	create(t, s, J{}).prints(t, "0000000000000000", "sed -n 's/^SigIgn:\\s*//p' /proc/self/status")
	if now := s.Forkers(t); len(now) != 1 || now[0] != own[0] {
		t.Errorf("the server had %v, and has %v", own, now)
	}
	b.prints(t, "kept", "cat /dev/shm/file")
}

func TestTheDataDirectoryHasALockAndVersions(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	s := startOn(t, data)
	b := create(t, s, J{})
	refused := func(want string) {
		t.Helper()
		output, err := harness.Command(t, s.Dir, "serve", "--listen", "127.0.0.1:0", "--data-dir", data).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("want %q, got %v: %s", want, err, output)
		}
	}
	refused("another server has locked the data directory")
	b.runs(t, "true")
	s.Stop(t)

	record := filepath.Join(data, "sandboxes", b.id, "sandbox.json")
	text, err := os.ReadFile(record)
	if err != nil {
		t.Fatal(err)
	}
	harness.WriteFile(t, record, strings.Replace(string(text), `"format": 1`, `"format": 99`, 1))
	refused("has format 99")
	harness.WriteFile(t, record, string(text[:20]))
	refused("is damaged")
	harness.WriteFile(t, record, string(text))
	b.Server = startOn(t, data)
	b.runs(t, "true")
}

// These records are as the first release wrote them. Never change them.
const (
	firstSandbox = `{"format": 1, "id": "sb-aaaaaaaaaaaaaaaa", "name": "old", "template": "default", "isolation": "namespace",
		"token_sha256": "3c469e9d6c5875d37a43f353d4f88e61fcf812c66eee3457465a40b0da4153e0", "base": "snap-aaaaaaaaaaaaaaaa", "workspace": "/app",
		"env": {"A": "b"}, "limits": {"memory": 134217728, "cpu": 0.5, "processes": 50, "disk": 1048576}, "idle_stop": 90, "labels": {"k": "v"},
		"network": {"mode": "allow", "allow": ["example.com"], "secrets": [{"host": "api.example.com", "header": "X-Key", "value": "v"}]},
		"created_at": "2026-12-25T12:00:00Z", "expires_at": "2126-01-01T00:00:00Z", "on_expiry": "stop"}`
	firstSnapshot = `{"format": 1, "id": "snap-aaaaaaaaaaaaaaaa", "name": "seed", "source": "sb-bbbbbbbbbbbbbbbb", "template": "default",
		"workspace": "/app", "bytes": 8192, "copied_bytes": 4096, "created_at": "2026-12-25T11:00:00Z"}`
)

func TestRecordsOfTheFirstFormatOpen(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	sandbox, snapshot := filepath.Join(data, "sandboxes", "sb-aaaaaaaaaaaaaaaa"), filepath.Join(data, "snapshots", "snap-aaaaaaaaaaaaaaaa")
	for name, text := range map[string]string{
		data + "/FORMAT": "sandhost-data 1\n", sandbox + "/sandbox.json": firstSandbox, sandbox + "/store/files/app/own": "own",
		snapshot + "/snapshot.json": firstSnapshot, snapshot + "/files/app/below": "below", data + "/sandboxes/sb-unfinished/store/files/x": "",
	} {
		harness.WriteFile(t, name, text)
	}
	if os.Geteuid() == 0 {
		if output, err := exec.Command("chown", "-R", "65530:65530", sandbox+"/store", snapshot+"/files").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	s := startOn(t, data)
	s.Do(t, "GET", "/v1/sandboxes/old", nil, "Authorization", "Bearer token").OK(J{
		"snapshot": "snap-aaaaaaaaaaaaaaaa", "limits": J{"memory": 128 << 20, "cpu": 0.5, "processes": 50, "disk": 1 << 20}, "idle_stop": 90, "labels.k": "v",
		"network.allow.0": "example.com", "network.secrets.0": J{"host": "api.example.com", "header": "X-Key"}, "expires_at": "2126-01-01T00:00:00Z",
	})
	s.Do(t, "GET", "/v1/sandboxes", nil, "Authorization", "Bearer token").Fails(403)
	box{Server: s, id: "old"}.prints(t, "b belowown", "echo $A $(cat below own)")
	create(t, s, J{"snapshot": "seed"}).prints(t, "/app/below", "echo $PWD/*")
	if _, err := os.Stat(data + "/sandboxes/sb-unfinished"); err == nil {
		t.Error("what had no record is left")
	}
}

func TestAsRootAFullDiskGivesAnErrorAndLosesNothing(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", data).CombinedOutput(); err != nil {
		harness.Missing(t, "the right to mount a small disk: %s", output)
	}
	t.Cleanup(func() { _ = exec.Command("umount", "--lazy", data).Run() })
	s := startOn(t, data)
	b := create(t, s, J{"files": J{"note": "kept"}})
	snapshot := b.snapshot(t).Text("data.id")
	archive := string(s.Get(t, b.record("/export")).Body)
	sum := b.runs(t, "head -c 14M /dev/urandom >large; cksum large").Text("data.stdout")
	for _, action := range []string{"/snapshot", "/fork"} {
		s.Post(t, b.record(action), J{}).Fails(507, "disk is full")
	}
	b.exec(t, "head -c 14M /dev/zero >filler").Has("data.stderr", "No space left")
	s.Post(t, "/v1/sandboxes", J{}).Fails(507, "disk is full")
	s.Post(t, "/v1/snapshots/import", archive).Fails(507, "disk is full")
	s.Do(t, "PATCH", b.record(""), J{"labels": J{"a": "b"}}).Fails(507, "disk is full")
	b.Post(t, b.api("/v1/file/write"), J{"file": "note", "content": "replaced"}).Has("message", "no space left")
	s.Stop(t)

	s = startOn(t, data)
	b.Server = s
	s.Get(t, "/v1/sandboxes").OK(J{"sandboxes.0.labels": J{}, "sandboxes.1": nil})
	b.prints(t, sum+"kept", "cksum large; cat note; rm filler")
	create(t, s, J{"snapshot": snapshot}).prints(t, "note", "ls")
	if got := entries(t, filepath.Join(data, "snapshots")); got != 1 {
		t.Errorf("there are %d snapshots", got)
	}
}
