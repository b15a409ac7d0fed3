package namespace

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/sandhost/sandhost/runtimes"
)

// toleratedGrowth is how much one command may add to a sandbox that is over its disk limit
// and keep its exit code of 0. A write cannot be refused when it is made, since it may be a
// temporary copy, so a command that leaves more than this ends with EDQUOT as its exit code.
const toleratedGrowth = 256 << 10

// process is one that says so, on its stderr or terminal, when a limit has hit it.
type process struct {
	runtimes.Process
	sandbox *Sandbox
	done    chan struct{}
	exit    runtimes.Exit

	mu            sync.Mutex
	to            io.WriteCloser
	newline, said string
	memoryKills   int // that it has seen
	diskEvents    int64
	cpuKills      int64
	diskAtStart   int64 // the sandbox's disk use when the process started
	open          int   // of the pump and the exit, how many may still write
}

// newProcess puts itself between a process and the stream that its notices go to.
func newProcess(s *Sandbox, spec *runtimes.Spec) *process {
	p := &process{sandbox: s, done: make(chan struct{}), memoryKills: s.memoryKills(), diskEvents: s.disk.events.Load(), open: 2, newline: "\n"}
	p.diskAtStart = s.disk.lastUsed()
	if s.cpu != nil {
		p.cpuKills = s.cpu.kills.Load()
	}
	stream := &spec.Stderr
	if spec.Terminal != nil {
		stream, p.newline = &spec.Stdout, "\r\n"
	}
	p.to, *stream = *stream, noticeWriter{p}
	return p
}

// memoryNotice tells of kills that are new to the process. It needs p.mu.
func (p *process) memoryNotice() string {
	before := p.memoryKills
	if p.memoryKills = p.sandbox.memoryKills(); p.memoryKills <= before {
		return ""
	}
	return fmt.Sprintf("a process was killed: the sandbox ran out of memory at its limit of %s (limits.memory)", humanize.IBytes(uint64(p.sandbox.opts.Limits.Memory)))
}

// say needs p.mu.
func (p *process) say(notice string) {
	if notice != "" {
		p.said = notice
		_, _ = io.WriteString(p.to, "sandhost: "+notice+p.newline) // its reader has gone
	}
}

func (p *process) await() {
	p.exit = p.Process.Wait()
	disk := p.sandbox.disk
	disk.checkAtExit()
	if cell := p.sandbox.cell; cell != nil {
		cell.exits.RLock()
		defer cell.exits.RUnlock()
	}
	p.mu.Lock()
	var notice string
	if p.exit.Code != 0 {
		notice = p.memoryNotice()
	}
	if disk.limit > 0 && (disk.events.Load() > p.diskEvents || p.exit.Code == 128+int(syscall.SIGXFSZ)) {
		notice = disk.notice()
		if growth := disk.growthWhileFull(p.diskAtStart); p.exit.Code == 0 && growth > toleratedGrowth {
			p.exit.Code = int(syscall.EDQUOT)
			notice = fmt.Sprintf("the command ran to its end and nothing was undone, but it fails for adding %s: %s", humanize.IBytes(uint64(growth)), notice)
		}
	}
	if cpu := p.sandbox.cpu; cpu != nil && cpu.kills.Load() > p.cpuKills {
		notice = cpu.notice()
	}
	if p.say(notice); notice != "" || p.exit.Code == 128+int(syscall.SIGKILL) {
		p.exit.Limit = p.said
	}
	p.mu.Unlock()
	_ = noticeWriter{p}.Close() // a log, whose failures its readers see
	close(p.done)
}

func (p *process) Wait() runtimes.Exit {
	<-p.done
	return p.exit
}

func (p *process) Signal(sig syscall.Signal) {
	p.sandbox.jobControl.deliver(p, sig, func() { p.Process.Signal(sig) })
}

func (p *process) SignalForeground(sig syscall.Signal) {
	p.sandbox.jobControl.deliver(p, sig, func() { p.Process.SignalForeground(sig) })
}

func (p *process) SignalTree(sig syscall.Signal, since runtimes.Mark) bool {
	if !controlsJobs(sig) {
		return p.Process.SignalTree(sig, since)
	}
	found := p.Process.SignalTree(0, since)
	p.sandbox.jobControl.deliver(p, sig, func() { p.Process.SignalTree(sig, since) })
	return found
}

type noticeWriter struct{ *process }

// Write goes by the word with which a shell that lives on reports a killed child.
func (w noticeWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at := bytes.Index(data, []byte("Killed")); at >= 0 {
		if notice := w.memoryNotice(); notice != "" {
			line := bytes.LastIndexByte(data[:at], '\n') + 1
			if _, err := w.to.Write(data[:line]); err != nil {
				return 0, err
			}
			w.say(notice)
			n, err := w.to.Write(data[line:])
			return line + n, err
		}
	}
	return w.to.Write(data)
}

func (w noticeWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open--; w.open > 0 {
		return nil
	}
	return w.to.Close()
}
