package main

// Where no kernel serves bash, each cell is a new bash. A file carries its variables, functions and folder to the next.

import (
	_ "embed" // for the script
	"fmt"
	"regexp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// bashKind is the kind of the sessions, each of which owns a scratch folder and the cells' background jobs.
const bashKind = "code"

//go:embed scripts/cell.bash
var cellScript string

var (
	bashName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// reservedBashName matches the variables of [cellScript], and those that bash keeps read-only.
	reservedBashName = regexp.MustCompile(`^(__e2b_.*|BASHOPTS|BASH_VERSINFO|EUID|PPID|SHELLOPTS|UID)$`)
)

type bashState struct {
	Folder string `json:"folder"`
}

func closeBash(t *pdk.Task, c *codeContext) error {
	s, err := pdk.OpenSession(t, abi.OpenArgs{Kind: bashKind, Name: c.Session, Peek: true}, bashState{})
	if err != nil {
		return nil // it has run no cell
	}
	return s.Close()
}

func runBash(t *pdk.Task, c *codeContext, in codeInput, user string) error {
	// Values go in the environment, as any user can read a process's arguments.
	names, env := []string{}, map[string]string{}
	for name, value := range in.Env {
		if !bashName.MatchString(name) {
			return badRequest("bash cannot have the variable %.100q: a name has letters, digits and _, and starts with no digit", name)
		} else if reservedBashName.MatchString(name) {
			return badRequest("the variable %.100q is reserved in a bash cell", name)
		}
		names, env["__e2b_env_"+name] = append(names, name), value
	}
	if _, err := t.ActAs("user", user); err != nil {
		return err
	}
	s, err := pdk.OpenSession(t, abi.OpenArgs{Kind: bashKind, Name: c.Session, Create: &abi.NewSession{}}, bashState{})
	if err != nil {
		return err
	} else if _, err := s.Lock("cell", 0); err != nil {
		return err
	}
	lost := s.State.Folder == "" && c.Cells > 0
	if s.State.Folder == "" {
		scratch, err := t.Scratch(s.Handle)
		if err == nil {
			err = s.Update(func(state *bashState) { state.Folder = scratch.Path })
		}
		if err != nil {
			return err
		}
	}
	if err := t.WriteFile(s.State.Folder+"/cell", []byte(in.Code)); err != nil {
		return err
	}
	args := append([]string{"-c", cellScript, "bash", s.State.Folder}, names...)
	p, err := t.Spawn(abi.SpawnArgs{Runtime: "bash", Args: args, Env: env, Dir: c.Cwd, Label: in.Code, Timeout: cellSeconds * 1000}, nil)
	if err != nil {
		return err
	}
	out, err := openCell(t, c)
	if err != nil {
		return err
	}
	if lost {
		out.note("The sandbox was stopped since the last cell, and earlier variables are gone.")
	}
	for name, log := range map[string]abi.Handle{"stdout": p.Stdout.Handle, "stderr": p.Stderr.Handle} {
		prefix := fmt.Sprintf(`{"type":%q,"timestamp":%d,"text":`, name, t.Date().UnixNano())
		_, _ = pdk.Do(t, abi.StreamPipe, abi.PipeArgs{Stream: out.stream.Handle, Log: log, Lossless: true, Prefix: prefix, Suffix: "}\n"}) // the wait finds a client that has gone
	}
	fired, err := t.Wait(0, p.Exited(), out.disconnected(), abi.Condition{When: abi.WhenClosed, Handle: s.Handle})
	if err != nil || fired.Proc == nil {
		// Stopping is gentler than the task's end, so bash saves its state.
		if t.Detach() == nil {
			_ = p.Stop()
		}
		out.error("Interrupted", "the context was restarted or removed", "")
	} else {
		_, _ = pdk.Do(t, abi.StreamSend, abi.SendArgs{Stream: out.stream.Handle, Drain: true}) // the client has gone
		_ = t.Move(p.Handle, s.Handle)                                                         // or its background jobs end with the task
		if code := fired.Proc.ExitCode; code != 0 {
			out.exited(code)
		}
	}
	out.end()
	return nil
}
