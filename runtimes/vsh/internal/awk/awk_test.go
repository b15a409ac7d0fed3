package awk_test

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/awk"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
)

const table = "ann 10 3.5 x:y\n  bob\t9 -2e1\n\ncé 010 abc 0.0\nann 1e2 .5 +1"

// programs has one a line, with "␤" for a newline within one.
const programs = `{print NR, NF, $1, $NF, $(NF+1) "|" length}
$2 > 9; $2 == 10 {print "ten"} $3 < "b" {print "low"}; !$4
/bob/,/cé/ {print NR} NR==1,NR==1
!seen[$1]++ {s+=$2; t=t $1} END {print s, s/NR, t, length(seen), $0}
{$2=""; print; $6=1/3; print; print $6*3; NF=2; print; $0="p q r"; print NF}
BEGIN {OFS="-"; ORS="|"} {$1=$1; print; print $1,$2}
BEGIN {FS=":"} {print $2; FS="n"; print $1}
BEGIN {FS="[ \t]+"} {print NF ":" $1}
BEGIN {FS=""} {print NF, $2}
BEGIN {RS=""} {print NR ": " $1, NF}
BEGIN {RS="[0-9]+"} {print "<" $0 ">"}
BEGIN {print 1==1.0, "a"<"b", 2<10, "2"<"10", x==0, x=="", !x, -2^2, 2^3^2, 2^-1, 7%3, -7%3, 5.5%2, 1 - -1, 1 -1, 1" "2+3}
BEGIN {print 1e6, 100000*10, 0.1+0.2, 1/3, 1e-5, 123456789.5, int(-3.9), "3x"+1, ".5e1z"*1, +"-", 1e30, 1/0}
BEGIN {OFMT="%.2f"; CONVFMT="%.3f"; x=3.14159; print x, x ""; a[x]; for (k in a) print k}
BEGIN {i=5; print i++ + ++i, i--, --i; i^=2; i%=7; i/=2; i-=1; i*=3; print i; a=b=2; print a b; print a ? b ? 1 : 2 : 3}
BEGIN {printf "%d|%5d|%-5d|%05d|%+d|% d|%.3d|%x|%X|%#o|%#x|%c|%c|%%|%i|%u\n", 3.9, -4, 5, -6, 7, 8, 9, 255, 255, 8, 1, 65, "xyz", "12a", 3}
BEGIN {printf "%f|%8.2f|%-8.1e|%g|%G|%.0f|%08.3f|%#g|%s|%6s|%-6s|%.2s|%*d|%.*f\n", 1.5, 2.555, 1234.5, 1e5, 1e-10, 2.5, -3.14159, 1, 1/4, "é", "b", "xyz", 4, 1, 1, 2.25}
BEGIN {printf("%s %s\n", "a", "b"); print("a", "b"); print (1)(2), (1>2); printf "%s\n"}
BEGIN {s="hello"; print substr(s,2), substr(s,2,2), substr(s,4,9), substr(s,9), substr(s,2,-1), index(s,"ll"), index(s,"z"), toupper(s "é"), length(12.5)}
BEGIN {print split("a:b::c",p,":"), p[4]; print split(" a  b ",p), p[1], (3 in p); print split("a1b22c",p,/[0-9]+/), p[3], split("",p), split("a.b",p,"."), split("abc",p,"")}
{n=gsub(/[a-c]/,"<&>"); sub(/n+/,"\\&",$1); print n, $0}
BEGIN {s="abc"; gsub(/x*/,"-",s); print s; s="baaac"; gsub(/a*/,"-",s); print s; s="a.b"; gsub("\\.","\\\\",s); print s; s="aaa"; gsub(/^a/,"",s); print s}
{print match($0,/[0-9]+\.?/), RSTART, RLENGTH; print $1 ~ "^a", $1 !~ /b|c/, /[\/:]/, $0 ~ /[[:digit:]]e/}
BEGIN {a[1,2]=3; print ((1,2) in a), ((2,1) in a); for (k in a) {split(k,p,SUBSEP); print p[2]}; delete a[1,2]; print length(a); a[2]; a[1]; a["01"]; a[2]=1; print length(a); delete a; print (1 in a)}
function f(n) {return n<2 ? n : f(n-1)+f(n-2)} function fill(a,  i) {for (i=1;i<4;i++) a[i]=i} function via(b) {fill(b)} BEGIN {via(z); print f(15), z[3], i}
function stop() {exit 3} NR==1 {next} NR==4 {stop()} {print} END {print "end"}
BEGIN {while (i<9) {if (++i==2) continue; else if (i>4) break; print i}; do print "d"; while (0); for (;;) if (j++>2) break; print j}
BEGIN {if (1)␤ print "a" # note␤else␤ print "b"␤print 1,␤ 2 \␤ 3; if (0) {} else ; print "\101\t\"\\\x41"}
NR==1 {getline; print; getline x; print x, NR; while ((getline l < "f") > 0) print l; print getline < "missing"; close("f"); getline < "f"; print $2, NR}
{print $1 > "out"; printf "%s", NR >> "f"; print > ("o" NR%2)} END {close("out"); getline x < "out"; print x > "/dev/stdout"}
BEGIN {print sqrt(16), exp(1), log(10), sin(1), cos(1), atan2(1,2); srand(1); a=rand(); print srand(1), a==rand(), ENVIRON["TZ"]; exit 1} END {print "e"; exit}
{i=1; print $i++, i; $++i="z"; print; print $NF-1, -$2}
BEGIN {print $-1}
BEGIN {x=1; x[1]=2}
BEGIN {f()}
BEGIN {print "a}
{print $1
/(/
BEGIN {break}`

