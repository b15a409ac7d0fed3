package interp

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// number reads the one optional operand of exit and its like.
func (sh *Shell) number(args []string, fallback int64) (n int64, ok bool) {
	rest := operandsOf(args)
	if len(rest) == 0 {
		return fallback, true
	}
	if n, ok = parseInt(rest[0]); !ok {
		sh.errorf("%s: %s: numeric argument required", args[0], rest[0])
	} else if len(rest) > 1 {
		sh.errorf("%s: too many arguments", args[0])
		sh.leave(abandoning, 1)
	}
	return n, ok
}

func (sh *Shell) exitCode(args []string) int {
	status := sh.status
	if sh.inTrap&kindOf(trapExit) != 0 && args[0] != "return" {
		status = sh.trapStatus
	}
	if n, ok := sh.number(args, int64(status)); ok {
		return int(n & 0xff)
	}
	return 2
}

func (sh *Shell) exitShell(args []string) int {
	if sh.atPrompt() {
		sh.warn("exit\n")
	}
	if code := sh.exitCode(args); sh.flow == running {
		sh.leave(exiting, code)
	}
	return sh.status
}

func (sh *Shell) returnFrom(args []string) int {
	code := sh.exitCode(args)
	if n := len(sh.frames); n == 0 || !sh.frames[n-1].sourced && sh.localScope() == 0 {
		return sh.misuse("return: can only `return' from a function or sourced script")
	}
	sh.leave(returning, code)
	return sh.status
}

func (sh *Shell) leaveLoop(args []string) int {
	if sh.loops == 0 {
		return sh.failf(0, "%s: only meaningful in a `for', `while', or `until' loop", args[0])
	}
	n, ok := sh.number(args, 1)
	switch {
	case !ok && sh.interactive:
		sh.leave(abandoning, 128)
	case !ok:
		sh.leave(exiting, sh.status|128)
	case n < 1:
		sh.levels = sh.loops
		sh.leave(breaking, sh.failf(1, "%s: %d: loop count out of range", args[0], n))
	case args[0] == "break":
		sh.leave(breaking, 0)
	default:
		sh.leave(continuing, 0)
	}
	if n > 0 {
		sh.levels = int(min(n, int64(sh.loops)))
	}
	return sh.status
}

func (sh *Shell) shift(args []string) int {
	n, ok := sh.number(args, 1)
	switch {
	case !ok || sh.flow != running:
		return 1
	case n < 0 || n > int64(len(sh.params)) && sh.options.has(optShiftVerbose):
		return sh.failf(1, "shift: %d: shift count out of range", n)
	case n > int64(len(sh.params)):
		return 1
	}
	sh.charge(-sizeOf(sh.params[:n]))
	sh.params = sh.params[n:]
	return 0
}

func (sh *Shell) eval(args []string) int {
	_, args, ok := sh.flags(args, "")
	if !ok {
		return 2
	}
	sh.traceDepth++
	sh.evaluateText(strings.Join(args, " "), sh.line)
	sh.traceDepth--
	return sh.status
}

// readScript returns the text of a file.
func (sh *Shell) readScript(name string) (string, error) {
	f, err := sh.view().OpenFile(sh.path(name), os.O_RDONLY, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	var text strings.Builder
	for sh.fits(int64(text.Len())) {
		if _, err := io.CopyN(&text, f, 8<<10); errors.Is(err, io.EOF) {
			return text.String(), nil
		} else if err != nil {
			return "", err
		}
	}
	return "", syscall.EINTR
}

func (sh *Shell) source(args []string) int {
	_, rest, ok := sh.flags(args, "")
	if !ok {
		return 2
	} else if len(rest) == 0 {
		return sh.misuse("%s: filename argument required", args[0])
	}
	name := rest[0]
	if !strings.Contains(name, "/") && sh.options.has(optSourcepath) {
		name = append(sh.candidates(name, sh.get("PATH"), false, 1), name)[0]
	}
	text, err := sh.readScript(name)
	if err != nil {
		if sh.errorf("%s: %s", name, command.Reason(err)); sh.special && !sh.interactive {
			sh.leave(exiting, 1)
		}
		return 1
	}
	if len(rest) == 1 {
		sh.runFile(name, text)
		return sh.status
	}
	params := sh.params
	sh.setParams(rest[1:])
	sh.paramsSet = false
	if sh.runFile(name, text); !sh.paramsSet {
		sh.setParams(params)
	}
	sh.paramsSet = false
	return sh.status
}

func (sh *Shell) runFile(name, text string) {
	sh.frames = append(sh.frames, frame{name: "source", source: name, callLine: sh.line, sourced: true})
	var hidden hiddenTraps
	if action := sh.traps.m[trapDebug]; action != "" && !sh.inherits(trapDebug) {
		hidden[0] = action
		delete(sh.traps.edit(sh), trapDebug)
	}
	sh.charge(int64(len(text)))
	sh.traceDepth++
	sh.evaluateText(text, 1)
	sh.traceDepth--
	sh.charge(-int64(len(text)))
	sh.frames = sh.frames[:len(sh.frames)-1]
	sh.returned()
	sh.restoreTraps(hidden)
}

func (sh *Shell) replaceProcess(args []string) int {
	f, args, ok := sh.flags(args, "cla:")
	if !ok {
		return 2
	} else if len(args) == 0 {
		sh.keepRedirects = true
		return 0
	}
	name, code := sh.search(args[0], sh.get("PATH")), 127
	switch {
	case name == "":
		sh.errorf("exec: %s: not found", args[0])
	case !sh.usable(name, true):
		code = sh.launch(name, args, nil, false)
	default:
		env := sh.environ()
		if f.has('c') {
			env = []string{}
		}
		if f.has('a') {
			args = append([]string{f.value('a')}, args[1:]...)
		}
		sh.traps.m = nil
		sh.leave(exiting, sh.launch(name, args, env, !sh.lasting))
	}
	if !sh.interactive && !sh.options.has(optExecfail) {
		sh.leave(exiting, code)
	}
	return code
}
