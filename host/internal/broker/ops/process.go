package ops

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/tracing"
	"github.com/sandhost/sandhost/runtimes"
)

func procSpawn(c *broker.Call, args abi.SpawnArgs) (abi.Proc, error) {
	owner, err := c.Holder.Owner(args.Owner)
	if err == nil {
		err = process.Check(c.Scope, owner, args)
	}
	if err != nil {
		return abi.Proc{}, err
	}
	return broker.Later(c, func() (info abi.Proc, err error) {
		var p *process.Process
		if err := screenFirstInput(c); err != nil {
			return info, err
		}
		spec, err := commandLine(c, args)
		if err == nil {
			span := c.Caller.Span.Process(spec.Argv[0])
			defer func() { endWithProcess(span, p) }()
			p, err = process.Spawn(c.Scope, owner, process.Options{
				Args: args, Spec: spec, Input: c.Payload, Memory: c.Broker.Input.For(c.Scope.Sandbox.ID), Grace: c.Broker.KillGrace, SpawnerDone: c.Done(),
			})
		}
		if err == nil {
			info = p.Describe()
		}
		argv := make([]string, len(spec.Argv))
		for i, arg := range spec.Argv {
			argv[i] = broker.AuditText(arg)
		}
		fields := []any{"argv", argv, "dir", spec.Dir, "process", info.Handle}
		if spec.User != "" {
			fields = append(fields, "user", broker.AuditText(spec.User))
		}
		c.Audit("spawn", err, fields...)
		return info, err
	})
}

// endWithProcess ends a span when its process has ended. P is nil if it did not start.
func endWithProcess(span *tracing.Span, p *process.Process) {
	if !span.Recording() {
		return
	}
	if p == nil {
		span.NotStarted()
		return
	}
	go func() {
		<-p.Ended()
		span.Exited(p.Describe().ExitCode)
	}()
}

// commandLine turns the plugin's request into a command line that it may run.
func commandLine(c *broker.Call, args abi.SpawnArgs) (runtimes.Spec, error) {
	set := c.Broker.Current()
	defer set.Release()
	finder := runtimesOf(c, set)
	runtime, err := grantedRuntime(c, finder, abi.RuntimeArgs{Family: args.Family, Runtime: args.Runtime})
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
	sb := c.Scope.Sandbox
	dir, user := sb.Abs(args.Dir), cmp.Or(args.User, c.User())
	ofUser, err := userEnv(c, user)
	if err != nil {
		return runtimes.Spec{}, err
	}
	spec := runtimes.Spec{
		Argv: append(argv, args.Args...), Dir: dir, User: user, Stdin: args.OpenStdin || len(c.Payload) > 0,
		Env: sb.Environ(map[string]string{"PATH": finder.Path(), "PWD": dir}, ofUser, runtime.Env, args.Env),
	}
	if args.Terminal != nil {
		spec.Terminal = (*runtimes.Size)(args.Terminal)
	}
	return spec, nil
}

func procStatus(c *broker.Call, args abi.HandleArgs) (abi.Proc, error) {
	_, p, err := handle.Find[*process.Process](c.Scope, args.Handle)
	if err != nil {
		return abi.Proc{}, err
	}
	return p.DescribeFully(), nil
}

func procList(c *broker.Call, args abi.HandleArgs) (abi.Procs, error) {
	owner, err := c.Holder.Owner(args.Handle)
	if err != nil {
		return abi.Procs{}, err
	}
	procs := []abi.Proc{}
	for _, p := range process.Of(c.Scope.Jobs(owner)) {
		procs = append(procs, p.DescribeFully())
	}
	return abi.Procs{Procs: procs}, nil
}

func procMark(c *broker.Call, args abi.HandleArgs) (abi.Mark, error) {
	_, p, err := handle.Find[*process.Process](c.Scope, args.Handle)
	if err != nil {
		return abi.Mark{}, err
	}
	return p.Mark(), nil
}

func procSignal(c *broker.Call, args abi.SignalArgs) (abi.None, error) {
	_, p, err := handle.Find[*process.Process](c.Scope, args.Proc)
	if err != nil {
		return abi.None{}, err
	}
	send, err := p.PrepareSignal(args)
	if err != nil {
		return abi.None{}, err
	}
	return broker.Later(c, func() (abi.None, error) {
		send()
		return abi.None{}, nil
	})
}

func procWrite(c *broker.Call, args abi.WriteArgs) (abi.Written, error) {
	_, p, err := handle.Find[*process.Process](c.Scope, args.Proc)
	if err != nil {
		return abi.Written{}, err
	}
	if !p.HasStdin() {
		return abi.Written{}, process.ErrNoStdin
	}
	data := c.Payload
	if args.Body {
		// A body that is still arriving could not take its place in the queue at once.
		body, whole := c.BodyLocked().(*bytes.Buffer)
		if !whole {
			return abi.Written{}, abi.Errorf(abi.CodeInvalid, `this task has no decoded field left; its route needs a "base64" key in plugin.toml`)
		}
		c.TakeBodyLocked()
		data = body.Bytes()
	}
	if c.WritesClientInput() && c.Broker.Filtered(c.Scope.Sandbox) {
		return writeFiltered(c, p, data, args)
	}
	w, err := p.Write(data, args)
	if err != nil {
		return abi.Written{}, err
	}
	p.NoteOwnWrite(data)
	if w.IsDone() {
		return concludeWrite(c, p, w, len(data))
	}
	return broker.Later(c, func() (abi.Written, error) { return concludeWrite(c, p, w, len(data)) })
}

func concludeWrite(c *broker.Call, p *process.Process, w *process.Write, size int) (abi.Written, error) {
	reached, err := w.Wait()
	// Only the count is recorded, as passwords are typed this way.
	c.Audit("stdin", err, "process", p.Handle(), "bytes", size)
	return abi.Written{Offset: reached}, err
}

func procResize(c *broker.Call, args abi.ResizeArgs) (abi.None, error) {
	_, p, err := handle.Find[*process.Process](c.Scope, args.Proc)
	if err != nil {
		return abi.None{}, err
	}
	return abi.None{}, p.Resize(args.Size)
}

func screenRender(c *broker.Call, args abi.HandleArgs) (abi.Screen, error) {
	_, p, err := handle.Find[*process.Process](c.Scope, args.Handle)
	if err != nil {
		return abi.Screen{}, err
	}
	if err := p.CheckTerminal(); err != nil {
		return abi.Screen{}, err
	}
	return broker.Later(c, p.Render)
}