func TestAgainstMawk(t *testing.T) {
	base := cmdtest.Case{Stdin: table, Real: "mawk", Files: map[string]string{"f": "1 2\n3,4\n", "p": "{print FILENAME, FNR, NR, v}\n"}}
	cases := cmdtest.Lines(base, "awk -F, {print$2} f", `awk '-F\t' {print$2}`, "awk -F| {print$1}", `awk -v 'v=a\tb' -f p f v=2 - f`, "awk -v v=010 BEGIN{print(v==10)}",
		"awk 1 f missing f", "awk {print;nextfile} f f", "awk 'NR==FNR{a[$1];next} $1 in a' f f", "awk 'BEGIN{ARGV[1]=ARGV[2];print ARGC}1' x f", "awk -v 1=2 1", "awk ''")
	for program := range strings.SplitSeq(programs, "\n") {
		c := base
		c.Args = []string{"awk", strings.ReplaceAll(program, "␤", "\n")}
		cases = append(cases, c)
	}
	for _, program := range []string{
		`BEGIN {print "head"} {print $1 | "sort -r"} END {print close("sort -r"); print "foot"}`, `BEGIN {print "a"; print system("echo b; exit 3"); print "c" | "cat"}`,
		`BEGIN {while (("echo a b; echo c" | getline) > 0) print NF; "echo x" | getline v; print v; "yes" | getline; print; "exit 2" | getline; print close("exit 2")}`,
	} {
		cases = append(cases, cmdtest.Case{Args: []string{"awk", program}, Stdin: table, Real: "mawk"})
	}
	cases = append(cases, cmdtest.Case{Args: []string{"awk", `BEGIN {print strftime("%H %Z", 0)}`}, Env: []string{"TZ=JST-9"}, Real: "mawk"})
	sh := command.Command{Name: "sh", Run: func(c *command.Call) error {
		cmd := exec.CommandContext(c.Context, "sh", c.Args[1:]...)
		if cmd.Stdout = c.Stdout; !strings.HasPrefix(c.Args[2], "e") && c.Args[2] != "yes" { // the others would share awk's own input
			cmd.Stdin = c.Stdin
		}
		_ = cmd.Run()
		return command.Exit(cmd.ProcessState.ExitCode())
	}}
	cmdtest.Compare(t, append(awk.Commands(), sh), cases)
}

