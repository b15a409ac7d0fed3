package teams_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTeamHasItsOwn(t *testing.T) {
	t.Parallel()
	mounted, audit := harness.TempDir(t), filepath.Join(harness.TempDir(t), "audit.log")
	harness.WriteFile(t, filepath.Join(mounted, "file"), "mounted")
	s := start(t, harness.Namespace, `[server]
audit_log = "`+audit+`"
[templates.small]
env = { SIZE = "small" }
[templates.trusted]
mounts = ["`+mounted+`"]
[templates.seeded]
snapshot = "seed"
[teams.red]
templates = ["small", "seeded"]
[teams.blue]
[mcp.private]
command = ["false"]
[mcp.shared]
command = ["false"]
teams = ["red"]
[services.private]
command = ["false"]
port = 8001
[services.jupyter]
env = { KEY = "secret" }
`)
	red, blue := join(t, s, "red"), join(t, s, "blue")
	ids := map[*harness.Server]string{}
	for _, caller := range []*harness.Server{s, red, blue} {
		ids[caller] = create(t, caller, J{"name": "dev"})
	}

	t.Run("default sandbox", func(t *testing.T) {
		s.Put(t, "file", "the operator's")
		equal(t, red.Post(t, "/v1/bash/exec", J{"command": "ls; echo red >file; echo $SIZE"}).Text("data.stdout"), "small\n")
		equal(t, run(t, blue, "default", "ls"), "")
		equal(t, run(t, red, "default", "cat file"), "red")
		equal(t, run(t, s, "default", "cat file"), "the operator's")
		red.Do(t, "PATCH", "/v1/sandboxes/default", J{"lifetime": 1}).Fails(409, "default sandbox")
		red.Do(t, "DELETE", "/v1/sandboxes/default", nil).OK()
		equal(t, run(t, red, "default", "ls"), "")
	})

	t.Run("names", func(t *testing.T) {
		for caller, id := range ids {
			equal(t, run(t, caller, "dev", "echo $SANDBOX_ID | tee id"), id)
			takeSnapshot(t, caller, "dev", "saved")
			equal(t, run(t, caller, create(t, caller, J{"name": "copy", "snapshot": "saved"}), "cat id"), id)
			caller.Do(t, "DELETE", "/v1/sandboxes/copy", nil).OK()
			caller.Post(t, "/v1/sandboxes", J{"name": "dev"}).Fails(409, id)
		}
		equal(t, listed(t, red, "sandboxes")+" "+listed(t, red, "snapshots"), "red/dev red/saved")
		equal(t, listed(t, s, "sandboxes"), "/dev red/dev blue/dev")
	})

	t.Run("templates", func(t *testing.T) {
		if got := red.Get(t, "/v1/templates"); got.Len("data.templates") != 2 || strings.Contains(string(got.Body), "trusted") {
			t.Errorf("red has the templates %s", got.Body)
		}
		for _, template := range []string{"trusted", "absent", "default"} {
			red.Post(t, "/v1/sandboxes", J{"template": template}).Fails(403, "teams.red.templates", "seeded, small")
			red.Post(t, "/v1/sandboxes/dev/fork", J{"template": template}).Fails(403, "teams.red.templates")
		}
		harness.Contains(t, run(t, red, "dev", "cat "+mounted+"/file"), "No such file")

		// A template's snapshot is the operator's, whatever the team has under that name.
		run(t, s, "dev", "echo operator >origin")
		seed := takeSnapshot(t, s, "dev", "seed")
		takeSnapshot(t, red, "dev", "seed")
		seeded := red.Post(t, "/v1/sandboxes", J{"template": "seeded"}).OK()
		id := seeded.Text("data.id")
		equal(t, run(t, red, id, "cat origin"), "operator")
		if text := string(seeded.Body) + string(red.Get(t, "/v1/sandboxes/"+id+"/changes").OK().Body); strings.Contains(text, seed) {
			t.Errorf("red is told the id of the operator's snapshot: %s", text)
		}
	})

	t.Run("MCP servers and services", func(t *testing.T) {
		for caller, want := range map[*harness.Server]string{s: "sandbox private shared", red: "sandbox shared", blue: "sandbox"} {
			var names []string
			for _, name := range caller.Get(t, "/v1/mcp/servers").At("data").([]any) {
				names = append(names, name.(string))
			}
			equal(t, strings.Join(names, " "), want)
		}
		red.Post(t, "/v1/services/private/start", nil).Fails(404, "the services are [code-server]")
	})

	t.Run("a sandbox stays inside its team", func(t *testing.T) {
		made := red.Post(t, "/v1/sandboxes", J{"name": "inner"}).OK()
		holder := s.As(made.Text("data.token"))
		equal(t, run(t, holder, "inner", "echo $SANDBOX_ID"), made.Text("data.id"))
		for _, path := range []string{"/v1/sandboxes", "/v1/teams", "/v1/sandbox", "/sandboxes/dev/v1/sandbox", "/sandboxes/" + ids[s] + "/v1/sandbox"} {
			holder.Get(t, path).Fails(403)
		}
		holder.Do(t, "GET", "/sandboxes/dev/v1/sandbox", nil, "Sandhost-Team", "blue").Fails(403)
		harness.Need(t, "curl")
		equal(t, run(t, red, "inner", `for path in /v1/sandbox /sandboxes/inner/v1/sandbox /sandboxes/dev/v1/sandbox /sandboxes/default/v1/sandbox /v1/sandboxes; do
			curl -so /dev/null -w '%{http_code} ' $SANDBOX_BASE_URL$path; done`), "200 200 403 403 403")
	})

	t.Run("a ticket is its team's", func(t *testing.T) {
		ticket := func() string { return "?ticket=" + blue.Post(t, "/tickets", nil).Text("ticket") }
		s.As("").Get(t, "/v1/sandboxes/dev"+ticket()).OK(J{"id": ids[blue]})
		s.As("").Get(t, "/v1/sandboxes/"+ids[red]+ticket()).Fails(404)
	})

	t.Run("the operator acts for a team", func(t *testing.T) {
		given := s.Post(t, "/v1/sandboxes", J{"team": "red", "name": "given", "snapshot": "saved"}).OK(J{"team": "red", "template": "small"})
		equal(t, run(t, red, "given", "cat id"), ids[red])
		s.Post(t, "/v1/sandboxes/"+given.Text("data.id")+"/fork", J{}).OK(J{"team": "red"})
		s.Do(t, "GET", "/v1/sandboxes/dev", nil, "Sandhost-Team", "blue").OK(J{"id": ids[blue]})
		s.Post(t, "/v1/sandboxes", J{"team": "green"}).Fails(422, "no team")
		for _, other := range []string{"blue", "green"} {
			red.Post(t, "/v1/sandboxes", J{"team": other}).Fails(403, "only the operator")
			red.Do(t, "GET", "/v1/sandboxes", nil, "Sandhost-Team", other).Fails(403, "only the operator")
		}
		command := harness.Command(t, s.Dir, "sandbox", "list", "--url", s.URL, "--team", "blue")
		command.Env = append(command.Environ(), "AUTH_TOKEN="+token)
		if out, err := command.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "blue\n") || strings.Count(string(out), "\n") != 2 {
			t.Errorf("sandhost sandbox list --team blue: %v\n%s", err, out)
		}
	})

	t.Run("figures", func(t *testing.T) {
		blue.Get(t, "/v1/teams").OK(J{"teams.0.name": "blue", "teams.0.sandboxes.used": 1, "teams.1": nil})
		blue.Get(t, "/v1/console/server").OK(J{"scope": "sandbox", "plugins.1.name": "bash", "plugins.1.requests": 1})
		harness.Contains(t, string(s.Get(t, "/metrics").Body), `sandhost_team_used{resource="sandboxes",team="blue"} 1`)
	})

	t.Run("the audit log names the team", func(t *testing.T) {
		run(t, s, ids[blue], "true")
		s.Post(t, "/v1/sandboxes/"+ids[blue]+"/stop", nil).OK()
		var kinds []string
		for line := range strings.Lines(harness.ReadFile(t, audit)) {
			var entry struct{ Action, Sandbox, Subject, Team string }
			if err := json.Unmarshal([]byte(line), &entry); err != nil {
				t.Fatal(err)
			} else if entry.Sandbox == ids[blue] {
				equal(t, entry.Team, "blue")
				kinds = append(kinds, entry.Action+":"+entry.Subject[:3])
			}
		}
		harness.Contains(t, strings.Join(kinds, " "), "manage:key", "request:key", "request:tok", "manage:tok")
	})
}

