package broker

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	maxLabel    = 32 << 10
	maxTerminal = 1000
	maxWindow   = 4 << 20
)

func checkSize(size abi.Size) error {
	if size.Cols < 1 || size.Rows < 1 || size.Cols > maxTerminal || size.Rows > maxTerminal {
		return abi.Errorf(abi.CodeInvalid, "a terminal has 1 to %d columns and rows, not %d by %d", maxTerminal, size.Cols, size.Rows)
	}
	return nil
}

func checkSpawn(args abi.SpawnArgs, owner *node) error {
	_, inSession := owner.value.(*session)
	switch args.Output {
	case abi.OutputOwn:
	case abi.OutputSession, abi.OutputBoth:
		if !inSession {
			return abi.Errorf(abi.CodeInvalid, "output %q needs a session as the owner", args.Output)
		}
	default:
		return abi.Errorf(abi.CodeUnsupported, "there is no output %.64q", args.Output)
	}
	if args.Window < 0 || args.Window > maxWindow || args.Window > 0 && args.Output == abi.OutputSession {
		return abi.Errorf(abi.CodeInvalid, "a window has at most %d bytes, and needs logs of the process's own", maxWindow)
	}
	for name, value := range args.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return abi.Errorf(abi.CodeInvalid, "%.64q cannot be set as an environment variable", name)
		}
	}
	if args.Terminal != nil {
		return checkSize(*args.Terminal)
	}
	return nil
}

func procSpawn(c *call, args abi.SpawnArgs) (abi.Proc, error) {
	owner, err := c.scope.owner(args.Owner, c.node)
	if err == nil {
		err = checkSpawn(args, owner)
	}
	if err == nil && args.BusyFile != "" && !strings.HasPrefix(path.Clean(args.BusyFile), c.scope.sandbox.Scratch+"/") {
		err = abi.Errorf(abi.CodeInvalid, "a busy file must be in a scratch folder, and %.256q is not", args.BusyFile)
	}
	if err != nil {
		return abi.Proc{}, err
	}
	return later(c, func() (abi.Proc, error) {
		spec, err := c.spec(args)
		var p abi.Proc
		if err == nil {
			p, err = c.launch(args, spec, owner)
		}
		c.audit("spawn", err, "argv", shortenAll(spec.Argv), "dir", spec.Dir, "process", p.Handle)
		return p, err
	})
}

// spec turns the plugin's request into a command line that it may run.
func (c *call) spec(args abi.SpawnArgs) (runtimes.Spec, error) {
	set := c.scope.broker.Current()
	defer set.Release()
	finder := c.runtimes(set)
	runtime, err := c.runtime(finder, abi.RuntimeArgs{Family: args.Family, Runtime: args.Runtime})
	if err != nil {
		return runtimes.Spec{}, err
	}
	argv := runtime.Command
	if args.Compile {
		if argv = runtime.Compile; len(argv) == 0 {
			return runtimes.Spec{}, abi.Errorf(abi.CodeInvalid, "runtime %q has no compile step", runtime.Name)
		}
	}
	if len(args.Vars) > 0 {
		var pairs []string
		for name, value := range args.Vars {
			pairs = append(pairs, "{"+name+"}", value)
		}
		fill := strings.NewReplacer(pairs...)
		for i := range argv {
			argv[i] = fill.Replace(argv[i])
		}
	}
	sb := c.scope.sandbox
	dir := sb.Abs(args.Dir)
	spec := runtimes.Spec{
		Argv: append(argv, args.Args...), Dir: dir, Stdin: args.OpenStdin || len(c.payload) > 0,
		Env: sb.Environ(map[string]string{"PATH": finder.Path(), "PWD": dir}, runtime.Env, args.Env),
	}
	if args.Terminal != nil {
		spec.Terminal = (*runtimes.Size)(args.Terminal)
	}
	return spec, nil
}

func (c *call) launch(args abi.SpawnArgs, spec runtimes.Spec, owner *node) (abi.Proc, error) {
	s := c.scope
	p := &proc{
		sandbox: s.sandbox, grace: s.broker.KillGrace, resident: args.Resident, busyFile: args.BusyFile, label: termtext.Shorten(args.Label, maxLabel),
		ownsLogs: args.Output != abi.OutputSession, ended: make(chan struct{}), spawnerDone: c.done, terminal: spec.Terminal,
	}
	v, inSession := owner.value.(*session)
	var shared [2]*node
	if args.Output != abi.OutputOwn {
		shared = [2]*node{v.stdout, v.stderr}
	}
	spec.Stdout = p.stdout.open(s.logs, shared[0], p.ownsLogs, args.Lossless, args.Window)
	spec.Stderr = p.stderr.open(s.logs, shared[1], p.ownsLogs, false, args.Window)
	spec.StderrFirst = !p.stderr.log.Lossless()
	_, p.drawnTo, _ = p.stdout.log.Span()

	// Shutdown waits for this, or a process could start after all were killed.
	if !s.broker.beginCleanup() {
		return abi.Proc{}, errShuttingDown
	}
	defer s.broker.cleanups.Done()
	// Once the process runs it is too late to refuse its input.
	memory, size := s.broker.Input.For(s.sandbox.ID), inputCost(c.payload)
	if !memory.Take(size) {
		return abi.Proc{}, errInputMemory
	}
	defer memory.Give(size)
	var err error
	if p.process, err = s.sandbox.Start(spec); err != nil {
		return abi.Proc{}, err
	}
	if args.Timeout > 0 {
		p.cancelTimeout = s.sandbox.Clock.AfterFunc(millis(args.Timeout), p.expire)
	}
	if input := p.process.Input(); input != nil {
		p.stdin = &stdin{input: input, clock: &s.sandbox.Clock, memory: memory}
		if len(c.payload) > 0 {
			p.stdin.feed(c.payload, !args.OpenStdin)
		}
	}
	go p.supervise()

	s.mu.Lock()
	if err = s.room(owner); err == nil {
		n := s.attach(owner, "proc", p)
		if p.handle = n.handle; p.ownsLogs {
			p.stdout.handle, p.stderr.handle = s.attach(n, "log", p.stdout.log).handle, s.attach(n, "log", p.stderr.log).handle
		}
		if inSession {
			v.spawned++
			s.dropOldProcs(v)
		}
	}
	s.mu.Unlock()
	if err != nil {
		if p.destroy(); p.ownsLogs {
			p.stdout.log.Release()
			p.stderr.log.Release()
		}
		return abi.Proc{}, err
	}
	return p.describe(), nil
}

// output is the log that a process's status reports for one of its streams.
type output struct {
	handle abi.Handle
	log    *bytelog.Log
}

// open chooses the log, and returns the writer for the process.
func (o *output) open(store *bytelog.Store, shared *node, own, lossless bool, window int64) io.WriteCloser {
	w := &tee{}
	if shared != nil {
		o.handle, o.log = shared.handle, shared.value.(*bytelog.Log)
		w.shared = o.log
	}
	if own {
		switch {
		case window > 0:
			o.log = store.NewWindow(window)
		case lossless:
			o.log = store.NewLossless()
		default:
			o.log = store.New()
		}
		w.own = o.log
	}
	return w
}

// tee writes to a process's own log and to its session's. Several processes
// share the latter, so each gives it only whole characters.
type tee struct {
	own, shared *bytelog.Log
	held        []byte
}

// Write ignores a log that is closed: the process is about to be killed, and
// must not die of a broken pipe first.
func (w *tee) Write(p []byte) (int, error) {
	if w.shared != nil {
		data := p
		if w.own != nil {
			if len(w.held) > 0 {
				data = slices.Concat(w.held, p)
			}
			whole := len(data) - termtext.Partial(data)
			data, w.held = data[:whole], slices.Clone(data[whole:])
		}
		_, _ = w.shared.Write(data)
	}
	if w.own != nil {
		_, _ = w.own.Write(p)
	}
	return len(p), nil
}

func (w *tee) Close() error {
	if w.own == nil {
		return nil
	}
	if w.shared != nil {
		_, _ = w.shared.Write(w.held)
	}
	return w.own.Close()
}
