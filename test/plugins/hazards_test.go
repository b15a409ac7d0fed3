package plugins_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

var warmRogue sync.Once

// rogueFolder returns a new copy of the rogue plugin, with more in its manifest.
func rogueFolder(t *testing.T, moreManifest string) string {
	t.Helper()
	dir := harness.Rogue(t)
	// Compiled once, the module is in the cache for the servers that run side by side.
	warmRogue.Do(func() {
		harness.WriteFile(t, dir+"/sandbox.toml", entry("."))
		if output, err := harness.Command(t, dir, "check").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	})
	harness.WriteFile(t, dir+"/plugin.toml", harness.ReadFile(t, dir, "plugin.toml")+moreManifest)
	return dir
}

func entry(folder string, keys ...string) string {
	return fmt.Sprintf("[plugins.rogue]\npath = %q\n%s\n", folder, strings.Join(keys, "\n"))
}

func startRogue(t *testing.T, keys ...string) *harness.Server {
	t.Helper()
	t.Parallel()
	return harness.Start(t, harness.Options{Config: entry(rogueFolder(t, ""), keys...)})
}

func act(t *testing.T, s *harness.Server, name string, body ...J) harness.Reply {
	t.Helper()
	return s.Post(t, "/v1/rogue/"+name, append(body, nil)[0])
}

func echo(t *testing.T, s *harness.Server) {
	t.Helper()
	s.Post(t, "/v1/bash/exec", J{"command": "echo hi"}).OK(J{"stdout": "hi\n"})
}

// blocking is a script that says that it runs, and then waits for [release].
const blocking = "echo $$ >>started; until [ -e released ]; do sleep 0.1; done; echo finished"

func awaitStarted(t *testing.T, s *harness.Server) int {
	t.Helper()
	return s.AwaitPIDs(t, filepath.Join(s.Workspace, "started"), 1)[0]
}

func release(t *testing.T, s *harness.Server) {
	t.Helper()
	harness.WriteFile(t, filepath.Join(s.Workspace, "released"), "")
}

func TestGuestThatSpinsOrSleepsIsStoppedWhileOthersAnswer(t *testing.T) {
	s := startRogue(t, `limits = { time = "3s", instances = 1 }`)
	echo(t, s)
	var wg sync.WaitGroup
	wg.Go(func() { act(t, s, "spin").Fails(500, `plugin "rogue"`, "time limit of 3s") })
	s.AwaitLog(t, "spinning now")
	// This one waits behind the spin, unseen by the guest, and so is not lost with it.
	wg.Go(func() { act(t, s, "nothing").OK() })
	for !strings.Contains(s.Log(), "plugin crashed") && !t.Failed() {
		echo(t, s)
	}
	wg.Wait()
	act(t, s, "sleep").Fails(500, `plugin "rogue"`, "time limit of 3s")
	act(t, s, "nothing").OK()
}

func TestGuestThatRecursesOrAllocatesIsStoppedAtItsLimit(t *testing.T) {
	s := startRogue(t, `limits = { memory = "32 MiB", time = "1m" }`)
	for name, cause := range map[string]string{"allocate": "memory limit of 32 MiB", "recurse": "", "exit": "exited", "die": "panic: outside any handler"} {
		act(t, s, name).Fails(500, `plugin "rogue" crashed`, cause)
		act(t, s, "nothing").OK()
		echo(t, s)
	}
}

func TestCrashCostsOnlyTheRequestsInFlight(t *testing.T) {
	s := startRogue(t, "limits.instances = 1")
	act(t, s, "count").OK(J{"count": 1})
	var wg sync.WaitGroup
	wg.Go(func() { act(t, s, "run", J{"script": blocking}).Fails(500, `plugin "rogue" crashed`) })
	pid := awaitStarted(t, s)
	act(t, s, "die").Fails(500)
	wg.Wait()

	harness.AwaitEnd(t, pid)
	// Its lock is free, it was not run again, and the session lives on.
	act(t, s, "run", J{"script": "wc -l <started | tr -d ' '"}).OK(J{"stdout": "1\n"})
	act(t, s, "count").OK(J{"count": 2})
}

