package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

func activityBegin(c *broker.Call, args abi.NewActivity) (abi.HandleArgs, error) {
	owner, err := c.Holder.Owner(args.Owner)
	if err != nil {
		return abi.HandleArgs{}, err
	}
	h, err := process.BeginActivity(c.Scope, owner, args)
	return abi.HandleArgs{Handle: h}, err
}

func activityWrite(c *broker.Call, args abi.HandleArgs) (abi.None, error) {
	_, a, err := handle.Find[*process.Activity](c.Scope, args.Handle)
	if err == nil {
		a.Write(c.Payload)
	}
	return abi.None{}, err
}

func activityEnd(c *broker.Call, args abi.ActivityResult) (abi.None, error) {
	n, a, err := handle.Find[*process.Activity](c.Scope, args.Activity)
	if err != nil {
		return abi.None{}, err
	}
	switch args.Outcome {
	case abi.OutcomeOK, abi.OutcomeError, abi.OutcomeTimeout, abi.OutcomeKilled:
	default:
		return abi.None{}, abi.Errorf(abi.CodeUnsupported, "there is no outcome %.32q", args.Outcome)
	}
	a.Write(c.Payload)
	a.End(timeline.Status(args.Outcome), args.ExitCode)
	c.Scope.Close(n)
	return abi.None{}, nil
}
