package main

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// commandKey holds a command's [commandView] as it began, since its arguments
// may be more than a session's record can hold.
const commandKey = "command"

// quietWait is how long a wait for an exit goes without headers. Clients give up on those after some minutes.
const quietWait = time.Minute

// runScript has the shell find a program by the command's own PATH and directory, and then give way to it.
// Only bash's exec has options, which a program's name must not pass for.
const runScript = `[ -z "$1" ] || PATH=$1:$PATH; shift; exec ${BASH_VERSION:+--} "$@"`

type progress struct {
	Proc    abi.Handle `json:"proc"`
	EndedAt int64      `json:"ended_at,omitempty"`
}

type commandView struct {
	ID         string   `json:"id"`
	Name       string   `json:"name"`
	Args       []string `json:"args"`
	Cwd        string   `json:"cwd"`
	SessionID  string   `json:"sessionId"`
	StartedAt  int64    `json:"startedAt"`
	ExitCode   *int     `json:"exitCode"`
	DurationMs *int64   `json:"durationMs,omitempty"`
}

type commandReply struct {
	Command      commandView `json:"command"`
	BytesWritten *int64      `json:"bytesWritten,omitempty"`
}

type command struct {
	task    *pdk.Task
	session *pdk.Session[progress]
	process *pdk.Process
	began   commandView
}

func loadCommand(t *pdk.Task, s *pdk.Session[progress]) (*command, error) {
	c := &command{task: t, session: s, process: t.Process(s.State.Proc)}
	_, text, err := pdk.Exchange(t, abi.StoreGet, abi.KeyArgs{Owner: s.Handle, Key: commandKey}, nil)
	if err != nil {
		return nil, err
	}
	return c, cmp.Or(json.Unmarshal(text, &c.began), c.process.Refresh())
}

func (c *command) reply() commandReply {
	v := c.began
	if !c.process.Running {
		v.ExitCode, v.DurationMs = new(c.process.ExitCode), new(max(0, cmp.Or(c.session.State.EndedAt, c.task.Date().UnixMilli())-v.StartedAt))
	}
	return commandReply{Command: v}
}

type runInput struct {
	Session     string            `json:"session_id"`
	Command     string            `json:"command"`
	Args        []string          `json:"args"`
	Cwd         string            `json:"cwd"`
	Env         map[string]string `json:"env"`
	Sudo        bool              `json:"sudo"`
	Timeout     int64             `json:"timeout"`
	AttachStdin bool              `json:"attachStdin"`
	Wait        bool              `json:"wait"`
	Logs        bool              `json:"logs"`
}

func run(t *pdk.Task, in runInput) (any, error) {
	b, err := enterBox(t, in.Session)
	if err != nil {
		return nil, err
	}
	dir, err := t.Dir("cwd", in.Cwd)
	if err != nil {
		return nil, err
	}
	s, err := pdk.OpenSession(t, abi.OpenArgs{
		Name: "cmd_" + pdk.Nonce(), Create: &abi.NewSession{Limit: settings.MaxCommands, LimitKey: "max_commands", Evictable: true},
	}, progress{})
	if err != nil {
		return nil, err
	}
	c, err := start(t, s, in, dir, b.Labels[pathLabel])
	if err != nil {
		_ = s.Close() // the first error says more
		return nil, err
	} else if !in.Wait {
		return commandReply{Command: c.began}, nil
	}
	stream, err := t.ReplyStream(s.Handle, ndjson)
	if err == nil {
		err = stream.Line(commandReply{Command: c.began})
	}
	if err != nil {
		return nil, err
	}
	return nil, follower{Stream: stream.Handle, Session: s.Handle, Logs: in.Logs, Exit: true}.next(t, c.process)
}

// spawnShell starts bash, or sh in an image that has no bash.
func spawnShell(t *pdk.Task, args abi.SpawnArgs) (*pdk.Process, error) {
	args.Family = abi.FamilyBash
	p, err := t.Spawn(args, nil)
	if abi.CodeOf(err) != abi.CodeUnavailable {
		return p, err
	}
	args.Runtime = "sh"
	if p, failed := t.Spawn(args, nil); abi.CodeOf(failed) != abi.CodeUnavailable && abi.CodeOf(failed) != abi.CodeNotFound {
		return p, failed
	}
	return nil, err
}

