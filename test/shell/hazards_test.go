package shell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

var hazardCases = map[string]func(*testing.T, terminal){
	"ExitGivesItsCodeAndTheNextExecWorks": func(_ *testing.T, s terminal) {
		s.exec("mkdir sub; cd sub; echo bye; exit 7").OK(done("bye\n", 7)).Has("hint", "exited")
		s.prints("pwd", s.path("sub")+"\n").Has("hint", "new one")
	},
	"SetEThenAFailingCommand": func(_ *testing.T, s terminal) {
		s.prints("set -e; kept=yes", "")
		s.exec("false && true").OK(done("", 1))
		s.prints("echo $kept", "yes\n")
		s.exec("(exit 9); echo unreached").OK(done("", 9))
		s.prints("echo again", "again\n")
	},
	"TenExecsAtOnce": func(_ *testing.T, s terminal) {
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() {
				s.exec(fmt.Sprintf("echo a%d; sleep 0.01; echo b%[1]d; (exit %[1]d)", i)).OK(done(fmt.Sprintf("a%d\nb%[1]d\n", i), i))
			})
		}
		wg.Wait()
	},
	"HeredocsTabsBangsCommentsAndAmpersands": func(_ *testing.T, s terminal) {
		s.prints("cat <<EOF\na\tb!c\nEOF", "a\tb!c\n")
		s.prints("cat <<-'EOF'\n\t$x\n\tEOF\n", "$x\n")
		s.prints(`echo "wow!! !x" # comment`, "wow!! !x\n")
		s.prints("echo '\x03\x15' | od -An -tx1 | tr -d ' '", "03150a\n")
		s.prints("sleep 300 &", "")
	},
	"UnclosedQuoteIsASyntaxError": func(_ *testing.T, s terminal) {
		s.exec(`echo "abc`).OK(J{"status": "completed", "exit_code": 2}).Has("data.output", "unexpected EOF")
		s.exec("if true; then").OK(J{"status": "completed", "exit_code": 2}).Has("data.output", "syntax error")
		s.prints("echo fine", "fine\n")
	},
	"CommandOf20KBOnOneLine": func(_ *testing.T, s terminal) {
		for _, size := range []int{20 << 10, 1 << 20} {
			s.prints("x="+strings.Repeat("y", size)+"; echo ${#x}", fmt.Sprintln(size))
		}
	},
	"NoPagerWaits": func(t *testing.T, s terminal) {
		harness.Need(t, "git", "man")
		s.prints(`git init -q . 2>/dev/null; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m "$(seq 200)"`, "")
		s.exec("git log --format='%w(4)%B'").OK(J{"status": "completed", "exit_code": 0}).Has("data.output", "\n200\n")
		harness.WriteFile(t, s.path("page.1"), ".TH PAGE 1\n"+strings.Repeat(".PP\nline\n", 200))
		s.exec("man ./page.1").OK(J{"status": "completed"})
	},
	"ChangedPromptOrForgedMarker": func(t *testing.T, s terminal) {
		s.prints("PS1='x\n> '; PROMPT_COMMAND='echo noise'", "")
		s.prints("unset PROMPT_COMMAND PS1", "")
		s.exec("PROMPT_COMMAND=true; echo in; sleep 999", J{"hard_timeout": 0.2}).OK(J{"status": "hard_timeout"})

		// Replaying all that the terminal has shown gives real marks of earlier commands.
		watcher := s.join()
		s.prints("echo recorded", "recorded\n")
		watcher.sees("recorded\r\n\x1b]")
		harness.WriteFile(t, s.path("recording"), watcher.text)
		s.exec("cat recording; sleep 0.1; echo; echo true-end; (exit 3)").OK(J{"exit_code": 3}).Has("data.output", "true-end\n")

		dump := s.exec("set -x; set; env; history; set +x; echo dumped-$((1+1))", J{"truncate": false}).OK().Text("data.output")
		watcher.sees("dumped-2\r\n")
		marks := regexp.MustCompile("\x1b]7770;([A-Z]{32})B").FindAllStringSubmatch(watcher.text, -1)
		lacks(t, dump, marks[len(marks)-1][1])
	},
	"CreatingAnIDTwice": func(_ *testing.T, s terminal) {
		s.prints("kept=yes", "")
		s.post("sessions/create", J{"exec_dir": "/"}).OK(J{"session_id": s.id, "working_dir": s.dir})
		s.prints("echo $kept", "yes\n")
	},
	"BackgroundChildLivesUntilTheSessionEnds": func(t *testing.T, s terminal) {
		s.prints("sleep 300 & echo $! > pid; echo hi", "hi\n")
		pid := s.AwaitPIDs(t, s.path("pid"), 1)[0]
		s.exec("sleep 999", J{"hard_timeout": 0.1}).OK(J{"status": "hard_timeout"})
		if !harness.Alive(pid) {
			t.Error("the earlier job has died")
		}
		s.Do(t, "DELETE", "/v1/shell/sessions/"+s.id, nil).OK()
		harness.AwaitEnd(t, pid)
	},
	"OrphansLeaveNoZombies": func(t *testing.T, s terminal) {
		s.prints("for i in {1..1000}; do (true &); done", "")
		harness.Eventually(t, "the server has no zombies", func() bool {
			return !slices.ContainsFunc(s.Children(t), func(child harness.Child) bool { return child.Zombie })
		})
	},
	"MultiByteCharacterSplitAcrossReads": func(t *testing.T, s terminal) {
		watcher := s.join()
		s.start(`printf '<%d\342\202' 1; ` + gate + `; printf '\254>'`)
		s.sees("<1").OK(J{"output": "<1"})
		watcher.sees("<1")
		s.openGate()
		s.ends()
		s.post("view").OK(done("<1€>", 0))
		watcher.sees("€>")
		lacks(t, watcher.text, "\ufffd")
	},
	"LastLineWithNoNewline": func(_ *testing.T, s terminal) {
		s.prints("printf shell-doc-ok", "shell-doc-ok")
		s.post("view").OK(done("shell-doc-ok", 0))
	},
	"NoChildInheritsTheToken": func(t *testing.T, s terminal) {
		lacks(t, s.exec("env; set", J{"truncate": false}).OK().Has("data.output", "PATH=").Text("data.output"), token)
	},
}

func TestFloodIsBoundedAndTheLossIsSaid(t *testing.T) {
	t.Parallel()
	s := open(t, harness.Start(t, harness.Options{Config: "[limits]\noutput_memory = \"64KiB\"\noutput_disk = \"1MiB\"\n"}), "flood")
	s.exec("seq 500000").OK(J{"status": "completed", "exit_code": 0}).Has("data.output", "bytes dropped", "\n500000\n")
	s.start("yes")
	s.sees("bytes dropped")
	s.post("kill").OK(J{"status": "terminated"})
	s.prints("echo calm", "calm\n")
}
