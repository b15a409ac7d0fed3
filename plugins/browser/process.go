package main

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	sessionName = "browser"
	startTime   = 2 * time.Minute
	// closeTime is how long Chromium has to save its profile.
	closeTime = 10 * time.Second
	// startedAnew ends each notice of a browser that has gone.
	startedAnew = "and was restarted. Its tabs, routes, extra headers and session cookies are gone."
)

//go:embed bridge/*.cjs
var bridgeFiles embed.FS

// state is the record of the sandbox's one session.
type state struct {
	// Proc is the bridge, if one has been started, and Socket is where it listens.
	Proc   abi.Handle `json:"proc,omitempty"`
	Socket string     `json:"socket,omitempty"`
	// Notice tells of a restart. It waits for a reply that has a hint, which a picture does not.
	Notice string `json:"notice,omitempty"`
}

// browser is a task's use of the session.
type browser struct {
	*pdk.Session[state]
	task *pdk.Task
}

// lockBrowser opens the session, and waits until nobody else is starting or closing its bridge.
func lockBrowser(t *pdk.Task) (b browser, lock abi.Handle, err error) {
	if settings.Disabled {
		return b, "", pdk.Fail(501, "the browser is switched off, by DISABLE_BROWSER or plugins.browser.config.disabled")
	}
	// With a saved value, the host says why a session has ended.
	create := &abi.NewSession{IdleTimeout: settings.IdleTimeout, Saved: json.RawMessage("{}")}
	for {
		b.task = t
		if b.Session, err = pdk.OpenSession(t, abi.OpenArgs{Name: sessionName, Create: create}, state{}); err == nil {
			lock, err = b.Lock("process", 0)
		}
		if !pdk.Gone(err) { // or else it was closed meanwhile
			return b, lock, err
		}
	}
}

// openBrowser returns the browser, which it starts if need be.
func openBrowser(t *pdk.Task) (browser, error) {
	b, lock, err := lockBrowser(t)
	if err != nil {
		return b, err
	}
	if err := b.ensureRunningLocked(); err != nil {
		return b, err
	}
	return b, t.Close(lock)
}

// ensureRunningLocked starts the bridge unless it runs. The session's lock must be held.
func (b browser) ensureRunningLocked() error {
	notice := b.State.Notice
	if b.State.Proc != "" {
		p := b.task.Process(b.State.Proc)
		if err := p.Refresh(); err == nil && p.Running {
			return nil
		} else if err != nil && !pdk.Gone(err) {
			return err
		}
		notice = "The browser " + howEnded(b.task, p) + ", " + startedAnew
		if err := b.task.Close(p.Handle); err != nil {
			return err
		}
	} else if b.Lost != nil {
		notice = "The browser was closed, as " + b.Lost.Reason + ", " + startedAnew
	}
	if err := b.UpdateWith(abi.UpdateArgs{Recovered: true}, func(s *state) { *s = state{Notice: notice} }); err != nil {
		return err
	}
	return b.startLocked()
}

// startLocked starts the bridge, and waits until it has Chromium ready. The session's lock must be held.
func (b browser) startLocked() error {
	t := b.task
	sandbox, err := pdk.Do(t, abi.SandboxInfo, abi.None{})
	if err != nil {
		return err
	} else if sandbox.Isolation == "virtual" {
		return pdk.Fail(501, `a "virtual" sandbox runs no real programs, so it has no browser; use one with the isolation "namespace", "gvisor" or "none"`)
	}
	folder, err := install(t, sandbox)
	if err != nil {
		return err
	}
	p, err := t.Spawn(abi.SpawnArgs{Family: abi.FamilyNode, Args: []string{folder.Path + "/main.cjs"}, Resident: true, Label: "Chromium"}, nil)
	if err != nil {
		return fmt.Errorf("the browser needs Node.js 18 or later: %w", err)
	}
	socket := folder.Path + "/bridge.sock"
	probe, err := p.Dial(socket, abi.ProtocolLines, startTime)
	if abi.CodeOf(err) == abi.CodeCancelled {
		return err
	} else if err != nil {
		return pdk.Fail(503, "the browser did not start: %s", cmp.Or(stderrTail(t, p), err.Error()))
	}
	if err := cmp.Or(t.Close(probe.Handle), t.Move(folder.Handle, p.Handle), t.Move(p.Handle, b.Handle)); err != nil {
		return err
	}
	return b.Update(func(s *state) { s.Proc, s.Socket = p.Handle, socket })
}

// install makes a scratch folder of the task's, with the bridge and its options.
func install(t *pdk.Task, sandbox abi.SandboxDetail) (abi.Scratch, error) {
	folder, err := t.Scratch("")
	if err != nil {
		return folder, err
	}
	files, err := bridgeFiles.ReadDir("bridge")
	if err != nil {
		return folder, err
	}
	for _, file := range files {
		source, err := bridgeFiles.ReadFile("bridge/" + file.Name())
		if err == nil {
			err = t.WriteFile(folder.Path+"/"+file.Name(), source)
		}
		if err != nil {
			return folder, err
		}
	}
	chosen, err := optionsFor(t, sandbox)
	if err != nil {
		return folder, err
	}
	return folder, t.WriteFile(folder.Path+"/options.json", chosen)
}

// stopLocked ends the bridge, once Chromium has saved its cookies. The session's lock must be held.
func (b browser) stopLocked() error {
	if b.State.Proc != "" {
		p := b.task.Process(b.State.Proc)
		if p.Signal("SIGTERM", abi.TargetProcess) == nil {
			_ = p.Wait(closeTime) // it is killed in any case
		}
		if err := b.task.Close(p.Handle); err != nil {
			return err
		}
	}
	return b.Update(func(s *state) { s.Proc, s.Socket = "", "" })
}

// howEnded describes the end of a bridge, whose last line says what became of Chromium.
func howEnded(t *pdk.Task, p *pdk.Process) string {
	tail := stderrTail(t, p)
	last := tail[strings.LastIndexByte(tail, '\n')+1:]
	switch {
	case p.Limit != "":
		return "crashed (" + strings.TrimSuffix(p.Limit, ".") + ")"
	case p.Killed:
		return "was killed"
	case p.ExitCode == 0:
		return "was closed"
	case strings.HasPrefix(last, "Chromium ended"):
		return "crashed (" + last + ")"
	}
	return fmt.Sprintf("crashed (its bridge ended with exit code %d)", p.ExitCode)
}

// stderrTail returns the end of a process's stderr.
func stderrTail(t *pdk.Task, p *pdk.Process) string {
	const enough = 2 << 10
	if p.Refresh() != nil {
		return ""
	}
	text, _ := t.ReadLog(p.Stderr.Handle, p.Stderr.End-enough, p.Stderr.End) // the failure is told without it
	return strings.TrimSpace(string(text))
}

// tellOfRestart moves a waiting notice into the reply's hint.
func (b browser) tellOfRestart() error {
	if b.State.Notice == "" {
		return nil
	}
	b.task.AddHint(b.State.Notice)
	return b.Update(func(s *state) { s.Notice = "" })
}
