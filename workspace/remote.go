package workspace

import (
	"io/fs"

	"github.com/sandhost/sandhost/workspace/layer"
)

// Remote is a [File] that is open under another kernel. This program has no descriptor
// of it, cannot lease it, and cannot see the processes that use it.
type Remote interface {
	// Writers reports whether a process has the file open for writing, and whether one has without O_APPEND.
	Writers() (some, positioned bool)
	// CurrentPath returns where the file is now, or "".
	CurrentPath() string
	// CopyXattrs gives the file the extended attributes of another.
	CopyXattrs(from Remote) error
}

func asRemote(f File) (remote Remote, ok bool) {
	remote, ok = innermost(f).(Remote)
	return remote, ok
}

// hasPositionedWriter is [hasWriterFrom] for any file. A remote writer's position is not known, so it may be at the end.
func hasPositionedWriter(f File, info fs.FileInfo, offset int64) bool {
	if remote, ok := asRemote(f); ok {
		_, positioned := remote.Writers()
		return positioned
	}
	return hasWriterFrom(info, offset)
}

// pathOf is [currentPath] for any file.
func pathOf(f File) string {
	if remote, ok := asRemote(f); ok {
		return remote.CurrentPath()
	}
	return currentPath(f)
}

func copyXattrs(to, from File) error {
	target, _ := asRemote(to)
	if source, ok := asRemote(from); ok && target != nil {
		return target.CopyXattrs(source)
	}
	return withDescriptor(from, func(from int) error {
		return withDescriptor(to, func(to int) error { return layer.CopyXattrs(to, from) })
	})
}

// keepsLeases reports whether [excludeWriters] holds up a process that then opens the file to write.
func keepsLeases(f File) bool {
	_, stacked := innermost(f).(*stackFile)
	_, remote := asRemote(f)
	return !stacked && !remote
}
