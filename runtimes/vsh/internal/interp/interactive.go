package interp

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// ErrInterrupted is what a line reader returns for Ctrl-C.
var ErrInterrupted = errors.New("the line was interrupted")

func (sh *Shell) becomeInteractive() {
	sh.interactive = true
	sh.proc.SetInteractive()
	for _, o := range [...]option{optExpandAliases, optEmacs, optHistory, optMonitor} {
		sh.options.set(o, true)
	}
	for name, text := range map[string]string{"PS1": `\s-\v\$ `, "PS2": "> "} {
		if sh.find(name) == nil {
			sh.assign(name, text)
		}
	}
	// A script must not be able to start its limits afresh.
	if sh.proc.IsRoot() && sh.depth == 1 {
		sh.origin.renewable = true
	}
}

// renew gives the shell a live context after an interrupt and, if it is the one
// that the host started, fresh limits.
func (sh *Shell) renew(timed bool, forgiven proc.Set) {
	sh.dropRegexps()
	if old := sh.meter; sh.proc.IsRoot() && sh.origin.renewable {
		old.Release(sh.reserved)
		sh.meter, sh.reserved = newMeter(sh.origin.ctx, sh.sys.Limits, timed, sh.origin.stderr), 0
		sh.base = sh.meter.ctx
		defer old.release()
		// A shell that is full must still be able to run "unset".
		if limit := sh.meter.Limits.Memory; limit > 0 {
			sh.held = min(sh.held, max(limit-4*chargeStep, 0))
		}
	}
	sh.ctx = sh.proc.Renew(sh.base, forgiven)
	sh.charge(0)
}

// step runs one piece of an interactive shell's work, which may be interrupted
// or pass a limit without ending the shell.
func (sh *Shell) step(work func()) {
	if !sh.interactive {
		work()
		return
	}
	if sh.renew(true, 0); !sh.halted() {
		work()
	}
	if sh.halted(); sh.flow == stopped {
		if sh.status = stopCode(sh.ctx); errors.Is(context.Cause(sh.ctx), proc.Interrupt) {
			defer sh.warn("\n")
		}
	}
	if sh.flow != exiting {
		sh.flow = running
		sh.renew(false, proc.Interrupt.Set())
		sh.halted()
	}
}

// converse reads and runs commands until the input or the shell ends.
func (sh *Shell) converse() {
	r := script.NewReader(host{sh}, "", 1)
	var failure error
	r.More = func(continued bool) (line string) {
		if failure == nil {
			line, failure = sh.promptLine(continued)
		}
		return line
	}
	for sh.flow == running {
		if r.Drained() {
			sh.step(sh.beforePrompt)
		}
		failure = nil
		list, err := r.Next()
		switch {
		case sh.flow == exiting:
		case errors.Is(failure, ErrInterrupted) || sh.halted():
			sh.flow, sh.status = running, 128+int(proc.Interrupt)
			sh.step(func() {})
		case errors.Is(err, io.EOF) && (!sh.options.has(optIgnoreEOF) || !sh.fds.get(0).isTerminal()):
			sh.warn("exit\n")
			return
		case errors.Is(err, io.EOF):
			sh.warn("Use \"exit\" to leave the shell.\n")
		case err != nil:
			sh.syntaxError(err)
		default:
			sh.remember(r.Text())
			sh.step(func() {
				if text := sh.get("PS0"); text != "" && len(list) > 0 {
					sh.showPrompt(sh.prompt(text))
				}
				sh.list(list)
			})
		}
	}
}

// atPrompt reports whether the command was typed, rather than read from a file.
func (sh *Shell) atPrompt() bool {
	return sh.interactive && !slices.ContainsFunc(sh.frames, func(f frame) bool { return f.sourced })
}

func (sh *Shell) beforePrompt() {
	sh.reportJobs()
	sh.learnSize()
	status, pipe, one, lastArg := sh.status, sh.pipeStatus, sh.oneStatus, sh.lastArg
	for _, text := range slices.Clone(sh.find("PROMPT_COMMAND").values()) {
		if sh.evaluateText(text, 1); sh.flow >= exiting {
			return
		}
		sh.flow, sh.status, sh.pipeStatus, sh.oneStatus, sh.lastArg = running, status, pipe, one, lastArg
	}
}

func (sh *Shell) learnSize() {
	if size := sh.origin.size.Load(); size != sh.knownSize {
		sh.knownSize = size
		sh.assign("COLUMNS", strconv.Itoa(int(size>>32)))
		sh.assign("LINES", strconv.Itoa(int(uint32(size))))
	}
}

// showPrompt leaves out the marks of what takes no room, which are for a line editor.
func (sh *Shell) showPrompt(prompt string) {
	sh.warn(strings.NewReplacer("\x01", "", "\x02", "").Replace(prompt))
}

// promptLine shows a prompt and reads a line. Traps run while it waits.
func (sh *Shell) promptLine(continued bool) (string, error) {
	name, prompt := "PS1", ""
	if continued {
		name = "PS2"
	}
	sh.step(func() { prompt = sh.prompt(sh.get(name)) })
	defer sh.learnSize()
	if sh.flow != running {
		return "", io.EOF
	}
	readLine := sh.origin.terminal.ReadLine
	if readLine == nil || sh.fds.get(0) != sh.origin.stdin {
		sh.showPrompt(prompt)
		line, err := sh.readRecord(sh.ctx, sh.fds.get(0), nil, '\n')
		if len(line) > 0 && errors.Is(err, io.EOF) {
			return string(line) + "\n", nil
		}
		return string(line), err
	}
	for {
		ctx, cancel := sh.proc.Wakeable(sh.ctx)
		line, err := readLine(ctx, prompt, slices.Clip(sh.history))
		woken := ctx.Err() != nil
		if cancel(); err == nil {
			return strings.TrimSuffix(line, "\n") + "\n", nil
		} else if !woken || sh.halted() {
			return "", err
		}
		if sh.step(sh.runTraps); sh.flow != running {
			return "", err
		}
	}
}
