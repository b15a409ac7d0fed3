package expr_test

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/expr"
)

func TestExpr(t *testing.T) {
	const cases = `1 + 2 * 3;( 1 + 2 ) * 3;-7 / 2;-7 % 2;1 - 1;99999999999999999999 * 9;1 / 0;a + 1;1 +;1 2;( 1;);;'';00;-- -1;+ length;` +
		`10 > 9;10 > 9a;a != a;a <= b;1 = 01;'' | 0;0 | b;a | 1 / 0;a & b;0 & 1 / 0;length héé;substr héllo 2 3;substr a 2 1;substr abc x 1;` +
		`index héllo ol;index a b;abc : 'a.';abc : b;abc : '.\(.\)';abc : '\(x\)';match éé '.*';a : '\(';a.c : '^a\.c$';ab : 'x\|b'`
	cmdtest.Compare(t, expr.Commands(), cmdtest.Lines(cmdtest.Case{}, strings.Split("expr "+strings.ReplaceAll(cases, ";", ";expr "), ";")...))
}

func TestNestingIsBounded(t *testing.T) {
	r := cmdtest.Run(t, expr.Commands(), cmdtest.Case{Args: cmdtest.Split("expr " + strings.Repeat("( ", 5000))})
	if r.Code != 2 || !strings.Contains(r.Stderr, "nested") {
		t.Errorf("got %d %q", r.Code, r.Stderr)
	}
}
