package e2b_test

import (
	"encoding/hex"
	"os"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTheSDKTakesATeamsKey(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat(harness.Tools("e2b", "installed")); err != nil {
		harness.Missing(t, "E2B's Python SDKs, which tools/e2b.sh installs")
	}
	c := start(t, harness.Options{Token: token, Config: "[teams.red]"})
	key := c.Post(t, "/v1/keys", harness.J{"team": "red"}).OK().Text("data.key")
	command := harness.Command(t, c.Dir, "env", "e2b", "--url", c.URL)
	command.Env = append(command.Environ(), "AUTH_TOKEN="+key)
	exports, _ := command.Output() // checked next
	variable := "E2B_API_KEY=e2b_" + hex.EncodeToString([]byte(key))
	harness.Contains(t, string(exports), variable)

	c.env = append(c.env, variable)
	const script = "from e2b import Sandbox; print(Sandbox.create(allow_internet_access=False).commands.run('echo $((6*7))').stdout)"
	harness.Contains(t, c.run(t, nil, harness.Tools("e2b", "bin", "python"), "-c", script), "42")
	if count := c.Do(t, "GET", "/v1/sandboxes", nil, "Authorization", "Bearer "+key).OK().Len("data.sandboxes"); count != 1 {
		t.Errorf("the team has %d sandboxes", count)
	}
}
