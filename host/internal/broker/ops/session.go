package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
)

// onHolder makes an operation of a method that needs only the handle tree.
func onHolder[Args, Out any](method func(*handle.Holder, Args) (Out, error)) func(*broker.Call, Args) (Out, error) {
	return func(c *broker.Call, args Args) (Out, error) { return method(c.Holder, args) }
}

func storeGet(c *broker.Call, args abi.KeyArgs) (entry abi.Entry, err error) {
	entry, c.Result, err = c.Holder.GetKey(args)
	return entry, err
}

func storePut(c *broker.Call, args abi.PutArgs) (abi.Entry, error) {
	return c.Holder.PutKey(args, c.Payload)
}

func lockAcquire(c *broker.Call, args abi.LockArgs) (abi.Lock, error) {
	lock, wait, err := c.Holder.Acquire(args)
	if wait == nil {
		return lock, err
	}
	return broker.Later(c, func() (abi.Lock, error) { return wait(c.Context()) })
}
