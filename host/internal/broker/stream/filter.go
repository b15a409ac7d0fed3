package stream

import (
	"bytes"
	"context"
	"encoding/json"
	"io"

	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// asCaller returns a context that has the stream's caller, and ends with the stream.
func (st *Stream) asCaller() context.Context { return principal.NewContext(st.ctx, st.caller) }

// refuse tells a WebSocket's client that a filter has refused its message. The socket stays open.
func (st *Stream) refuse(cause error) {
	_ = st.Queue(false, func(w io.Writer) error { // a failure ends the stream
		text, _ := json.Marshal(map[string]string{"type": "error", "message": cause.Error()}) // strings always encode
		_, err := w.Write(text)
		return err
	})()
}

func (st *Stream) filtered() bool { return st.broker.Filtered(st.scope.Sandbox) }

// isOpen reports whether a message may be acted on. It ends the stream if a reload has taken its plugin from the sandbox.
func (st *Stream) isOpen() bool {
	if !st.broker.Choice(st.scope.Sandbox).HasPlugin(st.scope.Plugin) {
		st.cancel()
	}
	return st.ctx.Err() == nil
}

// endReading ends a WebSocket whose client has gone. What filters hold of its messages is dropped, and the rest are handled first.
func (st *Stream) endReading() {
	st.noteLeaving()
	st.backlog.finish()
	st.cancel()
}

// put passes a message for stdin to the inbox, once the sandbox's filters have seen the lines that it completes.
func (r *Relay) put(offset int64, message io.Reader, eof bool) error {
	st := r.stream
	if !st.filtered() && st.backlog.work == nil {
		return r.inbox.Put(offset, message, eof)
	}
	data, broken := io.ReadAll(message)
	in := process.Input{Data: data, Offset: &offset, Close: eof && broken == nil}
	st.backlog.handle(true, len(data), func() {
		if st.ctx.Err() == nil {
			r.endOnFault(r.putChecked(in))
		}
	})
	return nil
}

func (r *Relay) putChecked(in process.Input) (err error) {
	st := r.stream
	r.proc.TakeTurn()(func() {
		err = r.inbox.CheckLines(r.proc, in, func(lines string) error {
			return st.broker.ScreenLines(st.asCaller(), st.scope.Sandbox, st.origin, lines)
		})
	})
	if err != nil {
		return err
	}
	return r.inbox.Put(*in.Offset, bytes.NewReader(in.Data), in.Close)
}
