package interp

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
)

// The conditions that can be trapped beside signals.
const (
	trapExit   proc.Signal = 0
	trapDebug              = proc.Last + 1
	trapError              = proc.Last + 2
	trapReturn             = proc.Last + 3
)

// trapKinds says which traps are running: a bit for each condition from
// trapDebug on, and one for all the others.
type trapKinds uint8

func kindOf(condition proc.Signal) trapKinds { return 1 << max(condition-proc.Last, 0) }

func conditionName(condition proc.Signal) string {
	switch {
	case condition > proc.Last:
		return [...]string{"DEBUG", "ERR", "RETURN"}[condition-trapDebug]
	case condition == trapExit:
		return "EXIT"
	case condition.Name() == "":
		return strconv.Itoa(int(condition))
	}
	return "SIG" + condition.Name()
}

func parseCondition(text string) (proc.Signal, bool) {
	for condition := trapDebug; condition <= trapReturn; condition++ {
		if strings.EqualFold(text, conditionName(condition)) {
			return condition, true
		}
	}
	return proc.Parse(text)
}

// trap runs the action for a condition, if there is one, and keeps the status.
func (sh *Shell) trap(condition proc.Signal) {
	action, kind := sh.traps.m[condition], kindOf(condition)
	if action == "" || condition > proc.Last && sh.inTrap&kind != 0 || sh.flow >= aborting {
		return
	}
	outer := struct {
		flow                                   flow
		inTrap                                 trapKinds
		status, levels, one, tolerant, trapped int
		pipe                                   []int
		lastArg                                string
	}{sh.flow, sh.inTrap, sh.status, sh.levels, sh.oneStatus, sh.tolerant, sh.trapStatus, sh.pipeStatus, sh.lastArg}
	line := 1
	if condition > proc.Last {
		line = sh.line
	}
	sh.flow, sh.inTrap, sh.tolerant, sh.trapStatus = running, sh.inTrap|kind, 0, sh.status
	sh.traceDepth++
	sh.evaluateText(action, line)
	sh.traceDepth--
	sh.inTrap, sh.tolerant, sh.trapStatus = outer.inTrap, outer.tolerant, outer.trapped
	if sh.flow == running {
		sh.flow, sh.levels, sh.status = outer.flow, outer.levels, outer.status
		sh.oneStatus, sh.pipeStatus, sh.lastArg = outer.one, outer.pipe, outer.lastArg
	}
}

// runTraps acts on the signals that have come.
func (sh *Shell) runTraps() {
	for sh.proc.Pending() && sh.flow < aborting {
		if signal := sh.proc.Take(); signal != 0 {
			sh.trap(signal)
		}
	}
}

func (sh *Shell) exitTrap() {
	if sh.traps.m[trapExit] == "" {
		return
	}
	status, killed := sh.status, sh.flow == stopped
	if killed {
		// As in bash, it runs after any signal but SIGKILL.
		signal, ok := errors.AsType[proc.Signal](context.Cause(sh.ctx))
		if !ok || signal == proc.Kill {
			return
		}
		defer func(ended context.Context) { sh.ctx = ended }(sh.ctx)
		sh.ctx = sh.proc.Renew(sh.base, ^proc.Kill.Set())
	}
	sh.flow = running
	if sh.trap(trapExit); sh.flow == stopped {
		sh.status = stopCode(sh.ctx)
	} else if killed || sh.flow != exiting {
		sh.status = status
	}
}

// resetTraps leaves a new subshell only the traps that it inherits.
func (sh *Shell) resetTraps() {
	if sh.inTrap &^= kindOf(trapExit); len(sh.traps.m) == 0 {
		return
	}
	if sh.parentTraps == nil {
		sh.parentTraps = sh.traps.m
	}
	maps.DeleteFunc(sh.traps.edit(sh), func(condition proc.Signal, action string) bool {
		return action != "" && !sh.inherits(condition)
	})
}

func (sh *Shell) inherits(condition proc.Signal) bool {
	if condition == trapError {
		return sh.options.has(optErrtrace)
	}
	return condition > proc.Last && sh.options.has(optFunctrace)
}

// hiddenTraps holds the actions from trapDebug on that a function does not inherit.
type hiddenTraps [3]string

func (sh *Shell) hideTraps(traced bool) (hidden hiddenTraps) {
	for condition := trapDebug; condition <= trapReturn && len(sh.traps.m) > 0; condition++ {
		if action := sh.traps.m[condition]; action != "" && !sh.inherits(condition) && (!traced || condition == trapError) {
			hidden[condition-trapDebug] = action
			delete(sh.traps.edit(sh), condition)
		}
	}
	return hidden
}

func (sh *Shell) restoreTraps(hidden hiddenTraps) {
	for i, action := range hidden {
		if condition := trapDebug + proc.Signal(i); action != "" {
			if _, replaced := sh.traps.m[condition]; replaced {
				sh.charge(-int64(len(action)))
			} else {
				sh.traps.edit(sh)[condition] = action
			}
		}
	}
}

func (sh *Shell) ignoreInterrupts() {
	sh.proc.Handle(proc.Interrupt.Set()|proc.Quit.Set(), proc.Ignore)
}

func (sh *Shell) setTrap(args []string) (status int) {
	f, args, ok := sh.flags(args, "lp")
	switch {
	case !ok:
		return 2
	case f.has('l'):
		return sh.listSignals(nil)
	case f.has('p') || len(args) == 0:
		return sh.listTraps(args)
	}
	action, specs := args[0], args[1:]
	if _, ok := parseCondition(action); ok && (len(specs) == 0 || isPositional(action)) {
		action, specs = "-", args
	} else if len(specs) == 0 {
		return sh.misuse("trap: usage: trap [-lp] [[arg] signal_spec ...]")
	}
	sh.parentTraps = nil
	for _, spec := range specs {
		condition, ok := parseCondition(spec)
		if !ok {
			status = sh.failf(1, "trap: %s: invalid signal specification", spec)
			continue
		}
		if conditionName(condition) == "SIGCHLD" && action != "" && action != "-" {
			status = sh.failf(1, "trap: %s is not supported: it is never sent", spec)
			continue
		}
		sh.charge(int64(len(action) - len(sh.traps.m[condition])))
		switch sh.traps.edit(sh)[condition] = action; action {
		case "-":
			delete(sh.traps.m, condition)
			if sh.proc.Handle(condition.Set(), proc.Default); sh.interactive && (condition == proc.Terminate || condition == proc.Quit) {
				sh.proc.Handle(condition.Set(), proc.Ignore)
			}
		case "":
			sh.proc.Handle(condition.Set(), proc.Ignore)
		default:
			sh.proc.Handle(condition.Set(), proc.Trap)
		}
	}
	return status
}

func (sh *Shell) listTraps(specs []string) (status int) {
	traps := sh.traps.m
	if sh.parentTraps != nil {
		traps = sh.parentTraps
	}
	var conditions []proc.Signal
	if len(specs) == 0 {
		conditions = slices.Sorted(maps.Keys(traps))
	}
	for _, spec := range specs {
		if condition, ok := parseCondition(spec); ok {
			conditions = append(conditions, condition)
		} else {
			status = sh.failf(1, "trap: %s: invalid signal specification", spec)
		}
	}
	for _, condition := range conditions {
		if action, ok := traps[condition]; ok {
			sh.print("trap -- " + quoting.Single(action) + " " + conditionName(condition) + "\n")
		}
	}
	return status
}