func TestTeamNeverGetsAnUnconfinedSandbox(t *testing.T) {
	t.Parallel()
	s := start(t, harness.None, "[templates.virtual]\nisolation = \"virtual\"\n[teams.red]\n[teams.blue]\ntemplates = [\"virtual\"]\n")
	s.Put(t, "file", "the operator's")
	red := join(t, s, "red")
	red.Get(t, "/auth").Has("subject", "key:")
	red.Post(t, "/v1/bash/exec", J{"command": "ls"}).Has("message", "the team's default sandbox", "isolation")
	equal(t, run(t, join(t, s, "blue"), "default", "ls; echo done"), "done")
}

func TestRemovedTeamLosesNothing(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Namespace, twoTeams)
	key := keyOf(t, s, "red")
	red := s.As(key)
	importBusyBox(t, red, "system").OK()
	made := red.Post(t, "/v1/sandboxes", J{"name": "dev"}).OK()
	id := made.Text("data.id")
	run(t, red, "dev", "echo kept >file")
	run(t, red, "default", "echo also >file")
	snapshot := takeSnapshot(t, red, "dev", "saved")
	for _, record := range []string{"sandboxes/" + id + "/sandbox.json", "snapshots/" + snapshot + "/snapshot.json"} {
		harness.Contains(t, harness.ReadFile(t, s.DataDir, record), `"format": 3`, `"team": "red"`)
	}

	s.Reload(t, quickStops+"[teams.blue]\n")
	harness.Eventually(t, "the team's sandbox stops", func() bool { return s.Get(t, "/v1/sandboxes/"+id).Text("data.status") == "stopped" })
	s = restart(t, s, "[teams.blue]\n")
	s.As(key).Get(t, "/v1/sandboxes").Fails(401)
	s.As(made.Text("data.token")).Get(t, "/sandboxes/"+id+"/v1/sandbox").Fails(409, "no longer in sandbox.toml")
	s.Get(t, "/v1/sandboxes/dev").Fails(404)
	equal(t, listed(t, s, "sandboxes")+" "+listed(t, s, "snapshots")+" "+listed(t, s, "images"), "red/dev red/saved red/system:latest")
	s.Get(t, "/v1/teams").OK(J{"teams.1.name": "red", "teams.1.removed": true})
	s.Do(t, "GET", "/v1/images/system", nil, "Sandhost-Team", "red").OK()

	// An export belongs to whoever imports it.
	blue := join(t, s, "blue")
	blue.Post(t, "/v1/snapshots/import?name=moved", string(s.Get(t, "/v1/sandboxes/"+id+"/export").Body)).OK(J{"team": "blue"})
	equal(t, run(t, blue, create(t, blue, J{"snapshot": "moved"}), "cat file"), "kept")

	s.Reload(t, quickStops+twoTeams)
	red = s.As(key)
	equal(t, run(t, red, "dev", "cat file")+" "+run(t, red, "default", "cat file"), "kept also")
}
