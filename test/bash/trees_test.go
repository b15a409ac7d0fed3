//go:build linux

package bash_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const noCgroup = "[sandbox]\nuse_cgroup = false\n"

// hiddenDaemon starts a process that sheds its session, its parent and its environment, and that writes its id to a file.
func hiddenDaemon(file string) string {
	return fmt.Sprintf(`(env -i setsid sh -c 'echo $$ >%s; exec sleep 600' >/dev/null 2>&1 &)`, file)
}

func TestWithoutACgroupAKillFindsADaemonThatHasShedEverything(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: harness.None, Config: noCgroup})
	pids := map[string]int{}
	for _, name := range []string{"killed", "spared"} {
		s.Post(t, "/v1/bash/exec", harness.J{"session_id": name, "command": hiddenDaemon(name) + "; sleep 600", "async_mode": true}).OK()
		pids[name] = s.AwaitPIDs(t, filepath.Join(s.Workspace, name), 1)[0]
	}
	s.Post(t, "/v1/bash/kill", harness.J{"session_id": "killed", "signal": "SIGKILL"}).OK()
	harness.AwaitEnd(t, pids["killed"])
	if !harness.Alive(pids["spared"]) {
		t.Error("another session's daemon was killed too")
	}
}

func TestWithoutACgroupTheNextStartEndsWhatACrashLeft(t *testing.T) {
	t.Parallel()
	opts := harness.Options{Isolation: harness.None, Config: noCgroup, Args: []string{"--data-dir", t.TempDir()}}
	s := harness.Start(t, opts)
	s.Post(t, "/v1/bash/exec", harness.J{"command": hiddenDaemon("pid")}).OK()
	pid := s.AwaitPIDs(t, filepath.Join(s.Workspace, "pid"), 1)[0]
	s.Kill(t)
	harness.Start(t, opts)
	harness.AwaitEnd(t, pid)
}

func TestWithoutIsolationALimitIsRefused(t *testing.T) {
	t.Parallel()
	for config, key := range map[string]string{
		"[sandbox.limits]\nmemory = \"256 MiB\"": "memory", "[sandbox.network]\nmode = \"none\"": "network", "[sandbox.network]\nallow = [\"a.test\"]": "network",
	} {
		dir := t.TempDir()
		harness.WriteFile(t, filepath.Join(dir, "sandbox.toml"), "[sandbox]\nisolation = \"none\"\n"+config)
		output, err := harness.Command(t, dir, "check", "--config", "sandbox.toml").CombinedOutput()
		if harness.Contains(t, string(output), key, "cannot be enforced"); err == nil {
			t.Errorf("%q is accepted", config)
		}
	}
}
