package stream

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
)

// A feed writes some of a WebSocket's messages to a process, as [abi.FeedArgs] describes.
type feed struct {
	abi.FeedArgs
	proc  *process.Process
	until []handle.Condition
}

// StartFeed is [abi.StreamFeed]. Prepare turns the ABI's conditions into those that a scope can test.
func StartFeed(s *handle.Scope, args abi.FeedArgs, prepare func(*handle.Scope, []abi.Condition) ([]handle.Condition, error)) error {
	if len(args.Prefix)+len(args.Suffix)+len(args.Except) > maxAffix {
		return abi.Errorf(abi.CodeInvalid, "a feed may have at most %d bytes of prefix, suffix and except", maxAffix)
	}
	_, st, err := handle.Find[*Stream](s, args.Stream)
	if err != nil {
		return err
	} else if st.message == nil || st.relay != nil {
		return abi.Errorf(abi.CodeInvalid, "only a WebSocket that is not attached can feed a process")
	}
	n, p, err := handle.Find[*process.Process](s, args.Proc)
	if err != nil {
		return err
	} else if !p.HasStdin() {
		return process.ErrNoStdin
	}
	until, err := prepare(s, args.Until)
	if err == nil {
		st.feed.Store(&feed{FeedArgs: args, proc: p, until: append(until, handle.Condition{Node: n})})
	}
	return err
}

// text returns what a message has for the process, if it is of the feed's form.
func (f *feed) text(message []byte) []byte {
	quoted, opened := bytes.CutPrefix(message, []byte(f.Prefix))
	quoted, closed := bytes.CutSuffix(quoted, []byte(f.Suffix))
	if !opened || !closed || len(quoted) > process.AtOnceLimit {
		return nil
	}
	if text := unquote(quoted); !bytes.ContainsAny(text, f.Except) {
		return text
	}
	return nil
}

// unquote returns the content of a JSON string, or else nil.
func unquote(quoted []byte) []byte {
	// One plain key is the common case.
	if len(quoted) == len(`"x"`) && quoted[0] == '"' && quoted[2] == '"' {
		if key := quoted[1]; key >= ' ' && key < utf8.RuneSelf && key != '"' && key != '\\' {
			return quoted[1:2]
		}
	}
	var text string
	if json.Unmarshal(quoted, &text) != nil {
		return nil
	}
	return []byte(text)
}

// feedProcess reports whether the stream's feed took a message. What the process
// does not take at once is left to the handler, which can tell the client why.
func (st *Stream) feedProcess(message []byte) bool {
	f := st.feed.Load()
	if f == nil || st.filtered() { // filters see what the handler writes
		return false
	}
	if _, over := st.scope.Test(f.until); over {
		st.feed.CompareAndSwap(f, nil)
		return false
	}
	text := f.text(message)
	if len(text) == 0 {
		return false
	}
	w := f.proc.Offer(text)
	if w == nil {
		return false
	}
	if _, err := w.Wait(); err != nil {
		st.cancel() // or the client would not know that part of its message is lost
	}
	st.auditInput(f.proc, int64(len(text)))
	return true
}

// auditInput records only the count, as passwords are typed this way.
func (st *Stream) auditInput(p *process.Process, size int64) {
	if log := st.broker.Audit; log != nil && size > 0 {
		log.Info("stdin", "plugin", st.scope.Plugin, "sandbox", st.scope.Sandbox.ID, st.caller.Attr(), "process", p.Handle(), "bytes", size)
	}
}
