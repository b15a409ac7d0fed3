package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/workspace"
)

// scanFile is [withFile] for a walk, a search or a read of lines. It waits for [handle.Scope.BeginScan], and ends if the task's client goes.
func scanFile[Out any](c *broker.Call, name string, scan fileWork[Out]) (Out, error) {
	return withFile(c, name, reading, func(fsys workspace.FS, name string) (none Out, _ error) {
		end, err := c.Scope.BeginScan(c.Context())
		if err != nil {
			return none, err
		}
		defer end()
		out, err := scan(fsys, name)
		if err != nil && c.Context().Err() != nil {
			return none, handle.ErrCancelled
		}
		return out, classify(err)
	})
}

func fsWalk(c *broker.Call, args abi.WalkArgs) (abi.Walked, error) {
	return scanFile(c, args.Path, func(fsys workspace.FS, root string) (abi.Walked, error) {
		found, err := workspace.List(c.Context(), fsys, root, workspace.Query{
			Filter: workspace.Filter(args.Filter), FilesOnly: args.FilesOnly, Sort: args.Sort, Descending: args.Descending, Limit: args.Limit,
		})
		out := abi.Walked{Root: root, Entries: make([]abi.FileInfo, len(found.Entries)), Total: found.Total, Skipped: found.Skipped, Cut: found.Cut}
		for i, e := range found.Entries {
			out.Entries[i] = describeFile(e.Path, e.Info)
		}
		return out, err
	})
}

func fsGrep(c *broker.Call, args abi.GrepArgs) (abi.Grepped, error) {
	return scanFile(c, args.Path, func(fsys workspace.FS, root string) (abi.Grepped, error) {
		found, err := workspace.Grep(c.Context(), fsys, root, workspace.Search{
			Filter: workspace.Filter(args.Filter), Pattern: args.Pattern, Literal: args.Literal, IgnoreCase: args.IgnoreCase, Multiline: args.Multiline,
			Before: args.Before, After: args.After, MaxSize: args.MaxSize, Offset: args.Offset, Limit: args.Limit,
		})
		out := abi.Grepped{
			Root: root, Matches: make([]abi.GrepMatch, len(found.Matches)), Searched: found.Searched, Matched: found.Matched, Skipped: found.Skipped, Cut: found.Cut,
		}
		for i, m := range found.Matches {
			out.Matches[i] = abi.GrepMatch(m)
		}
		return out, err
	})
}
