package wasicmd

import (
	"cmp"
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
	"github.com/sandhost/sandhost/workspace"
)

// The exit codes of a module that does not load, and of one that traps, which are a shell's and SIGABRT's.
const cannotExecute, aborted = 126, 134

// Run is one run of a module, for the commands that are built on one.
type Run struct {
	// Args is the whole command line, with the program's name. Env has all the variables.
	Args []string
	Env  map[string]string

	// mounts are read-only folders that only this run sees, by their absolute paths.
	mounts map[string]workspace.FS
	// devices are files in [devicePath], by name. Their reads and writes run on the module's goroutine.
	// Unless the map is nil, a [modeDevice] and a [umaskDevice] are added to it.
	devices map[string]io.ReadWriter
	// instance, unless it is nil, is filled in for a device that needs it.
	instance *instance
	// dir is the working directory of a module that cannot be told of one.
	dir string
	// strict makes the memory limit stop the script. Otherwise an allocation past it fails.
	strict bool
	// maxMemory, unless it is zero, bounds the memory.
	maxMemory int64
}

// ownCap is the most memory of a module that is a command under its own name.
func (m *Module) ownCap() int64 { return cmp.Or(m.Memory, defaultMemory) }

// run is the command of any module other than Python and JavaScript.
func (m *Module) run(c *command.Call) error {
	p, err := m.load(c.Context)
	if err != nil {
		return err
	}
	r := Run{Args: slices.Concat([]string{m.Name}, m.Args, c.Args[1:]), Env: Environment(c, m.Env...), strict: true, maxMemory: m.ownCap()}
	if !p.readsPWD {
		r.dir = c.Dir
	}
	return Execute(c, m, r)
}

// Environment returns a call's variables and its PWD, over some defaults that are given as KEY=value.
func Environment(c *command.Call, defaults ...string) map[string]string {
	env := map[string]string{}
	for _, entry := range slices.Concat(defaults, c.Env, []string{"PWD=" + c.Dir}) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

// Execute runs a module on a call's files and streams, and returns what the command should.
// The module starts in "/", so it must be given absolute paths.
func Execute(c *command.Call, m *Module, r Run) error {
	p, err := m.load(c.Context)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(c.Context)
	defer stop(nil)
	open := map[*file]bool{}
	config := wazero.NewModuleConfig().WithName("").WithStartFunctions().WithArgs(r.Args...).WithFSConfig(p.mounts(c, r, open)).
		WithStdin(struct{ io.Reader }{c.Stdin}).WithStdout(output{c.Stdout, stop}).WithStderr(output{c.Stderr, stop}).
		WithSysWalltime().WithNanotime(p.monotonic, 1).WithRandSource(rand.Reader).WithOsyield(runtime.Gosched)
	for _, name := range slices.Sorted(maps.Keys(r.Env)) {
		config = config.WithEnv(name, r.Env[name])
	}
	heap := &memory{call: c, strict: r.strict, ceiling: cmp.Or(r.maxMemory, m.Memory)}
	err = p.execute(experimental.WithMemoryAllocator(ctx, heap), c, config, r.Args, cmp.Or(r.instance, &instance{}))
	for f := range open {
		_ = f.Close() // a stopped module may leave some
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	code, exited := errors.AsType[command.Exit](err)
	if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		code, exited = command.Exit(exit.ExitCode()), true
	}
	if err != nil && !exited {
		reason, _, _ := strings.Cut(err.Error(), "\n") // the rest is a stack trace
		c.Warnf("%s", reason)
		code = aborted
	}
	if code != 0 && heap.refused != nil {
		c.Warnf("%v", heap.refused)
	}
	return code
}

// mounts returns the files that a run sees. Those that it has open are kept in open.
func (p *program) mounts(c *command.Call, r Run, open map[*file]bool) wazero.FSConfig {
	root := &tree{fs: c.FS, umask: c.Umask, dir: r.dir, open: open, lastStat: &modeDevice{}}
	mounts := wazero.NewFSConfig().(sysfs.FSConfig).WithSysFSMount(root, "/")
	for _, folders := range []map[string]workspace.FS{p.folders, r.mounts} {
		for _, at := range slices.Sorted(maps.Keys(folders)) {
			mounts = mounts.(sysfs.FSConfig).WithSysFSMount(&tree{fs: folders[at], readOnly: true, open: open, lastStat: root.lastStat}, at)
		}
	}
	if r.devices != nil {
		r.devices["mode"], r.devices["umask"] = root.lastStat, umaskDevice{root}
		mounts = mounts.(sysfs.FSConfig).WithSysFSMount(&deviceFolder{devices: r.devices}, devicePath)
	}
	return mounts
}

func (p *program) execute(ctx context.Context, c *command.Call, config wazero.ModuleConfig, args []string, instance *instance) (err error) {
	instance.call = c
	ctx = context.WithValue(ctx, instanceKey{}, instance)
	if instance.Module, err = p.runtime.InstantiateModule(ctx, p.compiled, config); err != nil {
		return err
	}
	defer instance.Close(ctx)
	defer instance.stopCatching()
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
	return start(ctx, instance, args)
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
