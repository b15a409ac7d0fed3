package main

import (
	"cmp"
	_ "embed"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

//go:embed run.bash
var runScript string

const (
	// clearLine drops half-typed input. The space keeps Ctrl-U from ringing the bell.
	clearLine = "\x05 \x15"
	// typedLine is all that an exec types, so no command meets the line editor.
	typedLine = `\builtin . "$__sandhost/run" && ((1))`
	// maxShown bounds a command that the terminal shows and keeps in its history.
	maxShown = 32 << 10
)

// start types a command, and hands the lock to the subscription that ends it.
// If the request is to have a head start on that, it returns the lock instead.
func start(t *pdk.Task, s *session, shell *pdk.Process, lock abi.Handle, in execInput) (held abi.Handle, err error) {
	if err := cmp.Or(awaitEditor(t, s, shell), growToDefault(t, s)); err != nil {
		return "", err
	}
	c := command{
		Seq: s.State.Last.Seq + 1, Text: shorten(in.Command, maxKeptText), Status: running,
		Nonce: newNonce(), From: shell.Stdout.End, Left: in.AsyncMode,
	}
	dir, err := currentDir(t, s)
	if err != nil {
		return "", err
	}
	c.Dir = shorten(cmp.Or(in.ExecDir, dir), 256)
	if err := overwrite(t, s.State.Scratch+"/command", []byte(in.Command)); err != nil {
		return "", err
	}
	// Both files are written each time, as a command may well have emptied /tmp.
	if err := overwrite(t, s.State.Scratch+"/run", runFile(c.Nonce, in, s.State.PreserveSymlinks)); err != nil {
		return "", err
	}
	since, err := pdk.Do(t, abi.ProcMark, abi.HandleArgs{Handle: shell.Handle})
	if err != nil {
		return "", err
	}
	if in.HardTimeout > 0 {
		c.Deadline = t.Now().UnixMilli() + pdk.Millis(pdk.Seconds(in.HardTimeout))
	}
	c.Activity = beginExec(t, s, shell.Handle, lock, c, in.Command)
	err = s.Update(func(st *state) {
		st.Last, st.Dir, st.Since = c, dir, since.Mark
		st.Typed, st.Entered, st.Line, st.LineAt = false, 0, "", 0
	})
	if err != nil {
		return "", err
	}
	if in.waits() && !wantsEvents(t) {
		held = lock
	} else if err := watch(t, s, lock); err != nil {
		return "", err
	}
	// The subscription reports a shell that has just ended.
	echo := abi.Echo{Line: typedLine, Show: strings.ReplaceAll(shown(in.Command), "\n", "\r\n"), Until: beginMark(c.Nonce)}
	if err := typeLine(t, shell, echo); abi.CodeOf(err) != abi.CodeClosed {
		return held, err
	}
	return held, nil
}

// typeLine enters a line of the plugin's own at the prompt. The terminal shows echo.Show in its place.
func typeLine(t *pdk.Task, shell *pdk.Process, echo abi.Echo) error {
	_, _, err := pdk.Exchange(t, abi.ProcWrite, abi.WriteArgs{Proc: shell.Handle, Echo: &echo}, []byte(clearLine+echo.Line+"\r"))
	return err
}

// awaitEditor waits until the shell shows its prompt, and so reads keys itself.
// Before that the terminal would echo the line too, and the command would be shown twice.
func awaitEditor(t *pdk.Task, s *session, shell *pdk.Process) error {
	if shell.Stdout.End > s.State.Prompt || s.State.Mute {
		return nil
	}
	shown := abi.Condition{When: abi.WhenOutput, Handle: s.Stdout, Offset: s.State.Prompt, As: abi.AsRaw}
	fired, err := t.Wait(time.Second, shown, shell.Exited())
	if err == nil && fired.Index == abi.TimedOut {
		err = s.Update(func(st *state) { st.Mute = true })
	}
	return cmp.Or(err, shell.Refresh())
}

// overwrite is safe for the files of an exec: bash reads each whole before it
// runs any of it, and the exec before has ended.
func overwrite(t *pdk.Task, path string, data []byte) error {
	_, _, err := pdk.Exchange(t, abi.FSWrite, abi.FileWriteArgs{Path: path, InPlace: true}, data)
	return err
}

// runFile fills in the arguments of __sandhost_begin.
func runFile(nonce string, in execInput, preserveSymlinks bool) []byte {
	args := []string{nonce[:len(nonce)/2], nonce[len(nonce)/2:], pdk.Quote(shown(in.Command))}
	if in.ExecDir != "" && (in.PreserveSymlinks || preserveSymlinks) {
		args = append(args, "-L", pdk.Quote(in.ExecDir))
	} else if in.ExecDir != "" {
		args = append(args, "-P", pdk.Quote(in.ExecDir))
	}
	return []byte(strings.Replace(runScript, "@ARGUMENTS@", strings.Join(args, " "), 1))
}

// shown returns a command as a person is to see it, with nothing in it that a
// terminal would act on.
func shown(text string) string {
	if len(text) > maxShown {
		return "# a command of " + strconv.Itoa(len(text)) + " bytes"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return '?'
		}
		return r
	}, strings.TrimRight(text, "\n"))
}
