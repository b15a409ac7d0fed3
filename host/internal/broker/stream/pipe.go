package stream

import (
	"io"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/host/internal/splice"
)

// After a message of floodSize that is not full, a pipe lets more gather for gatherTime.
// A terminal gives 4 KiB at a time, and a message for each would be most of a flood's cost.
const (
	floodSize  = 1 << 10
	gatherTime = time.Millisecond
)

// pipe sends a log to a stream as the log grows. No plugin learns its handle, which counts against the plugin's limit.
type pipe struct {
	abi.PipeArgs
	stream  *Stream
	log     handle.Log
	logNode *handle.Node
	until   []handle.Condition
	hold    *bytelog.Hold // nil unless it is lossless
	screen  *repainter    // nil unless it has repaints
	pacer   *pacer        // nil unless it has a pace
	// drain is closed to have it send what the log holds and end, and done when it has ended.
	drain, done chan struct{}
}

func (*pipe) Kind() handle.Kind { return handle.Kind{Prefix: "pipe", Noun: "pipe"} }

// CloseLocked has nothing to do, as a pipe ends with its stream.
func (*pipe) CloseLocked() handle.Teardown { return handle.Teardown{} }

// StartPipe is [abi.StreamPipe].
func StartPipe(s *handle.Scope, args abi.PipeArgs) error {
	if err := splice.CheckEncoding(args.As); err != nil {
		return err
	}
	if len(args.Prefix)+len(args.Suffix) > maxAffix || args.From < 0 {
		return abi.Errorf(abi.CodeInvalid, "a pipe needs an offset from 0, and at most %d bytes of prefix and suffix", maxAffix)
	}
	owner, st, err := handle.Find[*Stream](s, args.Stream)
	if err != nil {
		return err
	}
	p := &pipe{PipeArgs: args, stream: st, drain: make(chan struct{}), done: make(chan struct{})}
	if p.logNode, p.log, err = handle.Find[handle.Log](s, args.Log); err != nil {
		return err
	}
	if args.Until != "" {
		exit, err := process.Condition(s, abi.Condition{When: abi.WhenExit, Handle: args.Until})
		if err != nil {
			return err
		}
		p.until = []handle.Condition{exit}
	}
	if args.Screen != nil {
		if p.screen, err = newRepainter(s, args, p.log.Log); err != nil {
			return err
		}
	}
	if args.Pace != nil {
		if p.pacer, err = newPacer(st, *args.Pace); err != nil {
			return err
		}
	}
	n, err := s.Add(owner, p)
	if err != nil {
		return err
	}
	if args.Lossless {
		p.hold = p.log.Hold(args.From)
	}
	st.pipesMu.Lock()
	defer st.pipesMu.Unlock()
	st.pipes[p] = struct{}{}
	go func() {
		defer s.Close(n)
		defer p.end()
		p.run()
	}()
	return nil
}

func (p *pipe) end() {
	if p.hold != nil {
		p.hold.Release()
	}
	p.stream.pipesMu.Lock()
	defer p.stream.pipesMu.Unlock()
	delete(p.stream.pipes, p)
	close(p.done)
}

// DrainPipes is [abi.SendArgs.Drain]. It returns a function that waits for the pipes to end.
func (st *Stream) DrainPipes() (wait func()) {
	st.pipesMu.Lock()
	defer st.pipesMu.Unlock()
	pipes := st.pipes
	st.pipes = map[*pipe]struct{}{}
	for p := range pipes {
		close(p.drain)
	}
	return func() {
		for p := range pipes {
			<-p.done
		}
	}
}

func (p *pipe) run() {
	st, log := p.stream, p.log.Log
	wake := make(chan struct{}, 1)
	signals := []*notify.Signal{&log.Changed, &p.logNode.Changed}
	for _, c := range p.until {
		signals = append(signals, c.Signal)
	}
	if p.screen != nil {
		signals = append(signals, p.screen.proc.Resized())
	}
	for _, signal := range signals {
		signal.Watch(wake)
		defer signal.Unwatch(wake)
	}
	follower := splice.Follower{Log: log, As: p.As, Prefix: []byte(p.Prefix), Suffix: []byte(p.Suffix), From: p.From}
	for draining := false; ; {
		// These are tested first, so that all the output before them is sent.
		_, exited := st.scope.Test(p.until)
		closed := st.scope.IsClosed(p.logNode)
		_, end, _ := log.Span()
		var size int64
		for more := follower.From < end || p.screen != nil; more; more = size > 0 && follower.From < end {
			var err error
			if size, err = p.next(&follower); err != nil {
				return
			}
			log.MarkSent(follower.From)
			if p.hold != nil {
				p.hold.Advance(follower.From)
			}
		}
		if exited {
			st.cancel()
		}
		if exited || closed || draining {
			return
		}
		if size >= floodSize && size < splice.Piece/2 {
			time.Sleep(gatherTime)
		}
		select {
		case <-wake:
		case <-p.drain:
			draining = true
		case <-st.ctx.Done():
			return
		}
	}
}

// next sends what is due, when the client is ready for it, and returns how many of the log's bytes that took.
func (p *pipe) next(follower *splice.Follower) (int64, error) {
	if p.pacer != nil {
		p.pacer.wait(p.drain)
	}
	if p.screen == nil {
		return follower.Next(p.send)
	}
	if from := follower.From; p.screen.due(follower.Log, from) {
		var err error
		follower.From, err = p.screen.repaint(p.send)
		return follower.From - from, err
	}
	defer func() { p.screen.keepUp(follower.From) }()
	return follower.Next(p.send)
}

func (p *pipe) send(render func(io.Writer) error) error {
	if p.pacer != nil {
		return p.pacer.send(p.As == abi.AsRaw, render)
	}
	return p.stream.Queue(p.As == abi.AsRaw, render)()
}
