package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

func writeStdin(t *pdk.Task, in commandInput) (any, error) {
	c, err := findCommand(t, in)
	if err != nil {
		return nil, err
	}
	written, err := pdk.Do(t, abi.ProcWrite, abi.WriteArgs{Proc: c.process.Handle, Body: true, Offset: in.Offset, Close: in.Close})
	if code := abi.CodeOf(err); code == abi.CodeClosed || code == abi.CodeBadHandle {
		return nil, fail(400, "command_stdin_unavailable", "%v", err)
	} else if code == abi.CodeTimeout || code == abi.CodeConflict {
		// With the count, a client can tell a slow reader from one that has stalled.
		f := failureOf(err)
		if now, err := pdk.Do(t, abi.ProcWrite, abi.WriteArgs{Proc: c.process.Handle, Timeout: 1}); err == nil {
			f.BytesWritten = &now.Offset
		}
		return nil, f
	}
	reply := c.reply()
	reply.BytesWritten = &written.Offset
	return reply, err
}
