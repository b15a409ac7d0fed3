package layer

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/workspace/layer/placeholder"
)

// maxPlaceholderDepth bounds the work of looking into nested folders that have the mark.
const maxPlaceholderDepth = 32

// withoutPlaceholders removes the entries that were made only to mount on, or to lead to a mount point.
func (f *folder) withoutPlaceholders(entries []*entry) []*entry {
	if f.view.keepPlaceholders || f.depth > maxPlaceholderDepth {
		return entries
	}
	return slices.DeleteFunc(entries, f.isPlaceholder)
}

// isPlaceholder reports whether an entry is marked, unchanged, and holds nothing but placeholders.
func (f *folder) isPlaceholder(e *entry) bool {
	if e.stat.Mtim.Sec != placeholder.Time || f.view.Graft != 0 && e.path == f.view.GraftAt || (owner{e.stat.Uid, e.stat.Gid}) != jobOwner() {
		return false
	}
	switch e.kind() {
	case unix.S_IFREG:
		return e.stat.Size == 0 && e.perm() == placeholder.FileMode
	case unix.S_IFLNK:
		target, err := e.readLink()
		return err == nil && target == placeholder.Target
	case unix.S_IFDIR:
		return (e.perm() == placeholder.FolderMode || e.perm() == placeholder.TempMode) && f.isEmpty(e)
	}
	return false
}

// isEmpty reports whether a subfolder has no entries, and hides none of a lower layer.
func (f *folder) isEmpty(e *entry) bool {
	sub, err := f.enter(e)
	if err != nil {
		return false // the job reports this when it enters the folder
	}
	defer sub.close()
	inside, err := sub.entries()
	return err == nil && len(inside) == 0 && !sub.opaque
}
