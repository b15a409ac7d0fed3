package main

import (
	"cmp"
	_ "embed"
	"strconv"
	"strings"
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

// watch is what the subscription of a running command remembers.
type watch struct {
	Session abi.Handle `json:"session"`
	Shell   abi.Handle `json:"shell"`
	Since   string     `json:"since"`
}

// The conditions of that subscription, in order.
const (
	onEnd = iota
	onExit
	onKill
)

// killRequest is what kill appends to the session's stderr log, which a
// terminal never writes to, for the subscription of that very command to see.
func killRequest(seq int) string { return "kill " + strconv.Itoa(seq) + "\n" }

// start types a command, and hands the lock to the subscription that ends it.
func start(t *pdk.Task, s *session, shell *pdk.Process, lock abi.Handle, in execInput) error {
	c := command{
		Seq: s.State.Last.Seq + 1, Text: shorten(in.Command, maxKeptText), Status: running,
		Nonce: pdk.Nonce(), From: shell.Stdout.End, Left: in.AsyncMode,
	}
	dir, err := currentDir(t, s)
	if err != nil {
		return err
	}
	c.Dir = shorten(cmp.Or(in.ExecDir, dir), 256)
	if err := t.WriteFile(s.State.Scratch+"/command", []byte(in.Command)); err != nil {
		return err
	}
	// Both files are written each time, as a command may well have emptied /tmp.
	if err := t.WriteFile(s.State.Scratch+"/run", runFile(c.Nonce, in, s.State.PreserveSymlinks)); err != nil {
		return err
	}
	since, err := pdk.Do(t, abi.ProcMark, abi.HandleArgs{Handle: shell.Handle})
	if err != nil {
		return err
	}
	err = s.Update(func(st *state) {
		st.Last, st.Dir, st.Since = c, dir, since.Mark
		st.Typed, st.Entered, st.Line, st.LineAt = false, 0, "", 0
	})
	if err != nil {
		return err
	}
	_, err = t.Subscribe(abi.SubscribeArgs{
		Handler: "finish", Owner: s.Handle, Carry: []abi.Handle{lock}, Timeout: pdk.Millis(pdk.Seconds(in.HardTimeout)),
		For: []abi.Condition{
			onEnd:  printed(s.Stdout, c.From, endMark(c.Nonce)),
			onExit: shell.Exited(),
			onKill: printed(s.Stderr, shell.Stderr.End, killRequest(c.Seq)),
		},
	}, watch{Session: s.Handle, Shell: shell.Handle, Since: since.Mark})
	if err != nil {
		return err
	}
	// The subscription reports a shell that has just ended.
	if err := shell.Write([]byte(clearLine + typedLine + "\r")); abi.CodeOf(err) != abi.CodeClosed {
		return err
	}
	return nil
}

// runFile fills in the arguments of __sandhost_begin.
func runFile(nonce string, in execInput, preserveSymlinks bool) []byte {
	args := []string{nonce[:len(nonce)/2], nonce[len(nonce)/2:], strconv.Itoa(len(typedLine)), pdk.Quote(shown(in.Command))}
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

// finish records how a command ended, and first stops it if that is due. The
// session's lock is free when it returns.
func finish(t *pdk.Task, w watch, fired abi.Fired) error {
	s, err := pdk.GetSession[state](t, w.Session)
	if err != nil || fired.Closed {
		return err
	}
	status := completed
	if fired.Index == abi.TimedOut || fired.Index == onKill {
		if status = terminated; fired.Index == abi.TimedOut {
			status = hardTimeout
		}
		if fired, err = stopCommand(t, s, t.Process(w.Shell), w.Since); err != nil {
			return err
		}
	}
	return conclude(t, s, status, fired)
}

// conclude ends the running command at its end mark or at its shell's exit.
func conclude(t *pdk.Task, s *session, status string, end abi.Fired) (err error) {
	c, said := s.State.Last, report{}
	if end.Proc == nil {
		c.To = end.Offset
		said, err = readReport(t, s.Stdout, end.Offset)
	} else {
		c.To, c.Exited, said.code = end.Proc.Stdout.End, true, &end.Proc.ExitCode
		said.dir, err = dirAfter(t, s.Stdout, c.From, "")
	}
	if err != nil {
		return err
	}
	if c.From, err = outputStart(t, s.Stdout, c, c.To); err != nil {
		return err
	} else if c.From < 0 {
		c.From = c.To
	}
	if c.Status, c.Nonce, c.Left = status, "", false; status == completed {
		c.Code = said.code
	}
	if err := archive(t, s, c); err != nil {
		return err
	}
	return s.Update(func(st *state) { st.Last, st.Dir, st.Typed = c, cmp.Or(said.dir, st.Dir), false })
}

// abandon ends a command that is recorded as running though the lock is free,
// as happens when the instance that was concluding it crashes.
func abandon(t *pdk.Task, s *session) error {
	end, err := stopCommand(t, s, t.Process(s.State.Shell), s.State.Since)
	if err != nil {
		return err
	}
	return conclude(t, s, terminated, end)
}
