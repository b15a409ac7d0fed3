package ops

import (
	"cmp"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/stream"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/splice"
)

const (
	maxHeaders = 64
	maxHeader  = 8 << 10
)

// checkHead checks the head of a reply, and returns its status, which by default is 200.
func checkHead(status int, headers map[string]string) (int, error) {
	if status = cmp.Or(status, http.StatusOK); status < 200 || status > 599 {
		return 0, abi.Errorf(abi.CodeInvalid, "%d is not a status that a reply can have", status)
	}
	for name, value := range headers {
		if len(headers) > maxHeaders || len(name)+len(value) > maxHeader || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return 0, abi.Errorf(abi.CodeInvalid, "a reply has up to %d valid headers of up to %d bytes; see %.64q", maxHeaders, maxHeader, name)
		}
		switch lower := strings.ToLower(name); {
		case lower == "content-length", lower == "transfer-encoding", lower == "connection", lower == "set-cookie",
			lower == "content-security-policy", strings.HasPrefix(lower, "access-control-"):
			return 0, abi.Errorf(abi.CodeDenied, "the %s header is the server's to set", name)
		}
	}
	return status, nil
}

func replySend(c *broker.Call, args abi.ReplyArgs) (abi.None, error) {
	status, err := checkHead(args.Status, args.Headers)
	if err != nil {
		return abi.None{}, err
	}
	if status == http.StatusConflict && c.Scope.Sandbox.Stopped.Load() {
		// The plugin has found its handles closed, and cannot know why.
		return abi.None{}, c.Fail(sandbox.ErrStopped)
	}
	return abi.None{}, c.ReplyLocked(status, args.Headers, args.Splices)
}

func replyStream(c *broker.Call, args abi.StreamArgs) (abi.HandleArgs, error) {
	status, err := checkHead(args.Status, args.Headers)
	if err = cmp.Or(err, rules.CheckStream(args)); err != nil {
		return abi.HandleArgs{}, err
	}
	return stream.Open(c, stream.Options{
		Owner: args.Owner, Status: status, Headers: args.Headers, Framing: args.Framing, Buffered: args.Buffered, BreakOnStop: args.BreakOnStop, KeepAlive: args.KeepAlive,
	})
}

func replyWebSocket(c *broker.Call, args abi.WebSocketArgs) (abi.HandleArgs, error) {
	if len(args.State) > handle.MaxState {
		return abi.HandleArgs{}, abi.Errorf(abi.CodeLimit, "a WebSocket may have at most %d bytes of state", handle.MaxState)
	}
	opts := stream.Options{Owner: args.Owner, Message: &abi.Event{Handler: args.Handler, State: args.State}, Holds: args.Holds}
	if args.Attach != nil {
		var err error
		if opts.Relay, err = stream.NewRelay(c.Scope, *args.Attach); err != nil {
			return abi.HandleArgs{}, err
		}
	}
	return stream.Open(c, opts)
}

func streamSend(c *broker.Call, args abi.SendArgs) (abi.None, error) {
	_, st, err := handle.Find[*stream.Stream](c.Scope, args.Stream)
	if err == nil {
		err = rules.CheckFlags(st.Framing(), args.Flags)
	}
	if err != nil {
		return abi.None{}, err
	}
	body, err := splice.New(c.Payload, args.Splices, c.Scope.RetainLog)
	if err != nil {
		return abi.None{}, err
	}
	body.Mask(c.Masks())
	var send func() error
	if args.Drain {
		drained := st.DrainPipes()
		send = func() error {
			drained()
			return st.QueueWith(args.Binary, args.Flags, body.Render)()
		}
	} else {
		send = st.QueueWith(args.Binary, args.Flags, body.Render)
	}
	return broker.Later(c, func() (abi.None, error) {
		defer body.Release()
		return abi.None{}, send()
	})
}

func streamPipe(c *broker.Call, args abi.PipeArgs) (abi.None, error) {
	return abi.None{}, stream.StartPipe(c.Scope, args)
}

func streamFeed(c *broker.Call, args abi.FeedArgs) (abi.None, error) {
	return abi.None{}, stream.StartFeed(c.Scope, args, prepareConditions)
}
