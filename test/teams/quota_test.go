package teams_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// race makes ten requests at once. Exactly want must pass, and the others must be refused by a key.
func race(t *testing.T, want int, key string, request func(i int) harness.Reply) {
	t.Helper()
	var passed atomic.Int64
	var wg sync.WaitGroup
	for i := range 10 {
		wg.Go(func() {
			if reply := request(i); reply.Status == 200 {
				passed.Add(1)
			} else {
				reply.Fails(429, key)
			}
		})
	}
	wg.Wait()
	if got := int(passed.Load()); got != want {
		t.Errorf("%d requests have passed %s, want %d", got, key, want)
	}
}

func TestQuotasHoldUnderConcurrentRequests(t *testing.T) {
	t.Parallel()
	config := func(running int) string {
		return fmt.Sprintf(`[sandbox.limits]
memory = "100 MiB"
[teams.count]
max_sandboxes = 3
max_snapshots = 2
[teams.running]
max_running = %d
[teams.memory]
max_memory = "250 MiB"
[teams.free]
[teams.idle]
max_running = 0
[teams.small]
max_memory = "120 MiB"
`, running)
	}
	s := start(t, virtual, config(10))

	t.Run("max_sandboxes and max_snapshots", func(t *testing.T) {
		team := join(t, s, "count")
		create(t, team, J{"name": "first"})
		race(t, 2, "teams.count.max_sandboxes", func(i int) harness.Reply {
			return team.Post(t, []string{"/v1/sandboxes", "/v1/sandboxes/first/fork"}[i%2], J{})
		})
		s.Post(t, "/v1/sandboxes", J{"team": "count"}).Fails(429, "teams.count.max_sandboxes")
		team.Post(t, "/v3/sandboxes", J{}).Has("error.message", "teams.count.max_sandboxes")
		race(t, 2, "teams.count.max_snapshots", func(int) harness.Reply { return team.Post(t, "/v1/sandboxes/first/snapshot", J{}) })
		team.Do(t, "DELETE", "/v1/sandboxes/first", nil).OK()
		create(t, team, J{})
	})

	t.Run("max_running, through a reload", func(t *testing.T) {
		team := join(t, s, "running")
		name := func(i int) string { return fmt.Sprint("s", i) }
		for i := range 10 {
			create(t, team, J{"name": name(i)})
		}
		s.Reload(t, quickStops+config(2))
		team.Get(t, "/v1/teams").OK(J{"teams.0.running.used": 10, "teams.0.running.max": 2})
		team.Post(t, "/v1/sandboxes", J{}).Fails(429, "teams.running.max_running")
		for i := range 10 {
			team.Post(t, "/v1/sandboxes/"+name(i)+"/stop", nil).OK()
		}
		race(t, 2, "teams.running.max_running", func(i int) harness.Reply { return team.Get(t, "/sandboxes/"+name(i)+"/v1/sandbox") })
		// The API plugins run in the default sandbox, which a full team must still have.
		equal(t, run(t, team, "default", "echo awake"), "awake")
		team.Get(t, "/v1/teams").OK(J{"teams.0.running.used": 2, "teams.0.sandboxes.used": 10})
	})

	t.Run("max_memory", func(t *testing.T) {
		team := join(t, s, "memory")
		race(t, 2, "teams.memory.max_memory", func(int) harness.Reply { return team.Post(t, "/v1/sandboxes", J{}) })
		small := create(t, team, J{"limits": J{"memory": "50 MiB"}})
		team.Post(t, "/v1/sandboxes", J{"limits": J{"memory": "16 MiB"}}).Fails(429, "teams.memory.max_memory")
		team.Post(t, "/v1/sandboxes/"+small+"/stop", nil).OK()
		create(t, team, J{"limits": J{"memory": "16 MiB"}})
		team.Get(t, "/sandboxes/"+small+"/v1/sandbox").Fails(429, "teams.memory.max_memory")
	})

	t.Run("the default sandbox", func(t *testing.T) {
		join(t, s, "idle").Post(t, "/v1/bash/exec", J{"command": "true"}).Fails(429, "teams.idle.max_running")
		team := join(t, s, "small")
		team.Get(t, "/v1/sandboxes/default").OK(J{"limits.memory": 60 << 20})
		whole := J{"limits": J{"memory": "100 MiB"}}
		team.Post(t, "/v1/sandboxes", whole).Fails(429, "teams.small.max_memory")
		team.Post(t, "/v1/sandboxes/default/stop", nil).OK()
		id := create(t, team, whole)
		equal(t, run(t, team, "default", "echo awake"), "awake")
		team.Do(t, "DELETE", "/v1/sandboxes/"+id, nil).OK()
		team.Do(t, "DELETE", "/v1/sandboxes/default", nil).OK()
		team.Get(t, "/v1/teams").OK(J{"teams.0.memory.used": 0})
	})

	t.Run("the server's limit tells a team no count", func(t *testing.T) {
		s.Reload(t, quickStops+config(2)+"[sandboxes]\nmax = 7\n")
		if message := join(t, s, "free").Post(t, "/v1/sandboxes", J{}).Fails(429, "sandboxes.max").Text("message"); strings.ContainsAny(message, "0123456789") {
			t.Errorf("the refusal is %q", message)
		}
	})
}

