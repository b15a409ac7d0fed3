package vsh_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// talk is a process with pipes to type into and read from.
type talk struct {
	*vsh.Process
	t       *testing.T
	in, out vsh.Pipe
}

func start(t *testing.T, o vsh.Options, spec vsh.Spec) *talk {
	t.Helper()
	p := &talk{t: t}
	spec.Stdin, spec.Stdout, spec.Stderr = &p.in, &p.out, &p.out
	var err error
	if p.Process, err = newShell(t, o).Start(t.Context(), spec); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func script(text string) vsh.Spec { return vsh.Spec{Argv: []string{"bash", "-c", text}} }

func (p *talk) say(line string) {
	if _, err := io.WriteString(&p.in, line+"\n"); err != nil {
		p.t.Fatal(err)
	}
}

// hear reads up to the end of want, and returns what came before it.
func (p *talk) hear(want string) string {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), 20*time.Second)
	defer cancel()
	for got, b := "", make([]byte, 1); ; got += string(b) {
		if before, ok := strings.CutSuffix(got, want); ok {
			return before
		} else if _, err := p.out.ReadContext(ctx, b); err != nil {
			p.t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func (p *talk) untilBusy() {
	for !p.Busy() {
		runtime.Gosched()
	}
}

func TestSignalsEndAProcessOrRunItsTraps(t *testing.T) {
	for _, c := range []struct {
		script, then string
		signal       syscall.Signal
		want         vsh.Exit
	}{
		{`echo up; sleep 999; echo no`, "", syscall.SIGTERM, vsh.Exit{Code: 143, Signal: syscall.SIGTERM}},
		{`trap 'echo bye' EXIT; echo up; read x`, "bye\n", syscall.SIGHUP, vsh.Exit{Code: 129, Signal: syscall.SIGHUP}},
		{`trap 'echo got; exit 3' USR1; echo up; read x`, "got\n", syscall.SIGUSR1, vsh.Exit{Code: 3}},
		{`trap 'exit 4' INT; sleep 999 & echo up; wait`, "", syscall.SIGINT, vsh.Exit{Code: 4}},
		{`trap '' TERM KILL; echo up; while :; do :; done`, "", syscall.SIGKILL, vsh.Exit{Code: 137, Signal: syscall.SIGKILL}},
	} {
		p := start(t, vsh.Options{}, script(c.script))
		p.hear("up\n")
		p.Signal(c.signal)
		if got := p.Wait(); got != c.want {
			t.Errorf("%s gave %+v, want %+v", c.script, got, c.want)
		}
		p.hear(c.then)
	}
}

func TestJobsOutliveTheirProcessUntilTheTreeIsSignalled(t *testing.T) {
	closed := make(chan int, 2)
	spec := script(`trap '' TERM; sleep 999 2>&- & echo hi`)
	spec.Closed = func(fd int) { closed <- fd }
	p := start(t, vsh.Options{}, spec)
	if exit := p.Wait(); exit.Code != 0 || <-closed != 2 || !p.HasChildren() || !p.SignalTree(syscall.SIGTERM, 0) || len(closed) > 0 {
		t.Fatalf("the job did not outlive %+v", exit)
	}
	p.SignalTree(syscall.SIGKILL, 0)
	if <-p.Gone(); <-closed != 1 || p.SignalTree(0, 0) {
		t.Error("the tree is not gone")
	}
}

func TestStartNamesWhatIsMissing(t *testing.T) {
	for _, spec := range []vsh.Spec{{Argv: []string{"nowhere"}}, {Argv: []string{"true"}, Dir: "/nowhere"}} {
		if _, err := newShell(t, vsh.Options{}).Start(t.Context(), spec); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "nowhere") {
			t.Errorf("%+v gave %v", spec, err)
		}
	}
}

func TestInteractiveShell(t *testing.T) {
	p := start(t, vsh.Options{Files: map[string]string{"rc": `PS1='<$?:\W>'; PROMPT_COMMAND='((++n))'; alias hi='echo hello'`}, Limits: command.Limits{Commands: 50}},
		vsh.Spec{Argv: []string{"bash", "--rcfile", "rc", "-i"}, Terminal: &vsh.Terminal{Cols: 80, Rows: 24}})
	ask := func(line, want string) {
		t.Helper()
		if p.say(line); p.hear(want) != "" {
			t.Errorf("%s printed more than %q", line, want)
		}
	}
	p.hear("<0:~>")
	ask("if true; then", "> ")
	ask("hi $n $COLUMNS > /dev/tty; fi; cd /tmp; [ -t 0 ]", "hello 1 80\n<0:tmp>")
	ask("fi", "bash: syntax error near unexpected token `fi'\n<2:tmp>")
	ask("set -u; echo $u; echo no", "bash: u: unbound variable\n<1:tmp>")
	p.say("while :; do :; done")
	p.hear("limit option Commands\n<126:tmp>")
	p.say("sleep 999 &")
	p.hear("<0:tmp>")

	mark := p.Mark()
	for _, line := range []string{"sleep 999; echo no", "sleep 999 | cat; echo no", "x=$(sleep 999); echo no"} {
		p.say(line)
		p.untilBusy()
		p.SignalForeground(syscall.SIGINT)
		if before := p.hear("\n<130:tmp>"); before != "" {
			t.Errorf("%s printed %q", line, before)
		}
	}
	p.say(`bash -c 'trap "" INT; echo up; sleep 999'; echo $?`)
	p.hear("up\n")
	p.SignalForeground(syscall.SIGINT)
	p.SignalTree(syscall.SIGKILL, mark)
	p.hear("137\n<0:tmp>")
	p.Signal(syscall.SIGTERM)
	p.Resize(100, 30)
	ask("jobs; echo $COLUMNS", "[1]+  Running                 sleep 999 &\n100\n<0:tmp>")
	ask("echo 'open", "> ")
	p.SignalForeground(syscall.SIGINT)
	p.hear("<130:tmp>")
	if p.say("exit 7"); p.Wait().Code != 7 {
		t.Errorf("it ended with %+v", p.Wait())
	}
}

func TestInteractiveShellUsesTheLineReader(t *testing.T) {
	lines, asked := []string{"echo 'a", "", "echo b"}, ""
	p := start(t, vsh.Options{}, vsh.Spec{Argv: []string{"bash", "-i"}, Env: []string{`PS1=\[x\]$?`}, ReadLine: func(_ context.Context, prompt string, history []string) (string, error) {
		if asked += prompt + strings.Join(history, ",") + "|"; len(lines) == 0 {
			return "", io.EOF
		}
		line := lines[0]
		if lines = lines[1:]; line == "" {
			return "", vsh.ErrInterrupted
		}
		return line, nil
	}})
	p.hear("b\nexit\n")
	if p.Wait(); asked != "\x01x\x020|> |\x01x\x02130|\x01x\x020echo b|" {
		t.Errorf("it was asked %q", asked)
	}
}
