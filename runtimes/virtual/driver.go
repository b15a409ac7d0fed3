package virtual

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/sqlite"
)

const noCPULimit = `isolation "virtual" runs commands on the server's own threads`

// Level returns isolation "virtual".
func Level() runtimes.Level {
	return runtimes.Level{
		Name: "virtual", Default: true, Emulated: true, Unenforced: map[string]string{"cpu": noCPULimit},
		Alternative: "namespace", MissingProgram: Advice, CheckSettings: checkModules, CheckProgram: checkProgram, Setup: setUp,
		Open: func(_ context.Context, s runtimes.Settings) (runtimes.Driver, error) {
			d := &driver{shell: ShellOptions(s.Shell), languages: languagesOf(s.Shell), hidden: s.Hidden, layers: runtimes.NewPlainLayers(s)}
			for _, in := range d.interpreters() {
				if in.Problem != "" {
					s.Log.Warn("virtual sandboxes cannot run a language", "language", in.Language, "error", in.Problem)
				}
			}
			return d, nil
		},
	}
}

// ShellOptions returns the commands and limits of a virtual shell. Shells that
// share the result compile each module once.
func ShellOptions(s runtimes.ShellSettings) vsh.Options {
	o := vsh.Options{Commands: Commands(), Limits: command.Limits{
		Memory: s.Memory, Jobs: s.Jobs, CallDepth: s.CallDepth,
		Time: s.Time, Output: s.Output, FileBytes: s.FileBytes, Commands: s.Commands, LoopIterations: s.LoopIterations,
		Pool: &command.Pool{Options: map[string]string{
			"Memory": "virtual.memory", "Jobs": "virtual.jobs", "CallDepth": "virtual.call_depth",
			"Time": "virtual.sh.time", "Output": "virtual.sh.output", "Commands": "virtual.sh.commands", "LoopIterations": "virtual.sh.loop_iterations",
			"Pool.Memory": "limits.memory of the sandbox", "Pool.Processes": "limits.processes of the sandbox",
		}},
	}}
	if s.SQLite {
		o.Commands = append(o.Commands, sqlite.Commands(sqlite.Options{})...)
	}
	for _, l := range languagesOf(s) {
		*l.option(&o) = l.module(s.CacheDir)
	}
	for _, m := range s.Modules {
		o.Modules = append(o.Modules, &vsh.Module{
			Name: m.Name, Path: m.Path, SHA256: m.SHA256, Args: m.Args, Env: m.Env, Folders: m.Folders, Memory: m.Memory, CacheDir: s.CacheDir,
		})
	}
	return o
}

// checkModules checks and compiles each WASI module as its first use would.
func checkModules(ctx context.Context, s runtimes.Settings) (findings []runtimes.Finding) {
	for _, module := range ShellOptions(s.Shell).Modules {
		finding := runtimes.Finding{Name: "module " + module.Name, Key: []string{"virtual", "modules", module.Name}, OK: true, Detail: module.Path}
		if err := errors.Join(module.Load(ctx), module.Close()); err != nil {
			finding.OK, finding.Detail = false, err.Error()
			finding.Fix = fmt.Sprintf("put path, sha256 and folders right in [virtual.modules.%s]", module.Name)
		}
		findings = append(findings, finding)
	}
	return append(findings, checkLanguages(ctx, s.Shell)...)
}

func checkProgram(s runtimes.Settings, name string) error {
	if shell, err := vsh.New(ShellOptions(s.Shell)); err == nil {
		if _, err := shell.View().Stat("/usr/bin/" + name); err == nil {
			return nil
		}
	}
	return fmt.Errorf("the virtual shell has no %s; add a module under [virtual.modules]", name)
}

// driver implements [runtimes.Driver].
type driver struct {
	// shell has the commands and limits that all machines share.
	shell     vsh.Options
	languages []language
	// preload compiles the languages, from the first sandbox's start on.
	preload sync.Once
	hidden  []string
	layers  runtimes.PlainLayers
}

func (d *driver) Layers() runtimes.Layers { return d.layers }
func (*driver) Close() error              { return nil }

func (*driver) Doctor(context.Context) []runtimes.Finding {
	return []runtimes.Finding{
		{Name: "isolation", OK: true, Detail: "virtual: bash and its tools run inside the server; there is no real process, so no Jupyter or Node.js"},
		{Name: "memory, processes and disk limits", OK: true, Detail: "enforced by counting"},
		{Name: "cpu limit", OK: true, Absent: true, Detail: "not enforced: " + noCPULimit, Fix: `use isolation = "namespace" where that matters`},
	}
}

func (d *driver) Boot(ctx context.Context, spec runtimes.BootSpec) (runtimes.Machine, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	d.preload.Do(func() {
		for _, l := range d.languages {
			go func() { _ = (*l.option(&d.shell)).Load(context.WithoutCancel(ctx)) }() // a failure comes again at the first use
		}
	})
	m := &machine{done: make(chan struct{}), awaitCompiler: d.awaitCompiler}
	files, err := d.openFiles(m, spec)
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	for _, folder := range []string{runtimes.Scratch, spec.Home, spec.Workspace, "/tmp"} {
		_ = files.MkdirAll(folder, 0o755) // what a sandbox has done to its folders is no reason to lock it out
	}
	m.space.Limit, m.space.Option = spec.Limits.Disk, "limits.disk of the sandbox"

	o := d.shell
	// Time and output are for the plugins to bound, and a terminal may live for days.
	o.Limits.Time, o.Limits.Output, o.Limits.Commands, o.Limits.LoopIterations = -1, -1, -1, -1
	o.Limits.Pool = &command.Pool{Memory: spec.Limits.Memory, Processes: int64(spec.Limits.Processes), Options: o.Limits.Pool.Options}
	o.FS, o.Dir = files, "/"
	if spec.HTTP != nil {
		o.Network = &vsh.Network{DangerouslyAllowAll: true, MaxResponseBytes: -1, Transport: spec.HTTP} // the transport decides
	}
	if m.launcher.Shell, err = vsh.New(o); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.view = runtimes.View{FS: m.launcher.Shell.View(), User: "user", Home: spec.Home, Workspace: spec.Workspace, Scratch: runtimes.Scratch, Interpreters: d.interpreters}
	return m, nil
}
