package main

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The operator's console shows each exec, and each line that is typed at the prompt, as an activity.

// beginExec shows an exec for as long as its lock is held.
func beginExec(t *pdk.Task, s *session, shell, lock abi.Handle, c command, text string) abi.Handle {
	output := &abi.ActivityOutput{Log: s.Stdout, From: c.From, After: beginMark(c.Nonce), Until: endMark(c.Nonce)}
	return t.BeginActivity(abi.NewActivity{Label: text, Proc: shell, Interruptible: true, Owner: lock, Stdout: output}).Handle
}

func outcomeOf(status string, code *int) abi.Outcome {
	switch {
	case status == hardTimeout:
		return abi.OutcomeTimeout
	case status == terminated:
		return abi.OutcomeKilled
	case code != nil && *code == 0:
		return abi.OutcomeOK
	}
	return abi.OutcomeError
}

// typedKey names the session's [typedProgress] in its store, and the lock that guards it.
const typedKey = "typed"

// typedProgress is how far typed lines have been shown.
type typedProgress struct {
	// Next is the offset from which marks are still to be looked for.
	Next int64 `json:"next"`
	// Activity is that of the line which runs, if one does.
	Activity abi.Handle `json:"activity,omitempty"`
}

// showTyped begins and ends the activities of typed lines, by the marks that are new. What it misses, its next call finds.
func showTyped(t *pdk.Task, s *session) error {
	lock, err := t.Lock(s.Handle, typedKey, 0)
	if err != nil {
		return err
	}
	defer t.Close(lock)
	var p typedProgress
	if _, data, err := pdk.Exchange(t, abi.StoreGet, abi.KeyArgs{Owner: s.Handle, Key: typedKey}, nil); err == nil {
		_ = pdk.Unmarshal(data, &p) // the plugin has written it
	}
	before := p
	for more := true; more; {
		if p.Activity != "" {
			more, err = p.endLine(t, s)
		} else {
			more, err = p.beginLine(t, s)
		}
	}
	if p == before {
		return err
	}
	data, _ := pdk.Marshal(&p) // it has only a number and a string
	_, _, putErr := pdk.Exchange(t, abi.StorePut, abi.PutArgs{Owner: s.Handle, Key: typedKey}, data)
	return cmp.Or(err, putErr)
}

func (p *typedProgress) beginLine(t *pdk.Task, s *session) (begun bool, _ error) {
	from := max(p.Next, s.State.Last.To)
	at, err := search(t, abi.FindArgs{Log: s.Stdout, From: from, Any: []string{lineMark}})
	if at < 0 {
		return false, err
	}
	// An exec's line has the mark too. Reading the session after the search shows any such exec.
	if err := s.Reload(); err != nil || s.State.Last.running() || s.State.Last.To > at {
		return false, err
	}
	p.Next = at + int64(len(lineMark))
	label, err := echoedLine(t, s.Stdout, from, at)
	output := &abi.ActivityOutput{Log: s.Stdout, From: p.Next, Until: promptMark}
	p.Activity = t.BeginActivity(abi.NewActivity{Label: label, Proc: s.State.Shell, Interruptible: true, Owner: s.State.Shell, Stdout: output}).Handle
	return err == nil, err
}

func (p *typedProgress) endLine(t *pdk.Task, s *session) (ended bool, _ error) {
	shell, err := shellOf(t, s)
	if err != nil {
		return false, err
	}
	// Several commands that are entered together each have a line mark, and only the last a prompt.
	found, err := pdk.Do(t, abi.LogFind, abi.FindArgs{Log: s.Stdout, From: p.Next, Any: []string{promptMark, exitMark}})
	if err != nil || found.Index < 0 && shell.Running {
		return false, err
	}
	said := report{code: &shell.ExitCode}
	if found.Index >= 0 {
		p.Next = found.Offset
		said, err = readReport(t, s.Stdout, found.Offset)
	}
	t.Activity(p.Activity).End(outcomeOf(completed, said.code), said.code, nil)
	p.Activity = ""
	return err == nil, err
}

// wraps returns the offsets of the " \r" that the line editor prints when a typed key reaches the right edge.
func wraps(echo []byte) (offsets []int) {
	for i := range echo {
		if rest, ok := bytes.CutPrefix(echo[i:], []byte(" \r")); ok && len(rest) > 0 && rest[0] != '\r' && rest[0] != '\n' {
			offsets = append(offsets, i)
		}
	}
	return offsets
}

// withoutPrompt drops a prompt that ends as most do. Any other stays.
func withoutPrompt(line string) string {
	for i := range line {
		if strings.HasPrefix(line[i:], "$ ") || strings.HasPrefix(line[i:], "# ") {
			return line[i+len("$ "):]
		}
	}
	return line
}

// echoedLine returns the command that the terminal has shown between two offsets. It goes by the
// echo and not by the keys, so it has the line as it was edited, and never a password.
func echoedLine(t *pdk.Task, log abi.Handle, from, to int64) (string, error) {
	const unknown = "(a typed command)"
	from = max(from, to-maxShown)
	raw, err := t.ReadLog(log, from, to)
	if err != nil {
		return unknown, err
	}
	var text strings.Builder
	base := to - int64(len(raw))
	for _, wrap := range append(wraps(raw), len(raw)) {
		end := base + int64(wrap)
		_, plain, err := pdk.Exchange(t, abi.LogRead, abi.ReadArgs{Log: log, From: from, To: end, Plain: true}, nil)
		if err != nil {
			return unknown, err
		}
		text.Write(plain)
		from = end + int64(len(" \r"))
	}
	// The command is the last line, or the last few if they have the prompt that continues one.
	lines := strings.Split(strings.TrimRight(text.String(), "\n"), "\n")
	first := len(lines) - 1
	for ; first > 0 && strings.HasPrefix(lines[first], "> "); first-- {
		lines[first] = lines[first][len("> "):]
	}
	lines[first] = withoutPrompt(lines[first])
	return cmp.Or(strings.TrimSpace(strings.Join(lines[first:], "\n")), unknown), nil
}
