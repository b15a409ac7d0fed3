// Package expr has the command that evaluates an expression given as arguments.
package expr

import (
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

const help = `Usage: expr EXPRESSION
Print its value. The exit code is 1 if that is empty or 0, and 2 on an error.
From the loosest to the tightest:
  A | B, A & B
  A < B, A <= B, A = B, A != B, A >= B, A > B
  A + B, A - B, A * B, A / B, A % B
  TEXT : REGEXP, match TEXT REGEXP
  substr TEXT FROM LENGTH, index TEXT CHARACTERS, length TEXT, + WORD, ( EXPRESSION )
`

const (
	maxNesting = 1000
	// maxDigits keeps one operation short, as it cannot be cancelled.
	maxDigits = 100_000
)

// Commands returns expr.
func Commands() []command.Command {
	return []command.Command{{Name: "expr", Help: help, Run: run, FailureCode: 2}}
}

func run(c *command.Call) error {
	e := &evaluator{call: c, args: c.Args[1:], bytes: regex.ByteLocale(c.Getenv)}
	if e.take("--"); len(e.args) == 0 {
		return errors.New("missing operand")
	}
	value := e.binary(0, true)
	if len(e.args) > 0 {
		e.fail("syntax error: unexpected argument '%s'", e.args[0])
	}
	if e.err != nil {
		return e.err
	}
	if _, err := io.WriteString(c.Stdout, value+"\n"); err != nil || !isNull(value) {
		return err
	}
	return command.Exit(1)
}

// evaluator keeps its first error, after which it has no arguments left.
type evaluator struct {
	call  *command.Call
	args  []string
	last  string
	depth int
	bytes bool
	err   error
}

func (e *evaluator) fail(format string, args ...any) string {
	if e.args = nil; e.err == nil {
		e.err = fmt.Errorf(format, args...)
	}
	return ""
}

func (e *evaluator) take(words ...string) bool {
	if len(e.args) == 0 || !slices.Contains(words, e.args[0]) {
		return false
	}
	e.last, e.args = e.args[0], e.args[1:]
	return true
}

func isInteger(s string) bool {
	s = strings.TrimPrefix(s, "-")
	return s != "" && strings.Trim(s, "0123456789") == ""
}

func isNull(s string) bool { return s == "" || isInteger(s) && strings.Trim(s, "-0") == "" }

// binary reads the operators of one level. Unless live, it computes nothing.
func (e *evaluator) binary(level int, live bool) string {
	levels := [...]string{"|", "&", "< <= = == != >= >", "+ -", "* / %", ":"}
	if level == len(levels) {
		return e.primary(live)
	}
	left := e.binary(level+1, live)
	for operators := strings.Fields(levels[level]); e.take(operators...); {
		op := e.last
		right := e.binary(level+1, live && (op != "|" || isNull(left)) && (op != "&" || !isNull(left)))
		if err := e.call.Err(); err != nil {
			return e.fail("%w", err)
		} else if live && e.err == nil {
			left = e.apply(op, left, right)
		}
	}
	return left
}

func (e *evaluator) apply(op, left, right string) string {
	switch {
	case op == ":":
		return e.match(left, right)
	case op == "|" && isNull(left) && !isNull(right):
		return right
	case op == "|" && !isNull(left), op == "&" && !isNull(left) && !isNull(right):
		return left
	case op == "|" || op == "&":
		return "0"
	}
	var a, b big.Int
	numeric, order := isInteger(left) && isInteger(right), strings.Compare(left, right)
	if numeric {
		if len(left)+len(right) > maxDigits {
			return e.fail("a number has more than %d digits", maxDigits)
		}
		a.SetString(left, 10)
		b.SetString(right, 10)
		order = a.Cmp(&b)
	}
	switch {
	case strings.ContainsAny(op, "<=>"):
		if op == "!=" && order != 0 || op != "!=" && strings.Contains(op, "<=>"[order+1:order+2]) {
			return "1"
		}
		return "0"
	case !numeric:
		return e.fail("non-integer argument")
	case op == "+":
		a.Add(&a, &b)
	case op == "-":
		a.Sub(&a, &b)
	case op == "*":
		a.Mul(&a, &b)
	case b.Sign() == 0:
		return e.fail("division by zero")
	case op == "/":
		a.Quo(&a, &b)
	default:
		a.Rem(&a, &b)
	}
	return a.String()
}

func (e *evaluator) characters(s string) []string {
	if e.call.Budget.Fits(16*int64(len(s))) != nil {
		return nil
	} else if !e.bytes {
		return strings.Split(s, "")
	}
	each := make([]string, len(s))
	for i := range each {
		each[i] = s[i : i+1]
	}
	return each
}

func (e *evaluator) match(text, pattern string) string {
	re, err := regex.Compile(e.call.Context, pattern, regex.Options{Bytes: e.bytes, Reserve: e.call.Reserve})
	if err != nil {
		return e.fail("%w", err)
	}
	at, err := re.Submatch(text, 0)
	switch matched := at != nil && at[0] == 0; {
	case err != nil:
		return e.fail("%w", err)
	case re.Groups() > 0 && matched && at[2] >= 0:
		return text[at[2]:at[3]]
	case re.Groups() > 0:
		return ""
	case matched:
		return strconv.Itoa(len(e.characters(text[:at[1]])))
	}
	return "0"
}

func (e *evaluator) primary(live bool) string {
	if e.depth++; e.depth > maxNesting {
		return e.fail("the expression is nested more than %d deep", maxNesting)
	}
	defer func() { e.depth-- }()
	switch {
	case e.take("+"):
	case e.take("length"):
		return strconv.Itoa(len(e.characters(e.primary(live))))
	case e.take("match"):
		if text, pattern := e.primary(live), e.primary(live); live {
			return e.match(text, pattern)
		}
		return ""
	case e.take("index"):
		text, wanted := e.characters(e.primary(live)), e.primary(live)
		return strconv.Itoa(1 + slices.IndexFunc(text, func(s string) bool { return e.call.Err() != nil || strings.Contains(wanted, s) }))
	case e.take("substr"):
		text := e.characters(e.primary(live))
		from, _ := strconv.Atoi(e.primary(live)) // what is no number gives nothing
		length, _ := strconv.Atoi(e.primary(live))
		if from < 1 || from > len(text) || length < 1 {
			return ""
		}
		return strings.Join(text[from-1:][:min(length, len(text)-from+1)], "")
	case e.take("("):
		value := e.binary(0, live)
		if !e.take(")") {
			return e.fail("syntax error: expecting ')' after '%s'", e.last)
		}
		return value
	case e.take(")"):
		return e.fail("syntax error: unexpected ')'")
	}
	if len(e.args) == 0 {
		return e.fail("syntax error: missing argument after '%s'", e.last)
	}
	e.take(e.args[0])
	return e.last
}
