package frameworks_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestOpenAIAgents(t *testing.T) {
	t.Parallel()
	python := installed(t, "openai-agents", "python")
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Token: token})
	env := e2bEnv(t, s, token)

	wantText(t, run(t, env, python, example("openai-agents", "main.py")), `tool: 4950
tool: Updated total.py
tool: 5050
agent: The range ended one short. I fixed it.
total.txt: 5050
`)
	wantNoSandboxes(t, s)

	script := filepath.Join(harness.Root(), "test", "frameworks", "openai_sessions.py")
	wantText(t, run(t, env, python, script, "terminal", "pause", "tar", "snapshot"), "terminal\npause\ntar\nsnapshot\n")
	wantNoSandboxes(t, s)

	t.Run("image", func(t *testing.T) {
		s.ImportSystem(t, harness.Debian)
		wantText(t, run(t, env, python, script, "image"), "image\n")
	})
}

func TestSmolagents(t *testing.T) {
	t.Parallel()
	python := installed(t, "smolagents", "python")
	wheels := harness.TempDir(t)
	const wheel = "tabulate-0.9.0-py3-none-any.whl"
	harness.CopyFile(t, harness.Tools("frameworks", "wheels", wheel), filepath.Join(wheels, wheel))
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: fmt.Sprintf(`
		[templates.default]
		mounts = [%[1]q]
		env = { PIP_NO_INDEX = "1", PIP_FIND_LINKS = %[1]q }`, wheels)})

	harness.Contains(t, run(t, e2bEnv(t, s, ""), python, example("smolagents", "main.py")),
		"step 1: Execution logs:\napple  120\npear   110\n", "TypeError\nunsupported operand", "answer: 230\n")
	wantNoSandboxes(t, s)
}

func TestHarbor(t *testing.T) {
	t.Parallel()
	harbor := installed(t, "harbor", "harbor")
	mirror := harness.AptRepository(t)
	// The mirror is on the server's loopback, to which only the proxy leads.
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: fmt.Sprintf(`
		[templates.build]
		network = { mode = "public", private = [%q] }
		env = { no_proxy = "" }`, mirror)})

	// The task starts FROM debian. Ours takes its packages from the mirror.
	s.ImportSystem(t, harness.Debian)
	base := harness.TempDir(t)
	harness.WriteFile(t, filepath.Join(base, "Dockerfile"), "FROM debian\nRUN echo 'deb [trusted=yes] http://"+mirror+"/ ./' >/etc/apt/sources.list\n")
	if output, err := harness.Command(t, s.Dir, "image", "build", "--url", s.URL, "-t", harness.Debian, base).CombinedOutput(); err != nil {
		t.Fatalf("building the base image: %v\n%s", err, output)
	}

	env := e2bEnv(t, s, "")
	// The second run finds the template that the first has built. Its agent does nothing.
	for _, c := range []struct {
		agent, log string
		reward     float64
	}{{"oracle", "1 passed", 1}, {"nop", "1 failed", 0}} {
		jobs := t.TempDir()
		output := run(t, env, harbor, "run", "--path", example("harbor", "task"), "--agent", c.agent, "--env", "e2b", "--jobs-dir", jobs, "--job-name", "job", "--quiet")
		results, _ := filepath.Glob(filepath.Join(jobs, "job", "*", "result.json"))
		if len(results) != 1 {
			t.Fatalf("%s: want the result of one trial, got %q\n%s", c.agent, results, output)
		}
		var trial struct {
			Exception map[string]any `json:"exception_info"`
			Verdict   struct {
				Rewards map[string]float64 `json:"rewards"`
			} `json:"verifier_result"`
		}
		if err := json.Unmarshal([]byte(harness.ReadFile(t, results[0])), &trial); err != nil || trial.Exception != nil {
			t.Fatalf("%s: the trial failed: %v %v\n%s", c.agent, err, trial.Exception, output)
		}
		if reward, ok := trial.Verdict.Rewards["reward"]; !ok || reward != c.reward {
			t.Errorf("%s: the rewards are %v, want %v", c.agent, trial.Verdict.Rewards, c.reward)
		}
		harness.Contains(t, harness.ReadFile(t, filepath.Dir(results[0]), "verifier", "test-stdout.txt"), c.log)
		wantNoSandboxes(t, s)
	}
}