func TestALockThatACrashDropsGoesToItsRescueFirst(t *testing.T) {
	s := startRogue(t, "limits.instances = 1")
	act(t, s, "die-counting").Fails(500, `plugin "rogue" crashed`)
	act(t, s, "count").OK(J{"count": 101})
}

func TestCrashLoopBacksOffUntilAReload(t *testing.T) {
	t.Parallel()
	folder := rogueFolder(t, "")
	s := harness.Start(t, harness.Options{Config: entry(folder)})
	// The pause may be over by the next request, so the first refusal is the one to check.
	var refusal harness.Reply
	harness.Eventually(t, "the plugin is paused", func() bool {
		refusal = act(t, s, "die")
		return refusal.Status != 500
	})
	refusal.Fails(503, `plugin "rogue" keeps failing`, "outside any handler")
	echo(t, s)
	s.Reload(t, entry(folder, `config.label = "fixed"`))
	act(t, s, "nothing").OK(J{"label": "fixed"})
}

func TestClientThatDisconnectsInMidCallHarmsNoOther(t *testing.T) {
	s := startRogue(t, "limits.instances = 1")
	ctx, disconnect := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		if response, err := http.DefaultClient.Do(s.Request(t, "POST", "/v1/rogue/run", J{"script": blocking}).WithContext(ctx)); err == nil {
			_ = response.Body.Close()
			t.Error("the request ended early")
		}
	})
	pid := awaitStarted(t, s)
	for i := range 5 {
		wg.Go(func() { act(t, s, "run", J{"script": fmt.Sprint("echo ", i)}).OK(J{"stdout": fmt.Sprintln(i)}) })
	}
	disconnect()
	wg.Wait()
	harness.AwaitEnd(t, pid)
	if strings.Contains(s.Log(), "crashed") {
		t.Error("the instance was lost")
	}
}

func TestGuestsLogsPanicsAndTraceReachTheLogUnderItsName(t *testing.T) {
	s := startRogue(t, "trace = true")
	act(t, s, "print").OK()
	act(t, s, "panic").Fails(500, "in a handler")
	act(t, s, "run", J{"script": "true"}).OK()
	if strings.Contains(s.Log(), "crashed") {
		t.Error("a handler's panic cost the instance")
	}
	act(t, s, "die").Fails(500)
	for _, text := range []string{"printed by the guest", "panicked: in a handler", "panic: outside any handler", `event="{\"type\":\"task\"`, `call="{\"op\":\"proc.spawn\"`, `result="{\"pending\"`} {
		s.AwaitLog(t, text)
		for line := range strings.Lines(s.Log()) {
			if strings.Contains(line, text) && !strings.Contains(line, "plugin=rogue") && !strings.Contains(line, "msg=request") {
				t.Errorf("not under the plugin's name: %s", line)
			}
		}
	}
}

func TestLimitsOnCallsAndRequests(t *testing.T) {
	t.Parallel()
	folder := rogueFolder(t, "")
	s := harness.Start(t, harness.Options{Config: entry(folder)})
	act(t, s, "call").Fails(429, "8 deep")
	act(t, s, "run", J{"runtime": "sh"}).Fails(403, `plugin "rogue" may not spawn "sh"`, "grants.spawn")

	s.Reload(t, entry(folder, "limits.requests = 1"))
	var wg sync.WaitGroup
	wg.Go(func() { act(t, s, "run", J{"script": blocking}).OK() })
	awaitStarted(t, s)
	act(t, s, "nothing").Fails(429, "plugins.rogue.limits.requests")
	release(t, s)
	wg.Wait()

	s.Reload(t, entry(folder, "grants = { spawn = [], call = [\"bash\"] }"))
	act(t, s, "run").Fails(403, `may not spawn "bash"`)
	act(t, s, "call").Fails(403, `may not call "rogue"`)
}
