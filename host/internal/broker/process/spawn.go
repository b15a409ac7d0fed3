package process

import (
	"path"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/screen"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/host/internal/timeline"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	maxLabel  = 32 << 10
	maxWindow = 4 << 20
)

// Check finds the mistakes in a request to spawn that take no time to find.
func Check(s *handle.Scope, owner *handle.Node, args abi.SpawnArgs) error {
	switch args.Output {
	case abi.OutputOwn:
	case abi.OutputSession, abi.OutputBoth:
		if owner.Session() == nil {
			return abi.Errorf(abi.CodeInvalid, "output %q needs a session as the owner", args.Output)
		}
	default:
		return abi.Errorf(abi.CodeUnsupported, "there is no output %.64q", args.Output)
	}
	if args.Window < 0 || args.Window > maxWindow || args.Window > 0 && args.Output == abi.OutputSession {
		return abi.Errorf(abi.CodeInvalid, "a window has at most %d bytes, and needs logs of the process's own", maxWindow)
	}
	if len(args.Kind) > maxKind {
		return abi.Errorf(abi.CodeInvalid, "a kind has at most %d bytes", maxKind)
	}
	for name, value := range args.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return abi.Errorf(abi.CodeInvalid, "%.64q cannot be set as an environment variable", name)
		}
	}
	if args.Terminal != nil {
		if err := checkSize(*args.Terminal); err != nil {
			return err
		}
	}
	if args.BusyFile != "" && !strings.HasPrefix(path.Clean(args.BusyFile), s.Sandbox.Scratch+"/") {
		return abi.Errorf(abi.CodeInvalid, "a busy file must be in a scratch folder, and %.256q is not", args.BusyFile)
	}
	return nil
}

// Options describes a process to [Spawn].
type Options struct {
	// Args must have passed [Check]. Spec is the command line that they name, with no output set.
	Args abi.SpawnArgs
	Spec runtimes.Spec
	// Input is the first input. Memory counts all input that waits for the process.
	Input  []byte
	Memory share.Account
	// Grace is the time from a stopping signal to SIGKILL.
	Grace time.Duration
	// SpawnerDone closes when the task that asks for the process has ended.
	SpawnerDone <-chan struct{}
}

// Spawn starts a process, and gives it a handle under an owner.
func Spawn(s *handle.Scope, owner *handle.Node, opts Options) (*Process, error) {
	args, spec := opts.Args, opts.Spec
	p := &Process{
		sandbox: s.Sandbox, grace: opts.Grace, resident: args.Resident, busyFile: args.BusyFile, label: termtext.Shorten(args.Label, maxLabel),
		ended: make(chan struct{}), added: make(chan struct{}), spawnerDone: opts.SpawnerDone, terminal: spec.Terminal,
	}
	if args.Output != abi.OutputOwn {
		p.stdout, p.stderr = owner.Session().Outputs()
	}
	stdout, stderr := &tee{shared: p.stdout.Log}, &tee{shared: p.stderr.Log}
	for _, w := range []*tee{stdout, stderr} {
		w.maskWith(s.Masks, args.Resident || args.Terminal != nil, mask.Kept{})
	}
	ownsLogs := args.Output != abi.OutputSession
	if ownsLogs {
		stdout.own, stderr.own = newLog(s.Logs, args.Lossless, args.Window), newLog(s.Logs, false, args.Window)
		p.stdout.Log, p.stderr.Log = stdout.own, stderr.own
	}
	spec.Stdout, spec.Stderr, spec.StderrFirst = stdout, stderr, !p.stderr.Log.Lossless()
	p.tees = [2]*tee{stdout, stderr}
	if spec.Terminal != nil {
		p.display.picture = &screen.Picture{Cols: spec.Terminal.Cols, Rows: spec.Terminal.Rows}
		_, p.display.drawnTo, _ = p.stdout.Log.Span()
	}

	p.shown.commandLine, p.shown.kind, p.shown.startedAt = commandLineOf(args, spec.Argv), args.Kind, time.Now()
	if p.isOnTimeline() {
		p.keepTails()
	}

	// Without the delay, a process could start after all were killed.
	done, err := s.DelayShutdown()
	if err != nil {
		return nil, err
	}
	defer done()
	s.Sandbox.Spawning.Add(1)
	defer s.Sandbox.Spawning.Add(-1)
	if err := p.start(spec, opts); err != nil {
		return nil, err
	}
	session := s.SessionName(owner)
	err = s.AddJob(owner, p, func(self abi.Handle, addLog func(*bytelog.Log) abi.Handle) {
		if p.handle = self; p.isOnTimeline() {
			p.beginWork(timeline.Event{Kind: args.Kind, Plugin: s.Plugin, Session: session, Process: string(self), Label: p.label})
		}
		if ownsLogs {
			p.stdout.Handle, p.stderr.Handle = addLog(p.stdout.Log), addLog(p.stderr.Log)
		}
	})
	close(p.added)
	if err != nil {
		p.destroy()
		if ownsLogs {
			p.stdout.Log.Release()
			p.stderr.Log.Release()
		}
		return nil, err
	}
	return p, nil
}

// start runs the program, and begins to feed and supervise it.
func (p *Process) start(spec runtimes.Spec, opts Options) (err error) {
	// Once the process runs it is too late to refuse its input.
	cost := inputCost(opts.Input)
	if !opts.Memory.Take(cost) {
		return errInputMemory
	}
	defer opts.Memory.Give(cost)
	if p.process, err = p.sandbox.Start(spec); err != nil {
		return err
	}
	if opts.Args.Timeout > 0 {
		p.expireAfter(handle.Millis(opts.Args.Timeout))
	}
	if input := p.process.Input(); input != nil {
		p.stdin = &stdin{input: input, clock: &p.sandbox.Clock, memory: opts.Memory}
		if len(opts.Input) > 0 {
			p.stdin.feed(opts.Input, !opts.Args.OpenStdin)
		}
	}
	go p.supervise()
	return nil
}

func newLog(store *bytelog.Store, lossless bool, window int64) *bytelog.Log {
	switch {
	case window > 0:
		return store.NewWindow(window)
	case lossless:
		return store.NewLossless()
	}
	return store.New()
}
