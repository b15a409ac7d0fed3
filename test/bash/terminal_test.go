package bash_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestACommandDoesNotFindItselfAmongTheProcesses(t *testing.T) {
	harness.Need(t, "pgrep", "pkill", "ps")
	s := start(t, "")
	s.Put(t, filepath.Join(s.Workspace, "snapshot"), "A=1")
	s.Post(t, createPath, J{"session_id": "sourced", "snapshot_path": "snapshot"}).OK()
	name := "worker-" + filepath.Base(s.Dir)
	launch(t, s, "sleep 999; echo "+name)
	for _, id := range []string{"plain", "sourced"} {
		for command, want := range map[string]string{
			"pgrep -f NAME || echo stopped":              "stopped\n",
			"pgrep -cf NAME":                             "0\n",
			"pgrep -cf NAME\n\n":                         "0\n",
			"pgrep -cf NAME 2>&1":                        "0\n",
			"cd / && pgrep -cf NAME":                     "0\n",
			"eval pgrep -cf NAME":                        "0\n",
			"pkill -f NAME; echo NAME":                   "NAME\n",
			`echo "<$(pgrep -f NAME)>"`:                  "<>\n",
			"all=$(ps axww); grep -c NAME <<<\"$all\"":   "0\n",
			"if ! pgrep -f NAME; then\necho $LINENO\nfi": "2\n",
		} {
			s.Post(t, execPath, J{"session_id": id, "command": strings.ReplaceAll(command, "NAME", name)}).
				OK(J{"status": "completed", "stdout": strings.ReplaceAll(want, "NAME", name), "stderr": ""})
		}
	}
}

func TestARemovedDirectoryIsAsInATerminal(t *testing.T) {
	s := start(t, "")
	run := func(command string) harness.Reply {
		return s.Post(t, execPath, J{"session_id": "s", "command": command})
	}
	run("mkdir -p build a/b; touch build/kept").OK()
	dir := filepath.Join(s.Workspace, "a", "b")
	s.Post(t, execPath, J{"session_id": "s", "exec_dir": dir, "command": `rmdir "$PWD"`}).OK(J{"exit_code": 0})
	run("cd ..; pwd").OK(J{"stdout": filepath.Dir(dir) + "\n"})
	for _, change := range []string{"true", "touch a/b", "rm -r a"} {
		run("cd "+s.Workspace+" && "+change).OK(J{"exit_code": 0, "stderr": ""}).Has("hint", dir, "is gone")
		run("rm -rf build ../build; touch new || echo $PWD").OK(J{"stdout": dir + "\n"})
	}
	run("cd " + s.Workspace + " && ls -A . build").OK(J{"stdout": ".:\nbuild\n\nbuild:\nkept\n"})
	run("mkdir -p " + dir).OK()
	run("touch new").OK(J{"exit_code": 0})
	if _, err := os.Stat(filepath.Join(dir, "new")); err != nil {
		t.Errorf("the session is not back in its directory: %v", err)
	}
}
