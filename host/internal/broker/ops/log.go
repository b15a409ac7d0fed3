package ops

import (
	"cmp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

const (
	// maxRead bounds one read of a log or a file.
	maxRead = 8 << 20
	// quickRange is the most that is read while the instance waits.
	quickRange = 128 << 10
)

// sized does work at once if its range is short, and otherwise later.
func sized[Out any](c *broker.Call, size int64, work func() (Out, error)) (Out, error) {
	if size <= quickRange {
		return work()
	}
	return broker.Later(c, work)
}

func logCreate(c *broker.Call, args abi.HandleArgs) (abi.Log, error) {
	owner, err := c.Holder.Owner(args.Handle)
	if err != nil {
		return abi.Log{}, err
	}
	return c.Scope.AddLog(owner, c.Scope.Logs.New())
}

func logAppend(c *broker.Call, args abi.HandleArgs) (abi.Log, error) {
	_, log, err := handle.Find[handle.Log](c.Scope, args.Handle)
	if err != nil {
		return abi.Log{}, err
	}
	if log.Lossless() {
		return abi.Log{}, abi.Errorf(abi.CodeInvalid, "only its process writes to a lossless log")
	}
	if _, err := log.Append(c.Payload); err != nil {
		return abi.Log{}, abi.Errorf(abi.CodeClosed, "%s is closed", args.Handle)
	}
	return handle.Output{Handle: args.Handle, Log: log.Log}.Describe(), nil
}

func logStat(c *broker.Call, args abi.HandleArgs) (abi.Log, error) {
	_, log, err := handle.Find[handle.Log](c.Scope, args.Handle)
	if err != nil {
		return abi.Log{}, err
	}
	return handle.Output{Handle: args.Handle, Log: log.Log}.Describe(), nil
}

func logRead(c *broker.Call, args abi.ReadArgs) (abi.Range, error) {
	_, log, err := handle.Find[handle.Log](c.Scope, args.Log)
	if err != nil {
		return abi.Range{}, err
	}
	start, end, _ := log.Span()
	from := min(max(args.From, start), end)
	to := max(from, min(args.To, end, from+maxRead))
	return sized(c, to-from, func() (abi.Range, error) {
		data, from := log.Read(from, to)
		c.Result = data
		if args.Plain {
			c.Result = termtext.ToPlain(data)
		}
		return abi.Range{From: from, To: from + int64(len(data))}, nil
	})
}

func logFind(c *broker.Call, args abi.FindArgs) (abi.Found, error) {
	_, log, err := handle.Find[handle.Log](c.Scope, args.Log)
	if err != nil {
		return abi.Found{}, err
	}
	needles, err := handle.Needles(args.Any)
	if err != nil {
		return abi.Found{}, err
	}
	_, end, _ := log.Span()
	from, to := max(args.From, 0), max(0, min(cmp.Or(args.To, end), end))
	return sized(c, to-from, func() (abi.Found, error) {
		index, offset := log.Find(from, to, needles, args.Last)
		return abi.Found{Index: index, Offset: offset}, nil
	})
}

func logTrim(c *broker.Call, args abi.TrimArgs) (abi.None, error) {
	_, log, err := handle.Find[handle.Log](c.Scope, args.Log)
	if err == nil {
		log.Trim(args.To)
	}
	return abi.None{}, err
}
