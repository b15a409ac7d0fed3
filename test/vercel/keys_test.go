package vercel_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTheSDKTakesATeamsKey(t *testing.T) {
	t.Parallel()
	harness.Need(t, "node")
	modules := filepath.Join(harness.Root(), "test", "vercel", "node_modules")
	if _, err := os.Stat(filepath.Join(modules, "bash-tool")); err != nil {
		harness.Missing(t, `the packages of test/vercel, which "make test" installs`)
	}
	s := harness.Start(t, harness.Options{Token: token, Isolation: "virtual", Config: "[teams.red]"})
	made := s.Post(t, "/v1/keys", harness.J{"team": "red"}).OK()
	env := environment{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "SANDBOX_BASE_URL=" + s.URL,
		"AUTH_TOKEN=" + made.Text("data.key"), "KEY_ID=" + made.Text("data.id"), "OPERATOR_TOKEN=" + token,
	}
	output := env.run(t, project(t, modules, "@vercel/sandbox"), "node", "--test-reporter=tap", "--import", "./test/vercel/loopback.mjs", "test/vercel/keys.test.mjs")
	harness.Contains(t, output, "# pass 1")
}
