package namespace

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
)

// maxMirrored bounds the entries of a sandbox's mirrors, each of which is a mount.
const maxMirrored = 4096

// mirror is a tmpfs folder on which each entry of a host folder is bind-mounted, except the masked and covered ones.
//
// Linux drops a mount when the host replaces the file under it, as useradd does to
// /etc/passwd and an editor to sandbox.toml. In a mirror the mount point is the
// sandbox's own, so the mount survives.
type mirror struct {
	source string
	// listed and entries describe the host's folder and its entries at the last listing.
	listed  fs.FileInfo
	entries map[string]fs.FileInfo
}

func (m *mirror) isStale() bool {
	now, err := os.Stat(m.source)
	return err == nil && (!os.SameFile(now, m.listed) || !now.ModTime().Equal(m.listed.ModTime()))
}

// relist brings a mirror's record up to date, and returns what its init must change.
func (v *view) relist(dir string, m *mirror, realHidden []string) *pid1.Mirror {
	if listed, err := os.Stat(m.source); err == nil {
		m.listed = listed
	}
	entries := map[string]fs.FileInfo{}
	for _, entry := range entriesIn(m.source) {
		name := path.Join(dir, entry.Name())
		_, covered := v.placed[name]
		private := v.private != nil && isPrivate(m.source, entry) && !v.named[name] && v.isSearched(name)
		if !covered && !private && !slices.Contains(realHidden, path.Join(m.source, entry.Name())) && len(entries) < maxMirrored {
			entries[entry.Name()] = entry
		}
	}
	// A bind mount pins a file's inode number. A symlink is copied instead, so its number can be reused: compare its time too.
	same := func(a, b fs.FileInfo) bool {
		return a != nil && b != nil && os.SameFile(a, b) && (a.Mode().Type() != fs.ModeSymlink || a.ModTime().Equal(b.ModTime()))
	}
	change := &pid1.Mirror{}
	for name, old := range m.entries {
		if !same(old, entries[name]) {
			change.Remove = append(change.Remove, name)
			v.forget(path.Join(dir, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if !same(m.entries[name], entries[name]) {
			change.Add = append(change.Add, name)
		}
	}
	m.entries = entries
	return change
}

// isSearched reports whether private files are masked at a path.
func (v *view) isSearched(name string) bool {
	cover, _ := v.cover(name)
	return !isWhollyPrivate(v.sources[cover.Path])
}

// staleMirrors returns the changes that the host has made to mirrored folders.
func (v *view) staleMirrors(realHidden []string) (changes []pid1.Mount) {
	for _, dir := range slices.Sorted(maps.Keys(v.mirrors)) {
		if m := v.mirrors[dir]; m != nil && m.isStale() {
			if change := v.relist(dir, m, realHidden); len(change.Add)+len(change.Remove) > 0 {
				changes = append(changes, pid1.Mount{Path: dir, Mirror: change})
			}
		}
	}
	return changes
}

// anchor returns the mirror changes that must precede a planned mount, so that its mount
// point is not a file of the host. If the folder cannot be mirrored, it records the mount as loose.
func (v *view) anchor(m runtimes.Mount, isMask bool, realHidden []string) []pid1.Mount {
	dir, name := path.Dir(m.Path), path.Base(m.Path)
	if known := v.mirrors[dir]; known != nil {
		if known.entries[name] == nil {
			return nil
		}
		delete(known.entries, name)
		return []pid1.Mount{{Path: dir, Mirror: &pid1.Mirror{Remove: []string{name}}}}
	}
	cover, _ := v.cover(m.Path)
	if cover.Source == "" || !isMask && m.Text == "" {
		return nil
	}
	source := path.Join(v.sources[cover.Path], strings.TrimPrefix(dir, cover.Path))
	listed, err := os.Stat(source)
	// A mirror of /usr/bin would take a thousand mounts, and the host's sudo is no secret.
	_, missing := os.Lstat(path.Join(source, name))
	if err != nil || cover.Writable || m.Text == noSudo && missing == nil || !v.canMirror(source, listed) {
		v.loose[m.Path] = isMask
		return nil
	}
	v.mirrors[dir] = &mirror{source: source, listed: listed}
	if dir != cover.Path && v.mirrors[path.Dir(dir)] == nil {
		v.loose[dir] = false
	}
	change := v.relist(dir, v.mirrors[dir], realHidden)
	change.New = true
	return []pid1.Mount{{Path: dir, Mirror: change}}
}

func (v *view) canMirror(source string, info fs.FileInfo) bool {
	const listable = unix.R_OK | unix.X_OK
	names, _ := namesIn(source) // the permission is checked below
	count := len(names)
	for _, m := range v.mirrors {
		count += len(m.entries)
	}
	resolved, _ := filepath.EvalSymlinks(source) // on failure, resolved differs from source
	// Anyone can list a mirror, so the sandbox must have been able to list the folder.
	open := info.Mode()&listable == listable || v.private != nil && unix.Access(source, listable) == nil
	return open && resolved == source && count <= maxMirrored
}
