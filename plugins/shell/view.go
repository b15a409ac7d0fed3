package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// maxOutput is in characters, for an exec that truncates and for a view.
	maxOutput = 30_000
	// consoleRecords is how many commands a view lists. All but the newest
	// have the last maxRecord bytes of their output.
	consoleRecords = 10
	maxRecord      = 8 << 10
	// maxScreenSearch is how far back a full-screen program is looked for.
	maxScreenSearch = 8 << 20
)

const shellLost = "The shell did not survive being stopped. " + nextShell

const nextShell = "The next command starts a new one, with only its directory and exported variables."

func stopHint(cause string) string { return "The command was ended because " + cause + "." }

// result is the reply of exec and of view.
type result struct {
	SessionID string   `json:"session_id"`
	Command   *string  `json:"command"`
	Status    string   `json:"status"`
	Output    pdk.Text `json:"output"`
	Console   []record `json:"console"`
	ExitCode  *int     `json:"exit_code"`
}

type record struct {
	PS1     string   `json:"ps1"`
	Command string   `json:"command"`
	Output  pdk.Text `json:"output"`
}

func recordOf(s *session, c command) record {
	r := record{PS1: c.Dir + "$ ", Command: c.Text, Output: pdk.LogText(s.Stdout, max(c.From, c.To-maxRecord), c.To, abi.AsPlain)}
	if c.To-c.From > maxRecord {
		r.Output.Parts = append(pdk.Literal("[... earlier output truncated ...]\n").Parts, r.Output.Parts...)
	}
	return r
}

// soFar narrows a running command's range to the output that it has by now.
func soFar(t *pdk.Task, s *session, c command) (command, error) {
	if !c.running() {
		return c, nil
	}
	var err error
	if c.To, err = outputEnd(t, s, c); err != nil {
		return c, err
	}
	if c.From, err = outputStart(t, s.Stdout, c, c.To); c.From < 0 {
		c.From = c.To
	}
	return c, err
}

// screenOr returns the screen if a program has been drawing on it in
// [from, to), and otherwise text.
func screenOr(t *pdk.Task, s *session, from, to int64, text pdk.Text) (pdk.Text, error) {
	if from >= to {
		return text, nil
	}
	leaves := []string{"\x1b[?1049l", "\x1b[?1047l", "\x1b[?47l"}
	draws := []string{"\x1b[?1049h", "\x1b[?1047h", "\x1b[?47h", "\x1b[H", "\x1b[1;1H", "\x1b[2J"}
	found, err := pdk.Do(t, abi.LogFind, abi.FindArgs{
		Log: s.Stdout, From: max(from, to-maxScreenSearch), To: to, Any: append(leaves, draws...), Last: true,
	})
	if err != nil || found.Index < len(leaves) {
		return text, err
	}
	screen, err := pdk.Do(t, abi.ScreenRender, abi.HandleArgs{Handle: s.State.Shell})
	if err != nil {
		t.Logf("warn", "session %q is shown as text: %v", s.Name, err)
		return text, nil
	}
	return pdk.Literal(screen.Text), nil
}

// execResult describes one command. Status differs from the command's own when
// the wait for it gave up.
func execResult(t *pdk.Task, s *session, c command, status string, truncate bool) (*result, error) {
	c, err := soFar(t, s, c)
	if err != nil {
		return nil, err
	}
	r := &result{
		SessionID: s.Name, Command: &c.Text, Status: status, ExitCode: c.Code,
		Output: pdk.LogText(s.Stdout, c.From, c.To, abi.AsPlain), Console: []record{recordOf(s, c)},
	}
	if truncate {
		r.Output.MaxChars = maxOutput
	}
	switch {
	case c.running():
		r.Output, err = screenOr(t, s, c.From, c.To, r.Output)
	case c.StopCause != "":
		t.AddHint(stopHint(c.StopCause))
	case c.Exited && c.Status != completed:
		t.AddHint(shellLost)
	case c.Exited:
		t.AddHint("The shell has exited. " + nextShell)
	}
	return r, err
}

// cutShort describes a running command whose session has ended.
func cutShort(t *pdk.Task, s *session, in execInput) *result {
	explainEnd(t, s)
	r := &result{SessionID: s.Name, Command: &in.Command, Status: terminated, Console: []record{}}
	// The log stays readable while this request uses the session.
	if c, err := soFar(t, s, s.State.Last); err == nil {
		if r.Output = pdk.LogText(s.Stdout, c.From, c.To, abi.AsPlain); in.Truncate {
			r.Output.MaxChars = maxOutput
		}
	}
	return r
}

// explainEnd says why a session ended while its command ran.
func explainEnd(t *pdk.Task, s *session) {
	if cause := stopCause(t, s); cause != "" {
		t.AddHint(stopHint(cause))
	} else {
		t.AddHint("The session was closed while the command ran.")
	}
}

func view(t *pdk.Task, in target) (*result, error) {
	s, err := pdk.FindSession[state](t, in.ID)
	if err != nil {
		return nil, err
	}
	if wantsEvents(t) {
		return nil, streamView(t, s)
	}
	r, err := viewResult(t, s)
	return r, closedMeanwhile(s, err)
}

func viewResult(t *pdk.Task, s *session) (*result, error) {
	// The status is read first, so that the output of what has ended is whole.
	status, err := statusOf(t, s)
	if err != nil {
		return nil, err
	}
	last, err := soFar(t, s, s.State.Last)
	if err != nil {
		return nil, err
	}
	r := &result{SessionID: s.Name, Status: status}
	if r.Console, err = console(t, s, last); err != nil {
		return nil, err
	}
	if last.Seq > 0 {
		r.Command = &last.Text
	}
	if status == completed && s.State.LineAt == 0 {
		r.ExitCode = last.Code
	}
	to, err := viewEnd(t, s, last)
	if err != nil {
		return nil, err
	}
	r.Output = pdk.LogText(s.Stdout, last.From, to, abi.AsPlain).Cut(maxOutput)
	if status == running {
		r.Output, err = screenOr(t, s, max(last.From, s.State.LineAt), to, r.Output)
	}
	return r, err
}

// viewEnd returns the end of the last command's output, or that of the
// terminal's if more than a prompt has followed.
func viewEnd(t *pdk.Task, s *session, last command) (int64, error) {
	if last.running() {
		return last.To, nil
	}
	if !s.State.Typed {
		if at, err := search(t, abi.FindArgs{Log: s.Stdout, From: last.To, Any: []string{"\n"}}); at < 0 {
			return last.To, err
		}
	}
	log, err := t.StatLog(s.Stdout)
	return log.EndAs(abi.AsPlain), err
}

// console lists the latest execs, oldest first.
func console(t *pdk.Task, s *session, last command) ([]record, error) {
	records := []record{}
	for seq := max(1, last.Seq-consoleRecords+1); seq < last.Seq; seq++ {
		c, err := recall(t, s, seq)
		if err != nil {
			return nil, err
		}
		records = append(records, recordOf(s, c))
	}
	if last.Seq > 0 {
		// Clients such as deer-flow read a command's output from the last record.
		newest := recordOf(s, last)
		newest.Output = pdk.LogText(s.Stdout, last.From, last.To, abi.AsPlain).Cut(maxOutput)
		records = append(records, newest)
	}
	return records, nil
}
