package teams_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTeamsRefuseAWorkspaceThatEverySandboxSees(t *testing.T) {
	t.Parallel()
	dir := harness.TempDir(t)
	harness.WriteFile(t, dir+"/sandbox.toml", "[sandbox]\nisolation = \"namespace\"\nworkspace = \"/opt/app\"\n"+twoTeams)
	check := harness.Command(t, dir, "check")
	check.Env = append(check.Env, "AUTH_TOKEN="+token)
	output, err := check.CombinedOutput()
	if harness.Contains(t, string(output), "refusing [teams] with the workspace /opt/app"); err == nil {
		t.Error("the check has passed")
	}
}

func TestADefaultSandboxOfAFormerTemplate(t *testing.T) {
	t.Parallel()
	const locked = quickStops + "[templates.locked]\nenv = { KIND = \"locked\" }\n[teams.red]\n"
	s := start(t, virtual, "[teams.red]\n")
	red := join(t, s, "red")
	id := run(t, red, "default", "echo $SANDBOX_ID")
	harness.Contains(t, s.Reload(t, locked+`templates = ["locked", "default"]`), "DELETE /v1/sandboxes/"+id)
	s.Reload(t, locked+`templates = ["locked"]`)
	harness.Eventually(t, "it is stopped", func() bool { return red.Get(t, "/v1/sandboxes/default").Text("data.status") == "stopped" })
	red.Post(t, "/v1/bash/exec", J{"command": "true"}).Fails(403, "DELETE /v1/sandboxes/default")
	red.Do(t, "DELETE", "/v1/sandboxes/default", nil).OK()
	equal(t, run(t, red, "default", "echo $KIND"), "locked")
}
