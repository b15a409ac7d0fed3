package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/process"
)

// writeFiltered is [abi.ProcWrite] for a client's input, whose lines the sandbox's filters see first.
func writeFiltered(c *broker.Call, p *process.Process, data []byte, args abi.WriteArgs) (abi.Written, error) {
	inTurn := p.TakeTurn()
	return broker.Later(c, func() (_ abi.Written, err error) {
		var w *process.Write
		c.Holder.BeginWait() // an operator may take minutes, and the sandbox can be saved meanwhile
		inTurn(func() {
			err = p.CheckLines(process.Input{Data: data, Offset: args.Offset, Close: args.Close}, func(lines string) error {
				return c.Broker.ScreenLines(c.Context(), c.Scope.Sandbox, c.Origin(), lines)
			})
			c.Holder.EndWait()
			if err == nil {
				w, err = p.Write(data, args)
			}
		})
		if err != nil {
			return abi.Written{}, err
		}
		return concludeWrite(c, p, w, len(data))
	})
}

// screenFirstInput passes the payload of a [abi.ProcSpawn] through the filters, if it is a client's input. It is for the work of [broker.Later].
func screenFirstInput(c *broker.Call) error {
	if len(c.Payload) == 0 || !c.WritesClientInput() || !c.Broker.Filtered(c.Scope.Sandbox) {
		return nil
	}
	c.Holder.BeginWait()
	defer c.Holder.EndWait()
	return c.Broker.ScreenLines(c.Context(), c.Scope.Sandbox, c.Origin(), string(c.Payload))
}
