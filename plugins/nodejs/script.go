package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// runScript runs code in a process of its own, which ends with the task.
func runScript(t *pdk.Task, in executeInput) (*result, error) {
	node, err := findNode(t, in.Version)
	if err != nil {
		return nil, err
	}
	scratch, err := installDriver(t, "script.cjs")
	if err != nil {
		return nil, err
	}
	if err := t.WriteFile(scratch.Path+"/code", []byte(in.Code)); err != nil {
		return nil, err
	}
	args := abi.SpawnArgs{
		Family: abi.FamilyNode, Runtime: node, Args: []string{scratch.Path + "/script.cjs"}, Dir: in.Cwd, Timeout: pdk.Millis(in.timeout()),
		Label: in.Code, Kind: "cell",
	}
	if len(in.Files) > 0 && in.Cwd == "" {
		workspace, err := workspaceDir(t)
		if err != nil {
			return nil, err
		}
		args.Dir, args.Args = scratch.Path+"/work", append(args.Args, workspace+"/node_modules")
	}
	if _, err := writeFiles(t, args.Dir, in.Files); err != nil {
		return nil, err
	}
	p, err := t.Spawn(args, []byte(in.Stdin))
	if err != nil {
		return nil, err
	}
	if err := t.BeginEvents(); err != nil {
		return nil, err
	}
	if err := p.WaitStreamed("stdout"); err != nil {
		return nil, err
	}

	r := newResult(in.Code, p.StdoutText(), p.StderrText())
	if p.StopCause != "" {
		t.AddHint("The code was told to end, because " + p.StopCause + ".")
	}
	switch {
	case p.TimedOut:
		r.timeOut(in.Timeout)
	case p.Proc.Signal != "":
		r.fail(p.ExitCode, failuref("ProcessDied", "Node.js %s", howEnded(p.Proc)))
	case p.ExitCode != 0:
		var cause *failure
		if readJSON(t, scratch.Path+"/failure.json", &cause) != nil {
			cause = nil // the code chose to exit
		}
		r.fail(p.ExitCode, cause)
	}
	return r, nil
}

func workspaceDir(t *pdk.Task) (string, error) {
	sandbox, err := pdk.Do(t, abi.SandboxInfo, abi.None{})
	return sandbox.Workspace, err
}
