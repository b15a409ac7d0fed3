package interp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
)

// shellPrograms are the programs that the interpreter itself provides.
const shellPrograms = "bash sh echo printf test [ true false pwd kill"

func isShellProgram(name string) bool { return hasWord(shellPrograms, name) }

func hasWord(list, word string) bool {
	for entry := range strings.FieldsSeq(list) {
		if entry == word {
			return true
		}
	}
	return false
}

func (s *System) command(name string) *command.Command {
	for _, commands := range s.Commands {
		if cmd := commands[name]; cmd != nil {
			return cmd
		}
	}
	return nil
}

type hashEntry struct {
	path string
	hits int
}

// candidates returns the files of a name on a PATH that are not folders, at
// most limit of them unless that is 0, and only the executable if asked.
func (t *task) candidates(name, searchPath string, executable bool, limit int) (found []string) {
	for dir := range strings.SplitSeq(searchPath, ":") {
		candidate := strings.TrimSuffix(cmp.Or(dir, "."), "/") + "/" + name
		if t.usable(candidate, executable) {
			if found = append(found, candidate); len(found) == limit {
				break
			}
		}
		if t.ctx.Err() != nil {
			break
		}
	}
	return found
}

func (t *task) usable(name string, executable bool) bool {
	if t.sys.program(t.path(name)) != "" {
		return true
	}
	info, err := t.stat(name)
	return err == nil && !info.IsDir() && (!executable || info.Mode()&0o111 != 0)
}

// search returns the file that a command's name stands for, or "". One that is
// not executable is better than none, since it makes for the right error.
func (t *task) search(name, searchPath string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, executable := range [...]bool{true, false} {
		if found := t.candidates(name, searchPath, executable, 1); found != nil {
			return found[0]
		}
	}
	return ""
}

// external runs a command that is neither a function nor a builtin.
func (sh *Shell) external(args []string, searchPath string, final bool) int {
	known, hashed := sh.hashed.m[args[0]]
	if !hashed {
		known.path = sh.search(args[0], searchPath)
	}
	if known.path == "" {
		if f := sh.functions.m["command_not_found_handle"]; f != nil {
			child := sh.fork(false, false)
			delete(child.functions.edit(child), f.Name)
			return sh.wait(child, func() { child.invoke(f, append([]string{f.Name}, args...)) })
		}
		return sh.failf(127, "%s: command not found (this is a virtual shell; the isolation levels namespace, gvisor and none have real programs)", args[0])
	}
	if known.hits++; !final && known.path != args[0] && sh.options.has(optHashall) && (hashed || sh.usable(known.path, true)) {
		sh.hashed.edit(sh)[args[0]] = known
	}
	return sh.launch(known.path, args, sh.environ(), final)
}

// launch runs a file in a new process, or with final in this one.
func (sh *Shell) launch(name string, args, env []string, final bool) int {
	var code int
	var err error
	size := sizeOf(env)
	if sh.charge(size); sh.halted() {
		return 1
	}
	if final {
		sh.proc.Replace()
		code, err = sh.execute(name, args, env)
	} else {
		t := sh.child(command.Child{})
		code, err = t.execute(name, args, env)
		if sh.interactive && errors.Is(context.Cause(t.ctx), proc.Interrupt) && sh.traps.m[proc.Interrupt] == "" {
			sh.proc.Signal(proc.Interrupt) // the rest of the line goes with its command
		}
		t.exit()
	}
	if sh.charge(-size); err != nil {
		return sh.failf(failureCode(err), "%s: %s", name, command.Reason(err))
	}
	return code
}

func failureCode(err error) int {
	if errors.Is(err, fs.ErrNotExist) {
		return 127
	}
	return 126
}

// child returns a new process that the caller waits for, and ends with [task.exit].
func (t *task) child(c command.Child) *task {
	child := *t
	if c.Context != nil {
		child.base = c.Context
	}
	child.proc, child.ctx = t.proc.Fork(cmp.Or(c.Context, t.ctx), false)
	child.fds = t.fds.clone()
	if c.Dir != "" {
		child.dir = t.path(c.Dir)
	}
	return &child
}

func (t *task) exit() {
	t.fds.close()
	t.proc.Exit()
}

// execute runs a file in this process, as execve does.
func (t *task) execute(name string, args, env []string) (int, error) {
	const maxInterpreters = 4
	t.depth++
	if t.nest += 8; t.meter.Depth(int64(t.depth)) != nil || t.checkNest() != nil {
		return LimitCode, nil
	}
	for range maxInterpreters {
		program := t.sys.program(t.path(name))
		if program == "" {
			_, err := t.sys.FS.Stat(t.path(name))
			program = t.sys.program(t.view().linked(t.path(name), err))
		}
		if program != "" {
			return t.runProgram(program, args, env), nil
		}
		interpreter, err := t.interpreter(name)
		if err != nil {
			return 0, err
		}
		name, args = interpreter[0], slices.Concat(interpreter, []string{name}, args[1:])
		if _, err := t.stat(name); err != nil {
			return 0, fmt.Errorf("%s: bad interpreter: %w", name, syscall.ENOENT)
		}
	}
	return 0, syscall.ELOOP
}

var errBinary = errors.New("cannot execute binary file: the virtual shell runs only scripts and its own commands")

