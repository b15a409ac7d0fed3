// Package vsh is a virtual shell: bash and the usual text tools, run in memory
// with no process, disk or network.
//
// A [Shell] holds the files and the commands. [Shell.Exec] runs one script on
// them, a [Session] keeps variables from script to script, and [Shell.Start]
// runs a program as a process that can be signalled.
package vsh

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/interp"
	"github.com/sandhost/sandhost/workspace"
)

// LimitCode is the exit code of a script that has passed a limit.
const LimitCode = interp.LimitCode

// Options configures a [Shell]. The zero value is ready for use.
type Options struct {
	// FS holds the files. The default is an empty Unix layout in memory, bounded
	// by Limits.FileBytes. One that is given keeps its own bounds.
	FS workspace.FS
	// Files are written at the start. A relative name is under Dir, and one that
	// ends in a slash is a folder.
	Files map[string]string
	// LazyFiles are loaded when they are first read. FS must then be in memory.
	LazyFiles map[string]func() ([]byte, error)
	// Env is added to HOME, PATH and USER.
	Env map[string]string
	// Dir is where scripts start, and is made if it is missing. The default is /home/user.
	Dir    string
	Limits command.Limits
	// Commands are added to the bundled ones, and replace those of the same name.
	Commands []command.Command
	// Network lets curl out. Without it there is no network.
	Network *Network
	// Modules are added as commands. Shells that share one compile it once.
	Modules []*Module
	// Python is a WASI build of CPython, which becomes python3 and python. JavaScript is one of
	// QuickJS, which becomes node and js-exec. They need no Name. Package builds fetches both.
	Python, JavaScript *Module
}

// Shell is a set of files and commands. It is safe for concurrent use, and
// holds nothing that needs closing.
type Shell struct {
	system *interp.System
	env    []string
	dir    string
}

// New returns a shell.
func New(o Options) (*Shell, error) {
	s := &Shell{dir: path.Join("/", cmp.Or(o.Dir, workspace.Home))}
	s.env = withEnv([]string{"HOME=" + workspace.Home, "PATH=" + interp.DefaultPath, "USER=user"}, o.Env)
	own, err := o.commands()
	if err != nil {
		return nil, err
	}
	files, err := s.populate(o)
	if err != nil {
		return nil, fmt.Errorf("setting up the virtual shell's files: %w", err)
	}
	s.system = &interp.System{FS: files, Limits: o.Limits, Commands: []map[string]*command.Command{own, bundled()}}
	return s, nil
}

func (s *Shell) populate(o Options) (workspace.FS, error) {
	files := o.FS
	if files == nil {
		memory := workspace.NewMemory(workspace.MemoryLimits{Bytes: o.Limits.WithDefaults().FileBytes})
		if err := memory.AddUnixLayout(); err != nil {
			return nil, err
		}
		files = memory
	}
	if _, err := files.Stat(s.dir); err != nil {
		if err := files.MkdirAll(s.dir, 0o755); err != nil {
			return nil, err
		}
	}
	given := make(map[string]string, len(o.Files))
	for name, content := range o.Files {
		given[s.path(name)] = content
	}
	if err := workspace.WriteFiles(files, given); err != nil {
		return nil, err
	}
	for name, load := range o.LazyFiles {
		memory, ok := files.(*workspace.Memory)
		if !ok {
			return nil, fmt.Errorf("the lazy file %q needs a filesystem in memory, or an overlay", name)
		}
		if err := memory.AddLazy(s.path(name), 0o644, load); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (s *Shell) path(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(s.dir, "/") + "/" + name
}

func withEnv(env []string, more map[string]string) []string {
	if len(more) == 0 {
		return env
	}
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := more[name]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(more)) {
		env = append(env, name+"="+more[name])
	}
	return env
}

// FS returns the files, for the host to read and write.
func (s *Shell) FS() workspace.FS { return s.system.FS }

// View is [Shell.FS] as scripts see it, with the commands in /bin and /usr/bin.
func (s *Shell) View() workspace.FS { return s.system.View() }

// Result is what a script gave.
type Result struct {
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	ExitCode int    `json:"exitCode"`
}

// Streams are a script's input and output. Each may be nil, for none.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Script is one run of a script, for [Shell.Run].
type Script struct {
	Text string
	// Name is $0, and Args are $1 and on.
	Name string
	Args []string
	// Env is added to the shell's, and Dir replaces its directory.
	Env map[string]string
	Dir string
	Streams
}

// Exec runs a script as "bash -c" would, with fresh variables, functions and
// directory, and waits for its background jobs too. Only files last.
//
// A script that fails is no error. The error is a [*command.LimitError] or why
// ctx ended, and the result then has the output so far.
func (s *Shell) Exec(ctx context.Context, script string, args ...string) (Result, error) {
	return gather(func(streams Streams) (int, error) {
		return s.Run(ctx, Script{Text: script, Args: args, Streams: streams})
	})
}

// Run is [Shell.Exec] with streams. It returns the exit code.
func (s *Shell) Run(ctx context.Context, script Script) (int, error) {
	exit, err := s.system.Run(ctx, interp.Spec{
		Argv: append([]string{"/bin/bash", "-c", "--", script.Text, cmp.Or(script.Name, "bash")}, script.Args...),
		Env:  withEnv(s.env, script.Env), Dir: s.path(script.Dir), Stdin: script.Stdin, Stdout: script.Stdout, Stderr: script.Stderr,
	})
	return exit.Code, cmp.Or(err, exit.Err)
}

func gather(run func(Streams) (int, error)) (Result, error) {
	var stdout, stderr strings.Builder
	code, err := run(Streams{Stdout: &stdout, Stderr: &stderr})
	return Result{stdout.String(), stderr.String(), code}, err
}

// Session is one shell whose variables, functions, options, directory and
// background jobs last. Its scripts take turns, and each has the limits anew.
type Session struct{ session *interp.Session }

// NewSession returns a session, which the caller must close.
func (s *Shell) NewSession() *Session { return &Session{s.system.NewSession(s.env, s.dir)} }

// Exec runs a script, and returns without waiting for its background jobs. What
// would end a shell, such as "exit", ends only the script. Errors are those of [Shell.Exec].
func (s *Session) Exec(ctx context.Context, script string) (Result, error) {
	return gather(func(streams Streams) (int, error) { return s.Run(ctx, script, streams) })
}

// Run is [Session.Exec] with streams. It returns the exit code.
func (s *Session) Run(ctx context.Context, script string, streams Streams) (int, error) {
	exit, err := s.session.Run(ctx, script, streams.Stdin, streams.Stdout, streams.Stderr)
	return exit.Code, cmp.Or(err, exit.Err)
}

// Close kills what the session still runs.
func (s *Session) Close() { s.session.Close() }
