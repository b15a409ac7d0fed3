package broker

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi"
)

// A feed writes some of a WebSocket's messages to a process, as [abi.FeedArgs] describes.
type feed struct {
	abi.FeedArgs
	proc  *proc
	until []watch
}

func streamFeed(c *call, args abi.FeedArgs) (abi.None, error) {
	s := c.scope
	if len(args.Prefix)+len(args.Suffix)+len(args.Except) > maxAffix {
		return abi.None{}, abi.Errorf(abi.CodeInvalid, "a feed may have at most %d bytes of prefix, suffix and except", maxAffix)
	}
	_, st, err := find[*stream](s, args.Stream, "stream")
	if err != nil {
		return abi.None{}, err
	} else if st.message == nil || st.relay != nil {
		return abi.None{}, abi.Errorf(abi.CodeInvalid, "only a WebSocket that is not attached can feed a process")
	}
	n, p, err := find[*proc](s, args.Proc, "process")
	if err != nil {
		return abi.None{}, err
	} else if p.stdin == nil {
		return abi.None{}, errNoStdin
	}
	until, err := s.watches(args.Until)
	if err == nil {
		st.feed.Store(&feed{FeedArgs: args, proc: p, until: append(until, watch{node: n})})
	}
	return abi.None{}, err
}

// text returns what a message has for the process, if it is of the feed's form.
func (f *feed) text(message []byte) []byte {
	quoted, opened := bytes.CutPrefix(message, []byte(f.Prefix))
	quoted, closed := bytes.CutSuffix(quoted, []byte(f.Suffix))
	if !opened || !closed || len(quoted) > atOnceLimit {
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
func (st *stream) feedProcess(message []byte) bool {
	f := st.feed.Load()
	if f == nil {
		return false
	}
	if _, over := st.scope.test(f.until); over {
		st.feed.CompareAndSwap(f, nil)
		return false
	}
	text := f.text(message)
	if len(text) == 0 {
		return false
	}
	w := f.proc.stdin.offer(text)
	if w == nil {
		return false
	}
	if _, err := w.wait(); err != nil {
		st.cancel() // or the client would not know that part of its message is lost
	}
	st.auditInput(f.proc, int64(len(text)))
	return true
}

// auditInput records only the count, as passwords are typed this way.
func (st *stream) auditInput(p *proc, size int64) {
	if log := st.scope.broker.Audit; log != nil && size > 0 {
		log.Info("stdin", "plugin", st.scope.plugin, "sandbox", st.scope.sandbox.ID, "subject", st.caller.Subject,
			"address", st.caller.Address, "process", p.handle, "bytes", size)
	}
}
