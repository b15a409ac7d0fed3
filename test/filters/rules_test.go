package filters_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestRulesMeanWhatTheySay(t *testing.T) {
	t.Parallel()
	const policy = "[plugins.policy.config]\ndeny = ['^touch bad$']\n"
	s := harness.Start(t, harness.Options{Token: token, Config: policy})

	t.Run("the command line's words are matched as they were typed", func(t *testing.T) {
		cmd := harness.Command(t, s.Dir, "exec", "--url", s.URL, "--", "touch", "bad")
		cmd.Env = append(cmd.Env, "AUTH_TOKEN="+token)
		said, _ := cmd.CombinedOutput()
		harness.Contains(t, string(said), "deny rule")
		notRun(t, s, "bad")
	})
	t.Run("only RUN is a command among the steps of an E2B template", func(t *testing.T) {
		build := func(kind string) string {
			return string(s.Post(t, "/e2b/v2/templates/none/builds/none", J{"fromTemplate": "none", "steps": []J{{"type": kind, "args": []string{"touch bad", "root"}}}}).Body)
		}
		harness.Contains(t, build("run"), "deny rule")
		for _, kind := range []string{"COPY", "ENV", "USER", "WORKDIR"} {
			lacks(t, build(kind), "deny rule")
		}
	})
	t.Run("a mask that looks like a variable gets a warning", func(t *testing.T) {
		report := s.Reload(t, policy+"mask = ['pa$$word', '$API_KEY']")
		harness.Contains(t, report, `mask 2 of the filter "policy"`, "literal")
		lacks(t, report, "API_KEY")
	})
}
