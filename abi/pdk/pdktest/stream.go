package pdktest

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
)

// Event is a server-sent event.
type Event struct{ Name, Data string }

// Events returns the server-sent events that have arrived whole.
func (r *Reply) Events() (events []Event) {
	var name string
	var data []string
	for line := range strings.Lines(string(r.Body)) {
		field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		switch value = strings.TrimPrefix(value, " "); {
		case field == "event":
			name = value
		case field == "data":
			data = append(data, value)
		case line == "\n":
			if data != nil {
				events = append(events, Event{name, strings.Join(data, "\n")})
			}
			name, data = "", nil
		}
	}
	return events
}

// Ended reports whether all of the reply has come.
func (r *Reply) Ended() bool { return r.Answered() && (r.stream == nil || r.stream.closed) }

// Drain lets time pass until the stream has ended.
func (r *Reply) Drain() *Reply {
	r.host.t.Helper()
	r.host.runUntil("the end of the stream of handler "+r.handler, r.Ended)
	return r
}

// Send sends a WebSocket message: text, bytes, or a value to encode as JSON.
// Its task starts when that of the message before it has ended.
func (r *Reply) Send(message any) {
	h := r.host
	h.t.Helper()
	if r.message == nil || r.Ended() {
		h.t.Fatalf("pdktest: handler %q has no open WebSocket; it replied %d %s", r.handler, r.Status, r.Body)
	}
	payload := h.encode(message)
	h.schedule(func() bool {
		if r.reading != nil && !r.reading.node.closed {
			return false
		}
		if !r.Ended() && (r.feed == nil || !r.feed(string(payload))) {
			r.reading = h.newTask()
			r.reading.start(*r.message, payload)
		}
		return true
	}, nil)
	h.settle()
}

func (r *Reply) take(data []byte) { r.takeWith(0, data) }

func (r *Reply) takeWith(flags int, data []byte) {
	if r.sentAt = r.host.now; r.framing == abi.FramingPrefixed {
		r.Body = rules.AppendPrefix(r.Body, flags, len(data))
	}
	if r.message != nil {
		r.Messages = append(r.Messages, string(data))
	} else {
		r.Body = append(r.Body, data...)
	}
}

func replyStream(c *call, args abi.StreamArgs) (abi.HandleArgs, error) {
	owner, err := c.host.open(args.Owner, c.host.root)
	if err = cmp.Or(rules.CheckStream(args), err); err == nil {
		err = c.begin(args.Status, args.Headers)
	}
	if err != nil {
		return abi.HandleArgs{}, err
	}
	r := c.reply
	r.stream = c.host.attach(owner, "stream", r)
	if s, ok := owner.value.(*session); ok {
		r.session = s
		s.users++
	}
	r.framing, r.sentAt = args.Framing, c.host.now
	if k := args.KeepAlive; k != nil {
		// It has no time of its own, or a test that waits in vain would never end.
		c.host.schedule(func() bool {
			if !r.Ended() && r.host.now-r.sentAt >= k.After {
				r.take([]byte(k.Text))
			}
			return r.Ended()
		}, nil)
	}
	return abi.HandleArgs{Handle: r.stream.handle}, nil
}

func replyWebSocket(c *call, args abi.WebSocketArgs) (abi.HandleArgs, error) {
	if err := checkState(args.State); err != nil {
		return abi.HandleArgs{}, err
	}
	var process *attached
	if args.Attach != nil {
		var err error
		if process, err = c.host.newAttached(*args.Attach); err != nil {
			return abi.HandleArgs{}, err
		}
	}
	stream, err := replyStream(c, abi.StreamArgs{Owner: args.Owner})
	if err != nil {
		return stream, err
	}
	r := c.reply
	r.Status, r.message, r.attached = 101, &abi.Event{Handler: args.Handler, State: args.State, Stream: stream.Handle}, process
	if process != nil {
		c.host.schedule(func() bool {
			r.flush()
			return r.Ended()
		}, nil)
	}
	return stream, nil
}

