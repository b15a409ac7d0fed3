package interp

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// interpret reads and runs commands until the text or the shell ends. With
// final, the last command may take over the process.
func (sh *Shell) interpret(r *script.Reader, final bool) {
	ran := false
	for !sh.halted() {
		list, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			if sh.syntaxError(err) {
				ran = true
				continue
			}
			return
		}
		if sh.options.has(optVerbose) {
			sh.warn(strings.TrimSuffix(r.Text(), "\n") + "\n")
		}
		ran = ran || len(list) > 0
		size := int64(len(r.Text())) * stringCost
		if sh.charge(size); final && r.Exhausted() {
			sh.lastly(list)
		} else {
			sh.list(list)
		}
		sh.charge(-size)
		// An error drops only its own line, except in a subshell.
		if sh.flow == aborting && sh.subshells == 0 {
			sh.flow = running
		}
		if sh.flow == abandoning && sh.depth == sh.ownDepth && sh.mode != 'c' {
			sh.flow = running
		}
	}
	if !ran && sh.flow == running {
		sh.status = 0
	}
}

// syntaxError reports an error of the reader, and whether to read on.
func (sh *Shell) syntaxError(err error) bool {
	failure, ok := errors.AsType[*script.Error](err)
	if sh.halted() || !ok {
		return false
	}
	sh.line = failure.Line
	status := sh.misuse("%s", failure.Text)
	switch own := sh.depth == sh.ownDepth; {
	case failure.In == script.InArray:
		sh.settle(1)
		return true
	case failure.In == script.InSubstitution && own && sh.mode == 'c':
		sh.status = 127
	case failure.In != script.InConditional || !own:
		sh.status = status
	}
	return false
}

// reach notes the line of a statement, if it has one.
func (sh *Shell) reach(s *script.Stmt) {
	if s.Line > 0 {
		sh.line = s.Line + sh.lineShift
	}
}

// evaluateText runs text one call deeper, as eval does.
func (sh *Shell) evaluateText(text string, line int) {
	outer, shift := sh.line, sh.lineShift
	sh.lineShift = 0
	sh.call(func() { sh.interpret(script.NewReader(host{sh}, text, line), false) })
	sh.line, sh.lineShift = outer, shift
}

func (sh *Shell) list(list script.List) {
	for _, s := range list {
		if sh.stmt(s); sh.flow != running {
			return
		}
	}
}

// lastly runs a list after which the process ends.
func (sh *Shell) lastly(list script.List) {
	if len(list) == 0 {
		return
	}
	last := list[len(list)-1]
	if sh.list(list[:len(list)-1]); sh.flow == running {
		_, simple := last.Cmd.(*script.Simple)
		sh.final = simple && !last.Negated && !last.Background && len(sh.traps.m) == 0
		sh.stmt(last)
	}
}

func (sh *Shell) stmt(s *script.Stmt) {
	switch {
	case sh.options.has(optNoexec):
		return
	case !sh.descend():
	case s.Background:
		sh.background(s)
	default:
		sh.foreground(s)
	}
	if sh.ascend(); sh.proc.Pending() {
		sh.runTraps()
	}
}

func (sh *Shell) foreground(s *script.Stmt) {
	outer := sh.tolerant
	if s.Negated && sh.options.has(optErrexit) {
		sh.tolerant++
	}
	sh.redirected(s)
	if sh.tolerant = outer; s.Negated && sh.flow < returning {
		sh.status = statusOf(sh.status != 0)
	}
}

func (sh *Shell) redirected(s *script.Stmt) {
	sh.reach(s)
	substitutions := len(sh.substitutions)
	judged, trapped := true, len(sh.traps.m) > 0 && sh.traps.m[trapError] != ""
	if simple, ok := s.Cmd.(*script.Simple); ok {
		sh.simple(s, simple)
	} else if len(s.Redirects) == 0 {
		judged = sh.compound(s)
	} else {
		saved, ok := sh.redirect(s.Redirects)
		if ok {
			judged = sh.compound(s)
		} else if sh.flow == running {
			sh.status = 1
		}
		sh.undo(saved)
	}
	if len(sh.substitutions) > substitutions {
		sh.endSubstitutions(substitutions)
	}
	if !judged {
		return
	}
	if _, ok := s.Cmd.(*script.Pipeline); !ok {
		sh.pipeStatus, sh.oneStatus = nil, sh.status
	}
	if sh.status != 0 && sh.tolerant == 0 && !s.Negated && !sh.halted() {
		sh.failed(s, trapped)
	}
}