func TestDiskQuota(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Namespace, "[teams.red]\nmax_disk = \"20 MiB\"\n[teams.blue]\nmax_disk = \"20 MiB\"\n")
	write := func(mebibytes int) string { return fmt.Sprintf("head -c %dM /dev/urandom >file", mebibytes) }

	t.Run("snapshots, forks and imports count", func(t *testing.T) {
		const key = "teams.red.max_disk"
		red := join(t, s, "red")
		run(t, red, create(t, red, J{"name": "dev"}), write(6))
		red.Post(t, "/v1/sandboxes/dev/stop", nil).OK()
		race(t, 1, key, func(int) harness.Reply {
			return red.Post(t, "/v1/snapshots/import", tarOf(t, "file", strings.Repeat("x", 8<<20)))
		})
		red.Do(t, "DELETE", "/v1/snapshots/"+red.Get(t, "/v1/snapshots").Text("data.snapshots.0.id"), nil).OK()
		race(t, 2, key, func(i int) harness.Reply {
			return red.Post(t, "/v1/sandboxes/dev/"+[]string{"snapshot", "fork"}[i%2], J{})
		})
		if used := red.Get(t, "/v1/teams").Int("data.teams.0.disk.used"); used < 18<<20 || used > 20<<20 {
			t.Errorf("the team uses %d bytes", used)
		}
		if export := red.Get(t, "/v1/sandboxes/dev/export"); len(export.Body) < 6<<20 {
			t.Errorf("a team without room cannot export: %d %.200s", export.Status, export.Body)
		}
	})

	t.Run("sandboxes that grow together are stopped", func(t *testing.T) {
		blue := join(t, s, "blue")
		for _, name := range []string{"a", "b"} {
			blue.Post(t, "/v1/sandboxes", J{"name": name}).OK(J{"limits.disk": 20 << 20})
		}
		run(t, blue, "a", write(14))
		blue.Post(t, "/sandboxes/b/v1/bash/exec", J{"command": write(14) + "; sleep 1000", "timeout": 60})
		harness.Eventually(t, "the sandbox is stopped", func() bool { return blue.Get(t, "/v1/sandboxes/b").Text("data.status") == "stopped" })
		s.AwaitLog(t, "cause=max_disk")
		blue.Post(t, "/v1/sandboxes", J{}).Fails(429, "teams.blue.max_disk")
		equal(t, run(t, blue, "b", "rm file; echo removed"), "removed")
		harness.Eventually(t, "the team has room", func() bool { return blue.Post(t, "/v1/sandboxes", J{}).Status == 200 })
	})
}

func TestAnImportUnderWayKeepsItsRoom(t *testing.T) {
	t.Parallel()
	red := join(t, start(t, virtual, "[teams.red]\nmax_disk = \"60 MiB\"\n"), "red")
	archive := tarOf(t, "file", strings.Repeat("x", 40<<20))
	body, sender := io.Pipe()
	defer sender.Close()
	first := red.Request(t, "POST", "/v1/snapshots/import", nil)
	first.Body, first.GetBody, first.ContentLength = body, nil, int64(len(archive))
	var imports sync.WaitGroup
	defer imports.Wait()
	imports.Go(func() {
		response, err := http.DefaultClient.Do(first)
		if err != nil {
			t.Error(err)
			return
		}
		defer response.Body.Close()
		equal(t, response.Status, "200 OK")
	})
	// No socket holds this much, so the server has begun to unpack it.
	_, _ = io.WriteString(sender, archive[:39<<20]) // the request reports a failure
	answered := make(chan struct{})
	imports.Go(func() {
		defer close(answered)
		red.Post(t, "/v1/snapshots/import", archive).Fails(429, "teams.red.max_disk")
	})
	select {
	case <-answered:
	case <-time.After(2 * time.Second): // it waits for its turn, as it should
	}
	_, _ = io.WriteString(sender, archive[39<<20:]) // likewise
	_ = sender.Close()
}
