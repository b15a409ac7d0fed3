// Command script is the plugin behind language add-ons that have no code: it
// writes a request's code to a file, and runs a [runtimes.NAME] entry on it. An
// entry with a "repl" key is a resident interpreter, and has sessions. It also
// serves bash.
package main

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/repl"
)

var settings repl.Limits

func init() {
	pdk.Settings(&settings)
	pdk.Route("execute", execute)
	pdk.Route("bash", executeBash)
	pdk.Route("interrupt", repl.Interrupt)
	pdk.Route("close", repl.Close)
}

func main() {}

type result = repl.Result

func execute(t *pdk.Task, in abi.CodeRequest) (result, error) {
	runtime, err := pdk.Do(t, abi.RuntimeFind, abi.RuntimeArgs{Family: abi.FamilyCustom, Runtime: in.Runtime})
	switch {
	case err != nil:
		return result{}, err
	case runtime.REPL != "":
		resident := repl.REPL{
			Spawn: abi.SpawnArgs{Family: abi.FamilyCustom, Runtime: runtime.Name}, Run: runtime.REPL, Extension: runtime.Extension, Limits: settings,
		}
		return resident.Execute(t, in)
	case in.Stateful:
		return result{}, pdk.Invalid("stateful", "%s runs each request as a new process and has no sessions; a Jupyter kernel for it would, or the key repl under [runtimes.%s]",
			in.Language, runtime.Name)
	}
	return runOnce(t, in, runtime)
}

// runOnce compiles the code if the runtime does that, and runs it as a new process.
func runOnce(t *pdk.Task, in abi.CodeRequest, runtime abi.Runtime) (result, error) {
	cell := cmp.Or(in.Cell, &abi.CellOptions{})
	if cell.User != "" {
		if _, err := t.ActAs("user", cell.User); err != nil {
			return result{}, err
		}
	}
	dir, err := t.Dir("cwd", in.Cwd)
	if err != nil {
		return result{}, err
	}
	scratch, err := t.Scratch("")
	if err != nil {
		return result{}, err
	}
	file := scratch.Path + "/main" + runtime.Extension
	if err := t.WriteFile(file, []byte(in.Code)); err != nil {
		return result{}, err
	}
	step := abi.SpawnArgs{
		Family: runtime.Family, Runtime: runtime.Name, Dir: dir, Env: cell.Env, Label: in.Code, Kind: "cell",
		Vars: map[string]string{"file": file, "dir": scratch.Path, "out": scratch.Path + "/program"},
	}
	// A command that names none of the files reads the code from its stdin.
	var stdin []byte
	if runtime.Family == abi.FamilyBash {
		step.Args = []string{file}
	} else if !runtime.Compiles && !slices.ContainsFunc(runtime.Command, func(arg string) bool { return strings.Contains(arg, "{file}") || strings.Contains(arg, "{dir}") }) {
		stdin = []byte(in.Code)
	}

	var out result
	out.Language, out.Code, out.Status = in.Language, in.Code, "ok"
	deadline := t.Now().Add(pdk.Seconds(float64(in.Timeout)))
	if runtime.Compiles {
		step.Compile = true
		if err := run(t, step, nil, deadline, &out); err != nil {
			return out, err
		}
		step.Compile = false
		if out.Status != "ok" {
			t.AddHint("The compile step failed, so nothing was run.")
		}
	}
	if out.Status == "ok" {
		err = run(t, step, stdin, deadline, &out)
	}
	out.SetOutputs(t, in)
	return out, err
}

// run runs one step to its end, and adds its outcome to out.
func run(t *pdk.Task, step abi.SpawnArgs, stdin []byte, deadline time.Time, out *result) error {
	step.Timeout = max(1, pdk.Millis(t.Until(deadline)))
	p, err := t.Spawn(step, stdin)
	if abi.CodeOf(err) == abi.CodeNotFound {
		return pdk.Fail(500, "runtime %q cannot start: %v; check its entry in sandbox.toml", step.Runtime, err)
	}
	if err == nil {
		err = t.BeginEvents()
	}
	if err == nil && step.Compile {
		err = p.WaitStreamed("stderr")
	} else if err == nil {
		err = p.WaitStreamed("stdout")
	}
	if err != nil {
		return err
	}
	repl.HintIfStopped(t, p)
	stdout := p.StdoutText().Parts
	if step.Compile { // what a compiler says is not the program's output
		out.Stderr.Parts, stdout = stdout, nil
	}
	out.Stdout.Parts, out.Stderr.Parts = stdout, append(out.Stderr.Parts, p.StderrText().Parts...)
	out.ExitCode = p.ExitCode
	if p.TimedOut {
		out.Status, out.ExitCode = "timeout", repl.TimeoutExitCode
	} else if p.ExitCode != 0 {
		out.Status = "error"
	}
	return nil
}
