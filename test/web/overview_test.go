package web_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// column returns one field of each entry in a reply's list.
func column(reply harness.Reply, list, field string) (values []string) {
	for i := range reply.Len("data." + list) {
		values = append(values, fmt.Sprint(reply.At(fmt.Sprintf("data.%s.%d.%s", list, i, field))))
	}
	return values
}

// awaitReply asks until the reply has a value at each of the paths below "data", and returns that reply.
func awaitReply(t *testing.T, s *harness.Server, path string, want J) (reply harness.Reply) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the last reply: %.3000s", reply.Body)
		}
	}()
	harness.Eventually(t, fmt.Sprint(path, " has ", want), func() bool {
		reply = s.Get(t, path).OK()
		for field, value := range want {
			if fmt.Sprint(reply.At("data."+field)) != fmt.Sprint(value) {
				return false
			}
		}
		return true
	})
	return reply
}

func TestTheListOfSandboxes(t *testing.T) {
	t.Parallel()
	const seeded = 10_000
	data := harness.TempDir(t)
	harness.SeedStopped(t, data, -1, seeded)
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Token: token, Args: []string{"--data-dir", data}, Config: "sandboxes.max = 20000\n[teams.red]\n[teams.blue]"})
	list := func(query string) harness.Reply { return s.Get(t, "/v1/console/fleet?"+query) }

	t.Run("paging reaches every sandbox, in both directions", func(t *testing.T) {
		list("").OK(J{
			"total": seeded, "counts.stopped": seeded, "default.id": "default", "previous": nil,
			"sandboxes.0.name": "seed-09999", "sandboxes.49.name": "seed-09950", "sandboxes.50": nil, "sandboxes.0.usage.memory": nil,
		})
		want := make([]string, seeded)
		for i := range want {
			want[i] = fmt.Sprintf("seed-%05d", seeded-1-i)
		}
		for _, way := range [][2]string{{"first", "next"}, {"last", "previous"}} {
			got := make([]string, seeded)
			for cursor := way[0]; cursor != ""; {
				page := list("limit=199&cursor=" + cursor).OK(J{"matched": seeded})
				copy(got[page.Int("data.offset"):], column(page, "sandboxes", "name"))
				cursor = page.Text("data." + way[1])
			}
			if !slices.Equal(got, want) {
				t.Errorf("paging by %q does not give each sandbox at its offset", way[1])
			}
		}
		list("").OK(J{"counts.running": 0})
	})

	t.Run("search", func(*testing.T) {
		oldest := list("q=SEED-00000").OK(J{"matched": 1, "total": seeded, "default": nil, "next": nil}).Text("data.sandboxes.0.id")
		for query, matched := range map[string]int{
			"q=" + oldest: 1, "id=" + oldest: 1, "id=seed-00000": 0, "q=group%3D3": 1000, "q=+group%3D3++seed-001+": 10, "q=stopped+default": seeded,
			"status=stopped": seeded, "status=paused": 0, "status=busy": 0, "q=" + url.QueryEscape(".*é\x00"): 0,
		} {
			list(query).OK(J{"matched": matched})
		}
		for _, query := range []string{"cursor=nonsense", "cursor=after_x_y", "limit=0", "limit=201", "status=asleep", "q=" + strings.Repeat("a", 501)} {
			list(query).Fails(422, strings.Split(query, "=")[0])
		}
	})

	t.Run("a page stays where it is while sandboxes come and go", func(t *testing.T) {
		first := list("limit=2").OK()
		s.Do(t, "DELETE", "/v1/sandboxes/seed-09998", nil).OK()
		list("limit=2&cursor=" + first.Text("data.next")).OK(J{"sandboxes.0.name": "seed-09997", "offset": 1, "previous": "first"})
	})

	t.Run("which one is stuck, and on what", func(t *testing.T) {
		start := func(name, command string) {
			s.Post(t, "/v1/sandboxes", J{"name": name}).OK()
			s.Post(t, "/sandboxes/"+name+"/v1/bash/exec", J{"command": command, "async_mode": true}).OK()
		}
		const spin = "head -c 3000000 /dev/zero >big; while :; do :; done"
		start("serves", "sleep 998 &")
		start("spins", spin)
		start("idles", "true")
		busy := awaitReply(t, s, "/v1/console/fleet?status=busy", J{"matched": 2, "sandboxes.1.running.0.background": true, "sandboxes.1.running.0.command": "sleep 998"})
		busy.OK(J{"sandboxes.0.name": "spins", "sandboxes.0.running.0.command": spin, "sandboxes.0.running.0.plugin": "bash", "sandboxes.0.running_total": 1})
		harness.Eventually(t, "its use is known", func() bool {
			row := list("q=DEV%2Fzero").OK(J{"matched": 1})
			cpu, _ := row.At("data.sandboxes.0.usage.cpu").(float64)
			return cpu > 0 && row.Int("data.sandboxes.0.usage.memory") > 0 && row.Int("data.sandboxes.0.usage.disk") >= 3_000_000 && row.Int("data.sandboxes.0.running.0.elapsed_ms") > 0
		})
		s.Post(t, "/v1/sandboxes/spins/stop", nil).OK()
		harness.Eventually(t, "a stopped one has its disk", func() bool {
			return list("q=spins").OK(J{"sandboxes.0.usage.cpu": nil, "sandboxes.0.running_total": 0}).Int("data.sandboxes.0.usage.disk") >= 3_000_000
		})
	})

	t.Run("looking keeps no sandbox awake", func(t *testing.T) {
		s.Post(t, "/v1/sandboxes", J{"name": "drowsy", "idle_stop": "1s"}).OK()
		harness.Eventually(t, "it has gone to sleep", func() bool {
			s.Get(t, "/sandboxes/drowsy/v1/console/timeline").OK()
			return list("q=drowsy").OK().Text("data.sandboxes.0.status") != "running"
		})
	})

	t.Run("each caller sees its own sandboxes and counts", func(t *testing.T) {
		as := func(credential, method, path string, body any) harness.Reply {
			return s.Do(t, method, path, body, "Authorization", "Bearer "+credential)
		}
		red := s.Post(t, "/v1/keys", J{"team": "red"}).OK().Text("data.key")
		blue := s.Post(t, "/v1/keys", J{"team": "blue"}).OK().Text("data.key")
		mine := as(red, "POST", "/v1/sandboxes", J{"name": "mine"}).OK()
		id, own := mine.Text("data.id"), mine.Text("data.token")
		as(red, "POST", "/v1/sandboxes", J{"name": "other"}).OK()
		for _, name := range []string{"mine", "other", "other", "default"} {
			as(red, "POST", "/sandboxes/"+name+"/v1/bash/exec", J{"command": "true"}).OK()
		}
		as(red, "GET", "/v1/console/fleet", nil).OK(J{"total": 2, "default.team": "red", "sandboxes.0.name": "other"})
		as(blue, "GET", "/v1/console/fleet?q=mine", nil).OK(J{"total": 0, "matched": 0, "default": nil})
		as(own, "GET", "/v1/console/fleet", nil).OK(J{"total": 1, "default": nil, "sandboxes.0.id": id, "sandboxes.0.token": nil})
		list("q=red+running").OK(J{"matched": 3}) // with the team's default sandbox
		as(blue, "GET", "/sandboxes/"+id+"/v1/console/timeline", nil).Fails(404)
		as(own, "GET", "/sandboxes/other/v1/console/timeline", nil).Fails(403)
		for _, credential := range []string{own, red} {
			server := as(credential, "GET", "/sandboxes/"+id+"/v1/console/server", nil).OK(J{"scope": "sandbox"})
			bash := fmt.Sprint("plugins.", slices.Index(column(server, "plugins", "name"), "bash"))
			server.OK(J{bash + ".requests": 1, bash + ".sessions": 1, bash + ".instances": 0})
			as(credential, "GET", "/sandboxes/"+id+"/v1/console/activity", nil).OK(J{"sessions": 1})
		}
		s.Get(t, "/sandboxes/"+id+"/v1/console/server").OK(J{"scope": "server"})
	})
}
