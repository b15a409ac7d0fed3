package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/virtual"
	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/workspace"
)

// shFlags is the command line of "sandhost sh".
type shFlags struct {
	script                     *string
	root, mountAt, cwd, config string
	json, errexit, noNetwork   bool
}

func shCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sh [flags] [FILE [ARG...]]", Short: "Run a script in the virtual shell, over a folder that it cannot change"}
	var f shFlags
	flags := cmd.Flags()
	flags.SetInterspersed(false) // flags after the script are its own
	flags.FuncP("command", "c", "run `SCRIPT`; the arguments are then $0, $1 and on", func(text string) error { f.script = &text; return nil })
	flags.StringVar(&f.root, "root", ".", "read the files in `DIR`; writes stay in memory, and are thrown away")
	flags.StringVar(&f.mountAt, "mount-at", workspace.Home+"/project", "show that folder at `PATH`")
	flags.StringVar(&f.cwd, "cwd", "", "start in `PATH` (default: where the folder is shown)")
	flags.StringVar(&f.config, "config", "", "take optional commands and limits from the [virtual] table of `FILE`")
	flags.BoolVar(&f.json, "json", false, `print {"stdout", "stderr", "exitCode"}`)
	flags.BoolVarP(&f.errexit, "errexit", "e", false, "exit at the first command that fails")
	flags.BoolVar(&f.noNetwork, "no-network", false, "keep curl off the network in an interactive shell too")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return f.run(args) }
	return cmd
}

func (f shFlags) run(args []string) error {
	interactive := f.script == nil && len(args) == 0 && !f.json && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
	shell, err := f.newShell(interactive)
	if err != nil {
		return err
	}
	argv := []string{"bash"}
	if f.errexit {
		argv = append(argv, "-e")
	}
	switch {
	case interactive:
		return converse(shell, argv, f.dir())
	case f.script != nil:
		argv = append(argv, "-c", "--", *f.script)
	case len(args) > 0:
		if args[0], err = f.placeScript(shell.FS(), args[0]); err != nil {
			fmt.Fprintln(os.Stderr, "sandhost:", err)
			return exitCode(127)
		}
		argv = append(argv, "--")
	}
	return f.runScript(shell, append(argv, args...))
}

func (f shFlags) dir() string {
	if path.IsAbs(f.cwd) {
		return path.Clean(f.cwd)
	}
	return path.Join(f.mountAt, f.cwd)
}

// newShell reads no sandbox.toml unasked, since the folder that it runs in may be anyone's.
func (f shFlags) newShell(interactive bool) (*vsh.Shell, error) {
	cfg := &config.Config{}
	if f.config != "" {
		var err error
		if cfg, err = config.Load(levels(), config.Flags{File: f.config}, os.Environ()); err != nil {
			return nil, err
		}
	}
	o := virtual.ShellOptions(cfg.ShellSettings())
	folder, err := workspace.OpenFolder(f.root)
	if err != nil {
		return nil, fmt.Errorf("--root: %w", err)
	}
	limits := workspace.MemoryLimits{Bytes: o.Limits.FileBytes}
	system := workspace.NewOverlay(folder, limits)
	if o.FS = system; path.Clean(f.mountAt) != "/" {
		project := system
		system = workspace.NewMemory(limits)
		if o.FS, err = workspace.NewMounts(system, map[string]workspace.FS{f.mountAt: project}); err != nil {
			return nil, fmt.Errorf("--mount-at: %w", err)
		}
	}
	if err := system.AddUnixLayout(); err != nil {
		return nil, err
	}
	if info, err := o.FS.Stat(f.dir()); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("--cwd: there is no folder %s in the shell", f.dir())
	}
	if o.Dir = f.dir(); interactive && !f.noNetwork {
		o.Network = &vsh.Network{DangerouslyAllowAll: true}
	}
	return vsh.New(o)
}

// placeScript returns the path in the shell of a file of the host, which it copies in if need be.
func (f shFlags) placeScript(files workspace.FS, name string) (string, error) {
	resolve := func(name string) string {
		name, _ = filepath.Abs(name)
		name, _ = filepath.EvalSymlinks(name) // what is missing is reported below
		return name
	}
	if rest, err := filepath.Rel(resolve(f.root), resolve(name)); err == nil && rest != "." && filepath.IsLocal(rest) {
		return path.Join(f.mountAt, rest), nil
	}
	text, err := os.ReadFile(name)
	if err != nil {
		return "", err
	}
	name = "/tmp/" + filepath.Base(name)
	return name, workspace.WriteFiles(files, map[string][]byte{name: text})
}

func (f shFlags) runScript(shell *vsh.Shell, argv []string) error {
	spec := vsh.Spec{Argv: argv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	var stdout, stderr strings.Builder
	if f.json {
		spec.Stdout, spec.Stderr = &stdout, &stderr
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	p, err := shell.Start(context.Background(), spec)
	if err != nil {
		return err
	}
	go func() {
		// The script may trap the first, and nothing outlives the second.
		p.SignalTree((<-signals).(syscall.Signal), 0)
		go func() { p.Wait(); p.Close() }()
		<-signals
		p.Close()
	}()
	code := p.Wait().Code
	if <-p.Gone(); f.json {
		out := json.NewEncoder(os.Stdout)
		out.SetEscapeHTML(false)
		if err := out.Encode(vsh.Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: code}); err != nil {
			return err
		}
	}
	return exitCode(code)
}

// converse joins the user's terminal to an emulated one with a shell on it.
func converse(shell *vsh.Shell, argv []string, dir string) error {
	size := func() runtimes.Size {
		cols, rows, _ := term.GetSize(int(os.Stdout.Fd())) // one that has no size gets the usual
		return runtimes.Size{Cols: cmp.Or(cols, 80), Rows: cmp.Or(rows, 24)}
	}
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }() // it may have hung up
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGTERM, syscall.SIGHUP)
	p, err := virtual.Launcher{Shell: shell}.Start(runtimes.Spec{
		Argv: append(argv, "-i"), Dir: dir, Terminal: new(size()), Stdout: keptOpen{os.Stdout},
		Env: []string{"HOME=" + workspace.Home, "USER=user", "PATH=/usr/local/bin:/usr/bin:/bin", "TERM=" + os.Getenv("TERM"), `PS1=virtual:\w\$ `},
	})
	if err != nil {
		return err
	}
	defer p.Close()
	go func() {
		_, _ = io.Copy(p.Input(), os.Stdin) // however it ends, there is no one left to type
		p.Close()
	}()
	go func() {
		for <-signals == syscall.SIGWINCH {
			_ = p.Resize(size()) // it has a terminal
		}
		p.Close()
	}()
	return exitCode(p.Wait().Code)
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }
