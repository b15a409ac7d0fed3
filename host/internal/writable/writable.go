// Package writable knows which folders of the host confined sandboxes can write
// to, or once could, and whether a path depends on what is in them.
package writable

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/workspace"
)

// maxLinks is more than any system follows in one path.
const maxLinks = 64

// Folder is a folder that a sandbox has been given.
type Folder struct {
	// Path has no symlinks.
	Path string `json:"path"`
	// ID finds the folder after it has been moved. Some filesystems give none.
	ID string `json:"id,omitempty"`
	// Hidden lists, relative to Path, the folders inside it that no sandbox has seen.
	Hidden []string `json:"hidden,omitempty"`
	// Pinned maps the path of a file to the SHA-256 that it had before any sandbox got the folder.
	Pinned map[string]string `json:"pinned,omitempty"`
	// Record is the file that it was read from, if any.
	Record string `json:"-"`
}

// NewFolder describes the folder at path, in which sandboxes do not see those of hidden that lie inside it.
func NewFolder(path string, hidden ...string) Folder {
	f := Folder{Path: Resolve(path), ID: identity(Resolve(path))}
	for _, name := range hidden {
		if inner, ok := strings.CutPrefix(Resolve(name), f.Path+"/"); ok {
			f.Hidden = append(f.Hidden, inner)
		}
	}
	return f
}

// Set is any number of folders.
type Set []Folder

// Holding returns the folders from which a sandbox can change what is at an
// absolute path: the path ends in them, or a symlink leads it through them.
func (s Set) Holding(path string) Set {
	return s.matching(path, func(f Folder, st step, inner string) bool {
		// A folder above a hidden one cannot be replaced, though its other entries can.
		fixed := inner == "." || slices.ContainsFunc(f.Hidden, func(hidden string) bool { return strings.HasPrefix(hidden, inner+"/") })
		return st.link || st.last || !fixed
	})
}

// Redirecting returns the folders that hold a symlink which an absolute path follows.
func (s Set) Redirecting(path string) Set {
	return s.matching(path, func(_ Folder, st step, _ string) bool { return st.link })
}

// Above is [Set.Holding] without a folder that the path only names as a whole.
func (s Set) Above(path string) Set {
	return s.matching(path, func(_ Folder, _ step, inner string) bool { return inner != "." })
}

// matching returns the folders in whose visible part the path takes a step that counts.
// Inner is the step's path relative to the folder.
func (s Set) matching(path string, counts func(f Folder, st step, inner string) bool) (found Set) {
	if len(s) == 0 {
		return nil
	}
	steps := walk(path)
	places := map[string][]string{} // by identity
	for _, st := range steps {
		if id := identity(st.path); id != "" {
			places[id] = append(places[id], st.path)
		}
	}
	for _, f := range s {
		if f.unread() {
			if len(places[f.ID]) == 0 {
				continue
			} else if whole, err := readRecord(f.Record); err == nil {
				f = whole
			}
			f.Path = places[f.ID][0]
		}
		stepsInto := func(root string) bool {
			return slices.ContainsFunc(steps, func(st step) bool {
				if !workspace.Contains(root, st.path) {
					return false
				}
				inner, _ := filepath.Rel(root, st.path) // both are absolute
				hidden := slices.ContainsFunc(f.Hidden, func(hidden string) bool {
					return inner == hidden && !st.link || strings.HasPrefix(inner, hidden+"/")
				})
				return !hidden && counts(f, st, inner)
			})
		}
		if stepsInto(f.Path) || slices.ContainsFunc(places[f.ID], stepsInto) {
			found = append(found, f)
		}
	}
	return found
}

// step is a directory entry that is looked up on the way along a path.
type step struct {
	// path has no symlinks, except for its last element if link is set.
	path       string
	link, last bool
}

// walk follows an absolute path as the kernel does. What is missing is taken as written.
// The last step is where the path ends.
func walk(path string) (steps []step) {
	at, rest, links := "/", strings.Split(path, "/"), 0
	for len(rest) > 0 {
		name := rest[0]
		rest = rest[1:]
		next := filepath.Join(at, name)
		if name == "" || name == "." || name == ".." {
			at = next
			continue
		}
		target, err := os.Readlink(next)
		steps = append(steps, step{path: next, link: err == nil})
		if err != nil || links == maxLinks {
			at = next
			continue
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest, links = append(strings.Split(target, "/"), rest...), links+1
	}
	return append(steps, step{path: at, last: true})
}

// Resolve returns an absolute path without its symlinks, whether or not it exists.
func Resolve(path string) string {
	steps := walk(path)
	return steps[len(steps)-1].path
}
