package ops

import (
	"bufio"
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
		pending, err := c.StartCallee(args.Plugin, args.Handler)
		if err != nil {
			return abi.CallReply{}, err
		}
		caller := &callerClient{log: c.Scope.Logs.NewUpTo(maxCallReply)}
		if err = cmp.Or(pending.Finish(c.Context(), caller), caller.err); err != nil {
			caller.log.Release()
			return abi.CallReply{}, err
		}
		body, err := c.Scope.AddLog(c.Holder.Node, caller.log)
		return abi.CallReply{Status: caller.status, Body: body}, err
	})
}

// callerClient is the [broker.Client] of a call between plugins.
type callerClient struct {
	status int
	log    *bytelog.Log
	err    error
}

var errWholeRepliesOnly = abi.Errorf(abi.CodeUnsupported, "a plugin can be answered only with a whole reply")

func (c *callerClient) Reply(status int, _ map[string]string, render func(io.Writer) error) {
	w := bufio.NewWriter(c.log)
	c.status, c.err = status, cmp.Or(render(w), w.Flush(), c.log.Close())
	if start, _, _ := c.log.Span(); start > 0 {
		c.err = abi.Errorf(abi.CodeLimit, "the plugin's reply is too large to hold; see limits.output_disk_total")
	}
}

func (*callerClient) Stream(int, map[string]string) (broker.Sink, error) {
	return nil, errWholeRepliesOnly
}
func (*callerClient) WebSocket() (broker.Socket, error) { return nil, errWholeRepliesOnly }
