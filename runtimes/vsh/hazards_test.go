package vsh_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

func newShell(t testing.TB, o vsh.Options) *vsh.Shell {
	t.Helper()
	sh, err := vsh.New(o)
	if err != nil {
		t.Fatal(err)
	}
	return sh
}

type executor func(ctx context.Context, script string) (vsh.Result, error)

func oneShot(sh *vsh.Shell) executor {
	return func(ctx context.Context, script string) (vsh.Result, error) { return sh.Exec(ctx, script) }
}

func (exec executor) expect(t *testing.T, script, stdout string) {
	t.Helper()
	if got, err := exec(t.Context(), script); err != nil || got.Stdout != stdout {
		t.Errorf("%.200s\ngave %.200q, stderr %.300q, error %v\nwant %q", script, got.Stdout, got.Stderr, err, stdout)
	}
}

func (exec executor) expectLimit(t *testing.T, script, option string) {
	t.Helper()
	got, err := exec(t.Context(), script)
	limit, ok := errors.AsType[*command.LimitError](err)
	if !ok || limit.Option != option || got.ExitCode != vsh.LimitCode || !strings.Contains(got.Stderr, "limit option "+option) {
		t.Errorf("%.200s\ngave code %d, stderr %.300q, error %v\nwant the limit %s", script, got.ExitCode, got.Stderr, err, option)
	}
}

func TestRawBytesPassThroughPipesFilesAndSubstitutions(t *testing.T) {
	exec := oneShot(newShell(t, vsh.Options{}))
	exec.expect(t, "x=$(echo 'é\xff\xc3' | cat); echo \"$x\" > f; read -r y < f; cat f - <<< \"$y${#y}\"", "é\xff\xc3\né\xff\xc33\n")
	exec.expect(t, `printf '\0\377\200' | cat > f; cat < f | cat`, "\x00\xff\x80")
}

func TestPipelineInsideWhileReadDoesNotDrainTheLoopsStdin(t *testing.T) {
	exec := oneShot(newShell(t, vsh.Options{Files: map[string]string{"f": "a\nb\nc\n"}}))
	const loop = `while read l; do echo $l | tr a-z A-Z | cat; done`
	for _, script := range []string{loop + " < f", "cat f | " + loop, loop + " < <(cat f)", loop + ` <<< "$(< f)"`} {
		exec.expect(t, script, "A\nB\nC\n")
	}
}

func TestYesIntoHeadEnds(t *testing.T) {
	exec := oneShot(newShell(t, vsh.Options{}))
	for _, source := range []string{"yes", "while :; do echo y; done", "yes | cat | cat", "cat <(yes)", "bash -c 'while printf y\\\\n; do :; done'"} {
		exec.expect(t, source+" | head -1; echo ${PIPESTATUS[0]}", "y\n141\n")
	}
}