func TestExtensions(t *testing.T) {
	for program, want := range map[string]string{
		`print gensub(/(a)(b)/, "\\2\\1&", "g", "ab ab"), gensub(/a{2}/, "x", 2, "aaaaa")`:                                         "baab baab aaxa",
		`match("k=12", /(\w)=([0-9]+)/, m); print m[0], m[2], m[2, "start"]`:                                                       "k=12 12 3",
		`split("b 10 9", a); n = asort(a, s); c["y"]; c["x"]; asorti(c); print n, s[1], s[2], s[3], c[1]`:                          "3 9 10 b x",
		`print strftime("%F %T", 86400), mktime("1970 01 02 00 00 01"), strtonum("0x1f"), and(6, 3)`:                               "1970-01-02 00:00:00 86401 31 2",
		`a["x"]["p"] = 1; a["x"]["q"] = 2; for (k in a["x"]) s = s k; print s, length(a["x"]), isarray(a)`:                         "pq 2 1",
		`a["x"] = 1; a["y"] = 2; PROCINFO["sorted_in"] = "@val_num_desc"; for (k in a) s = s k; print s`:                           "yx",
		`print "0.1" + 0 == 0.1, "123456789.123456" + 0 == 123456789.123456, "5." + 0, ".5" + 0, "." + 0, "1.5e1" + 0, "1.5x" + 0`: "1 1 5 0.5 0 15 1.5",
		`IGNORECASE = 1; print "ABC" ~ /b/, "a" == "A"; or = 1`:                                                                    "1 1",
		`for (i = 0; i < 999; i++) {s = s "x"; if (i == 500) t = s}; u = t "y"; print substr(u, 501), s ~ /y/, 2 ^ 53`:             "xy 0 9007199254740992",
	} {
		if r := cmdtest.Run(t, awk.Commands(), cmdtest.Case{Args: []string{"awk", "BEGIN {" + program + "}"}}); r.Stdout != want+"\n" {
			t.Errorf("%s: got %q %q, want %q", program, r.Stdout, r.Stderr, want)
		}
	}
}

func TestLimits(t *testing.T) {
	for program, option := range map[string]string{
		`BEGIN {while (1);}`: "LoopIterations", `function f() {f()} BEGIN {f()}`: "CallDepth", `BEGIN {for (s = "a";;) s = s s}`: "Memory",
		`BEGIN {for (;;) a[i++]}`: "Memory", `BEGIN {$1e12 = 1}`: "Memory", `BEGIN {printf "%9999999999d", 1}`: "Memory",
		`BEGIN {for (s = "aa";;) gsub(/a/, s, s)}`: "Memory", `BEGIN {for (;;) print > i++}`: "Memory",
	} {
		r := cmdtest.Run(t, awk.Commands(), cmdtest.Case{Args: []string{"awk", program}, Limits: command.Limits{LoopIterations: 100_000, Memory: 1 << 20}})
		if limit, ok := errors.AsType[*command.LimitError](r.Stopped); !ok || limit.Option != option {
			t.Errorf("%s: got %v %q", program, r.Stopped, r.Stderr)
		}
	}
	for _, program := range []string{strings.Repeat("(", 9999), strings.Repeat("1+", 9999) + "1", strings.Repeat("{", 9999)} {
		if r := cmdtest.Run(t, awk.Commands(), cmdtest.Case{Args: []string{"awk", program}}); !strings.Contains(r.Stderr, "nested") {
			t.Errorf("%.9s: got %q", program, r.Stderr)
		}
	}
}

func FuzzProgram(f *testing.F) {
	for program := range strings.SplitSeq(programs, "\n") {
		f.Add(strings.ReplaceAll(program, "␤", "\n"), table)
	}
	bounded := awk.Commands()
	run := bounded[0].Run
	bounded[0].Run = func(c *command.Call) error {
		ctx, cancel := context.WithTimeout(c.Context, time.Second)
		defer cancel()
		c.Context = ctx
		return run(c)
	}
	f.Fuzz(func(t *testing.T, program, input string) {
		limits := command.Limits{LoopIterations: 100, CallDepth: 16, Memory: 1 << 20, FileBytes: 1 << 20}
		if r := cmdtest.Run(t, bounded, cmdtest.Case{Args: []string{"awk", "--", program}, Stdin: input, Limits: limits}); r.Code == 0 && r.Stopped != nil {
			t.Errorf("succeeded after %v", r.Stopped)
		}
	})
}
