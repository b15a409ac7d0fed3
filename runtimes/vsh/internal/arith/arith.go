// Package arith evaluates bash's integer arithmetic.
//
// It evaluates as it reads, as bash does: nothing is allocated, and what stands
// before a syntax error has had its effect.
package arith

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxDepth bounds parentheses and variables that name other variables, together.
const maxDepth = 1024

// Ref is a variable, or with Indexed an element of one.
type Ref struct {
	Name, Index string
	Indexed     bool
}

// Variables is what an expression reads and writes.
type Variables interface {
	// Resolve evaluates an index, so that a[i++]++ does so only once.
	Resolve(ref Ref, depth int) (Ref, error)
	Load(Ref) (string, error)
	Store(Ref, int64) error
}

// Error is a fault in an expression.
type Error struct{ Expression, Reason, Token string }

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %s (error token is \"%s\")", strings.TrimLeft(e.Expression, " \t\n"), e.Reason, e.Token)
}

type evaluator struct {
	vars       Variables
	src        string
	pos, token int
	depth      int
	// idle is positive in a branch that is read but not taken.
	idle int
	err  error
}

// Eval returns the value of src. depth is that of the evaluation that asks, or 0.
func Eval(vars Variables, src string, depth int) (int64, error) {
	if n, ok := decimal(src); ok {
		return n, nil
	}
	e := evaluator{vars: vars, src: src, depth: depth}
	if e.peek(); e.pos == len(src) {
		return 0, nil
	}
	n := e.comma()
	if c := e.peek(); e.pos < len(src) {
		if e.token = e.pos; c == '=' {
			e.fail("attempted assignment to non-variable")
		} else if isNameByte(c) || strings.IndexByte("():!~", c) >= 0 {
			e.fail("syntax error in expression")
		}
		e.fail("syntax error: invalid arithmetic operator")
	}
	return n, e.err
}

// decimal is the fast path for the usual value of a variable.
func decimal(s string) (n int64, ok bool) {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return 0, false
		}
		n = n*10 + int64(s[i]-'0')
	}
	return n, len(s) < 2 || s[0] != '0'
}

func (e *evaluator) fail(reason string) int64 {
	return e.stop(&Error{Expression: e.src, Reason: reason, Token: e.src[e.token:]})
}

// stop keeps the first error, and leaves nothing more to read.
func (e *evaluator) stop(err error) int64 {
	if e.err == nil {
		e.err = err
	}
	e.pos = len(e.src)
	e.idle++
	return 0
}

func (e *evaluator) peek() byte {
	for ; e.pos < len(e.src); e.pos++ {
		if c := e.src[e.pos]; c != ' ' && c != '\t' && c != '\n' {
			return c
		}
	}
	return 0
}

func (e *evaluator) at(n int) byte {
	if e.pos+n < len(e.src) {
		return e.src[e.pos+n]
	}
	return 0
}

func (e *evaluator) take(c byte) bool {
	if e.peek() != c {
		return false
	}
	e.token = e.pos
	e.pos++
	return true
}

func (e *evaluator) comma() int64 {
	n := e.expression(0)
	for e.take(',') {
		n = e.expression(0)
	}
	return n
}

// operator returns the binary operator at hand, and how tightly it binds.
func (e *evaluator) operator() (op string, power int) {
	c, size := e.peek(), 1
	doubled := e.at(1) == c
	switch c {
	case '?':
		power = 1
	case '|':
		if power = 4; doubled {
			power, size = 2, 2
		}
	case '&':
		if power = 6; doubled {
			power, size = 3, 2
		}
	case '^':
		power = 5
	case '=', '!':
		if e.at(1) == '=' {
			power, size = 7, 2
		}
	case '<', '>':
		if power = 8; doubled {
			power, size = 9, 2
		} else if e.at(1) == '=' {
			size = 2
		}
	case '+', '-':
		power = 10
	case '*', '/', '%':
		if power = 11; doubled && c == '*' {
			power, size = 12, 2
		}
	}
	if power == 0 {
		return "", 0
	}
	return e.src[e.pos : e.pos+size], power
}

// expression reads operators that bind more tightly than floor. At 0 it may assign.
func (e *evaluator) expression(floor int) int64 {
	if e.depth++; e.depth > maxDepth {
		return e.fail("expression recursion level exceeded")
	}
	n := e.unary(floor == 0)
	for {
		op, power := e.operator()
		if power == 0 || power <= floor {
			e.depth--
			return n
		}
		e.token = e.pos
		switch e.pos += len(op); power {
		case 1:
			n = e.choose(n != 0)
		case 2, 3:
			decided := truth((n != 0) == (power == 2))
			e.idle += int(decided)
			right := e.expression(power)
			if e.idle -= int(decided); decided == 0 {
				n = right
			}
			n = truth(n != 0)
		case 12:
			n = e.apply(op, n, e.expression(power-1))
		default:
			n = e.apply(op, n, e.expression(power))
		}
	}
}

func (e *evaluator) choose(first bool) int64 {
	skip := int(truth(!first))
	e.idle += skip
	yes := e.comma()
	if e.idle -= skip; !e.take(':') {
		return e.fail("`:' expected for conditional expression")
	}
	e.idle += 1 - skip
	no := e.expression(-1) // as 0, but with no assignment
	if e.idle -= 1 - skip; first {
		return yes
	}
	return no
}

