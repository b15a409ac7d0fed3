package pdktest

import (
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
)

// KillGrace is how long a process that handles SIGTERM has before SIGKILL.
const KillGrace = 2 * time.Second

// Command is what the plugin asked to run.
type Command struct {
	abi.SpawnArgs
	// Stdin is the input that came with the spawn.
	Stdin string
}

// Outcome scripts a process. The zero Outcome prints nothing and exits with 0.
type Outcome struct {
	// Stdout and Stderr are printed once the plugin next waits, or its task ends.
	Stdout, Stderr string
	ExitCode       int
	// After is how long it runs, unless it is stopped first.
	After time.Duration
	// Running keeps it going until it is stopped, or [Process.Exit] is called.
	Running bool
	// OnInput gets each later write to stdin, and then "" if stdin is closed.
	OnInput func(p *Process, input string)
	// OnSignal handles every signal but SIGKILL. Without it a signal does what
	// it does by default: most end the process.
	OnSignal func(p *Process, signal string)
	// OnJobSignal handles a signal to the jobs since a mark; see [Process.SetBusy].
	// Without it such a signal ends the job, as SIGKILL always does.
	OnJobSignal func(p *Process, signal string)
	// OnDial gets each connection that the plugin makes to the process. Without
	// it the process listens on nothing.
	OnDial func(s *Socket)
	// Err makes the spawn fail instead.
	Err error
}

// OnSpawn scripts the processes that the plugin starts from now on.
func (h *Host) OnSpawn(script func(Command) Outcome) { h.onSpawn = script }

// Processes returns all that the plugin has started, oldest first.
func (h *Host) Processes() []*Process { return slices.Clone(h.processes) }

// Process is a scripted process, which a test can drive further.
type Process struct {
	Command
	// Input is all that stdin has taken, the spawn's part included.
	Input string
	// Signals lists those that it has received.
	Signals []string
	// JobSignals lists those sent to its jobs since a mark.
	JobSignals []string

	host        *Host
	outcome     Outcome
	status      abi.Proc
	logs        [2]*log // stdout and stderr, as its status reports them
	copies      [2]*log // in its session, for abi.OutputBoth
	stdinClosed bool
	busy        bool
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool { return p.status.Running }

// Print writes to stdout.
func (p *Process) Print(text string) { p.act(func() { p.write(0, text) }) }

// PrintErr writes to stderr.
func (p *Process) PrintErr(text string) { p.act(func() { p.write(1, text) }) }

// Exit ends the process.
func (p *Process) Exit(code int) { p.act(func() { p.end(code) }) }

// SetBusy says whether a job of the process has its terminal's foreground.
func (p *Process) SetBusy(busy bool) { p.act(func() { p.busy = busy }) }

func (p *Process) act(change func()) {
	if !p.Running() {
		p.host.t.Errorf("pdktest: %s has ended, and can do no more", p.status.Handle)
		return
	}
	change()
	p.host.settle()
}

func (p *Process) write(stream int, text string) {
	if p.Terminal != nil {
		stream = 0
	}
	p.logs[stream].write([]byte(text), p.host.now)
	if shared := p.copies[stream]; shared != nil {
		shared.write([]byte(text), p.host.now)
	}
}

func (p *Process) end(code int) {
	p.status.Running, p.status.ExitCode, p.busy = false, code, false
	if p.Output != abi.OutputSession {
		p.logs[0].closed, p.logs[1].closed = true, true
	}
}

func (p *Process) describe() abi.Proc {
	info := p.status
	if info.Running {
		info.TimedOut, info.Killed = false, false
	}
	info.Stdout, info.Stderr = p.logs[0].describe(), p.logs[1].describe()
	return info
}

func (p *Process) describeFully() abi.Proc {
	info := p.describe()
	info.Label, info.Busy = p.Label, p.busy
	return info
}

// working reports whether the process keeps its session from giving way.
func (p *Process) working() bool {
	return p.Running() && (!p.Resident || p.busy || p.BusyFile != "" && p.host.Exists(p.BusyFile))
}

func processesOf(owner *node) (processes []*Process) {
	for _, child := range owner.children {
		if p, ok := child.value.(*Process); ok {
			processes = append(processes, p)
		}
	}
	return processes
}

func procStatus(c *call, args abi.HandleArgs) (abi.Proc, error) {
	p, err := find[*Process](c.host, args.Handle, "process")
	if err != nil {
		return abi.Proc{}, err
	}
	return p.describeFully(), nil
}

func procList(c *call, args abi.HandleArgs) (out abi.Procs, _ error) {
	out.Procs = []abi.Proc{}
	owner, err := c.host.open(args.Handle, c.node)
	if err != nil {
		return out, err
	}
	for _, p := range processesOf(owner) {
		out.Procs = append(out.Procs, p.describeFully())
	}
	return out, nil
}

func procWrite(c *call, args abi.WriteArgs) (none abi.Written, _ error) {
	p, err := find[*Process](c.host, args.Proc, "process")
	if err != nil {
		return none, err
	}
	if args.Body {
		if c.payload, err = c.takeBody(); err != nil {
			return none, err
		}
	}
	// Pending, so that the process has begun before it reads.
	return later(c, nil, func() (abi.Written, bool, error) {
		err := p.feed(string(c.payload), args)
		return abi.Written{Offset: int64(len(p.Input))}, true, err
	})
}

func (p *Process) feed(input string, args abi.WriteArgs) error {
	if taken := int64(len(p.Input)); args.Offset != nil {
		if *args.Offset < 0 || *args.Offset > taken {
			return abi.Errorf(abi.CodeConflict, "offset %d would leave a gap: stdin has taken %d bytes", *args.Offset, taken)
		}
		input = input[min(int64(len(input)), taken-*args.Offset):]
	}
	if input != "" && (p.stdinClosed || !p.Running()) {
		return abi.Errorf(abi.CodeClosed, "stdin is closed")
	}
	tell := func(input string) {
		if p.outcome.OnInput != nil && p.Running() {
			p.outcome.OnInput(p, input)
		}
	}
	if p.Input += input; input != "" {
		tell(input)
	}
	if args.Close && !p.stdinClosed {
		p.stdinClosed = true
		tell("")
	}
	return nil
}

func procResize(c *call, args abi.ResizeArgs) (abi.None, error) {
	p, err := find[*Process](c.host, args.Proc, "process")
	switch {
	case err != nil:
	case p.Terminal == nil:
		err = abi.Errorf(abi.CodeInvalid, "the process has no terminal")
	case !p.Running():
		err = abi.Errorf(abi.CodeClosed, "the terminal is closed")
	default:
		if err = checkSize(&args.Size); err == nil {
			p.Terminal = &args.Size
		}
	}
	return abi.None{}, err
}
