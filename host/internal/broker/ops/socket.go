package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
)

func sockDial(c *broker.Call, args abi.DialArgs) (abi.HandleArgs, error) {
	owner, p, err := handle.Find[*process.Process](c.Scope, args.Proc)
	if err == nil {
		err = process.CheckDial(args)
	}
	if err != nil {
		return abi.HandleArgs{}, err
	}
	return broker.Later(c, func() (abi.HandleArgs, error) {
		n, err := p.Dial(c.Context(), c.Scope, owner, args)
		if err != nil {
			return abi.HandleArgs{}, err
		}
		return abi.HandleArgs{Handle: n.Handle}, nil
	})
}

func sockSend(c *broker.Call, args abi.SockSendArgs) (abi.None, error) {
	_, k, err := handle.Find[*process.Socket](c.Scope, args.Sock)
	if err != nil {
		return abi.None{}, err
	}
	send, err := k.Queue(c.Payload, args.Frames)
	if err != nil {
		return abi.None{}, err
	}
	return broker.Later(c, func() (abi.None, error) { return abi.None{}, send() })
}

func sockRecv(c *broker.Call, args abi.HandleArgs) (abi.Messages, error) {
	_, k, err := handle.Find[*process.Socket](c.Scope, args.Handle)
	if err != nil {
		return abi.Messages{}, err
	}
	batch, err := k.Take()
	out := abi.Messages{Messages: make([][]abi.Frame, len(batch))}
	for i, message := range batch {
		for _, frame := range message {
			info := abi.Frame{Size: frame.Size, Dropped: frame.Dropped()}
			if !info.Dropped {
				frame.Data = k.Received.Mask(c.Masks(), frame.Data)
				info.Size = len(frame.Data)
			}
			if len(frame.Data) <= abi.InlineFrame {
				c.Result = append(c.Result, frame.Data...)
			} else {
				log, err := c.Scope.AddLog(c.Holder.Node, c.Scope.Logs.Of(frame.Data))
				if err != nil {
					return abi.Messages{}, err
				}
				info.Log = log.Handle
			}
			out.Messages[i] = append(out.Messages[i], info)
		}
	}
	return out, err
}
