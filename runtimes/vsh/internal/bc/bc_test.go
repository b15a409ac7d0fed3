package bc_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/bc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
)

// compare takes one program a line, with "␤" for a newline within one.
func compare(t *testing.T, args, programs string) {
	t.Helper()
	var cases []cmdtest.Case
	for program := range strings.SplitSeq(programs, "\n") {
		cases = append(cases, cmdtest.Case{Args: cmdtest.Split(args), Stdin: strings.ReplaceAll(program, "␤", "\n") + "\n", Files: map[string]string{"lib": "k=7\n"}})
	}
	cmdtest.Compare(t, bc.Commands(), cases)
}

func TestBc(t *testing.T) {
	compare(t, "bc -q lib", `scale=2; 17/3; -1/3; 0/3; 1.5*1.25; 1.005+2; 7%3; 7.5%2; k
1+2*3; (1+2)*3; 2^3^2; -2^2; 2^-1; 1.5^3; 10/4; -7/2; -7%2; 2^0; .5; 0.0; 1.; 007.10
2^300; scale=90; 1/7
scale=5; 2^-2; 1.05^10; sqrt(2); sqrt(16); sqrt(1); sqrt(0); length(123.450); scale(1.230); length(.001); length(0)
3.5 > 2; 1 == 1.0; 2 <= 1; 1 != 2; !0; 1 && 0; 0 || 3; a = 3 < 5; a; (b = 2); c = d = 4; c + d
obase=16; 255; -10.5; obase=2; 10; .1; obase=8; 64
ibase=16; FF; 1.8; A; ibase=A; 10; ibase=2; 1010; 12
x=5; x++; x; --x; x+=2; x*=3; x; x^=2; x%=100; x; last+1; .+1
for (i=0; i<5; i++) { if (i==1) continue; if (i==4) break; a[i]=i*i; i }; a[3]; a[9]
i=3; while (i) i--; if (i) "yes" else "no"; print " and ", 1/2, "\t\q\n"
define f(n) {␤ auto r␤ if (n < 2) return (1)␤ r = n * f(n-1)␤ return r␤}␤f(25); r
define g(a, b) { a + b }␤g(1, 2); g(1)␤h(1)␤3
1/0; 2␤3␤sqrt(-1)␤4
1 +␤2␤1 2␤)␤3␤1e3␤1,5␤4
1 /* a␤b */ + 2 # c␤12\␤34␤quit␤5
1; halt; 2␤3`)
	compare(t, "bc -l", `1/3; 4*a(1); a(-20); a(.2); a(0); e(1); e(0); e(-2.5); e(30); l(2); l(1); l(.001); l(1000000); l(8)/l(2)
s(1); s(0); c(0); c(1); s(-100); sqrt(2); scale=4; e(l(2)*.5); scale=50; 4*a(1); 100*3/7`)
}

func TestLimitsEndBc(t *testing.T) {
	limits := command.Limits{Memory: 1 << 20, LoopIterations: 100_000}
	for program, option := range map[string]string{
		"while (1) {}": "LoopIterations", "define f(x) { return f(x) }\nf(1)": "CallDepth", "for (;;) a[i++] = 9^999": "Memory",
	} {
		got := cmdtest.Run(t, bc.Commands(), cmdtest.Case{Args: []string{"bc"}, Stdin: program, Limits: limits})
		if limit, ok := errors.AsType[*command.LimitError](got.Stopped); !ok || limit.Option != option {
			t.Errorf("%s: got %v", program, got.Stopped)
		}
	}
	for program, want := range map[string]string{"9^9^9": "digits", "x=2; while (1) x*=x": "digits", strings.Repeat("(", 5000): "nested"} {
		if got := cmdtest.Run(t, bc.Commands(), cmdtest.Case{Args: []string{"bc"}, Stdin: program}); !strings.Contains(got.Stderr, want) {
			t.Errorf("%.20s: got %q", program, got.Stderr)
		}
	}
}