// start runs a command, with the folder programs first on its PATH unless the command has a PATH of its own.
func start(t *pdk.Task, s *pdk.Session[progress], in runInput, dir, programs string) (_ *command, err error) {
	c := &command{task: t, session: s, began: commandView{
		ID: s.Name, Name: in.Command, Args: append([]string{}, in.Args...), Cwd: dir, SessionID: in.Session, StartedAt: t.Date().UnixMilli(),
	}}
	text, _ := json.Marshal(c.began) // cannot fail
	if _, _, err := pdk.Exchange(t, abi.StorePut, abi.PutArgs{Owner: s.Handle, Key: commandKey}, text); err != nil {
		return nil, err
	}
	if _, own := in.Env["PATH"]; own {
		programs = ""
	}
	argv := append([]string{in.Command}, in.Args...)
	spawn := abi.SpawnArgs{
		Args: append([]string{"-c", runScript, "bash", programs}, argv...), Dir: dir, Env: in.Env,
		OpenStdin: in.AttachStdin, Label: strings.Join(argv, " "), Owner: s.Handle,
	}
	if in.Sudo {
		spawn.User = "root"
	}
	c.process, err = spawnShell(t, spawn)
	if code := abi.CodeOf(err); in.Sudo && (code == abi.CodeUnsupported || code == abi.CodeInvalid) {
		err = unsupported("sudo: %v; to have root, create the sandbox with an image, or set image in its template in sandbox.toml", err)
	}
	if err == nil {
		err = s.Update(func(p *progress) { p.Proc = c.process.Handle })
	}
	if err == nil {
		_, err = t.Subscribe(abi.SubscribeArgs{Handler: "ended", For: []abi.Condition{c.process.Exited()}, Owner: s.Handle}, s.Handle)
	}
	if err == nil && in.Timeout > 0 {
		_, err = t.Subscribe(abi.SubscribeArgs{Handler: "overdue", For: []abi.Condition{c.process.Exited()}, Timeout: in.Timeout, Owner: s.Handle}, c.process.Handle)
	}
	return c, err
}

// overdue kills a command at its timeout. The timeout of a spawn would send SIGTERM first, which Vercel does not.
func overdue(t *pdk.Task, process abi.Handle, fired abi.Fired) error {
	if fired.Index != abi.TimedOut {
		return nil
	}
	_, err := pdk.Do(t, abi.ProcSignal, abi.SignalArgs{Proc: process, Signal: "SIGKILL", Stop: true})
	return err
}

func ended(t *pdk.Task, session abi.Handle, _ abi.Fired) error {
	s, err := pdk.GetSession[progress](t, session)
	if err != nil {
		return err
	}
	return s.Update(func(p *progress) { p.EndedAt = t.Date().UnixMilli() })
}

type commandInput struct {
	Session string `json:"session_id"`
	Command string `json:"command_id"`
	Wait    bool   `json:"wait"`
	Signal  int    `json:"signal"`
	Offset  *int64 `json:"offset"`
	Close   bool   `json:"close"`
}

// findCommand never says 410. An SDK that is waiting for a command would resume the sandbox and run it again.
func findCommand(t *pdk.Task, in commandInput) (*command, error) {
	if err := enter(t, in.Session); err != nil {
		if failureOf(err).status == 410 {
			err = fail(404, "not_found", "the session %s has stopped, which ended its commands", in.Session)
		}
		return nil, err
	}
	s, err := pdk.FindSession[progress](t, in.Command)
	if abi.CodeOf(err) == abi.CodeNotFound {
		return nil, fail(404, "not_found", "there is no command %.64q; a session keeps %d, which is plugins.vercel.config.max_commands", in.Command, settings.MaxCommands)
	} else if err != nil {
		return nil, err
	}
	return loadCommand(t, s)
}

func getCommand(t *pdk.Task, in commandInput) (any, error) {
	c, err := findCommand(t, in)
	if err == nil && in.Wait && c.process.Running {
		err = c.process.Wait(quietWait)
	}
	if err != nil {
		return nil, err
	} else if !in.Wait || !c.process.Running {
		return c.reply(), nil
	}
	stream, err := t.ReplyStream(c.session.Handle, "application/json")
	if err != nil {
		return nil, err
	}
	return nil, follower{Stream: stream.Handle, Session: c.session.Handle, Exit: true}.next(t, c.process)
}

func listCommands(t *pdk.Task, in commandInput) (any, error) {
	if err := enter(t, in.Session); err != nil {
		return nil, err
	}
	sessions, err := pdk.ListSessions[progress](t, "")
	views := []commandView{}
	for _, s := range sessions {
		if c, err := loadCommand(t, s); err == nil { // it may be just starting, or just gone
			views = append(views, c.reply().Command)
		}
	}
	slices.SortStableFunc(views, func(a, b commandView) int { return cmp.Compare(a.StartedAt, b.StartedAt) })
	return map[string][]commandView{"commands": views}, err
}

// linuxSignals names the numbers from 1, which clients send whatever the server runs on.
const linuxSignals = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"

func kill(t *pdk.Task, in commandInput) (any, error) {
	names := strings.Fields(linuxSignals)
	if in.Signal < 1 || in.Signal > len(names) {
		return nil, badRequest("signal: must be from 1 to %d", len(names))
	}
	c, err := findCommand(t, in)
	if err != nil {
		return nil, err
	}
	return c.reply(), c.process.Signal("SIG"+names[in.Signal-1], abi.TargetTree)
}
