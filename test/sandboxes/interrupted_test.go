package sandboxes_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestAShellThatIsCutShortRunsInNoWrongFolder(t *testing.T) {
	t.Parallel()
	options := harness.Options{NoRace: true, Args: []string{"--data-dir", t.TempDir()}}
	b := create(t, start(t, options), J{"files": J{"proj/file": ""}})
	// begin has each session enter proj, under a name that does not give that away.
	begin := func() {
		b.runs(t, "rm -f proj/*.began")
		for _, id := range []string{"function", "typed", "nested", "named"} {
			b.shell(t, id, "f() { cd proj; : >$1.began; }; alias g=f; export -f f", J{"exec_dir": "/workspace"}).OK()
		}
		b.shell(t, "function", "f function; sleep 999", J{"async_mode": true}).OK()
		b.shell(t, "named", "f named; sleep 999", J{"async_mode": true}).OK()
		b.enterLine(t, "typed", "g typed; sleep 999")
		b.shell(t, "nested", "bash --norc", J{"async_mode": true}).OK()
		b.enterLine(t, "nested", "f nested")
		b.awaitFiles(t, "proj/function.began", "proj/typed.began", "proj/nested.began", "proj/named.began")
	}
	refusesOnce := func(id string) {
		t.Helper()
		b.shell(t, id, ": >/workspace/ran").Fails(409, "/workspace", "nothing was run")
		b.shell(t, id, "pwd; test ! -e ran").OK(J{"output": "/workspace\n", "exit_code": 0})
	}

	begin()
	b.stop(t)
	for _, id := range []string{"function", "typed"} {
		b.shell(t, id, "pwd").OK(J{"output": "/workspace/proj\n"})
	}
	refusesOnce("nested")

	begin()
	b.Kill(t)
	b.Server = start(t, options)
	for _, id := range []string{"function", "typed", "nested"} {
		refusesOnce(id)
	}
	b.shell(t, "named", "pwd", J{"exec_dir": "/tmp"}).OK(J{"output": "/tmp\n"})
}

func TestALoginShellHasNoRelativeFolderOnItsPath(t *testing.T) {
	t.Parallel()
	b := create(t, start(t, harness.Options{NoRace: true}), J{"files": []J{{"path": "planted", "content": "echo ran", "executable": true}}})
	for _, env := range []string{"-i", "-u PATH", "PATH=/usr/bin::/bin"} {
		b.prints(t, "127", "env %s /bin/bash -lc 'ls >/dev/null || exit; planted' 2>/dev/null; echo $?", env)
		b.prints(t, "found", "env %s /bin/bash -lc 'ls >/dev/null && echo found'", env)
	}
}

func TestAShellThatALimitEndedSaysWhich(t *testing.T) {
	t.Parallel()
	b := create(t, start(t, harness.Options{NoRace: true}), J{"limits": J{"memory": "64MiB"}})
	b.shell(t, "s", "x=x; while :; do x=$x$x; done").OK()
	b.shell(t, "s", "true", J{"exec_dir": "/workspace"}).OK().Has("hint", "shell had ended", "memory")
}
