//go:build linux && !race

package vsh_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

func peakBytes(t *testing.T) (n int64) {
	t.Helper()
	status, err := os.ReadFile("/proc/self/status")
	if err == nil {
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(rest, &n)
	}
	if err != nil {
		t.Fatal(err)
	}
	return n << 10
}

// Each script runs in a process of its own, since a peak cannot be reset.
func TestTheProcessGrowsByLessThanTwiceTheLimit(t *testing.T) {
	const limit, variable = 32 << 20, "VSH_PEAK_SCRIPT"
	if script := os.Getenv(variable); script != "" {
		sh, before := newShell(t, vsh.Options{Limits: command.Limits{Memory: limit, Time: -1}}), peakBytes(t)
		got, _ := sh.Exec(t.Context(), script) // the exit code tells of the limit
		if growth := peakBytes(t) - before; got.ExitCode != 126 || growth > 2*limit {
			t.Errorf("exit code %d, and the process grew by %.1f times the limit", got.ExitCode, float64(growth)/limit)
		}
		return
	}
	for _, script := range []string{
		`env $(yes env | head -500000) true`, `nohup $(yes nohup | head -100000) true`, `timeout 99 $(yes timeout 99 | head -50000) true`,
		`command $(yes command | head -200000) true`, `yes xargs | head -20000 | xargs xargs`,
		`x=$(tr '\0' a </dev/zero)`, `tr '\0' a </dev/zero | read x`, `yes | mapfile a`, `a=($(yes | head -c 16M))`,
		`x=$(printf %9999s); while :; do s+=$x; done`, `x=$(head -c 9M /dev/zero | tr '\0' '\1'); declare -p x`,
		`yes abcdefgh | shuf`, `tr '\0' a </dev/zero | tail -c 9G`, `yes $(printf %099d) | sed -n H`,
		`awk 'BEGIN { s = sprintf("%25000000s", ""); print s }'`,
		`jq -n '[range(1e9)]'`, `jq -n 'reduce range(99) as $i (1; [., .]) | tojson'`, `jq -n 'reduce range(1e9) as $i ({}; .["\($i)"] = 1)'`,
		`jq -n 'def f: ` + strings.Repeat("(1, 2) | ", 200) + `f; f'`, `jq -n 'def f: ` + strings.Repeat("{a: (1, 2)} as $x | ", 100) + `f; f'`,
	} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+script)
		if output, err := child.CombinedOutput(); err != nil {
			t.Errorf("%.80s: %s", script, output)
		}
	}
}
