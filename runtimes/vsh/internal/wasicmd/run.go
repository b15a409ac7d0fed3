package wasicmd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/experimental/sysfs"
	"github.com/tetratelabs/wazero/sys"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// The exit codes of a module that does not load, and of one that traps, which are a shell's and SIGABRT's.
const cannotExecute, aborted = 126, 134

func (m *Module) run(c *command.Call) error {
	p, err := m.load(c.Context)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(c.Context)
	defer stop(nil)
	args, env := slices.Concat([]string{m.Name}, m.Args, c.Args[1:]), map[string]string{}
	for _, entry := range slices.Concat(m.Env, c.Env, []string{"PWD=" + c.Dir}) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	open := map[*file]bool{}
	root := &tree{fs: c.FS, umask: c.Umask, open: open}
	if m.isPython() {
		preparePython(c, args, env)
	} else if !p.readsPWD {
		root.dir = c.Dir
	}
	mounts := wazero.NewFSConfig().(sysfs.FSConfig).WithSysFSMount(root, "/")
	for _, at := range slices.Sorted(maps.Keys(p.folders)) {
		mounts = mounts.(sysfs.FSConfig).WithSysFSMount(&tree{fs: p.folders[at], readOnly: true, open: open}, at)
	}
	config := wazero.NewModuleConfig().WithName("").WithArgs(args...).WithFSConfig(mounts).
		WithStdin(struct{ io.Reader }{c.Stdin}).WithStdout(output{c.Stdout, stop}).WithStderr(output{c.Stderr, stop}).
		WithSysWalltime().WithNanotime(p.monotonic, 1).WithRandSource(rand.Reader).WithOsyield(runtime.Gosched)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		config = config.WithEnv(name, env[name])
	}
	err = p.execute(experimental.WithMemoryAllocator(ctx, &memory{call: c}), config)
	for f := range open {
		_ = f.Close() // a stopped module may leave some
	}
	exit, exited := errors.AsType[*sys.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case exited:
		return command.Exit(exit.ExitCode())
	case err != nil:
		reason, _, _ := strings.Cut(err.Error(), "\n") // the rest is a stack trace
		c.Warnf("%s", reason)
		return command.Exit(aborted)
	}
	return nil
}

func (p *program) execute(ctx context.Context, config wazero.ModuleConfig) error {
	instance, err := p.runtime.InstantiateModule(ctx, p.compiled, config.WithStartFunctions())
	if err != nil {
		return err
	}
	defer instance.Close(ctx)
	if flag, ticks := instance.ExportedGlobal(stopGlobal).(api.MutableGlobal); ticks {
		set := make(chan struct{})
		withdraw := context.AfterFunc(ctx, func() {
			flag.Set(1)
			close(set)
		})
		defer func() {
			if !withdraw() {
				<-set
			}
		}()
	}
	_, err = instance.ExportedFunction("_start").Call(ctx)
	return err
}

// output ends the module when a write fails, as SIGPIPE would: WASI has no signals.
type output struct {
	to   io.Writer
	stop context.CancelCauseFunc
}

func (o output) Write(p []byte) (int, error) {
	n, err := o.to.Write(p)
	if err != nil {
		o.stop(fmt.Errorf("write error: %w", err))
		leave()
	}
	return n, nil
}

// memory is a module's linear memory, counted against the script's limit.
type memory struct {
	call *command.Call
	most uint64
	data []byte
}

// Allocate implements [experimental.MemoryAllocator].
func (m *memory) Allocate(_, most uint64) experimental.LinearMemory {
	m.most = most
	return m
}

// Reallocate implements [experimental.LinearMemory]. The first size cannot be
// refused, but it is within the module's own cap, and the script is stopped.
func (m *memory) Reallocate(size uint64) []byte {
	if m.call.Reserve(int64(size)-int64(len(m.data))) != nil && m.data != nil {
		return nil
	}
	if m.data == nil || size > uint64(cap(m.data)) {
		m.data = append(make([]byte, 0, min(size+size/2, m.most)), m.data...)
	}
	m.data = m.data[:size]
	return m.data
}

// Free implements [experimental.LinearMemory]. The command's end gives back what it reserved.
func (m *memory) Free() {}
