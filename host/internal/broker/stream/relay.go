package stream

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/notify"
)

const (
	// heartbeat is under the idle limit of common proxies.
	heartbeat = 20 * time.Second
	// maxTexts is how many text messages wait for the plugin before the socket does.
	maxTexts = 8
)

var relayBuffers = sync.Pool{New: func() any { return new([abi.HeadSize + 256<<10]byte) }}

// Relay carries a process's streams in the binary messages of a WebSocket,
// as [abi.Attach] describes.
type Relay struct {
	stream *Stream
	node   *handle.Node
	proc   *process.Process
	logs   [2]*bytelog.Log // stdout and stderr
	inbox  *process.Inbox
	wake   chan struct{}

	// These change only within a turn of the stream's sends.
	sent [2]int64 // of stdout and stderr
	told process.InputState
}

// NewRelay returns a relay for [Options].
func NewRelay(s *handle.Scope, args abi.Attach) (*Relay, error) {
	n, p, err := handle.Find[*process.Process](s, args.Proc)
	if err != nil {
		return nil, err
	}
	stdout, stderr := p.Outputs()
	r := &Relay{
		node: n, proc: p, logs: [2]*bytelog.Log{stdout.Log, stderr.Log},
		wake: make(chan struct{}, 1), sent: [2]int64{args.Stdout, args.Stderr}, told: process.InputState{Taken: -1},
	}
	for i, log := range r.logs {
		if _, end, _ := log.Span(); r.sent[i] < 0 || r.sent[i] > end {
			return nil, abi.Errorf(abi.CodeInvalid, "%s has %d bytes, so it has no offset %d", [...]string{"stdout", "stderr"}[i], end, r.sent[i])
		}
	}
	return r, nil
}

func (r *Relay) bind(st *Stream) {
	r.stream, r.inbox = st, r.proc.NewInbox(st.ctx.Done(), func() {
		select {
		case r.wake <- struct{}{}:
		default:
		}
	})
}

// receive reads the socket to its end.
func (r *Relay) receive(socket broker.Socket) {
	st := r.stream
	// The plugin has its own queue: while it waits for a signalled process to
	// end, that process may need its output acknowledged.
	texts := make(chan []byte, maxTexts)
	defer close(texts)
	go func() {
		for message := range texts {
			st.deliver(message)
		}
	}()
	go r.inbox.Drain()
	go r.transmit()
	context.AfterFunc(st.ctx, func() { st.auditInput(r.proc, r.inbox.Stop()) })
	defer st.endReading()
	for {
		binary, message, err := socket.Receive()
		switch {
		case err != nil:
			return
		case !st.isOpen(): // the client's goodbye is still to come
		case binary:
			r.endOnFault(r.take(message))
		default:
			if text, err := io.ReadAll(message); err == nil {
				texts <- text
			}
		}
	}
}

// endOnFault tells the client of an error, if there is one, and ends the stream.
func (r *Relay) endOnFault(err error) {
	if err != nil {
		r.stream.sends.Take()(func() { _ = r.say(abi.ChannelFault, r.inbox.State().Taken, err.Error()) })
		r.stream.cancel()
	}
}

func (r *Relay) take(message io.Reader) error {
	var head [abi.HeadSize]byte
	n, _ := io.ReadFull(message, head[:])
	channel, offset, _, ok := abi.CutHead(head[:n])
	switch {
	case !ok:
		return fmt.Errorf("a binary message starts with a channel byte and an offset in %d big-endian bytes", abi.HeadSize-1)
	case channel == abi.ChannelStdin, channel == abi.ChannelEOF:
		return r.put(offset, message, channel == abi.ChannelEOF)
	case channel != abi.ChannelStdout && channel != abi.ChannelStderr:
		return fmt.Errorf("a client cannot send on channel %d", channel)
	}
	// Any other log has readers that this client knows nothing of.
	if log := r.logs[channel-abi.ChannelStdout]; log.Lossless() {
		log.Trim(offset)
	}
	return nil
}

// transmit sends news as it comes, until the stream or the process's handle closes.
func (r *Relay) transmit() {
	st := r.stream
	defer st.cancel()
	for _, signal := range []*notify.Signal{&r.logs[0].Changed, &r.logs[1].Changed, &r.node.Changed} {
		signal.Watch(r.wake)
		defer signal.Unwatch(r.wake)
	}
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for repeat := false; ; {
		var err error
		st.sends.Take()(func() {
			if repeat {
				r.told.Taken = -1
			}
			err = r.flush()
		})
		if err != nil || st.scope.IsClosed(r.node) {
			return
		}
		select {
		case <-r.wake:
			repeat = false
		case <-beat.C:
			repeat = true
		case <-st.ctx.Done():
			return
		}
	}
}

// flush sends the output that there is now. The caller must have a turn of the stream's sends.
func (r *Relay) flush() error {
	buffer := relayBuffers.Get().(*[abi.HeadSize + 256<<10]byte)
	defer relayBuffers.Put(buffer)
	if err := r.report(); err != nil {
		return err
	}
	for i, log := range r.logs {
		for _, end, _ := log.Span(); r.sent[i] < end; {
			// Where the log has dropped bytes, the offset shows it.
			n, from := log.ReadAt(buffer[abi.HeadSize:], r.sent[i])
			abi.AppendHead(buffer[:0], byte(abi.ChannelStdout+i), from)
			r.sent[i] = from + int64(n)
			if err := r.send(buffer[:abi.HeadSize+n]); err != nil {
				return err
			}
			if err := r.report(); err != nil {
				return err
			}
		}
	}
	return nil
}

// report says how far stdin is, if the client does not know. The caller must have a turn of the stream's sends.
func (r *Relay) report() error {
	now, before := r.inbox.State(), r.told
	r.told = now
	if now.Taken != before.Taken {
		if err := r.say(abi.ChannelStdin, now.Taken, ""); err != nil {
			return err
		}
	}
	if now.Closed && (!before.Closed || now.Refusal != before.Refusal) {
		return r.say(abi.ChannelEOF, now.Taken, now.Refusal)
	}
	return nil
}

func (r *Relay) say(channel byte, offset int64, text string) error {
	return r.send(append(abi.AppendHead(nil, channel, offset), text...))
}

func (r *Relay) send(message []byte) error {
	return r.stream.sink.Send(true, func(w io.Writer) error {
		_, err := w.Write(message)
		return err
	})
}
