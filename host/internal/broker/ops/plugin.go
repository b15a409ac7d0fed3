package ops

import (
	"cmp"
	"io"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/bytelog"
)

const (
	maxCallDepth = 8
	// maxCallReply leaves room for two full logs, repeated and escaped.
	maxCallReply = 1 << 30
)

func pluginCall(c *broker.Call, args abi.CallArgs) (abi.CallReply, error) {
	if err := mayCall(c.Plugin, args.Plugin); err != nil {
		return abi.CallReply{}, err
	}
	if c.Depth() >= maxCallDepth {
		return abi.CallReply{}, abi.Errorf(abi.CodeLimit, "plugin calls may nest at most %d deep", maxCallDepth)
	}
	return broker.Later(c, func() (abi.CallReply, error) {
		pending, err := c.StartCallee(args)
		if err != nil {
			return abi.CallReply{}, err
		}
		caller := &callerClient{logs: c.Scope.Logs, takesStream: args.Stream, begun: make(chan struct{})}
		finished := make(chan error, 1)
		go func() { finished <- pending.Finish(c.Context(), caller) }()
		select {
		case <-caller.begun:
		case err = <-finished:
		}
		if err = cmp.Or(err, caller.err); err != nil {
			if caller.log != nil {
				caller.log.Release()
			}
			return abi.CallReply{}, err
		}
		body, err := c.Scope.AddLog(c.Holder.Node, caller.log)
		return abi.CallReply{Status: caller.status, Body: body, Streamed: caller.streamed}, err
	})
}

// callerClient is the [broker.Client] of a call between plugins.
type callerClient struct {
	logs        *bytelog.Store
	takesStream bool
	// begun is closed when a stream begins. The fields below do not change after that.
	begun chan struct{}

	status   int
	log      *bytelog.Log
	streamed bool
	err      error
}

var errWholeRepliesOnly = abi.Errorf(abi.CodeUnsupported, "a plugin can be answered only with a whole reply, or with a stream if its call asks for one")

func (c *callerClient) Reply(status int, _ map[string]string, render func(io.Writer) error) {
	c.log = c.logs.NewUpTo(maxCallReply)
	c.status, c.err = status, cmp.Or(broker.LogSink{Log: c.log}.Send(false, render), c.log.Close())
	if start, _, _ := c.log.Span(); start > 0 {
		c.err = abi.Errorf(abi.CodeLimit, "the plugin's reply is too large to hold; see limits.output_disk_total")
	}
}

func (c *callerClient) Stream(status int, _ map[string]string) (broker.Sink, error) {
	if !c.takesStream {
		return nil, errWholeRepliesOnly
	}
	c.status, c.log, c.streamed = status, c.logs.NewLossless(), true
	close(c.begun)
	return broker.LogSink{Log: c.log}, nil
}

func (*callerClient) WebSocket() (broker.Socket, error) { return nil, errWholeRepliesOnly }
