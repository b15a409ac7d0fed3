package shell

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

var inputCases = map[string]func(*testing.T, terminal){
	"WriteAnswersAPrompt": func(_ *testing.T, s terminal) {
		s.start(`read -p 'who? ' name; echo "hello $name"`)
		s.sees("who?")
		s.enter("you")
		s.ends()
		s.post("view").OK(J{"exit_code": 0}).Has("data.output", "hello you\n")
	},
	"CtrlCEndsAnExec": func(_ *testing.T, s terminal) {
		s.start("sh -c 'echo started; exec sleep 999'; echo unreached")
		s.sees("started")
		s.keys("\x03")
		s.ends()
		s.post("view").OK(J{"exit_code": 130})
	},
	"HalfTypedInputIsDropped": func(_ *testing.T, s terminal) {
		s.keys("echo 'half typed\x01")
		s.sees("half typed")
		s.prints("echo whole", "whole\n")
	},
	"WaitCoversTypedCommands": func(t *testing.T, s terminal) {
		s.enter("mkdir sub; " + gate + "; cd sub; echo typed-$((1+1))").OK(J{"status": "running"})
		s.post("wait", J{"seconds": 0}).OK(J{"status": "running"})
		s.openGate()
		s.ends()
		s.post("view").Has("data.output", "typed-2\n")
		s.Get(t, "/v1/shell/sessions").OK(J{"sessions." + s.id + ".working_dir": s.path("sub")})
	},
	"ExecNeverTypesIntoATypedProgram": func(_ *testing.T, s terminal) {
		s.prints("kept=yes", "")
		for _, line := range []string{"cat; kept=overwritten", "read kept", "echo 'unclosed"} {
			s.enter(line)
			s.exec("true", J{"timeout": 0}).Fails(409, line, "kill")
			s.post("kill").OK(J{"status": "terminated"})
			s.prints("echo $kept", "yes\n")
		}
	},
	"ALineTypedAheadIsNotTakenForEnded": func(_ *testing.T, s terminal) {
		s.enter(gate)
		s.enter("echo next-$((1+1)); read kept")
		s.openGate()
		s.sees("next-2")
		s.exec("true", J{"timeout": 0}).Fails(409, "kill")
		s.enter("typed")
		s.ends()
		s.prints("echo $kept", "typed\n")
	},
	"AShellWithNoPromptStillRuns": func(_ *testing.T, s terminal) {
		s.prints("PS1=; bind 'set enable-bracketed-paste off'", "")
		s.prints("echo one", "one\n")
		s.prints("echo two", "two\n")
	},
	"ALatePromptIsNotTheEndOfTheNextLine": func(_ *testing.T, s terminal) {
		s.prints("PROMPT_COMMAND='sleep 0.3'", "")
		s.enter("read kept")
		s.exec("true", J{"timeout": 0}).Fails(409, "read kept")
	},
	"ExecNeverTypesIntoAnEditorThatAKeyOpened": func(t *testing.T, s terminal) {
		harness.Need(t, "vim")
		s.prints("VISUAL='vim -u NONE'", "")
		s.keys("\x18\x05")
		s.sees("\n~\n")
		s.exec("true", J{"timeout": 0}).Fails(409, "typed at its terminal")
		s.post("kill").OK(J{"status": "terminated"})
		s.prints("echo $VISUAL", "vim -u NONE\n")
	},
	"ViewShowsLateOutput": func(_ *testing.T, s terminal) {
		s.prints("("+gate+"; echo late) & echo early", "early\n")
		s.openGate()
		s.sees("late\n").Has("data.output", "early\n")
	},
	"Python": func(t *testing.T, s terminal) {
		harness.Need(t, "python3")
		s.start("python3 -q")
		s.sees(">>>")
		s.enter("6 * 7").OK(J{"status": "running"})
		s.sees("42\n")
		s.enter("exit(3)")
		s.ends()
		s.post("view").OK(J{"exit_code": 3})
	},
	"Vim": func(t *testing.T, s terminal) {
		harness.Need(t, "vim")
		s.start("vim -u NONE -N note")
		s.sees("\n~\n")
		s.keys("ifirst\rsecond\x1b")
		s.keys("ggA line\x1b")
		if screen := s.sees("first line").Text("data.output"); !strings.HasPrefix(screen, "first line\nsecond\n~\n") {
			t.Errorf("the screen is %q", screen)
		}
		s.enter(":wq")
		s.ends()
		s.prints("cat note", "first line\nsecond\n")
	},
	"Top": func(t *testing.T, s terminal) {
		harness.Need(t, "top")
		s.enter("top")
		s.sees("PID")
		s.keys("  ")
		if screen := s.sees("PID").OK(J{"status": "running"}).Text("data.output"); strings.Count(screen, "PID") != 1 || strings.Count(screen, "\n") >= 40 {
			t.Errorf("the view is not one screen: %q", screen)
		}
		s.keys("q")
		s.ends()
		s.prints("echo back", "back\n")
	},
}
