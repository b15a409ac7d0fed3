package broker

import (
	"bufio"
	"cmp"
	"io"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
)

const (
	maxCallDepth = 8
	// maxCallReply leaves room for two full logs, repeated and escaped.
	maxCallReply = 1 << 30
)

func pluginCall(c *call, args abi.CallArgs) (abi.CallReply, error) {
	if err := c.generation.mayCall(args.Plugin); err != nil {
		return abi.CallReply{}, err
	}
	if c.depth >= maxCallDepth {
		return abi.CallReply{}, abi.Errorf(abi.CodeLimit, "plugin calls may nest at most %d deep", maxCallDepth)
	}
	return later(c, func() (abi.CallReply, error) {
		pending, err := c.startCall(args)
		if err != nil {
			return abi.CallReply{}, err
		}
		caller := &callerClient{log: c.scope.logs.NewUpTo(maxCallReply)}
		if err = cmp.Or(pending.Finish(c.waits, caller), caller.err); err != nil {
			caller.log.Release()
			return abi.CallReply{}, err
		}
		body, err := c.scope.addLog(c.node, caller.log)
		return abi.CallReply{Status: caller.status, Body: body}, err
	})
}

func (c *call) startCall(args abi.CallArgs) (*Pending, error) {
	set := c.scope.broker.Current()
	defer set.Release()
	return set.Start(c.waits, Request{
		Sandbox: c.scope.sandbox, Target: callee{args.Plugin, args.Handler}, Input: Input{JSON: c.payload},
		Request: abi.Request{Caller: c.generation.Name}, depth: c.depth + 1,
	})
}

// callerClient is the [Client] of a call between plugins.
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

func (*callerClient) Stream(int, map[string]string) (Sink, error) { return nil, errWholeRepliesOnly }
func (*callerClient) WebSocket() (Socket, error)                  { return nil, errWholeRepliesOnly }
