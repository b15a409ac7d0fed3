package layer

import (
	"errors"
	"io/fs"
	"path"
)

// maxRelinked bounds the names that a [Relink] job copies.
const maxRelinked = 2000

// relink copies hard-linked files into the upper layer, where they stay linked. An
// overlay would copy up only the name that is written to, and so break the link.
func (j *Job) relink() (Result, error) {
	firstNames, wanted := map[[2]uint64]string{}, map[string]bool{}
	var names, bytes int64
	want := func(name string) {
		for names++; !wanted[name]; name = path.Dir(name) {
			wanted[name] = true
		}
	}
	err := j.Source.walk(func(e *entry, _ *folder) error {
		if e.isDir() || e.stat.Nlink < 2 || e.deleted() {
			return nil
		}
		// Its other names may all be in other snapshots.
		first, ok := firstNames[e.identity()]
		if !ok {
			firstNames[e.identity()] = e.path
			return nil
		}
		if !wanted[first] {
			want(first)
			bytes += e.cost()
		}
		if want(e.path); names > maxRelinked || bytes > j.Limit {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) || errors.Is(err, fs.ErrPermission) { // a locked folder is no reason to refuse a sandbox
		return Result{Truncated: true}, nil
	} else if err != nil {
		return Result{}, err
	}
	return j.copy(wanted)
}
