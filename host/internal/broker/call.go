package broker

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/manifest"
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
	callee := set.plugins[args.Plugin]
	if callee == nil {
		return nil, abi.Errorf(abi.CodeNotFound, "there is no plugin %.64q", args.Plugin)
	}
	route, public := callee.Manifest.Serves(args.Handler)
	if !public {
		return nil, abi.Errorf(abi.CodeNotFound, "plugin %q has no route or language with the handler %.64q", args.Plugin, args.Handler)
	}
	input := c.payload
	// A language's input is the ABI's, even where its handler also has a route.
	if route != nil && !slices.ContainsFunc(callee.Manifest.Languages, func(l manifest.Language) bool { return l.Handler == args.Handler }) {
		var err error
		input, err = route.BuildInput(input, nil, nil)
		if bad, ok := errors.AsType[*manifest.InputError](err); ok {
			return nil, abi.Errorf(abi.CodeInvalid, "the input of %s %s: %v", route.Method, route.Path, bad)
		}
	} else if !json.Valid(input) {
		return nil, abi.Errorf(abi.CodeInvalid, "the input of a call must be JSON")
	}
	return set.Start(c.waits, Request{
		Sandbox: c.scope.sandbox, Plugin: args.Plugin, Handler: args.Handler,
		Request: abi.Request{Caller: c.generation.Name}, Input: input, depth: c.depth + 1,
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
