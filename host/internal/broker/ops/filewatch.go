package ops

import (
	"context"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/workspace"
)

const (
	maxChanges  = 1_000
	minDebounce = 10 * time.Millisecond
)

func describeChange(c workspace.Change) abi.Change {
	return abi.Change{Kind: c.Kind, At: time.Now().UnixMilli(), File: describeFile(c.Path, c.Info), Inode: workspace.Inode(c.Info), From: c.From}
}

func fsWatch(c *broker.Call, args abi.WatchArgs) (abi.Watch, error) {
	owner, err := c.Holder.Owner(args.Owner)
	if err != nil {
		return abi.Watch{}, err
	}
	return withFile(c, args.Path, reading, func(fsys workspace.FS, name string) (abi.Watch, error) {
		end, err := c.Scope.BeginFileWatch()
		if err != nil {
			return abi.Watch{}, err
		}
		watcher, found, err := workspace.Watch(fsys, name, workspace.Filter(args.Filter), args.Shallow)
		if err != nil {
			end()
			return abi.Watch{}, classify(err)
		}
		ctx, stop := context.WithCancel(context.Background())
		w := &handle.FileWatch{Stop: stop, Settle: func() { watcher.Settle(ctx) }}
		go func() {
			defer end()
			watcher.Run(ctx, max(handle.Millis(args.Debounce), minDebounce), func(changes []workspace.Change, missed bool) {
				described := make([]abi.Change, len(changes))
				for i, change := range changes {
					described[i] = describeChange(change)
				}
				w.Record(described, missed)
			})
		}()
		n, err := c.Scope.Add(owner, w)
		if err != nil {
			stop()
			return abi.Watch{}, err
		}
		out := abi.Watch{Handle: n.Handle, Path: name}
		if found != nil {
			out.Found = new(describeChange(workspace.Change{Kind: "create", Path: name, Info: found}))
		}
		return out, nil
	})
}

func fsChanges(c *broker.Call, args abi.ChangesArgs) (abi.Changes, error) {
	_, w, err := handle.Find[*handle.FileWatch](c.Scope, args.Watch)
	if err != nil {
		return abi.Changes{}, err
	}
	if args.Limit <= 0 || args.Limit > maxChanges {
		args.Limit = maxChanges
	}
	if !args.Settle {
		return w.After(args.After, args.Limit), nil
	}
	return broker.Later(c, func() (abi.Changes, error) {
		w.Settle()
		return w.After(args.After, args.Limit), nil
	})
}
