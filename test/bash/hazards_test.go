package bash_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"math/rand"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// withEachTracker runs a test with the machine's cgroup, if it has one, and without.
func withEachTracker(t *testing.T, test func(*testing.T, *harness.Server)) {
	t.Parallel()
	for _, cgroup := range []bool{true, false} {
		t.Run(fmt.Sprintf("use_cgroup=%v", cgroup), func(t *testing.T) {
			test(t, start(t, fmt.Sprintf("[sandbox]\nuse_cgroup = %v\n[limits]\nkill_grace = \"200ms\"", cgroup)))
		})
	}
}

func assertDead(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		if harness.Alive(pid) {
			t.Errorf("process %d is alive", pid)
		}
	}
}

func TestBackgroundChildHoldsThePipeAndLivesUntilItsSessionEnds(t *testing.T) {
	withEachTracker(t, func(t *testing.T, s *harness.Server) {
		r := s.Post(t, execPath, J{"session_id": "s", "command": "sleep 300 & echo $!"}).OK(J{"status": "completed", "exit_code": 0})
		pid := s.PIDs(t, r.Text("data.stdout"))[0]
		for range 520 { // more commands than a session keeps
			s.Post(t, execPath, J{"session_id": "s", "command": "true"}).OK()
		}
		if !harness.Alive(pid) {
			t.Error("the child ended before its session")
		}
		s.Post(t, "/v1/bash/sessions/s/close", nil).OK()
		assertDead(t, pid)
	})
}

func TestBackgroundChildsLaterOutputIsKept(t *testing.T) {
	s := start(t, "")
	s.Post(t, execPath, J{"session_id": "s", "command": "mkfifo go; { read -r _ <go; echo later; } & echo now"}).OK(J{"stdout": "now\n"})
	s.Post(t, execPath, J{"command": "echo >go"}).OK()
	harness.Eventually(t, "the late output arrives", func() bool {
		return s.Post(t, outputPath, J{"session_id": "s"}).OK().Text("data.stdout") == "now\nlater\n"
	})
}

func TestPlainCatReadsEOF(t *testing.T) {
	start(t, "").Post(t, execPath, J{"command": "cat"}).OK(J{"status": "completed", "exit_code": 0, "stdout": ""})
}

func TestHardTimeoutFiresWithStdinOpenOrNeverRead(t *testing.T) {
	s := start(t, "")
	s.Post(t, execPath, J{"command": "cat", "timeout": 100, "hard_timeout": 0.2}).OK(J{"status": "timed_out"})
	s.Post(t, execPath, J{"command": "sleep 999", "stdin": strings.Repeat("x", 1<<20), "hard_timeout": 0.2}).OK(J{"status": "timed_out"})
}

func TestBlockedWriteBlocksNothingElse(t *testing.T) {
	s := start(t, "")
	id := launch(t, s, "head -c1; sleep 999")
	var wg sync.WaitGroup
	wg.Go(func() { s.Post(t, writePath, with(id, J{"input": strings.Repeat("x", 1<<20)})).Fails(409, "has ended") })
	s.Post(t, outputPath, with(id, J{"wait": true})).OK(J{"stdout": "x"})
	s.Post(t, execPath, J{"session_id": id["session_id"], "command": "echo free"}).OK(J{"stdout": "free\n"})
	s.Post(t, killPath, id).OK()
	wg.Wait()
}

func TestKillEndsChildrenUnderSetsidAndNohup(t *testing.T) {
	withEachTracker(t, func(t *testing.T, s *harness.Server) {
		harness.Need(t, "setsid", "nohup")
		id := launch(t, s, `
			(setsid bash -c 'echo $$ >>pids; exec sleep 999' &)
			nohup bash -c 'trap "" TERM; echo $$ >>pids; exec sleep 999' >/dev/null 2>&1 &
			env -i /bin/sh -c 'echo $$ >>pids; exec sleep 999' &
			echo $$ >>pids; wait`)
		pids := s.AwaitPIDs(t, filepath.Join(s.Workspace, "pids"), 4)
		s.Post(t, killPath, J{"session_id": id["session_id"]}).OK()
		assertDead(t, pids...)
		s.Post(t, outputPath, id).OK(J{"command.status": "killed"})
	})
}

