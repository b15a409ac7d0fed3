package stream

import (
	"bytes"
	"io"
	"math"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/splice"
)

// messageBuffer holds one length-prefixed message while its length is found.
type messageBuffer struct{ data []byte }

var messageBuffers = sync.Pool{New: func() any { return new(messageBuffer) }}

func (b *messageBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > rules.PrefixSize+abi.MaxPrefixed {
		return 0, rules.ErrLongMessage
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// sendPrefixed sends what render writes as a message in [abi.FramingPrefixed]. Of one that is too long it sends nothing.
func sendPrefixed(sink broker.Sink, flags int, render func(io.Writer) error) error {
	b := messageBuffers.Get().(*messageBuffer)
	defer messageBuffers.Put(b)
	b.data = rules.AppendPrefix(b.data[:0], flags, 0)
	if err := render(b); err != nil {
		return err
	}
	rules.AppendPrefix(b.data[:0], flags, len(b.data)-rules.PrefixSize) // over the first
	return sink.Send(true, func(w io.Writer) error {
		_, err := bytes.NewReader(b.data).WriteTo(w)
		return err
	})
}

// bufferedSink is [abi.StreamArgs.Buffered]. Sends go into a lossless log, which a goroutine copies to the client.
type bufferedSink struct {
	broker.LogSink
	client broker.Sink
	copied chan struct{}
}

// newBufferedSink takes over the caller's reference to the log.
func newBufferedSink(client broker.Sink, log *bytelog.Log) *bufferedSink {
	b := &bufferedSink{LogSink: broker.LogSink{Log: log}, client: client, copied: make(chan struct{})}
	go b.copy()
	return b
}

func (b *bufferedSink) copy() {
	defer close(b.copied)
	defer b.LogSink.Close() // which fails later sends
	wake := make(chan struct{}, 1)
	b.Log.Changed.Watch(wake)
	defer b.Log.Changed.Unwatch(wake)
	follower := splice.Follower{Log: b.Log, As: abi.AsRaw}
	send := func(render func(io.Writer) error) error { return b.client.Send(true, render) }
	for {
		_, end, closed := b.Log.Span()
		for follower.From < end {
			if size, err := follower.Next(send); err != nil || size == 0 {
				b.Log.Trim(math.MaxInt64)
				return
			}
			b.Log.Trim(follower.From)
		}
		if closed {
			return
		}
		<-wake
	}
}

// Close returns when the client has taken all that is buffered, or has gone.
func (b *bufferedSink) Close() {
	b.LogSink.Close()
	<-b.copied
	b.client.Close()
	b.Log.Release()
}
