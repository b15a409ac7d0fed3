package interp

import (
	"errors"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/arith"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// errReported stops an expression whose fault has been printed already.
var errReported = errors.New("reported")

// evaluate returns the value of an expression, or prints why it has none.
func (sh *Shell) evaluate(expression string) (int64, bool) {
	n, err := arith.Eval(operands{sh}, expression, sh.arithDepth)
	if err != nil && !errors.Is(err, errReported) {
		sh.errorf("%v", err)
	}
	return n, err == nil
}

// arithmetic expands a word and evaluates it.
func (sh *Shell) arithmetic(w *script.Word) (int64, bool) {
	text := sh.expression(w)
	if sh.flow != running {
		return 0, false
	} else if strings.HasPrefix(w.Raw, "'") {
		text = w.Raw // single quotes are an error here, as in $((...))
	}
	return sh.evaluate(text)
}

func (sh *Shell) expression(w *script.Word) string {
	if w.Plain {
		return w.Text
	}
	return sh.expressionOf(w.Parts)
}

func (sh *Shell) expressionOf(parts []script.Part) string {
	if len(parts) == 1 && parts[0].Kind == script.Literal {
		return parts[0].Text
	}
	x := sh.expander(asExpression)
	defer x.release()
	x.parts(parts, true)
	return string(x.buf)
}

// operands lets an expression reach the shell's variables.
type operands struct{ *Shell }

// Resolve leaves in Index the key, or the index in decimal.
func (o operands) Resolve(ref arith.Ref, depth int) (arith.Ref, error) {
	if ref.Index == "" {
		return ref, errors.New(ref.Name + "[]: bad array subscript")
	}
	outer := o.arithDepth
	o.arithDepth = depth
	t, ok := o.resolve(ref.Name, o.indexWord(ref.Index))
	if o.arithDepth = outer; !ok {
		return ref, errReported
	}
	if v, _ := o.locate(t.name, anyScope); v == nil || v.table == nil {
		t.key = strconv.FormatInt(t.index, 10)
	}
	return arith.Ref{Name: t.name, Index: t.key, Indexed: true}, nil
}

func (o operands) target(ref arith.Ref) (target, bool) {
	if !ref.Indexed {
		return o.resolve(ref.Name, nil)
	}
	t := target{name: ref.Name, key: ref.Index, indexed: true, scope: anyScope}
	if v, _ := o.locate(t.name, anyScope); v == nil || v.table == nil {
		t.index, _ = parseInt(ref.Index)
		t.outside = t.index < 0
	}
	return t, true
}

func (o operands) Load(ref arith.Ref) (string, error) {
	v := o.find(ref.Name)
	text, _ := v.scalar()
	if ref.Indexed || v.is(attrNameref) {
		t, _ := o.target(ref)
		if t.outside {
			o.errorf("%s: bad array subscript", ref.Name)
		}
		v = o.holder(t)
		text, _ = v.element(t)
	}
	if (v == nil || !v.set) && o.options.has(optNounset) {
		o.unbound(ref.Name)
	}
	// Variables that name each other can take exponential time.
	if o.halted() {
		return "", errReported
	}
	return text, nil
}

func (o operands) Store(ref arith.Ref, n int64) error {
	if t, ok := o.target(ref); !ok || !o.store(t, strconv.FormatInt(n, 10), false) {
		return errReported
	}
	return nil
}

// arithmeticCommand evaluates (( )) or a clause of for (( )), and reports whether it could.
func (sh *Shell) arithmeticCommand(w *script.Word) (int64, bool) {
	text := sh.expression(w)
	if sh.flow != running {
		return 0, false
	}
	if sh.options.has(optXtrace) {
		sh.trace("(( " + text + " ))")
	}
	return sh.evaluate(text)
}

func (sh *Shell) let(args []string) int {
	if args = operandsOf(args); len(args) == 0 {
		return sh.failf(1, "let: expression expected")
	}
	var n int64
	for _, arg := range args {
		var ok bool
		if n, ok = sh.evaluate(arg); !ok {
			return 1
		}
	}
	return statusOf(n != 0)
}

func isBlank(s string) bool { return strings.TrimLeft(s, defaultIFS) == "" }
