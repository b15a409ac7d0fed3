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

// put passes a message for stdin to the inbox, once the sandbox's filters have seen the lines that it completes.
func (r *Relay) put(offset int64, message io.Reader, eof bool) (err error) {
	st := r.stream
	if !st.broker.Filtered(st.scope.Sandbox) {
		return r.inbox.Put(offset, message, eof)
	}
	data, broken := io.ReadAll(message)
	in := process.Input{Data: data, Offset: &offset, Close: eof && broken == nil}
	r.proc.TakeTurn()(func() {
		err = r.inbox.CheckLines(r.proc, in, func(lines string) error {
			return st.broker.ScreenLines(st.asCaller(), st.scope.Sandbox, st.origin, lines)
		})
	})
	if err != nil {
		return err
	}
	return r.inbox.Put(offset, bytes.NewReader(data), in.Close)
}