func TestRunawayScriptsGetALimitErrorThatNamesTheLimit(t *testing.T) {
	var bomb bytes.Buffer
	w := gzip.NewWriter(&bomb)
	if _, err := w.Write(make([]byte, 8<<20)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	sh := newShell(t, vsh.Options{
		Files:  map[string]string{"bomb.gz": bomb.String()},
		Limits: command.Limits{Memory: 4 << 20, Output: 1 << 20, FileBytes: 1 << 20, CallDepth: 50, Jobs: 8, Commands: 20_000, LoopIterations: 5_000},
	})
	const big = `x=$(printf %100000s); `
	for option, scripts := range map[string][]string{
		"Memory": {
			`x=a; while :; do x=$x$x; done`, `x=a; while :; do x+=$x; done`, `echo {1..9999999999}`, `echo {a,b}{a,b}{1..99}{1..99}{1..99}{1..99}`,
			`a=(1); while :; do a+=("${a[@]}"); done`, `set -- 1; while :; do set -- "$@" "$@"; done`, `x=$(yes)`, `x=$(zcat bomb.gz)`,
			`printf %999999999d 1`, `printf -v x %.999999999f 1`, `read x < <(yes | tr -d '\n')`, `mapfile a < <(yes)`, `. /dev/zero`, `x=$(< /dev/zero)`,
			big + `echo "${x// /$x}"`, big + `declare -A A; for ((i=0;;i++)); do A[$i]=$x; done`, big + `for ((;;i++)); do declare v$i="$x"; done`,
			big + `for ((;;i++)); do eval "f$i() { : '$x'; }"; done`, big + `for ((;;i++)); do alias a$i="$x"; done`, big + `f() { f "$@" "$x"; }; f`,
			big + `for ((;;)); do exec {fd}<<< "$x"; done`, big + `eval "${x// /:;}"`, big + `a=({1..999}); echo "${a[@]/*/$x}"`,
			big + `echo shift > s; for i in {1..99}; do . ./s "$x"; a[i]=$x; done`,
			"shopt -s expand_aliases; alias a='b;b;b;b' b='c;c;c;c' c='d;d;d;d' d='e;e;e;e' e='f;f;f;f' f='g;g;g;g' g='h;h;h;h' h='i;i;i;i'\na",
		},
		"Jobs":           {`:(){ :|:& };:`, `while :; do sleep 9 & done`, `f() { f | cat; }; f`},
		"CallDepth":      {`f() { f; }; f`, `x='eval "$x"'; eval "$x"`, `echo '. ./s' > s; . ./s`, `echo 'bash s' > s; bash s`, `f() { echo $(f); }; f`, `trap 'kill -USR1 $$' USR1; kill -USR1 $$`},
		"Output":         {`yes`, `zcat bomb.gz`, big + `while :; do echo "$x" >&2; done`},
		"LoopIterations": {`while :; do :; done`, `for ((;;)); do ((0)); done`},
		"Commands":       {`for i in {1..999}; do for j in {1..999}; do :; done; done`, `echo 'for i in {1..999}; do for j in {1..9}; do :; done; done' > s; cat s s s | exec bash -i`},
	} {
		for _, script := range scripts {
			oneShot(sh).expectLimit(t, script, option)
		}
	}
	for _, script := range []string{`gunzip -k bomb.gz`, `yes > f`} {
		if got, _ := sh.Exec(t.Context(), script); got.ExitCode == 0 || !strings.Contains(got.Stderr, "FileBytes") {
			t.Errorf("%s gave %+v, want the limit FileBytes", script, got)
		}
	}
	oneShot(sh).expect(t, "echo alive", "alive\n")
}

func TestNothingOutlastsTheTimeLimit(t *testing.T) {
	exec := oneShot(newShell(t, vsh.Options{Limits: command.Limits{Time: 30 * time.Millisecond, Commands: -1, LoopIterations: -1}}))
	for _, script := range []string{
		`sleep 999`, `sleep 999 &`, `sleep 999 & wait`, `read x < <(sleep 999)`, `yes | sleep 999`, `x=$(sleep 999 &)`, `: > >(sleep 999)`,
		`trap '' TERM INT; trap 'sleep 999' EXIT; while :; do :; done`, `coproc cat; read x <&$COPROC`, `read -n 1 < /dev/zero`, `cat /dev/zero > /dev/null`,
		`for i in {0..60}; do declare v$i=v$((i+1))+v$((i+1)); done; echo $((v0))`,
		`x=$(printf %9999s); [[ $x == *!(*!(*!(*x))) ]]`, `x=$(printf %99999s); echo ${x//?*?*x}`,
		`mkdir -p d; cd d; ln -s . a; ln -s . b; ln -s . c; echo */*/*/*/*/*/*/*/*/*/*/*/*/*/*/*/*/*/*/*/x`,
	} {
		exec.expectLimit(t, script, "Time")
	}
}

func TestBlockedHostStreamsGiveWayToTheContext(t *testing.T) {
	for _, script := range []string{"read x", "cat", "echo x", "yes"} {
		in, unused := io.Pipe()
		unread, out := io.Pipe()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		_, err := newShell(t, vsh.Options{}).Run(ctx, vsh.Script{Text: script, Streams: vsh.Streams{Stdin: in, Stdout: out}})
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s gave %v", script, err)
		}
		_, _ = unused.Close(), unread.Close()
	}
}

