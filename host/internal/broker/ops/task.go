package ops

import (
	"log/slog"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
)

// maxLogLine is how much of a plugin's line reaches the log.
const maxLogLine = 16 << 10

func taskDone(c *broker.Call, _ abi.None) (abi.None, error) {
	c.EndTaskLocked()
	return abi.None{}, nil
}

func taskDetach(c *broker.Call, _ abi.None) (abi.None, error) { return abi.None{}, c.Detach() }

func taskLog(c *broker.Call, line abi.LogLine) (abi.None, error) {
	var level slog.Level
	_ = level.UnmarshalText([]byte(line.Level)) // anything else is info
	c.Log(level, line.Message[:min(len(line.Message), maxLogLine)])
	return abi.None{}, nil
}

func handleClose(c *broker.Call, args abi.HandleArgs) (abi.None, error) {
	gone, err := c.Scope.CloseHandle(args.Handle)
	if gone == nil {
		return abi.None{}, err
	}
	return broker.Later(c, func() (abi.None, error) {
		<-gone
		return abi.None{}, nil
	})
}

func handleMove(c *broker.Call, args abi.MoveArgs) (abi.None, error) {
	owner, err := c.Holder.Owner(args.Owner)
	if err != nil {
		return abi.None{}, err
	}
	return abi.None{}, c.Scope.Move(args.Handle, owner)
}
