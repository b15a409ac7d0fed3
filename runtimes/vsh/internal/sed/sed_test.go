package sed_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/sed"
)

const text = "one fish\ntwo Fish a/b|c\n\n\nred é\t\xff.\nblue 1234567\nbaaac\nlast"

// scripts has them apart by " ¦ " or a newline, and "␤" for a newline within one.
const scripts = `s/fish/cat/ ¦ s/[aeiou]/<&>/2g ¦ s/fish/x/Ip ¦ 5!s/a*/x/g ¦ 5!s/\b/|/g ¦ s/.*/[&]/ ¦ s/\(\w\+\) \(.*\)/\2\n\1/ ¦ s/\w\+/\u&/g ¦ s/\(.\)\(.*\)/\U\1\E\2\L\uAB/
s|a/b\|c|X| ¦ s/[/]/\//;s,/,\,, ¦ s/o/\&\t\x41\x26\\/ ¦ s/x/\1/ ¦ s/a/b ¦ s/a/b/x ¦ s/\(/x/ ¦ s/o/a\␤b/ ¦ /o/s//0/g ¦ s//x/ ¦ s/\xc3\xa9/e/ ¦ s/[\t\]/T/ ¦ s.o\..X.
2,4d ¦ 2!d ¦ $d ¦ 0~3d ¦ 2,+1d ¦ 3,~4d ¦ 4,2d ¦ 0,/fish/d ¦ 1,/fish/Id ¦ /two/,/red/{/^$/d;s/^/>/} ¦ \,a/b,d ¦ /red/,$!d ¦ 0d ¦ 2d;2,3s/^/x/ ¦ 2,1~3d ¦ /e/,2d ¦ 2,d
$a end ¦ 1a\  lead\nx ¦ 1i\␤  a\␤b ¦ 2,5c\␤gone ¦ 2!c x ¦ $!N;c z ¦ $a\ ¦ a ¦ 1{a x␤n;a y␤} ¦ 2i\\tx ¦ 1a one;two} ¦ 2,4{c x␤} ¦ 1a\tx ¦ 2,$c x
= ¦ l ¦ l 5 ¦ F ¦ 3q ¦ $q5 ¦ 2Q7 ¦ z ¦ y/abé/ABE/ ¦ y/a\n/b/ ¦ N;y/\n/,/ ¦ n;d ¦ N;N;N;N;s/\n/+/g ¦ $!N;P;D ¦ 1!G;h;$!d ¦ x ¦ G ¦ H;$!d;x ¦ $!{h;d};g
:a;N;$!ba;s/\n/,/g ¦ :a;s/\B[0-9]\{3\}\>/,&/;ta ¦ s/o/0/;T;s/$/!/ ¦ /^$/{N;/^\n$/D} ¦ bx ¦ /a/{bx};d;:x ¦ N;s/^/>/Mg ¦ N;s/h$/H/mg ¦ #n␤1p ¦ p # note ¦ { ¦ } ¦ k ¦ pp ¦ 1
2r b ¦ $r b ¦ R b ¦ 0r b ¦ r missing ¦ /o/w out ¦ s/o/0/w out ¦ N;W out ¦ 1w /dev/stdout ¦ w missing/out ¦ 1{p;p};2 ! { d } ¦ s/o/0/ ; s/e/3/ g ¦ s/\(a\|b\)*/<\1>/`

func eachScript(yield func(string) bool) {
	for script := range strings.SplitSeq(strings.ReplaceAll(scripts, "\n", " ¦ "), " ¦ ") {
		yield(strings.ReplaceAll(script, "␤", "\n"))
	}
}

func TestAgainstGNU(t *testing.T) {
	base := cmdtest.Case{Stdin: text, Files: map[string]string{"a": text, "b": "b1\nb2\n", "s": "1d\n$d\n", "d/": ""}, Symlinks: map[string]string{"l": "b"}}
	cases := cmdtest.Lines(base, "sed -n $p a b", "sed -sn '1p;$=' a b", "sed p a missing b", "sed p d", "sed -f s -e 2d", "sed -e '1a\\' -e x", `sed -z 's/\n/,/g;$='`,
		`sed -E 's/(o|e)+(.)?/\2\1/g'`, "sed -E s/a{2}|+/x/", "sed -E s/)/x/", "sed -i 1d a b", "sed -i.bak s/b/c/ b", "sed -i 2q a", "sed -i p l", "sed -i --follow-symlinks p l",
		"sed -i p missing b", "sed -i p d", "sed -i p", "sed -id/* p b", "sed -n -i '$=;1w /dev/stdout' a b", "sed -s 'x;N' b b", "sed -s 'R s' b b", "sed -l 4 -n l b", "sed --sandbox 'r b'", "sed", "sed -k p")
	for script := range eachScript {
		c := base
		c.Args = []string{"sed", script}
		cases = append(cases, c)
	}
	cmdtest.Compare(t, sed.Commands(), cases)
}

func TestQuitDoesNotHideAFailedWrite(t *testing.T) {
	r := cmdtest.Run(t, sed.Commands(), cmdtest.Case{Args: cmdtest.Split("sed -e 'w /dev/full' -e q"), Stdin: text})
	if r.Code == 0 || !strings.Contains(r.Stderr, "No space") {
		t.Errorf("got %d, %q", r.Code, r.Stderr)
	}
}

func TestLimitsLeaveTheFileAlone(t *testing.T) {
	for script, option := range map[string]string{":a;ba": "LoopIterations", "G;D": "LoopIterations", ":a;s/.*/&&&/;ba": "Memory", ":a;H;G;ba": "Memory"} {
		c := cmdtest.Case{Args: []string{"sed", "-i", script, "f"}, Files: map[string]string{"f": "x\n"}, Limits: command.Limits{LoopIterations: 1000, Memory: 1 << 18}}
		r := cmdtest.Run(t, sed.Commands(), c)
		if limit, ok := errors.AsType[*command.LimitError](r.Stopped); !ok || limit.Option != option || r.Read(t, "f") != "x\n" || len(r.Files(t)) != 2 {
			t.Errorf("%s: got %v and %v", script, r.Stopped, r.Files(t))
		}
	}
}

func FuzzScript(f *testing.F) {
	for script := range eachScript {
		f.Add(script, text)
	}
	bounded := sed.Commands()
	run := bounded[0].Run
	bounded[0].Run = func(c *command.Call) error {
		ctx, cancel := context.WithTimeout(c.Context, time.Second)
		defer cancel()
		c.Context = ctx
		return run(c)
	}
	f.Fuzz(func(t *testing.T, script, input string) {
		r := cmdtest.Run(t, bounded, cmdtest.Case{Args: []string{"sed", "-e", script}, Stdin: input, Limits: command.Limits{LoopIterations: 100, Memory: 1 << 18, FileBytes: 1 << 20}})
		if r.Code == 0 && r.Stopped != nil {
			t.Errorf("succeeded after %v", r.Stopped)
		}
	})
}
