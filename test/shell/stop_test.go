package shell

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// survivesKill kills a command once it runs, and asserts that the rest of its
// list is dropped and that the shell is still the same one.
func survivesKill(command string) func(*testing.T, terminal) {
	return func(_ *testing.T, s terminal) {
		s.prints("kept=yes", "")
		s.start(command + "; kept=overwritten\nkept=overwritten")
		s.sees("started")
		s.post("kill").OK(J{"status": "terminated", "exit_code": nil})
		s.post("view").OK(J{"status": "terminated"})
		s.prints("echo $kept", "yes\n")
	}
}

var stopCases = map[string]func(*testing.T, terminal){
	"KillAProgram":             survivesKill("echo started; sleep 999"),
	"KillABuiltinLoop":         survivesKill("echo started; while :; do :; done"),
	"KillALoopOfPrograms":      survivesKill("echo started; while :; do sleep 0.01; done"),
	"KillRead":                 survivesKill("read -p started"),
	"KillWait":                 survivesKill("sleep 999 & echo started; wait"),
	"KillACommandSubstitution": survivesKill("x=$(echo started >&2; sleep 999)"),
	"KillAProgramThatExitsOK":  survivesKill(`sh -c 'trap "exit 0" INT; echo started; while :; do sleep 0.05; done'`),
	"KillUnderAnINTTrap":       survivesKill("trap 'echo caught' INT; echo started; sleep 999"),
	"KillALoopThatIgnoresINT":  survivesKill("trap '' INT; echo started; while :; do :; done"),
	"KillWithoutThePromptHook": survivesKill("unset PROMPT_COMMAND; echo started; sleep 999"),

	"KillWithSetsidAndNohupChildren": func(t *testing.T, s terminal) {
		harness.Need(t, "setsid", "nohup")
		s.start(`setsid sh -c 'echo $$ >> pids; exec sleep 999' & nohup sh -c 'echo $$ >> pids; exec sleep 999' >/dev/null 2>&1 & sleep 999`)
		pids := s.AwaitPIDs(t, s.path("pids"), 2)
		s.post("kill").OK(J{"status": "terminated"})
		harness.AwaitEnd(t, pids...)
	},
	"HardTimeoutWithTERMAndINTIgnored": func(_ *testing.T, s terminal) {
		s.prints("kept=yes; trap '' TERM INT", "")
		for range 2 {
			s.exec("echo before; sleep 999; kept=overwritten", J{"hard_timeout": 0.3}).OK(J{"status": "hard_timeout", "exit_code": nil})
		}
		s.prints("echo $kept; trap -p INT", "yes\ntrap -- '' SIGINT\n")
	},
	"HardTimeoutWithStdinNeverRead": func(_ *testing.T, s terminal) {
		s.exec("cat", J{"hard_timeout": 0.2, "async_mode": true}).OK()
		s.post("wait", J{"seconds": 120}).OK(J{"status": "hard_timeout"})
		s.prints("echo next", "next\n")
	},
	"BlockedWriteBlocksNothingElse": func(_ *testing.T, s terminal) {
		s.start("stty -icanon; echo started; sleep 999")
		s.sees("started")
		written := make(chan harness.Reply)
		go func() { written <- s.post("write", J{"input": strings.Repeat("#", 100<<10), "press_enter": false}) }()
		s.sees("###")
		s.post("kill").OK(J{"status": "terminated"})
		s.Do(s.t, "DELETE", "/v1/shell/sessions/"+s.id, nil).OK()
		<-written
	},
	"HardTimeoutBeforeTheCommandBegins": func(_ *testing.T, s terminal) {
		s.prints("kept=yes", "")
		for range 5 {
			s.exec("sleep 999; kept=overwritten", J{"hard_timeout": 0.001}).OK(J{"status": "hard_timeout"})
			s.prints("echo $kept", "yes\n")
		}
	},
	"KillWithNothingRunning": func(_ *testing.T, s terminal) {
		s.exec("(exit 4)").OK()
		s.post("kill").OK(J{"status": "completed", "exit_code": 4, "returncode": 4})
	},
	"ExecBashIsRecoveredByKill": func(_ *testing.T, s terminal) {
		s.start("export kept=yes; PS1=fresh exec bash --norc")
		s.sees("fresh")
		s.post("kill").OK(J{"status": "terminated"})
		s.prints("echo $kept", "yes\n")
	},
	"ShellThatWillNotComeBackIsReplaced": func(_ *testing.T, s terminal) {
		s.start(`exec sh -c "trap '' INT; echo started; exec sleep 999"`)
		s.sees("started")
		s.post("kill").OK(J{"status": "terminated"}).Has("hint", "new one")
		s.exec("pwd").Fails(409, "new shell", s.dir)
		s.prints("pwd", s.dir+"\n")
	},
	"ClosingASessionEndsItsExec": func(t *testing.T, s terminal) {
		reply := make(chan harness.Reply)
		go func() { reply <- s.exec("echo started; sleep 999") }()
		s.sees("started")
		s.Do(t, "DELETE", "/v1/shell/sessions/"+s.id, nil).OK()
		(<-reply).OK(J{"status": "terminated"})
	},
}
