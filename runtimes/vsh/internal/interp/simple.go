package interp

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

func (sh *Shell) simple(s *script.Stmt, c *script.Simple) {
	final := sh.final
	if sh.final = false; !sh.announce(s) {
		return
	}
	sh.substituted = false
	var args []string
	var arrays map[int][]element
	if len(c.Words) > 0 {
		if args, arrays = sh.arguments(c.Words); sh.flow != running {
			return
		}
	}
	if len(args) == 0 {
		sh.assignments(s, c)
		return
	}
	size := sizeOf(args)
	if sh.charge(size); len(c.Assigns) > 0 {
		sh.pushScope(true)
		for _, w := range c.Assigns {
			sh.bind(w)
		}
	}
	if sh.options.has(optXtrace) && sh.flow == running {
		sh.traceWords(args)
	}
	if sh.flow == running {
		sh.withRedirects(s, c, args, arrays, final)
	}
	if len(c.Assigns) > 0 {
		if sh.options.has(optPosix) && isSpecialBuiltin(args[0]) {
			for _, name := range slices.Sorted(maps.Keys(sh.scopes[len(sh.scopes)-1].vars.m)) {
				sh.promote(name)
			}
		}
		sh.popScope()
	}
	sh.charge(-size)
	if sh.lastArg = args[len(args)-1]; arrays[len(args)-1] != nil {
		sh.lastArg = strings.TrimRight(sh.lastArg, "+=")
	}
}

func (sh *Shell) withRedirects(s *script.Stmt, c *script.Simple, args []string, arrays map[int][]element, final bool) {
	if len(s.Redirects) == 0 {
		sh.arrays = arrays
		sh.settle(sh.dispatch(args, final))
		sh.keepRedirects = false
		return
	}
	// Redirections do not see the assignments before their command.
	var bound scope
	top := len(sh.scopes) - 1
	if len(c.Assigns) > 0 {
		bound, sh.scopes[top] = sh.scopes[top], scope{temporary: true}
	}
	saved, ok := sh.redirect(s.Redirects)
	if len(c.Assigns) > 0 {
		sh.scopes[top], sh.env = bound, nil
	}
	switch program := sh.functions.m[args[0]] == nil && sh.builtin(args[0]) == nil; {
	case ok:
		if sh.arrays = arrays; final && program {
			saved.close()
		}
		sh.settle(sh.dispatch(args, final))
	case sh.flow >= aborting && sh.flow != stopped && program:
		// Bash expands a program's redirections in the child, which alone fails.
		sh.flow = running
	case sh.options.has(optPosix) && isSpecialBuiltin(args[0]) && !sh.interactive:
		sh.leave(exiting, 1)
	default:
		sh.settle(1)
	}
	if sh.keepRedirects {
		sh.keepRedirects = false
		saved.close()
	}
	sh.undo(saved)
}

// arguments expands a command's words. Those of a declaration that are
// assignments are not split, and their (elements) are returned apart.
func (sh *Shell) arguments(words []*script.Word) (args []string, arrays map[int][]element) {
	if !script.IsDeclaration(words[0].Raw) {
		return sh.fields(words), nil
	}
	x := sh.expander(asFields)
	defer x.release()
	x.fields = make([]string, 0, len(words))
	for _, w := range words {
		switch a := w.Assign; {
		case a != nil && a.Value == nil && words[0].Raw != "alias":
			if arrays == nil {
				arrays = map[int][]element{}
			}
			v := sh.find(a.Name)
			associative := v != nil && v.table != nil && sh.localScope() == 0 ||
				slices.ContainsFunc(x.fields, func(s string) bool { return strings.HasPrefix(s, "-") && strings.Contains(s, "A") })
			arrays[len(x.fields)] = sh.elements(a.Elements, associative)
			raw := strings.ReplaceAll(w.Raw, "\\\n", "")
			x.fields = append(x.fields, raw[:strings.Index(raw, "=(")+1])
		case a != nil && (!w.Braces || !sh.hasBraces(w)):
			x.fields = append(x.fields, sh.text(w))
			x.grow(len(x.fields[len(x.fields)-1]))
		default:
			x.word(w)
		}
	}
	return x.fields, arrays
}

func (sh *Shell) hasBraces(w *script.Word) bool {
	braces, err := script.SplitBraces(host{sh}, w.Raw)
	return err == nil && braces.Count() > 1
}

// assignments runs a command that has no name.
func (sh *Shell) assignments(s *script.Stmt, c *script.Simple) {
	for _, w := range c.Assigns {
		if !sh.perform(w) {
			if sh.flow == running && sh.options.has(optErrexit) && sh.tolerant == 0 {
				sh.leave(exiting, 1)
			}
			sh.leave(aborting, 1)
			if sh.options.has(optPosix) && !sh.interactive {
				sh.leave(exiting, 1)
			}
			return
		}
	}
	var ok bool
	if slices.ContainsFunc(s.Redirects, func(r *script.Redirect) bool { return r.Var != "" }) {
		// As in bash, {name}>file with no command leaves nothing behind.
		child := sh.fork(false, false)
		sh.wait(child, func() {
			var saved descriptors
			saved, ok = child.redirect(s.Redirects)
			saved.close()
		})
	} else {
		var saved descriptors
		saved, ok = sh.redirect(s.Redirects)
		sh.undo(saved)
	}
	if !ok {
		sh.settle(1)
	} else if !sh.substituted {
		sh.status = 0
	}
	sh.lastArg = ""
}

func (sh *Shell) dispatch(args []string, final bool) int {
	if f := sh.functions.m[args[0]]; f != nil && (!sh.options.has(optPosix) || !isSpecialBuiltin(args[0])) {
		return sh.invoke(f, args)
	}
	if b := sh.builtin(args[0]); b != nil {
		outer := sh.special
		sh.special = sh.options.has(optPosix) && isSpecialBuiltin(args[0])
		status := sh.runBuiltin(b, args)
		sh.special = outer
		return status
	}
	return sh.external(args, sh.get("PATH"), final)
}

func (sh *Shell) runBuiltin(b builtin, args []string) int {
	status := b(sh, args)
	if err := sh.writeErr; err != nil {
		if sh.writeErr = nil; errors.Is(err, syscall.EPIPE) {
			sh.proc.Signal(proc.Pipe)
		}
		if !sh.halted() {
			return sh.failf(1, "%s: write error: %s", args[0], command.Reason(err))
		}
	}
	return status
}

// print writes a builtin's output. An error is reported when the builtin ends.
func (sh *Shell) print(text string) { sh.output(append(sh.scratch[:0], text...)) }

// output is [Shell.print] for bytes that were appended to the shell's scratch space.
func (sh *Shell) output(b []byte) {
	const worthKeeping = 4 << 10
	if sh.writeErr == nil && len(b) > 0 {
		_, sh.writeErr = sh.write(sh.fds.get(1), b)
	}
	if cap(b) <= worthKeeping {
		sh.scratch = b
	}
}
