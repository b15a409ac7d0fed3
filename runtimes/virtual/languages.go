package virtual

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/builds"
)

// language is an interpreter that a switch of [virtual] has turned on. The switch has the language's name.
type language struct {
	runtimes.Interpreter
	build builds.Copy
	// folders are the host's folders that it sees.
	folders map[string]string
	// option returns its place among a shell's options, and trial is a script that shows that it works.
	option func(*vsh.Options) **vsh.Module
	trial  string
}

// languagesOf returns the languages that the settings turn on.
func languagesOf(s runtimes.ShellSettings) (on []language) {
	add := func(settings runtimes.ShellLanguage, build builds.Build, l language) {
		if settings.On {
			l.build = builds.Copy{Build: build, Dir: s.BuildsDir, Source: settings.Source, SHA256: settings.SHA256}
			on = append(on, l)
		}
	}
	python := language{
		Interpreter: runtimes.Interpreter{
			Language: "python", Family: "python", Aliases: []string{"py", "python3"}, Extension: ".py",
			Description: "Python in CPython's WASI build, without pip, threads, subprocesses or network", Command: []string{"python3", "--session"},
		},
		option: func(o *vsh.Options) **vsh.Module { return &o.Python }, trial: "python3 -c 'import json'",
	}
	if s.PythonPackages != "" {
		python.folders = map[string]string{vsh.PythonPackages: s.PythonPackages}
	}
	add(s.Python, builds.Python, python)
	add(s.JavaScript, builds.JavaScript, language{
		Interpreter: runtimes.Interpreter{
			Language: "javascript", Family: "node", Aliases: []string{"js", "node", "nodejs"}, Extension: ".js",
			Description: "JavaScript in QuickJS, with parts of Node.js's library and without npm", Command: []string{"node", "--session"},
		},
		option: func(o *vsh.Options) **vsh.Module { return &o.JavaScript }, trial: "node -e 0",
	})
	return on
}

// advise adds the remedy to the error of a build that is not installed.
func advise(err error) error {
	if errors.Is(err, builds.ErrNotInstalled) {
		return fmt.Errorf("%w; run `sandhost setup` on the server, with the same configuration and data directory", err)
	}
	return err
}

// module returns the interpreter, which is compiled once for all the shells that are given it.
func (l language) module(cacheDir string) *vsh.Module {
	m := l.build.Module()
	locate := m.Locate
	m.Folders, m.CacheDir, m.Locate = l.folders, cacheDir, func() (string, map[string]string, error) {
		path, folders, err := locate()
		return path, folders, advise(err)
	}
	return m
}

// interpreters is [runtimes.View.Interpreters]. It looks each time, so a setup needs no restart.
func (d *driver) interpreters() (all []runtimes.Interpreter) {
	for _, l := range d.languages {
		var err error
		if l.Version, err = l.build.Check(); err != nil {
			l.Problem = advise(err).Error()
		}
		all = append(all, l.Interpreter)
	}
	return all
}

// awaitCompiler waits until a language is compiled, if argv starts its session.
// A slow machine would otherwise spend the session's time to start on compiling.
func (d *driver) awaitCompiler(ctx context.Context, argv []string) {
	for _, l := range d.languages {
		if len(argv) > 0 && path.Base(argv[0]) == l.Command[0] && slices.Equal(argv[1:], l.Command[1:]) {
			_ = (*l.option(&d.shell)).Load(ctx) // the process reports a failure
		}
	}
}

// try compiles the interpreter, which fills the cache, and runs it once.
func (l language) try(ctx context.Context, cacheDir string) error {
	var o vsh.Options
	m := l.module(cacheDir)
	*l.option(&o) = m
	if err := m.Load(ctx); err != nil { // apart from the run, whose time is limited
		return err
	}
	defer m.Close()
	shell, err := vsh.New(o)
	if err != nil {
		return err
	}
	result, err := shell.Exec(ctx, l.trial)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("%q fails with exit code %d, so this is no whole WASI build of %s: %.1000s", l.trial, result.ExitCode, l.build.Build.Name, strings.TrimSpace(result.Stderr))
	}
	return err
}

// setUp is [runtimes.Level.Setup]. One language's failure does not stop the other.
func setUp(ctx context.Context, s runtimes.Settings, progress io.Writer) (needed bool, failed error) {
	for _, l := range languagesOf(s.Shell) {
		say := func(text string) {
			_, _ = fmt.Fprintf(progress, "virtual.%s: %s\n", l.Language, text) // a closed terminal is no reason to stop
		}
		needed = true
		say("installing " + builds.Redact(l.build.From()))
		err := l.build.Install(ctx)
		if err != nil {
			err = fmt.Errorf("%w; %[2]s_source in [virtual] names a mirror or a file, and %[2]s_sha256 the hash of another build", err, l.Language)
		} else {
			say("compiling")
			err = l.try(ctx, s.Shell.CacheDir)
		}
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("virtual.%s: %w", l.Language, err))
		} else {
			say("ready")
		}
	}
	return needed, failed
}

// checkLanguages tries each interpreter as its first use would.
func checkLanguages(ctx context.Context, s runtimes.ShellSettings) (findings []runtimes.Finding) {
	if s.Python.On && s.PythonPackages != "" {
		if _, err := os.Stat(s.PythonPackages); err != nil {
			findings = append(findings, runtimes.Finding{Name: "virtual python_packages", Key: []string{"virtual", "python_packages"}, Detail: err.Error()})
			s.PythonPackages = ""
		}
	}
	for _, l := range languagesOf(s) {
		finding := runtimes.Finding{Name: "virtual " + l.Language, Key: []string{"virtual", l.Language}, OK: true}
		if err := l.try(ctx, s.CacheDir); err != nil {
			finding.OK, finding.Detail = false, err.Error()
		} else {
			version, _ := l.build.Check() // it has just run
			finding.Detail = strings.TrimSpace(l.build.Build.Name+" "+version) + " from " + builds.Redact(l.build.From())
		}
		findings = append(findings, finding)
	}
	return findings
}