// failed acts on a failure that nothing tests. An ERR trap counts only if it was set beforehand.
func (sh *Shell) failed(s *script.Stmt, trapped bool) {
	sh.reach(s)
	if trapped {
		sh.trap(trapError)
	}
	if sh.options.has(optErrexit) {
		sh.leave(exiting, sh.status)
	}
}

// compound reports whether the command's own status counts for errexit, rather
// than those of the commands within it.
func (sh *Shell) compound(s *script.Stmt) (judged bool) {
	switch c := s.Cmd.(type) {
	case *script.Pipeline:
		sh.pipeline(c)
		return true
	case *script.Subshell:
		child := sh.fork(false, false)
		child.jobs = nil
		sh.settle(sh.wait(child, func() { child.lastly(c.Body) }))
		return true
	case *script.Arith:
		if sh.announce(s) {
			n, ok := sh.arithmeticCommand(c.Expr)
			sh.settle(statusOf(ok && n != 0))
		}
		return true
	case *script.Cond:
		if sh.announce(s) {
			sh.settle(sh.cond(c))
		}
		return true
	case *script.AndOr:
		sh.andOr(c)
	case *script.Group:
		sh.list(c.Body)
	case *script.If:
		sh.choose(c)
	case *script.While:
		sh.loop(c.Body, func() bool { return sh.holds(c.Cond) != c.Until })
	case *script.For:
		sh.forEach(s, c)
	case *script.ArithFor:
		sh.count(s, c)
	case *script.Case:
		if sh.announce(s) {
			sh.match(c)
		}
	case *script.Function:
		sh.status = sh.define(c)
	case *script.Time:
		sh.timed(c)
	case *script.Coproc:
		sh.coprocess(c)
	}
	return false
}

// settle sets the status, unless an error or an exit has set it.
func (sh *Shell) settle(status int) {
	if sh.flow < aborting {
		sh.status = status
	}
}

// announce counts a command, runs the DEBUG trap, and reports whether to go on.
func (sh *Shell) announce(s *script.Stmt) bool {
	if sh.inTrap == 0 {
		sh.current = s
	}
	if sh.countCommand() != nil {
		sh.flow = stopped
	}
	if len(sh.traps.m) > 0 {
		sh.trap(trapDebug)
	}
	return sh.flow == running
}

func (sh *Shell) andOr(c *script.AndOr) {
	for i, s := range c.Stmts {
		switch {
		case sh.flow != running:
			return
		case i > 0 && c.And[i-1] != (sh.status == 0):
		case i < len(c.And):
			sh.holds(c.Stmts[i : i+1])
		default:
			sh.stmt(s)
		}
	}
}

// holds runs a condition.
func (sh *Shell) holds(cond script.List) bool {
	sh.tolerant++
	sh.list(cond)
	sh.tolerant--
	return sh.status == 0
}

func (sh *Shell) choose(c *script.If) {
	for i, cond := range c.Conds {
		if holds := sh.holds(cond); sh.flow != running {
			return
		} else if holds {
			sh.list(c.Bodies[i])
			return
		}
	}
	if c.Else == nil {
		sh.status = 0
	}
	sh.list(c.Else)
}

func (sh *Shell) match(c *script.Case) {
	if sh.options.has(optXtrace) {
		sh.trace("case " + c.Word.Raw + " in")
	}
	subject, status, falling := sh.text(c.Word), 0, false
	for _, arm := range c.Arms {
		if !falling && !slices.ContainsFunc(arm.Patterns, func(w *script.Word) bool { return sh.flow != running || sh.matches(subject, w, 0) }) {
			continue
		}
		if sh.flow != running {
			return
		}
		if sh.list(arm.Body); len(arm.Body) > 0 {
			status = sh.status
		}
		if falling = arm.End == ";&"; arm.End == ";;" {
			break
		}
	}
	sh.settle(status)
}
