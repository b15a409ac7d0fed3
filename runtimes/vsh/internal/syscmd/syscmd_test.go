package syscmd_test

import (
	"errors"
	"io/fs"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/filecmd"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/syscmd"
)

// commands adds an echo, which the interpreter has, for the others to run.
func commands() []command.Command {
	echo := command.Command{Name: "echo", Run: func(c *command.Call) error {
		_, err := c.Stdout.Write([]byte(strings.Join(c.Args[1:], " ") + "\n"))
		return err
	}}
	return append(append(syscmd.Commands(), filecmd.Commands()...), echo)
}

// compare takes command lines that are apart by " ; " or a newline.
func compare(t *testing.T, base cmdtest.Case, lines string) {
	t.Helper()
	cmdtest.Compare(t, commands(), cmdtest.Lines(base, strings.Split(strings.ReplaceAll(lines, " ; ", "\n"), "\n")...))
}

func TestNames(t *testing.T) {
	compare(t, cmdtest.Case{}, `basename a/b.c ; basename a/b.c/ .c ; basename .c .c ; basename // ; basename '' ; basename -s .c a.c b/d.c ; basename -az a/b c ; basename ; basename a b c
basename a-b -b ; dirname a a/ /a /a/b// a//b / '' . a/.. //a ; dirname -z a/b ; dirname`)
}

func TestSeq(t *testing.T) {
	compare(t, cmdtest.Case{}, `seq 3 ; seq 0 ; seq -2 1 ; seq 5 -2 -3 ; seq 3 1 ; seq -s, 4 ; seq -s '' 3 ; seq -s -1 3 ; seq -w 8 11 ; seq -w -2 2 ; seq -w 001 3 ; seq -w 10 -5 -10
seq 0 0.1 1 ; seq 1 .25 2 ; seq -w 0.5 2.5 11 ; seq 1.50 3 ; seq 1 2.9 ; seq 1 -0.3 -0.55 ; seq 1e2 1e2 3e2 ; seq 1e-1 0.1 0.3 ; seq 0x0e 0x10 ; seq 20000
seq 99999999999999999998 100000000000000000001 ; seq -f %03g 3 ; seq -f 'a%.2f%%' 1 .5 2 ; seq -f %e 2 ; seq -f %g 999999 1000001 ; seq -f %-5gx 2 ; seq -f %d 2
seq -f x 2 ; seq 1 0 2 ; seq x ; seq 1/2 ; seq ; seq 1 2 3 4 ; seq -w -f %g 1 ; seq 1 -inf ; seq +2 ; seq -- -1 0`)
}

func TestDate(t *testing.T) {
	const every = "'+%a %A %b %B %c %C %d %D %e %F %g %G %h %H %I %j %k %l %m %M %n %N %p %P %q %r %R %s %S %t %T %u %U %V %w %W %x %X %y %Y %z %:z %::z %:::z %Z %% %Q'"
	lines := `date -d @0 ; date -d @1700000000.123456789 ` + every + ` ; date -d 2021-01-03 ` + every + `
date -d @1700000000.12 '+%-d %_m %^a %^B %#Z %#b %3N %10Y %-H %05d %_5S %10A %-j %0e %Ey %' ; date -d @-1.5 +%s.%N ; date -ud @86400 -I ; date -d @5 -Iseconds ; date -d @5 -Ins
date -d @5 --iso-8601=minutes ; date -d @5 -R ; date -d @5 --rfc-3339=seconds ; date -r f ; date -r no ; date -f dates +%F ; date -d @5 + ; date -I +%F ; date -Ix ; date a b`
	for date := range strings.SplitSeq("2024-02-29|2023-02-29|2024-13-01|2024-1-5 3:04|2024-01-15T10:30:00|2024-01-15T10:30:00Z|2024-01-15T10:30:00.25+05:30|2024-01-15 10:30:00 -0800|"+
		"2024-01-15 10:30 -00:30|2024-01-15 10:30 UTC|2024-01-15 10:30 PST|20240115|20240115 1030|01/15/2024|2024/01/15|1/5/99|Jan 15 2024|January 15, 2024 3pm|15 Jan 2024 12:00 am|15-Jan-2024|"+
		"Mon, 15 Jan 2024 10:30:00 +0100|Mon Jan 15 10:30:00 UTC 2024|2024-01-31 +1 month|2024-01-15 -3 days|2024-01-15 + 2 weeks|2024-01-15 1 year ago|2024-01-15 next month|"+
		"2024-01-15 yesterday|2024-03-01 -1 day|2024-01-15 10:00 +1 day|2024-01-15 10:00 UTC +90 minutes|2024-01-15 10:00 2 hours 5 sec ago|2024-03-09 12:00 1 day|2024-03-10 02:30|"+
		`2024-01-15 25:00|TZ="Asia/Tokyo" 2024-01-15 09:00|nonsense|@x|2024-01-15 2024-01-16|1969-12-31 23:59:59|2024-01-15 last year|2024-01-15T10:30:00Z -1 hour`, "|") {
		lines += "\ndate -d '" + date + "' '+%F %T.%N %z'"
	}
	base := cmdtest.Case{Files: map[string]string{"f": "", "dates": "2020-01-02\nbad\n@0\n"}}
	compare(t, base, lines)
	base.Env = []string{"TZ=America/New_York"}
	compare(t, base, lines)
	for _, zone := range []string{"Asia/Kolkata", "UTC+3", "EST5EDT", "<+0330>-3:30", "CET-1CEST,M3.5.0,M10.5.0/3", "Nowhere/Land", ""} {
		compare(t, cmdtest.Case{Env: []string{"TZ=" + zone}}, "date -d @1720000000 '+%c %z %Z' ; date -u -d @0")
	}
}

