package teams_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestAPlainCreateFitsItsTeam(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Namespace, "[templates.small]\n[templates.big]\n[teams.web]\ntemplates = [\"small\", \"big\"]\nmax_memory = \"2 GiB\"\n")
	team := join(t, s, "web")
	for path, request := range map[string]J{"/v1/sandboxes": {}, "/e2b/sandboxes": {"templateID": "base", "timeout": 600}, "/v3/sandboxes": {}, "/v2/sandboxes": {"image": "vercel/sandbox/universal"}} {
		if reply := team.Post(t, path, request); reply.Status >= 300 {
			t.Fatalf("%s: %d %s", path, reply.Status, reply.Body)
		}
		id := team.Get(t, "/v1/sandboxes").OK(J{"sandboxes.0.template": "small", "sandboxes.0.limits.memory": 1 << 30}).Text("data.sandboxes.0.id")
		team.Do(t, "DELETE", "/v1/sandboxes/"+id, nil).OK()
	}
	team.Post(t, "/v1/sandboxes", J{"limits": J{"memory": "3 GiB"}}).Fails(429, "teams.web.max_memory")
}
