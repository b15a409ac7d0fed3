package ops

import (
	"context"
	"io/fs"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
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
		w := &handle.FileWatch{Spec: handle.WatchSpec{Path: name, User: c.User(), Filter: args.Filter, Shallow: args.Shallow, Debounce: args.Debounce}}
		found, err := startWatcher(c.Scope, fsys, w, nil)
		if err != nil {
			return abi.Watch{}, err
		}
		n, err := c.Scope.Add(owner, w)
		if err != nil {
			w.Stop()
			return abi.Watch{}, err
		}
		out := abi.Watch{Handle: n.Handle, Path: name}
		if found != nil {
			out.Found = new(describeChange(workspace.Change{Kind: "create", Path: name, Info: found}))
		}
		return out, nil
	})
}

// startWatcher has changes recorded in w until w.Stop, and returns what is at its path. A watch
// that goes on from a saved one first gets what has changed since.
func startWatcher(s *handle.Scope, fsys workspace.FS, w *handle.FileWatch, from *handle.SavedWatch) (found fs.FileInfo, err error) {
	end, err := s.BeginFileWatch()
	if err != nil {
		return nil, err
	}
	watcher, found, err := workspace.Watch(fsys, w.Spec.Path, workspace.Filter(w.Spec.Filter), w.Spec.Shallow)
	if err != nil {
		end()
		return nil, classify(err)
	}
	record := func(changes []workspace.Change, missed bool) {
		described := make([]abi.Change, len(changes))
		for i, change := range changes {
			described[i] = describeChange(change)
		}
		w.Record(described, missed)
	}
	if from != nil {
		record(watcher.Since(from.Files), false)
	}
	ctx, stop := context.WithCancel(context.Background())
	w.Stop, w.Settle, w.Remember = stop, func() { watcher.Settle(ctx) }, watcher.Remember
	go func() {
		defer end()
		watcher.Run(ctx, max(handle.Millis(w.Spec.Debounce), minDebounce), record)
	}()
	return found, nil
}

// restoreWatch returns nil for a watch that could not be made today, as when the plugin has lost its grant.
func restoreWatch(p broker.Plugin, s *handle.Scope, saved handle.SavedWatch) handle.Resource {
	sb := s.Sandbox
	folder, files := s.ScratchOf(saved.Path)
	if files == nil {
		account, err := sb.Machine.View().Account(saved.User)
		if err == nil {
			folder, err = p.Grants.Folder(p.Name, rules.FileAccess{Path: saved.Path, Workspace: sb.Workspace, Home: sb.Home})
		}
		if err != nil {
			return nil
		}
		files = account.FS
	}
	w := saved.History()
	if _, err := startWatcher(s, files.Within(folder), w, &saved); err != nil {
		return nil
	}
	return w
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