func truth(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func (e *evaluator) apply(op string, a, b int64) int64 {
	switch op {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/", "%":
		switch {
		case e.idle > 0:
			return 0
		case b == 0:
			return e.fail("division by 0")
		case op == "/":
			return a / b
		}
		return a % b
	case "**":
		if b < 0 {
			return e.fail("exponent less than 0")
		}
		n := int64(1)
		for ; b > 0; a, b = a*a, b>>1 {
			if b&1 == 1 {
				n *= a
			}
		}
		return n
	case "<<":
		return a << (b & 63)
	case ">>":
		return a >> (b & 63)
	case "&":
		return a & b
	case "|":
		return a | b
	case "^":
		return a ^ b
	case "<":
		return truth(a < b)
	case "<=":
		return truth(a <= b)
	case ">":
		return truth(a > b)
	case ">=":
		return truth(a >= b)
	case "==":
		return truth(a == b)
	}
	return truth(a != b)
}

func isNameStart(c byte) bool { return c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }
func isNameByte(c byte) bool  { return isNameStart(c) || '0' <= c && c <= '9' }

func (e *evaluator) unary(mayAssign bool) int64 {
	const tightest = 12
	c := e.peek()
	if e.pos < len(e.src) {
		e.token = e.pos
	}
	switch {
	case isNameStart(c):
		return e.variable(mayAssign)
	case isNameByte(c):
		return e.number()
	case c == '(':
		e.pos++
		n := e.comma()
		if !e.take(')') {
			return e.fail("missing `)'")
		}
		return n
	case c == '!':
		e.pos++
		return truth(e.expression(tightest) == 0)
	case c == '~':
		e.pos++
		return ^e.expression(tightest)
	case c != '+' && c != '-':
		return e.fail("syntax error: operand expected")
	}
	sign, after := int64(','-int(c)), e.pos+1
	if e.at(1) == c {
		if e.pos += 2; isNameStart(e.peek()) {
			ref := e.reference()
			return e.store(ref, e.load(ref)+sign)
		}
	}
	e.pos = after
	return sign * e.expression(tightest)
}

func (e *evaluator) reference() Ref {
	start := e.pos
	for isNameByte(e.at(0)) {
		e.pos++
	}
	ref := Ref{Name: e.src[start:e.pos]}
	if e.at(0) != '[' {
		return ref
	}
	size := IndexLength(e.src[e.pos:])
	if size < 0 {
		e.fail("bad array subscript")
		return ref
	}
	ref.Index, ref.Indexed = e.src[e.pos+1:e.pos+size-1], true
	if e.pos += size; e.idle == 0 {
		var err error
		if ref, err = e.vars.Resolve(ref, e.depth+1); err != nil {
			e.stop(err)
		}
	}
	return ref
}

// IndexLength returns the length of the [index] with which s starts, or -1.
func IndexLength(s string) int {
	var quote byte
	for i, depth := 0, 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && quote != '\'':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case (c == '\'' || c == '"') && strings.IndexByte(s[i+1:], c) >= 0:
			quote = c
		case c == '[':
			depth++
		case c == ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func (e *evaluator) variable(mayAssign bool) int64 {
	ref := e.reference()
	c := e.peek()
	if (c == '+' || c == '-') && e.at(1) == c {
		e.pos += 2
		n := e.load(ref)
		e.store(ref, n+int64(','-int(c)))
		return n
	}
	if !mayAssign {
		return e.load(ref)
	}
	if c == '=' && e.at(1) != '=' {
		e.take(c)
		return e.store(ref, e.expression(0))
	}
	n := e.load(ref)
	if op, power := e.operator(); (power >= 4 && power <= 6 || power >= 9 && power <= 11) && e.at(len(op)) == '=' {
		e.token = e.pos
		e.pos += len(op) + 1
		return e.store(ref, e.apply(op, n, e.expression(0)))
	}
	return n
}

func (e *evaluator) load(ref Ref) int64 {
	if e.idle > 0 {
		return 0
	}
	text, err := e.vars.Load(ref)
	if err != nil {
		return e.stop(err)
	}
	n, err := Eval(e.vars, text, e.depth)
	if err != nil {
		return e.stop(err)
	}
	return n
}

func (e *evaluator) store(ref Ref, n int64) int64 {
	// Bash reads a token ahead, so a stray character stops the assignment before it.
	if c := e.peek(); e.idle == 0 && e.err == nil && strings.IndexByte("#.;'\"$\\{}[]@`", c) < 0 {
		if err := e.vars.Store(ref, n); err != nil {
			return e.stop(err)
		}
	}
	return n
}

func (e *evaluator) number() int64 {
	start := e.pos
	for c := e.at(0); isNameByte(c) || c == '#' || c == '@'; c = e.at(0) {
		e.pos++
	}
	text := e.src[start:e.pos]
	n, ok := decimal(text)
	if ok {
		return n
	}
	n, err := based(text)
	if err != nil {
		return e.stop(&Error{Expression: e.src[:e.pos], Reason: err.Error(), Token: text})
	}
	return n
}

func based(text string) (n int64, err error) {
	base := 10
	if prefix, digits, found := strings.Cut(text, "#"); found {
		if base, err = strconv.Atoi(prefix); err != nil || prefix[0] == '0' {
			return 0, errors.New("invalid number")
		} else if base < 2 || base > 64 {
			return 0, errors.New("invalid arithmetic base")
		} else if text = digits; text == "" {
			return 0, errors.New("invalid integer constant")
		}
	} else if strings.HasPrefix(text, "0x") || strings.HasPrefix(text, "0X") {
		base, text = 16, text[2:]
	} else if text[0] == '0' {
		base = 8
	}
	if base <= 36 {
		text = strings.ToLower(text)
	}
	for i := range len(text) {
		digit := strings.IndexByte("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ@_"[:base], text[i])
		if digit < 0 {
			return 0, errors.New("value too great for base")
		}
		n = n*int64(base) + int64(digit)
	}
	return n, nil
}