func TestEnvAndOthersThatRunCommands(t *testing.T) {
	base := cmdtest.Case{Env: []string{"A=1", "E="}, Files: map[string]string{"d/f": "x", "plain": ""}, Modes: map[string]fs.FileMode{"d/f": 0o755}}
	compare(t, base, `env ; env -i ; env - B=2 ; env -u A A=3 B=4 TZ=x ; env -0 ; env B=2 printenv B ; env -i printenv ; env -u A printenv A ; env -C d ls ; env -C no ls ; env no-such ; env -Z
env -S 'B="a b" printenv' B ; printenv A E no ; printenv -0 A ; printenv ; nohup echo a -n ; nohup no-such ; nohup ; setsid -w echo a
timeout 5 echo a ; timeout 0 ls no ; timeout 0.01 sleep 9 ; timeout -s KILL .01 sleep 9 ; timeout --preserve-status -k 1 .01s sleep 1m ; timeout x echo ; timeout 1 no-such ; timeout 1
sleep 0 0.001s ; sleep ; sleep x ; sleep 1x ; sleep -- -1 ; sleep nan ; which d/f plain ; which no-such ; which`)
	base.Env = []string{"PATH=no:d:./d"}
	compare(t, base, "which f ; which -a f plain")
}

func TestXargs(t *testing.T) {
	for _, stdin := range []string{"a b\n c  'd e' \n\n\"f'\" g\\ h ''\ni", "", "a,b\x00c d\x00\x00", "a 'b\n"} {
		compare(t, cmdtest.Case{Stdin: stdin, Files: map[string]string{"list": "x y\n"}}, `xargs ; xargs -n2 ; xargs -r echo x ; xargs -L1 dirname ; xargs -L 2 ; xargs -I{} echo <{}> {}{}
xargs -i -n1 echo {}. ; xargs -0 -n1 echo ; xargs -d , -n1 ; xargs -d '\n' -I % echo [%] ; xargs -a list ; xargs -s 12 ; xargs -E c ; xargs -P1 -n3 ; xargs ls ; xargs no-such ; xargs -n0`)
	}
	compare(t, cmdtest.Case{Stdin: "a 'b c'", CompareStderr: true}, "xargs -t echo")
	compare(t, cmdtest.Case{Stdin: strings.Repeat("abcdefg\n", 40000)}, "xargs")
}

func TestXargsRunsInParallel(t *testing.T) {
	var met sync.WaitGroup
	met.Add(3)
	meet := command.Command{Name: "meet", Run: func(*command.Call) error { met.Done(); met.Wait(); return command.Exit(1) }}
	if got := cmdtest.Run(t, append(commands(), meet), cmdtest.Case{Args: cmdtest.Split("xargs -P3 -n1 meet"), Stdin: "a b c"}); got.Code != 123 {
		t.Errorf("got %+v", got)
	}
}

func TestTee(t *testing.T) {
	compare(t, cmdtest.Case{Stdin: "new\n", Files: map[string]string{"f": "old\n", "d/": ""}, CompareStderr: true}, "tee ; tee f g ; tee -a f ; tee d no/x g ; tee /dev/full g ; tee -")
}

func TestIdentity(t *testing.T) {
	for line, want := range map[string]string{
		"whoami": "user", "id": "uid=1000(user) gid=1000(user) groups=1000(user)", "id -u": "1000", "id -gn": "user", "hostname": "localhost",
		"uname": "Linux", "uname -ms": "Linux x86_64", "nproc": "1", "time -o /dev/null echo a": "a",
	} {
		if got := cmdtest.Run(t, commands(), cmdtest.Case{Args: cmdtest.Split(line)}); got.Stdout != want+"\n" || got.Code != 0 {
			t.Errorf("%s gave %+v", line, got)
		}
	}
	if got := cmdtest.Run(t, commands(), cmdtest.Case{Args: cmdtest.Split("time -qf %C:%x ls -Z")}); !strings.HasSuffix(got.Stderr, "ls -Z:2\n") || got.Code != 2 {
		t.Errorf("time gave %+v", got)
	}
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestEndlessCommandsEndWithTheirReaderOrTheirTime(t *testing.T) {
	piped := append(commands(), command.Command{Name: "piped", Run: func(c *command.Call) error {
		code, err := c.Exec(command.Child{Args: c.Args[1:], Stdout: closedPipe{}})
		return errors.Join(err, command.Exit(code))
	}})
	for line, want := range map[string]int{
		"piped yes": 141, "piped seq inf": 141, "piped seq 99999999999999": 141, "piped cat /dev/zero": 141, "piped tee f": 141, "piped gzip -c /dev/urandom": 141,
		"timeout .01 sleep inf": 124, "timeout .01 cp /dev/zero /dev/null": 124, "timeout .01 xargs -0 -a /dev/zero timeout 1 sleep 0": 124,
	} {
		c := cmdtest.Case{Args: cmdtest.Split(line), Stdin: "x"}
		if got := cmdtest.Run(t, piped, c); got.Code != want || got.Stderr != "" {
			t.Errorf("%s gave %d, %q", line, got.Code, got.Stderr)
		}
	}
}