func TestSIGKILLFollowsAnIgnoredHardTimeout(t *testing.T) {
	withEachTracker(t, func(t *testing.T, s *harness.Server) {
		r := s.TimeOut(t, func(begun string, seconds int) harness.Reply {
			return s.Post(t, execPath, J{"command": `trap '' TERM; sleep 999 & echo $!; : >"$BEGUN"; sleep 999`, "env": J{"BEGUN": begun}, "hard_timeout": seconds})
		}).OK(J{"status": "timed_out", "exit_code": 137})
		assertDead(t, s.PIDs(t, r.Text("data.stdout"))...)
	})
}

func TestAThousandCommandsWithOrphansLeaveNoZombiesOrDescriptors(t *testing.T) {
	withEachTracker(t, func(t *testing.T, s *harness.Server) {
		descriptors := func() int {
			entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.PID))
			if err != nil {
				harness.Missing(t, "/proc to count descriptors")
			}
			return len(entries)
		}
		s.Post(t, execPath, J{"command": "true"}).OK()
		before := descriptors()
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 250 {
					s.Post(t, execPath, J{"command": "(sleep 0.01 &); echo x"}).OK(J{"stdout": "x\n"})
				}
			})
		}
		wg.Wait()
		harness.Eventually(t, "the server has no children", func() bool { return len(s.Children(t)) == 0 })
		// What remains open is bounded: connections, and the spare cgroups.
		harness.Eventually(t, "the descriptors are closed", func() bool { return descriptors() < before+50 })
	})
}

func TestSplitCharacterIsNeverReplaced(t *testing.T) {
	s := start(t, "")
	id := launch(t, s, `printf 'a\xe2\x82'; read -r _; printf '\xacb'`)
	s.Post(t, outputPath, with(id, J{"wait": true})).OK(J{"stdout": "a", "offset": 1})
	s.Post(t, outputPath, with(id, J{"offset": 1, "wait": true, "wait_timeout": 0.05})).OK(J{"stdout": "", "offset": 1})
	s.Post(t, writePath, with(id, J{"input": "\n"})).OK()
	if stdout, _ := follow(t, s, id); stdout != "a€b" {
		t.Errorf("stdout = %q", stdout)
	}
	s.Post(t, outputPath, with(id, J{"offset": 2})).OK(J{"stdout": "€b"})
	s.Post(t, execPath, J{"command": "printf '€😀€😀€😀'", "max_output_length": 3}).OK(J{"stdout": "€😀\n[... 3 characters truncated ...]\n😀"})
	s.Post(t, execPath, J{"command": "yes € | head -n 200000", "max_output_length": 0}).OK(J{"stdout": strings.Repeat("€\n", 200_000)})
}

func TestBinaryInputAndOutputAreExactInBase64(t *testing.T) {
	s := start(t, "")
	data := make([]byte, 1<<20)
	rand.New(rand.NewSource(1)).Read(data)
	id := launch(t, s, "cat")
	s.Post(t, writePath, with(id, J{"input": base64.StdEncoding.EncodeToString(data), "encoding": "base64", "close": true})).OK(J{"offset": len(data)})
	follow(t, s, id)
	got, err := base64.StdEncoding.DecodeString(s.Post(t, outputPath, with(id, J{"encoding": "base64"})).OK().Text("data.stdout"))
	if err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d different bytes back: %v", len(got), err)
	}
}

func TestLastLineWithoutNewlineIsDelivered(t *testing.T) {
	start(t, "").Post(t, execPath, J{"command": `printf 'a\nb'; printf c >&2`}).OK(J{"stdout": "a\nb", "stderr": "c"})
}