func streamSend(c *call, args abi.SendArgs) (abi.None, error) {
	r, err := find[*Reply](c.host, args.Stream, "stream")
	if err != nil {
		return abi.None{}, err
	}
	data, err := c.host.splice(c.payload, args.Splices)
	if err = cmp.Or(rules.CheckFlags(r.framing, args.Flags), err); err != nil {
		return abi.None{}, err
	}
	if args.Drain {
		for _, drain := range r.pipes {
			drain()
		}
		r.pipes = nil
	}
	if r.framing == abi.FramingPrefixed && len(data) > abi.MaxPrefixed {
		return abi.None{}, rules.ErrLongMessage
	}
	r.flush()
	r.takeWith(args.Flags, data)
	return abi.None{}, nil
}

func streamPipe(c *call, args abi.PipeArgs) (none abi.None, _ error) {
	h := c.host
	r, err := find[*Reply](h, args.Stream, "stream")
	if err != nil {
		return none, err
	}
	l, err := find[*log](h, args.Log, "log")
	if err != nil {
		return none, err
	}
	var until *Process
	if args.Until != "" {
		if until, err = find[*Process](h, args.Until, "process"); err != nil {
			return none, err
		}
	}
	if _, err := encodeValue(nil, args.As, 0); err != nil {
		return none, err
	} else if args.From < 0 {
		return none, abi.Errorf(abi.CodeInvalid, "a pipe needs an offset from 0")
	}
	if args.Screen != nil {
		// The fake has no emulator: its repaint is a reset, and all of the log follows as output.
		p, err := find[*Process](h, args.Screen.Proc, "process")
		if err != nil {
			return none, err
		} else if p.Terminal == nil {
			return none, abi.Errorf(abi.CodeInvalid, "the process has no terminal")
		}
		repaint, _ := json.Marshal(abi.Repaint{Cols: p.Terminal.Cols, Rows: p.Terminal.Rows, Text: "\x1bc"}) // it always encodes
		r.take(slices.Concat([]byte(args.Screen.Prefix), repaint, []byte(args.Screen.Suffix)))
		args.From = 0
	}
	from, logNode, drained := args.From, h.handles[args.Log], false
	step := func() bool {
		if drained {
			return true
		}
		if end := l.describe().EndAs(args.As); from < end && !r.Ended() {
			piece, _ := encodeValue(l.part(abi.Part{From: from, To: end}, args.As), args.As, 0) // the encoding was checked above
			r.take(slices.Concat([]byte(args.Prefix), piece, []byte(args.Suffix)))
			from, l.piped = end, max(l.piped, end)
		}
		if until != nil && !until.Running() {
			h.close(r.stream)
		}
		return r.Ended() || logNode.closed
	}
	h.schedule(step, nil)
	r.pipes = append(r.pipes, func() {
		step()
		drained = true
	})
	return none, nil
}

func streamFeed(c *call, args abi.FeedArgs) (none abi.None, _ error) {
	r, err := find[*Reply](c.host, args.Stream, "stream")
	if err != nil {
		return none, err
	} else if r.message == nil || r.attached != nil {
		return none, abi.Errorf(abi.CodeInvalid, "only a WebSocket that is not attached can feed a process")
	}
	p, err := find[*Process](c.host, args.Proc, "process")
	if err != nil {
		return none, err
	}
	until, err := c.host.await(append(args.Until, abi.Condition{When: abi.WhenClosed, Handle: args.Proc}), 0)
	if err != nil {
		return none, err
	}
	r.feed = func(message string) bool {
		if _, over := until.test(); over {
			r.feed = nil
			return false
		}
		const maxFed = 4 << 10
		quoted, opened := strings.CutPrefix(message, args.Prefix)
		quoted, closed := strings.CutSuffix(quoted, args.Suffix)
		var text string
		return opened && closed && len(quoted) <= maxFed && json.Unmarshal([]byte(quoted), &text) == nil &&
			text != "" && !strings.ContainsAny(text, args.Except) && p.feed(text, abi.WriteArgs{}) == nil
	}
	return none, nil
}
