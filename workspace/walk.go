package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The limits of one walk.
const (
	maxVisits   = 1_000_000
	maxWalkTime = 30 * time.Second
	maxResult   = 8 << 20
	maxEntries  = 50_000
	// itemCost is charged against maxResult for each item, beside its text.
	itemCost = 96
)

// cut ends a walk early, and names the limit. What was found so far stands.
type cut string

func (c cut) Error() string { return string(c) }

var errResultSize = cut(fmt.Sprintf("the limit of %d MiB of results", maxResult>>20))

// Coverage says how complete a walk was.
type Coverage struct {
	// Skipped counts what could not be read.
	Skipped int
	// Cut names the limit that ended it early.
	Cut string
}

type walker struct {
	Coverage
	fsys   FS
	root   string
	filter Filter
	visits int
}

// run does work within the time limit, and takes a [cut] as its end.
func (w *walker) run(ctx context.Context, work func(context.Context) error) error {
	if err := w.filter.check(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWalkTime, cut(fmt.Sprintf("the limit of %v for a search", maxWalkTime)))
	defer cancel()
	err := work(ctx)
	if limit, ok := errors.AsType[cut](err); ok {
		w.Cut, err = string(limit), nil
	}
	return err
}

// walk visits what the filter keeps below the folder at rel, by name.
func (w *walker) walk(ctx context.Context, rel string, visit func(rel string, e fs.DirEntry) error) error {
	entries, err := readDir(w.fsys, path.Join(w.root, rel), maxVisits-w.visits+1)
	if err != nil && rel == "" {
		return err
	} else if err != nil {
		w.Skipped++
	}
	w.visits += len(entries)
	for _, e := range entries {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		child := path.Join(rel, e.Name())
		if w.filter.bars(child) {
			continue
		}
		if w.filter.keeps(child, e.IsDir()) {
			if err := visit(child, e); err != nil {
				return err
			}
		}
		if e.IsDir() && w.visits <= maxVisits && w.filter.enters(child) {
			if err := w.walk(ctx, child, visit); err != nil {
				return err
			}
		}
	}
	if w.visits > maxVisits {
		return cut(fmt.Sprintf("the limit of %d entries visited", maxVisits))
	}
	return nil
}

// readDir returns up to limit entries of a folder, by name.
func readDir(fsys FS, name string, limit int) ([]fs.DirEntry, error) {
	dir, err := fsys.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.SortFunc(entries, compareEntries)
	return entries, err
}

// Query describes a listing.
type Query struct {
	Filter    Filter
	FilesOnly bool
	// Sort is "path", the default, or "name", "size", "modified" or "type".
	Sort       string
	Descending bool
	// Limit keeps the first so many in that order; 0 means as many as are allowed.
	Limit int
}

// Entry is a file below a folder. A symlink is described by its target, where
// that is within reach.
type Entry struct {
	Path string
	Info fs.FileInfo
}

// Listing is the result of a [Query].
type Listing struct {
	Coverage
	Entries []Entry
	// Total counts all that matched, beyond the limit too.
	Total int
}

func (q Query) order() (func(a, b Entry) int, error) {
	var by func(a, b Entry) int
	switch q.Sort {
	case "", "path":
		by = func(Entry, Entry) int { return 0 }
	case "name":
		by = func(a, b Entry) int { return strings.Compare(path.Base(a.Path), path.Base(b.Path)) }
	case "size":
		by = func(a, b Entry) int { return cmp.Compare(a.Info.Size(), b.Info.Size()) }
	case "modified":
		by = func(a, b Entry) int { return a.Info.ModTime().Compare(b.Info.ModTime()) }
	case "type":
		kind := func(e Entry) string {
			if e.Info.IsDir() {
				return ""
			}
			return "file" + path.Ext(e.Path)
		}
		by = func(a, b Entry) int { return strings.Compare(kind(a), kind(b)) }
	default:
		return nil, fmt.Errorf("%w: the order must be path, name, size, modified or type, not %.40q", ErrArgument, q.Sort)
	}
	return func(a, b Entry) int {
		if q.Descending {
			a, b = b, a
		}
		return cmp.Or(by(a, b), strings.Compare(a.Path, b.Path))
	}, nil
}

// within returns n, or most if n is not from 1 to most.
func within[N int | int64](n, most N) N {
	if n <= 0 {
		return most
	}
	return min(n, most)
}

// List returns what is below a folder. It enters no symlink.
func List(ctx context.Context, fsys FS, root string, q Query) (Listing, error) {
	order, err := q.order()
	if err != nil {
		return Listing{}, err
	}
	var out Listing
	limit := within(q.Limit, maxEntries)
	keepFirst := func() {
		slices.SortFunc(out.Entries, order)
		out.Entries = out.Entries[:min(len(out.Entries), limit)]
	}
	w := &walker{fsys: fsys, root: root, filter: q.Filter}
	err = w.run(ctx, func(ctx context.Context) error {
		return w.walk(ctx, "", func(rel string, e fs.DirEntry) error {
			info, err := fsys.Stat(path.Join(root, rel))
			if err != nil {
				info, err = e.Info()
			}
			if err == nil && (!q.FilesOnly || !info.IsDir()) { // with an error, it has just been removed
				out.Total++
				if out.Entries = append(out.Entries, Entry{Path: rel, Info: info}); len(out.Entries) > 2*limit {
					keepFirst()
				}
			}
			return nil
		})
	})
	if keepFirst(); out.Total > limit {
		w.Cut = cmp.Or(w.Cut, fmt.Sprintf("the limit of %d results", limit))
	}
	size := 0
	for i, e := range out.Entries {
		if size += len(root) + len(e.Path) + itemCost; size > maxResult {
			out.Entries, w.Cut = out.Entries[:i], string(errResultSize)
			break
		}
	}
	out.Coverage = w.Coverage
	return out, err
}