func TestPatternsDoNotTakeExponentialTime(t *testing.T) {
	oneShot(newShell(t, vsh.Options{})).expect(t, `x=`+strings.Repeat("a", 200)+`
		[[ $x == `+strings.Repeat("*a", 50)+`b* ]]; echo $?; [[ $x == +(+(+(a|aa)))b ]]; echo $?`, "1\n1\n")
}

func TestDeepNestingDoesNotOverflowTheStack(t *testing.T) {
	sh := newShell(t, vsh.Options{Limits: command.Limits{CallDepth: -1, Memory: -1}})
	deep := func(open, inside, end string) string {
		return strings.Repeat(open, 5000) + inside + strings.Repeat(end, 5000)
	}
	for _, script := range []string{
		deep("( ", ":", " )"), deep("{ ", ":", "; }"), deep("if :; then ", ":", "; fi"), deep(`"$(`, ":", `)"`), deep("${x:-", "", "}"), deep("${x[", "0", "]}"),
		deep("$((", "1", "))"), deep("time ", ":", ""), deep("f() ", "{ :; }", ""), ": " + deep("{a,", "b", "}"), "[[ " + deep("! ", "a", "") + " ]]",
		": $((" + deep("(", "1", ")") + "))", ": $((" + deep("-", "1", "") + "))", ": $((" + deep("a[", "1", "]") + "))", ": $((" + deep("a=", "1", "") + "))",
		`x=x; : $((x))`, `x='a[x]'; : $((x))`, `x='a[$((x))]'; : $((x))`, `f() { f; }; f`, `x='${x@P}'; : "${x@P}"`, `declare -n r='a[$r]'; : $r`, `x='a[${!x}]'; : ${!x}`,
		`set -- '('; for i in {1..16}; do set -- "$@" "$@"; done; test "$@"`,
	} {
		got, _ := sh.Exec(t.Context(), script)
		if got.ExitCode == 0 || !strings.Contains(got.Stderr, "limit") && !strings.Contains(got.Stderr, "recursion level") && !strings.Contains(got.Stderr, "too many") {
			t.Errorf("%.40s gave code %d and %.200q", script, got.ExitCode, got.Stderr)
		}
	}
	exec := oneShot(sh)
	exec.expect(t, strings.Repeat(": && ", 5000)+"echo long", "long\n")
	exec.expect(t, "[[ a == "+deep("@(", "a", ")")+" ]]; echo done", "done\n")
}

func TestACommandThatPanicsFailsAlone(t *testing.T) {
	sh := newShell(t, vsh.Options{Commands: []command.Command{{Name: "boom", Run: func(*command.Call) error { panic("no") }}}})
	oneShot(sh).expect(t, `boom 2>&1 | cat; boom 2>/dev/null; echo $?`, "boom: internal error: no\n134\n")
}

func TestSubshellsThatRunAtOnceShareNothing(t *testing.T) {
	oneShot(newShell(t, vsh.Options{})).expect(t, `
		exec 3>&1; a=(0); declare -A A=([k]=0); s=0; s+=0; f() { :; }; alias x=y; trap : USR1
		work() { for i in {1..50}; do a[0]=$1 A[k]=$1 s+=$1; f() { :; }; alias x=$1; trap : USR2; hash cat; done; }
		look() { for i in {1..50}; do [[ ${a[0]}${A[k]}$s == 0000 ]] || echo changed; f; done; }
		look & (look &); : $( (look >&3 &) ); look | work 1 | look; cat <(look) & work 2; wait; echo ${a[0]}${A[k]}`, "22\n")
}