func TestFloodIsBoundedAndSaysWhatWasDropped(t *testing.T) {
	const kept, total = 1 << 20, 38888896
	s := start(t, "[limits]\noutput_disk = \"1 MiB\"")
	r := s.Post(t, execPath, J{"command": "seq 5000000"}).OK(J{"offset": total, "dropped": total - kept}).
		Has("data.stdout", fmt.Sprintf("[... %d bytes dropped", total-kept), "\n5000000\n").Has("hint", "dropped")
	tail := s.Post(t, outputPath, J{"session_id": r.Text("data.session_id"), "offset": total - kept}).OK(J{"dropped": nil}).Text("data.stdout")
	if len(tail) != kept {
		t.Errorf("the log holds %d bytes, want %d", len(tail), kept)
	}

	id := launch(t, s, "yes")
	harness.Eventually(t, "yes outgrows its log", func() bool { return s.Post(t, outputPath, id).OK().Int("data.dropped") > 0 })
	s.Post(t, killPath, id).OK()
	if held := s.Post(t, outputPath, id).OK().Text("data.stdout"); len(held) > kept+100 {
		t.Errorf("the log holds %d bytes", len(held))
	}
}

func TestStalledReaderHoldsUpNobodyAndReadersResumeByOffset(t *testing.T) {
	s := start(t, "")
	const lines = 1_500_000 // more than socket buffers hold
	id := launch(t, s, fmt.Sprintf("seq %d; read -r _; seq %d %d", lines, lines+1, lines+1000))
	harness.Eventually(t, "the first part is out", func() bool {
		return s.Post(t, outputPath, with(id, J{"offset": 10_000_000})).OK().Text("data.stdout") != ""
	})
	stalled, err := http.DefaultClient.Do(s.Request(t, "POST", outputPath, id))
	if err != nil {
		t.Fatal(err)
	}
	defer stalled.Body.Close()

	var want []byte
	for i := range lines + 1000 {
		want = append(strconv.AppendInt(want, int64(i+1), 10), '\n')
	}
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() {
			if got, _ := follow(t, s, id); got != string(want) {
				t.Errorf("a reader got %d bytes with a gap or repeat, want %d", len(got), len(want))
			}
		})
	}
	s.Post(t, writePath, with(id, J{"input": "\n"})).OK()
	wg.Wait()
}

func TestCommandGoesOnWhenItsClientLeaves(t *testing.T) {
	s := start(t, "")
	ctx, leave := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		request := s.Request(t, "POST", execPath, J{"session_id": "s", "command": "echo $$ >pid; read -r x; echo $x", "timeout": 100})
		if response, err := http.DefaultClient.Do(request.WithContext(ctx)); err == nil {
			_ = response.Body.Close()
			t.Error("the command ended early")
		}
	})
	s.AwaitPIDs(t, filepath.Join(s.Workspace, "pid"), 1)
	leave()
	wg.Wait()
	s.Post(t, writePath, J{"session_id": "s", "input": "still here\n"}).OK()
	if stdout, _ := follow(t, s, J{"session_id": "s"}); stdout != "still here\n" {
		t.Errorf("stdout = %q", stdout)
	}
}

func TestNoChildInheritsTheToken(t *testing.T) {
	t.Parallel()
	const token = "a-secret-token"
	s := harness.Start(t, harness.Options{Config: `sandbox.pass_env = ["*"]`, Token: token, Env: []string{"COPY=Bearer " + token, "KEPT=yes"}})
	env := s.Post(t, execPath, J{"command": "env"}).OK().Text("data.stdout")
	if strings.Contains(env, token) || !slices.Contains(strings.Split(env, "\n"), "KEPT=yes") {
		t.Errorf("the environment is:\n%s", env)
	}
	if strings.Contains(s.Log(), token) {
		t.Error("the token is in the log")
	}
}

func TestShutdownLeavesNoChildBehind(t *testing.T) {
	withEachTracker(t, func(t *testing.T, s *harness.Server) {
		harness.Need(t, "setsid")
		var wg sync.WaitGroup
		wg.Go(func() {
			reply := s.Post(t, execPath, J{"command": `
				(env -i setsid /bin/sh -c 'trap "" TERM HUP; echo $$ >>pids; exec sleep 999' &)
				echo $$ >>pids; sleep 999`})
			if s.Isolation == harness.GVisor { // which saves them, and still leaves no process
				reply.Fails(503, "paused during this request")
			} else {
				reply.OK(J{"status": "killed"})
			}
		})
		pids := s.AwaitPIDs(t, filepath.Join(s.Workspace, "pids"), 2)
		s.Stop(t)
		wg.Wait()
		assertDead(t, pids...)
	})
}
