package pdk_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

func runBash(t *testing.T, args abi.SpawnArgs) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", args.Args...)
	cmd.Dir, cmd.Env, cmd.Stdin = "/", os.Environ(), strings.NewReader("input\n")
	for name, value := range args.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	output, _ := cmd.CombinedOutput() // the state has the outcome
	if cmd.ProcessState == nil {
		t.Skip("bash is not installed")
	}
	return strings.ReplaceAll(string(output), ": eval: line", ": -c: line") + cmd.ProcessState.String()
}

func TestAHiddenScriptRunsAsWithBashC(t *testing.T) {
	const kills = `sh -c 'kill -USR1 $$'` // the state shows whether bash was replaced
	for _, script := range []string{
		"", "# nothing", "-x", "cat", "cat | cat", "true; cat", "read x; echo $x $0 $# $-", "true\n\nnope\necho $LINENO", "true\n\nnope", "true &&\nnope",
		"false && echo no", "false || echo $?", "false; exit", "true && false", "exit 3; echo no", "false; echo $?", "f() { return 4; }; f",
		"set -e; false; echo no", "set -eu\necho $unset\necho no", "set -e; false && true", "trap 'echo trapped' ERR; false", "trap 'echo $?' EXIT; false",
		"echo ${x?}; echo no", "echo $((1/0)); echo a\necho b", `echo "abc`, "echo a\nif", "echo a;;", "echo a; ; echo b", "echo a &&", "echo a |", "; echo a", "echo a\n;",
		"cat <<E\nx\nE", `echo a\`, "echo a \\\n b", "true; echo a#b # c", "true; echo 'a;b' \"c && d\" e\\;f", "true; echo {a,b} ~ /de? [a]=b", "true; [ -d / ]",
		`x='a  b'; printf '<%s>' $x "$x" "${x}" '' "$@"`, `true; A=1 B="$A 2" sh -c 'echo $A $B'`, "true; A=1", "A=1 A+=2 printenv A", "true; a[0]=1", `x='a b'; export y=$x`,
		"true; echo a >&2", "true; >/dev/null echo a", "echo a | cat; echo b", "echo a |\ncat", "true & wait", "! false", "true; ! true", "env | grep -c _SH", "true; printenv _SH0 _SH1 _SH2",
		kills, kills + " # comment", "A=1 " + kills, "true; eval 'echo $1'", "true; /no/such", "true; /etc/passwd", "echo a >; echo b", "for i in 1 2; do echo $i; done",
	} {
		var hidden abi.SpawnArgs
		pdk.SetBashScript(&hidden, "", script)
		if got, want := runBash(t, hidden), runBash(t, abi.SpawnArgs{Args: []string{"-c", "--", script}}); got != want {
			t.Errorf("%q gave\n%s\nand with bash -c\n%s", script, got, want)
		}
	}
	// Older versions of bash do not replace themselves after another command.
	if !strings.HasPrefix(runBash(t, abi.SpawnArgs{Args: []string{"-c", "cd / && " + kills}}), "signal") {
		return
	}
	for _, script := range []string{"cd / && " + kills, "true\n" + kills, "set -e; echo a 2>&1 | cat >/dev/null; A=1 " + kills} {
		var hidden abi.SpawnArgs
		if pdk.SetBashScript(&hidden, "", script); !strings.HasPrefix(runBash(t, hidden), "signal") {
			t.Errorf("bash outlived the last command of %q", script)
		}
	}
}
