package vsh_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

func smallShell(t *testing.T, commands ...command.Command) executor {
	t.Helper()
	return oneShot(newShell(t, vsh.Options{Limits: command.Limits{Memory: 1 << 20}, Commands: commands}))
}

// Each of these keeps about 3 MB, most as a hundred values of 30 KB, in a place of its own.
func TestAwkAndJqCountAllThatTheyHold(t *testing.T) {
	exec := smallShell(t)
	for _, body := range []string{
		`f(n, big n)`, `local = big n; f(n)`, `(big n) f(n)`, `return (big n) == f(n)`, `return (big n) ~ f(n)`, `g(big n, f(n))`,
		`index(big n, f(n))`, `a[f(n)] = big n`, `split(big n, a, f(n))`, `match(big n, f(n))`, `sub(/x/, big n, a[f(n)])`,
		`gensub(/x/, big n, f(n))`, `a[1][1] = big n; a[1][clear() f(n)]`, `a[big n]; for (k in a) clear() f(n)`,
	} {
		exec.expectLimit(t, `awk 'function f(n, local) { if (++n < 100) { `+body+` } }
			function g(x, y) {} function clear() { delete a } BEGIN { big = sprintf("%30000s", ""); f(0) }'`, "Memory")
	}
	for _, filter := range []string{
		`[range(100) | big]`, `reduce range(100) as $i ([]; . + [big])`, `reduce range(100) as $i ({}; .["\($i)"] = big)`,
		`[range(100)] | .[] |= big`, `[range(100) | [big, 1] | .[1:]]`, `first(0 | recurse(if . == 0 then range(100) | big else empty end) | strings)`,
		`[foreach range(300) as $i ({}; .["\($i)"] = 1)] | .[].a`,
		`deep(big as $v | next)`, `deep(big | next)`, `deep(next + big)`, `deep(next[big])`, `deep(try error(big) catch next)`,
		`deep(reduce next as $v (big; .))`, `deep([big, next])`, `deep(def g($v): next; g(big))`, `deep(next = big)`,
	} {
		const deep = `def f($n): def next: f($n + 1); if $n < 100 then %s else null end; f(0)`
		if body, ok := strings.CutPrefix(filter, "deep"); ok {
			filter = fmt.Sprintf(deep, body)
		}
		exec.expectLimit(t, `jq -n 'def big: "x" * 30000; `+filter+` | empty'`, "Memory")
	}
	exec.expectLimit(t, `yes '"'$(printf %30000s)'"' | jq -s length`, "Memory")
}

// Each of these allocates several times the limit, or refers to that much.
func TestAwkAndJqDoNotCountGarbageOrWhatIsShared(t *testing.T) {
	exec := smallShell(t)
	for _, script := range []string{
		`awk 'BEGIN { big = sprintf("%30000s", ""); for (i = 0; i < 100; i++) { a[i] = big; s = big i }; print length(a) }'`,
		`awk 'BEGIN { big = sprintf("%30000s", ""); for (i = 0; i < 100; i++) { split(i "," big, p, ","); a[p[1]] = p[1] }; print length(a) }'`,
		`jq -n '[range(100) | "x" * 30000 | .[:1]] | length'`,
		`jq -n '{a: ["x" * 30000]} as $v | [range(100) | $v | (tojson | empty), .] | length'`,
		`jq -n 'reduce range(100) as $i ([0]; [.[0] + 1, "x" * 30000]) | .[0]'`,
		`jq -n '"x" * 200000 | ascii_upcase | ascii_downcase | ascii_upcase | ascii_downcase | ascii_upcase | ascii_downcase | length / 2000'`,
		`yes '"'$(printf %30000s)'"' | head -n 100 | jq length | wc -l`,
		`seq 100 | sed "s/.*/---\na: $(printf %030000d)/" | yq -N '.b' | wc -l`,
	} {
		exec.expect(t, script, "100\n")
	}
}

func TestTheShellGivesBackWhatItNoLongerHolds(t *testing.T) {
	for _, body := range []string{`. ./s a`, `trap ": $x" RETURN`} {
		smallShell(t).expect(t, `x=$(printf %30000s); echo 'set -- "$x"' > s; f() { `+body+`; }; for i in {1..100}; do f; done; echo $i`, "100\n")
	}
}

// Each of these is given at most 200 KB, which grows many times over when it is taken apart.
func TestCommandsCountWhatTheyMakeOfAList(t *testing.T) {
	exec := smallShell(t)
	for _, script := range []string{
		`head -c 100000 /dev/zero >f; wc --files0-from=f`,
		`yes '' | head -n 100000 >f; diff -X f /dev/null /dev/null`,
		`printf 's/x/%100000s/' | tr ' ' '&' >f; sed -f f`,
		`ls -l --time-style=+$(yes %99Y | head -n 10000 | tr -d '\n') /`,
	} {
		exec.expectLimit(t, script, "Memory")
	}
}

func TestTheHostsMemoryDoesNotCountAgainstACommand(t *testing.T) {
	var others [][]byte
	exec := smallShell(t, command.Command{Name: "neighbour", Run: func(c *command.Call) error {
		for range 100 {
			others = append(others, make([]byte, 64<<10))
			if _, err := fmt.Fprintf(c.Stdout, "\"%30000s\"\n", ""); err != nil {
				return err
			}
		}
		return nil
	}})
	exec.expect(t, `neighbour | jq length | wc -l; neighbour | awk 'END { print NR }'`, "100\n100\n")
	runtime.KeepAlive(others)
}

// Bytes allocated stand for time here, since they do not depend on the machine.
func TestBuildingAStringIsLinear(t *testing.T) {
	exec := oneShot(newShell(t, vsh.Options{}))
	allocated := func(script string, rounds int) float64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		exec.expect(t, fmt.Sprintf("n=%d w=0123456789; %s", rounds, script), "")
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	for _, script := range []string{
		`for ((i = 0; i < n; i++)); do s+=$w; done`,
		`for ((i = 0; i < n; i++)); do s="$s $w" t=$t$w; done`,
		`declare -A A; for ((i = 0; i < n; i++)); do a[i % 2]+=$w A[$((i % 2))]+=$w; done`,
		`seq $n | awk -v w=$w '{ s = s w; a[NR % 2] = a[NR % 2] w }'`,
		`jq -n --arg w $w "reduce range($n) as \$i (\"\"; . + \$w) | empty"`,
	} {
		if growth := allocated(script, 5000) / allocated(script, 500); growth > 15 {
			t.Errorf("%s allocates %.0f times as much in ten times the rounds", script, growth)
		}
	}
}
