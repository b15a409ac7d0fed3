package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
)

const maxConditions = 16

var errEndless = abi.Errorf(abi.CodeInvalid, "a wait needs a condition or a timeout")

func prepareConditions(s *handle.Scope, asked []abi.Condition) ([]handle.Condition, error) {
	if len(asked) > maxConditions {
		return nil, abi.Errorf(abi.CodeLimit, "a wait may have at most %d conditions", maxConditions)
	}
	conditions := make([]handle.Condition, len(asked))
	for i, c := range asked {
		var err error
		if conditions[i], err = prepareCondition(s, c); err != nil {
			return nil, err
		}
	}
	return conditions, nil
}

func prepareCondition(s *handle.Scope, c abi.Condition) (handle.Condition, error) {
	switch c.When {
	case abi.WhenExit, abi.WhenIdle:
		return process.Condition(s, c)
	case abi.WhenOutput, abi.WhenMatch, abi.WhenQuiet, abi.WhenEnded:
		return s.LogCondition(c)
	case abi.WhenMessage:
		return process.MessageCondition(s, c)
	case abi.WhenChanged:
		return s.SessionCondition(c)
	case abi.WhenFiles:
		return s.FilesCondition(c)
	case abi.WhenClosed:
		n, err := s.Lookup(c.Handle)
		return handle.Condition{Node: n}, err
	}
	return handle.Condition{}, abi.Errorf(abi.CodeUnsupported, "there is no condition %.64q", c.When)
}

func wait(c *broker.Call, args abi.WaitArgs) (abi.Fired, error) {
	if len(args.For) == 0 && args.Timeout <= 0 {
		return abi.Fired{}, errEndless
	}
	conditions, err := prepareConditions(c.Scope, args.For)
	if err != nil {
		return abi.Fired{}, err
	}
	return broker.Later(c, func() (abi.Fired, error) { return c.Scope.Await(c.Context(), conditions, handle.Millis(args.Timeout)) })
}

func subscribe(c *broker.Call, args abi.SubscribeArgs) (abi.HandleArgs, error) {
	switch {
	case len(args.For) == 0 && args.Timeout <= 0:
		return abi.HandleArgs{}, errEndless
	case len(args.State) > handle.MaxState || len(args.Handler) > handle.MaxName:
		return abi.HandleArgs{}, abi.Errorf(abi.CodeLimit, "a subscription may have %d bytes of state and %d of name", handle.MaxState, handle.MaxName)
	}
	conditions, err := prepareConditions(c.Scope, args.For)
	if err != nil {
		return abi.HandleArgs{}, err
	}
	sub, err := c.Holder.Subscribe(args, conditions)
	if err != nil {
		return abi.HandleArgs{}, err
	}
	c.Broker.Follow(sub)
	return abi.HandleArgs{Handle: sub.Node.Handle}, nil
}
