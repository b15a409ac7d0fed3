package pid1

import (
	"io"
	"sync"
	"syscall"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
	"github.com/sandhost/sandhost/runtimes/local"
)

// process is a process of package local, whose streams are on the link.
type process struct {
	runtimes.Process
	input          *wire.Inbound // nil if it has none
	stdout, stderr *wire.Outbound

	mu   sync.Mutex
	size wire.Size
}

func (s *server) start(r request, args wire.StartArgs) (pid int, err error) {
	s.starting.RLock()
	defer s.starting.RUnlock()
	p := &process{
		stdout: s.conn.Outbound(wire.Key{ID: r.New, Slot: wire.SlotOutput}, false, wire.OutboundState{}),
		stderr: s.conn.Outbound(wire.Key{ID: r.New, Slot: wire.SlotErrors}, false, wire.OutboundState{}),
	}
	if p.Process, err = local.At(siteAs{s.site, r.User}, "", &s.table).Start(runtimes.Spec{
		Argv: args.Argv, Env: args.Env, Dir: args.Dir, Terminal: (*runtimes.Size)(args.Terminal),
		Stdin: args.Stdin, Stdout: p.stdout, Stderr: p.stderr, StderrFirst: args.StderrFirst,
	}); err != nil {
		p.stdout.Forget()
		p.stderr.Forget()
		return 0, err
	}
	if args.Terminal != nil {
		p.size = *args.Terminal
	}
	if input := p.Input(); input != nil {
		p.input = s.conn.Inbound(wire.Key{ID: r.New, Slot: wire.SlotInput}, false, wire.InboundState{})
		p.input.Confirm()
		go p.feed(input, args.Terminal != nil)
	}
	r.fresh.value = p
	return runtimes.Observe(p.Process).PID(), nil
}

// feed passes the input on. A terminal's has no end, as the server types that itself.
func (p *process) feed(to io.WriteCloser, terminal bool) {
	p.input.Deliver(to, nil, func(failed error) {
		if failed != nil {
			p.input.Refuse()
		} else if !terminal {
			_ = to.Close() // the process may have ended
		}
	})
}

// Close ends the streams first, as a pump that waits for room in one would keep its pipe open.
func (p *process) Close() error {
	runtimes.Stop(p.Process, syscall.SIGKILL, "", 0)
	p.stdout.Forget()
	p.stderr.Forget()
	if p.input != nil {
		p.input.Forget()
	}
	p.Process.Close()
	return nil
}

// resize also sends the signal, which gVisor does not.
func (p *process) resize(_ request, size wire.Size) (wire.None, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.Resize(runtimes.Size(size))
	if err == nil && size != p.size {
		p.size = size
		p.SignalForeground(syscall.SIGWINCH)
	}
	return none, err
}

// onProcess is [handleOn] for an operation of a process that cannot fail.
func onProcess[Args, Result any](s *server, op wire.Op[Args, Result], serve func(runtimes.Process, Args) Result) {
	handleOn(s, op, func(p *process, _ request, args Args) (Result, error) { return serve(p.Process, args), nil })
}

func (s *server) handleProcesses() {
	handle(s, wire.Start, s.start)
	handleOn(s, wire.Resize, (*process).resize)
	handleOn(s, wire.CheckListener, func(p *process, _ request, port uint16) (wire.None, error) {
		return none, p.Process.(runtimes.PortOwner).CheckListener(port)
	})
	onProcess(s, wire.Wait, func(p runtimes.Process, _ wire.None) wire.Exit {
		exit := p.Wait()
		return wire.Exit{Code: uint8(exit.Code), Signal: uint8(exit.Signal)}
	})
	onProcess(s, wire.Flush, func(p runtimes.Process, _ wire.None) wire.None {
		runtimes.Observe(p).Flush()
		return none
	})
	onProcess(s, wire.Signal, func(p runtimes.Process, sig syscall.Signal) wire.None {
		p.Signal(sig)
		return none
	})
	onProcess(s, wire.SignalForeground, func(p runtimes.Process, sig syscall.Signal) wire.None {
		p.SignalForeground(sig)
		return none
	})
	onProcess(s, wire.SignalTree, func(p runtimes.Process, t wire.TreeSignal) bool {
		return p.SignalTree(t.Signal, runtimes.Mark(t.Since))
	})
	onProcess(s, wire.Busy, func(p runtimes.Process, _ wire.None) bool { return p.Busy() })
	onProcess(s, wire.HasChildren, func(p runtimes.Process, _ wire.None) bool { return p.HasChildren() })
	onProcess(s, wire.Mark, func(p runtimes.Process, _ wire.None) string { return string(p.Mark()) })
	onProcess(s, wire.Catches, func(p runtimes.Process, sig syscall.Signal) bool { return runtimes.Observe(p).Catches(sig) })
	onProcess(s, wire.Jobs, func(p runtimes.Process, since string) (jobs []wire.Job) {
		for _, job := range runtimes.JobsOf(p, runtimes.Mark(since)) {
			jobs = append(jobs, wire.Job{ID: job.ID, Command: job.Command, Mark: string(job.Mark), AgeNanos: int64(job.Age), Foreground: job.Foreground})
		}
		return jobs
	})
	onProcess(s, wire.Usage, func(p runtimes.Process, since string) wire.TreeUsage {
		usage := runtimes.Observe(p).Usage(runtimes.Mark(since))
		return wire.TreeUsage{Spawned: usage.Spawned, CPUNanos: int64(usage.CPU)}
	})
}
