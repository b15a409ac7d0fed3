package pdktest

import (
	"cmp"

	"github.com/sandhost/sandhost/abi"
)

const maxChanges = 1000

// fileWatch has every change since it began. It tells each at once, with no debounce.
type fileWatch struct {
	abi.WatchArgs // with an absolute path
	changes       []abi.Change
}

// recordChange tells the watches that cover a file of a change to it.
func (h *Host) recordChange(kind string, info abi.FileInfo) {
	for _, n := range h.handles {
		w, isWatch := n.value.(*fileWatch)
		if !isWatch {
			continue
		}
		if rel, inside := relative(w.Path, info.Path); inside && (rel == "" || !w.Shallow && filterKeeps(w.Filter, rel, info.Type)) {
			w.changes = append(w.changes, abi.Change{Number: int64(len(w.changes) + 1), Kind: kind, At: h.now, File: info})
		}
	}
}

func fsWatch(c *call, args abi.WatchArgs) (abi.Watch, error) {
	h := c.host
	owner, badOwner := h.open(args.Owner, c.node)
	name, denied := h.reach(args.Path, reading)
	if err := cmp.Or(badOwner, denied, checkFilter(args.Filter)); err != nil {
		return abi.Watch{}, err
	}
	args.Path = name
	out := abi.Watch{Handle: h.attach(owner, "watch", &fileWatch{WatchArgs: args}).handle, Path: name}
	if f, exists := h.files[name]; exists {
		out.Found = &abi.Change{Kind: "create", At: h.now, File: f.FileInfo}
	}
	return out, nil
}

func fsChanges(c *call, args abi.ChangesArgs) (abi.Changes, error) {
	w, err := find[*fileWatch](c.host, args.Watch, "watch")
	if err != nil {
		return abi.Changes{}, err
	}
	last := int64(len(w.changes))
	from := min(max(args.After, 0), last)
	to := min(from+int64(limitOr(args.Limit, maxChanges)), last)
	return abi.Changes{Changes: append([]abi.Change{}, w.changes[from:to]...), Next: to, Last: last}, nil
}