// interpreter returns the program that runs a script, with its one argument if any.
func (t *task) interpreter(name string) ([]string, error) {
	switch info, err := t.stat(name); {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, syscall.EISDIR
	case info.Mode()&0o111 == 0 || !info.Mode().IsRegular():
		return nil, syscall.EACCES
	}
	f, err := t.view().OpenFile(t.path(name), os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	head := make([]byte, 256)
	n, _ := io.ReadFull(f, head) // most scripts' first lines are shorter
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	if strings.Contains(line, "\x00") {
		return nil, errBinary
	}
	line, ok := strings.CutPrefix(line, "#!")
	if line = strings.Trim(line, " \t"); !ok || line == "" {
		return []string{"/bin/bash"}, nil
	}
	if i := strings.IndexAny(line, " \t"); i >= 0 {
		return []string{line[:i], strings.TrimLeft(line[i:], " \t")}, nil
	}
	return []string{line}, nil
}

func (t *task) runProgram(name string, args, env []string) (code int) {
	if cmd := t.sys.command(name); cmd != nil {
		return t.runCommand(cmd, args, env)
	}
	sh := newShell(t, env)
	t.fds = nil // the shell has taken them, so that what it closes is closed
	sh.guarded(func() {
		if name == "bash" || name == "sh" {
			sh.main(args)
		} else {
			sh.name = name
			sh.settle(sh.runBuiltin(findBuiltin(name), append([]string{name}, args[1:]...)))
		}
	})
	code = sh.finish()
	t.ctx, t.base, t.meter = sh.ctx, sh.base, sh.meter // an interactive shell renews them
	return code
}

func (t *task) runCommand(cmd *command.Command, args, env []string) (code int) {
	defer func() {
		if failure := recover(); failure != nil {
			t.warn(fmt.Sprintf("%s: internal error: %v\n", cmd.Name, failure))
			code = 128 + int(syscall.SIGABRT)
		}
		if t.ctx.Err() != nil {
			code = stopCode(t.ctx)
		}
	}()
	copies := int64(argumentCopies * stringCost * len(args))
	if t.meter.Reserve(copies) != nil {
		return LimitCode
	}
	defer t.meter.Release(copies)
	ports := [...]port{{t, t.fds.get(0)}, {t, t.fds.get(1)}, {t, t.fds.get(2)}}
	return cmd.Invoke(&command.Call{
		Context: t.ctx, Args: args, Stdin: &ports[0], Stdout: &ports[1], Stderr: &ports[2], FS: t.view(), Dir: t.dir, Env: env,
		Umask: t.umask, Budget: t.meter.Budget, Exec: func(c command.Child) (int, error) { return t.exec(c, env) },
		CatchInterrupts: t.proc.CatchInterrupts,
	})
}

// exec is [command.Call.Exec]. It may be called by several goroutines at once.
func (t *task) exec(c command.Child, env []string) (int, error) {
	if len(c.Args) == 0 {
		return 0, syscall.ENOENT
	}
	if t.countCommand() != nil {
		return LimitCode, nil
	}
	if c.Env != nil {
		env = c.Env
	}
	size := programCost + sizeOf(c.Args) + sizeOf(c.Env)
	if t.meter.Reserve(size) != nil {
		return LimitCode, nil
	}
	defer t.meter.Release(size)
	child := t.child(c)
	defer child.exit()
	for _, signal := range c.Ignored {
		child.proc.Handle(proc.Signal(signal).Set(), proc.Ignore)
	}
	if c.Signals != nil {
		defer relay(c.Signals, child.proc.Lead())()
	}
	for fd, given := range [...]any{c.Stdin, c.Stdout, c.Stderr} {
		switch given := given.(type) {
		case nil:
		case *port:
			child.fds.set(fd, given.file)
		default:
			l := new(lent)
			defer l.returned.Store(true)
			if fd == 0 {
				l.in = c.Stdin
				child.fds.set(fd, &file{in: l})
			} else if l.out = given.(io.Writer); fd == 2 && sameWriter(c.Stdout, c.Stderr) {
				child.fds.set(fd, child.fds.get(1))
			} else {
				child.fds.set(fd, &file{out: l})
			}
		}
	}
	name := child.searchEnv(c.Args[0], env)
	if name == "" {
		return 0, syscall.ENOENT
	}
	code, err := child.execute(name, c.Args, env)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		err = refusal{err}
	}
	return code, err
}

// relay passes signals on, until the function that it returns is called.
func relay(signals <-chan syscall.Signal, send func(proc.Signal)) (stop func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case signal, open := <-signals:
				if !open {
					return
				}
				send(proc.Signal(signal))
			case <-done:
				return
			}
		}
	}()
	return func() { close(done) }
}

func sameWriter(a, b io.Writer) (same bool) {
	defer func() { _ = recover() }() // not every writer can be compared
	return a == b
}

// searchEnv is [task.search] on the PATH in env.
func (t *task) searchEnv(name string, env []string) string {
	call := command.Call{Env: env}
	return t.search(name, cmp.Or(call.Getenv("PATH"), DefaultPath))
}

// refusal is why a file cannot be run. It counts as [fs.ErrPermission].
type refusal struct{ error }

func (r refusal) Is(target error) bool { return target == fs.ErrPermission }
func (r refusal) Error() string        { return command.Reason(r.error) }
