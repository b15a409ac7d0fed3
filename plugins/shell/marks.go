package main

import (
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The marks that hooks.bash prints are escape codes that terminals ignore. An
// end, prompt or exit mark goes on with "code;revision;directory" and a BEL.
const (
	markPrefix = "\x1b]7770;"
	promptMark = markPrefix + "P;"
	exitMark   = markPrefix + "X;"
	// lineMark says that the shell has read a line, and is about to run it. Bash before 4.4 prints none.
	lineMark = markPrefix + "L\a"
	// maxMark is more than the longest mark that the shell prints.
	maxMark = 4200
)

// newNonce returns a nonce without digits, in which a filter that masks a PIN or a short key finds nothing to hide.
func newNonce() string {
	return strings.Map(func(r rune) rune { return rune("GHJKMNPQRSTVWXYZ"[strings.IndexRune("0123456789abcdef", r)]) }, pdk.Nonce())
}

func beginMark(nonce string) string { return markPrefix + nonce + "B\a" }
func endMark(nonce string) string   { return markPrefix + nonce + "E;" }

// printed is the condition that the terminal has shown text since an offset.
func printed(log abi.Handle, from int64, text string) abi.Condition {
	return abi.Condition{When: abi.WhenMatch, Handle: log, Offset: from, Text: text}
}

// search returns the offset of a match, or -1.
func search(t *pdk.Task, args abi.FindArgs) (int64, error) {
	found, err := pdk.Do(t, abi.LogFind, args)
	if err != nil || found.Index < 0 {
		return -1, err
	}
	return found.Offset, nil
}

// outputStart returns where a running command's output starts, or -1 if it has
// not begun by the offset to.
func outputStart(t *pdk.Task, log abi.Handle, c command, to int64) (int64, error) {
	at, err := search(t, abi.FindArgs{Log: log, From: c.From, To: to, Any: []string{beginMark(c.Nonce)}})
	if err != nil || at >= 0 {
		return max(at, 0) + int64(len(beginMark(c.Nonce))), err
	}
	// A flood can push the mark out of the log.
	info, err := t.StatLog(log)
	if err != nil || info.Start <= c.From {
		return -1, err
	}
	return c.From, nil
}

// outputEnd returns how far a running command's output reaches by now.
func outputEnd(t *pdk.Task, s *session, c command) (int64, error) {
	log, err := t.StatLog(s.Stdout)
	if err != nil {
		return 0, err
	}
	// The command may have ended a moment before that is recorded.
	at, err := search(t, abi.FindArgs{Log: s.Stdout, From: c.From, Any: []string{endMark(c.Nonce)}})
	if at < 0 {
		at = log.EndAs(abi.AsPlain)
	}
	return at, err
}

// report is what an end, prompt or exit mark says. Dir is empty if it is unknown.
type report struct {
	code *int
	dir  string
	// revision changes whenever the shell's directory or exported variables do.
	revision string
	// size is that of the whole mark.
	size int64
}

// readReport reads the mark that starts at an offset.
func readReport(t *pdk.Task, log abi.Handle, at int64) (report, error) {
	data, err := t.ReadLog(log, at, at+maxMark)
	if err == nil && !strings.Contains(string(data), "\a") {
		if _, err = t.Wait(time.Second, printed(log, at, "\a")); err == nil {
			data, err = t.ReadLog(log, at, at+maxMark)
		}
	}
	mark, _, whole := strings.Cut(string(data), "\a")
	fields := strings.Split(mark, ";")
	if err != nil || !whole || len(fields) != 5 {
		return report{}, err
	}
	r := report{revision: fields[3], dir: unescape(fields[4]), size: int64(len(mark) + 1)}
	if strings.Contains(r.dir, "****") { // a filter has masked a part of it
		r.dir = ""
	}
	if code, err := strconv.Atoi(fields[2]); err == nil {
		r.code = &code
	}
	return r, nil
}

// unescape undoes percent-encoding.
func unescape(text string) string {
	plain := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b == '%' && i+2 < len(text) {
			if n, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				b, i = byte(n), i+2
			}
		}
		plain = append(plain, b)
	}
	return string(plain)
}

// exitReport returns what a shell said as it exited after an offset. It is empty if it had no say.
func exitReport(t *pdk.Task, log abi.Handle, from int64) (report, error) {
	at, err := search(t, abi.FindArgs{Log: log, From: from, Any: []string{exitMark}, Last: true})
	if at < 0 {
		return report{}, err
	}
	return readReport(t, log, at)
}

// dirAfter returns the directory of the latest prompt or exit since an offset, or else known.
func dirAfter(t *pdk.Task, log abi.Handle, from int64, known string) (string, error) {
	at, err := search(t, abi.FindArgs{Log: log, From: from, Any: []string{promptMark, exitMark}, Last: true})
	if at < 0 {
		return known, err
	}
	r, err := readReport(t, log, at)
	if r.dir == "" {
		return known, err
	}
	return r.dir, err
}

// currentDir returns the shell's directory, which typed lines may have changed.
func currentDir(t *pdk.Task, s *session) (string, error) {
	if s.State.Entered == 0 {
		return s.State.Dir, nil
	}
	return dirAfter(t, s.Stdout, s.State.Last.From, s.State.Dir)
}
