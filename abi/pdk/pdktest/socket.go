package pdktest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

const (
	// maxBatch is how many messages one sock.recv takes.
	maxBatch    = 64
	dialTimeout = 30_000
)

// Socket is a scripted process's end of a connection; see [Outcome.OnDial]. It
// carries whole messages, so those of [abi.ProtocolLines] that it sends need no newline.
type Socket struct {
	abi.DialArgs
	Process *Process
	// Received holds the frames of each message from the plugin.
	Received [][]string
	// OnMessage gets each of them as it arrives. It may be nil.
	OnMessage func(frames []string)

	queue  [][]string // for the plugin
	closed bool
}

// Send sends the plugin one message.
func (s *Socket) Send(frames ...string) { s.Process.act(func() { s.queue = append(s.queue, frames) }) }

// Close hangs up. The plugin can still take what was sent. A process that ends hangs up by itself.
func (s *Socket) Close() { s.Process.act(func() { s.closed = true }) }

func (s *Socket) gone() bool { return s.closed || !s.Process.Running() }

// has is [abi.WhenMessage].
func (s *Socket) has(text string) bool {
	hasText := func(frame string) bool { return len(frame) <= abi.InlineFrame && strings.Contains(frame, text) }
	return s.gone() || len(s.queue) >= maxBatch || slices.ContainsFunc(s.queue, func(frames []string) bool {
		return text == "" || slices.ContainsFunc(frames, hasText)
	})
}

var errPeerGone = abi.Errorf(abi.CodeClosed, "the socket's peer has gone")

func sockDial(c *call, args abi.DialArgs) (none abi.HandleArgs, _ error) {
	h := c.host
	p, err := find[*Process](h, args.Proc, "process")
	switch {
	case err != nil:
		return none, err
	case !slices.Contains([]abi.Protocol{abi.ProtocolRaw, abi.ProtocolLines, abi.ProtocolZMQDealer, abi.ProtocolZMQSub}, args.Protocol):
		return none, abi.Errorf(abi.CodeUnsupported, "there is no protocol %.64q", args.Protocol)
	case args.Port < 0 || args.Port > 65535 || args.Port != 0 && args.Path != "":
		return none, abi.Errorf(abi.CodeInvalid, "name either a path, or a port from 1 to 65535")
	}
	owner, address := h.handles[args.Proc], cmp.Or(args.Path, fmt.Sprint("port ", args.Port))
	deadline := h.deadline(cmp.Or(args.Timeout, dialTimeout))
	return later(c, func() int64 { return deadline }, func() (abi.HandleArgs, bool, error) {
		switch {
		case !p.Running():
			return none, true, abi.Errorf(abi.CodeClosed, "the process ended before it listened on %s", address)
		case p.outcome.OnDial == nil:
			return none, h.now >= deadline, abi.Errorf(abi.CodeTimeout, "nothing listened on %s in time", address)
		}
		s := &Socket{DialArgs: args, Process: p}
		n := h.attach(owner, "sock", s)
		p.outcome.OnDial(s)
		return abi.HandleArgs{Handle: n.handle}, true, nil
	})
}

func sockSend(c *call, args abi.SockSendArgs) (none abi.None, _ error) {
	s, err := find[*Socket](c.host, args.Sock, "socket")
	if err != nil {
		return none, err
	}
	var frames []string
	rest := string(c.payload)
	for _, size := range args.Frames {
		if size < 0 || size > len(rest) {
			return none, abi.Errorf(abi.CodeInvalid, "frames must be lengths that fit the payload")
		}
		frames, rest = append(frames, rest[:size]), rest[size:]
	}
	if rest != "" || len(frames) == 0 {
		frames = append(frames, rest)
	}
	return later(c, nil, func() (abi.None, bool, error) {
		if s.gone() {
			return none, true, errPeerGone
		}
		if s.Received = append(s.Received, frames); s.OnMessage != nil {
			s.OnMessage(frames)
		}
		return none, true, nil
	})
}

func sockRecv(c *call, args abi.HandleArgs) (abi.Messages, error) {
	s, err := find[*Socket](c.host, args.Handle, "socket")
	if err != nil {
		return abi.Messages{}, err
	} else if len(s.queue) == 0 && s.gone() {
		return abi.Messages{}, errPeerGone
	}
	out := abi.Messages{Messages: make([][]abi.Frame, min(len(s.queue), maxBatch))}
	for i := range out.Messages {
		for _, frame := range s.queue[i] {
			info := abi.Frame{Size: len(frame)}
			if len(frame) <= abi.InlineFrame {
				c.result = append(c.result, frame...)
			} else {
				info.Log = c.logOf([]byte(frame)).Handle
			}
			out.Messages[i] = append(out.Messages[i], info)
		}
	}
	s.queue = s.queue[len(out.Messages):]
	return out, nil
}
