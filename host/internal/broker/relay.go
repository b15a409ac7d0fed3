package broker

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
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

// A relay carries a process's streams in the binary messages of a WebSocket,
// as [abi.Attach] describes.
type relay struct {
	stream *stream
	node   *node
	proc   *proc
	inbox  *inbox
	wake   chan struct{}

	// These change only within a turn of the stream's sends.
	sent [2]int64 // of stdout and stderr
	told inputState
}

func (s *scope) newRelay(args abi.Attach) (*relay, error) {
	n, p, err := find[*proc](s, args.Proc, "process")
	if err != nil {
		return nil, err
	}
	r := &relay{node: n, proc: p, wake: make(chan struct{}, 1), sent: [2]int64{args.Stdout, args.Stderr}, told: inputState{taken: -1}}
	for i, log := range r.logs() {
		if _, end, _ := log.Span(); r.sent[i] < 0 || r.sent[i] > end {
			return nil, abi.Errorf(abi.CodeInvalid, "%s has %d bytes, so it has no offset %d", [...]string{"stdout", "stderr"}[i], end, r.sent[i])
		}
	}
	return r, nil
}

func (r *relay) logs() [2]*bytelog.Log { return [2]*bytelog.Log{r.proc.stdout.log, r.proc.stderr.log} }

func (r *relay) bind(st *stream) {
	r.stream, r.inbox = st, newInbox(r.proc.stdin, st.ctx.Done(), func() {
		select {
		case r.wake <- struct{}{}:
		default:
		}
	})
}

// receive reads the socket to its end.
func (r *relay) receive(socket Socket) {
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
	go r.inbox.empty()
	go r.transmit()
	context.AfterFunc(st.ctx, func() { st.auditInput(r.proc, r.inbox.stop()) })
	defer st.cancel()
	for {
		binary, message, err := socket.Receive()
		switch {
		case err != nil:
			return
		case st.ctx.Err() != nil: // the client's goodbye is still to come
		case binary:
			if err := r.take(message); err != nil {
				st.sends.queue()(func() { _ = r.say(abi.ChannelFault, r.inbox.state().taken, err.Error()) })
				st.cancel()
			}
		default:
			if text, err := io.ReadAll(message); err == nil {
				texts <- text
			}
		}
	}
}

func (r *relay) take(message io.Reader) error {
	var head [abi.HeadSize]byte
	n, _ := io.ReadFull(message, head[:])
	channel, offset, _, ok := abi.CutHead(head[:n])
	switch {
	case !ok:
		return fmt.Errorf("a binary message starts with a channel byte and an offset in %d big-endian bytes", abi.HeadSize-1)
	case channel == abi.ChannelStdin, channel == abi.ChannelEOF:
		return r.inbox.put(offset, message, channel == abi.ChannelEOF)
	case channel != abi.ChannelStdout && channel != abi.ChannelStderr:
		return fmt.Errorf("a client cannot send on channel %d", channel)
	}
	// Any other log has readers that this client knows nothing of.
	if log := r.logs()[channel-abi.ChannelStdout]; log.Lossless() {
		log.Trim(offset)
	}
	return nil
}

// transmit sends news as it comes, until the stream or the process's handle closes.
func (r *relay) transmit() {
	st := r.stream
	defer st.cancel()
	for _, signal := range []*notify.Signal{&r.proc.stdout.log.Changed, &r.proc.stderr.log.Changed, &r.node.changed} {
		signal.Watch(r.wake)
		defer signal.Unwatch(r.wake)
	}
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for repeat := false; ; {
		var err error
		st.sends.queue()(func() {
			if repeat {
				r.told.taken = -1
			}
			err = r.flush()
		})
		if err != nil || st.scope.isClosed(r.node) {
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

// flush sends the output that there is now. It needs a turn.
func (r *relay) flush() error {
	buffer := relayBuffers.Get().(*[abi.HeadSize + 256<<10]byte)
	defer relayBuffers.Put(buffer)
	if err := r.report(); err != nil {
		return err
	}
	for i, log := range r.logs() {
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

// report says how far stdin is, if the client does not know. It needs a turn.
func (r *relay) report() error {
	now, before := r.inbox.state(), r.told
	r.told = now
	if now.taken != before.taken {
		if err := r.say(abi.ChannelStdin, now.taken, ""); err != nil {
			return err
		}
	}
	if now.closed && (!before.closed || now.refusal != before.refusal) {
		return r.say(abi.ChannelEOF, now.taken, now.refusal)
	}
	return nil
}

func (r *relay) say(channel byte, offset int64, text string) error {
	return r.send(append(abi.AppendHead(nil, channel, offset), text...))
}

func (r *relay) send(message []byte) error {
	return r.stream.sink.Send(true, func(w io.Writer) error {
		_, err := w.Write(message)
		return err
	})
}
