package broker

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/workspace"
)

// maxScans bounds the walks, searches and reads of lines that one plugin has
// under way in a sandbox, as each may hold many megabytes. The rest wait.
const maxScans = 16

// scanFile is [withFile] for such an operation, which ends if the task's client goes.
func scanFile[Out any](c *call, name string, scan func(fsys workspace.FS, name string) (Out, error)) (Out, error) {
	return withFile(c, name, reading, func(fsys workspace.FS, name string) (none Out, _ error) {
		select {
		case c.scope.scans <- struct{}{}:
			defer func() { <-c.scope.scans }()
		case <-c.waits.Done():
			return none, errCancelled
		}
		out, err := scan(fsys, name)
		if err != nil && c.waits.Err() != nil {
			return none, errCancelled
		}
		return out, classify(err)
	})
}

func fsWalk(c *call, args abi.WalkArgs) (abi.Walked, error) {
	return scanFile(c, args.Path, func(fsys workspace.FS, root string) (abi.Walked, error) {
		found, err := workspace.List(c.waits, fsys, root, workspace.Query{
			Filter: workspace.Filter(args.Filter), FilesOnly: args.FilesOnly, Sort: args.Sort, Descending: args.Descending, Limit: args.Limit,
		})
		out := abi.Walked{Root: root, Entries: make([]abi.FileInfo, len(found.Entries)), Total: found.Total, Skipped: found.Skipped, Cut: found.Cut}
		for i, e := range found.Entries {
			out.Entries[i] = describeFile(e.Path, e.Info)
		}
		return out, err
	})
}

func fsGrep(c *call, args abi.GrepArgs) (abi.Grepped, error) {
	return scanFile(c, args.Path, func(fsys workspace.FS, root string) (abi.Grepped, error) {
		found, err := workspace.Grep(c.waits, fsys, root, workspace.Search{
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
