package layer

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/workspace/layer/placeholder"
)

// An overlay cannot rename a folder that a lower layer has a part in, so a sandbox's init
// first moves the entries into a new folder, which then takes the old one's place. This
// file keeps jobs from seeing that half done. The other side is pid1/rename_lift_linux.go.

// lockSource waits until no init moves entries in the source's top layer, and keeps it so until the release.
// The lock is on the folder above the layer. The layer itself may be a sandbox's "/", which any of its processes can lock.
func (j *Job) lockSource() (release func()) {
	if len(j.Source.Layers) == 0 {
		return func() {}
	}
	store, err := openDir(int(j.Source.Layers[0]), "..")
	if err != nil { // an init can open its store, so this layer is not in one
		return func() {}
	}
	// A filesystem with no locks holds no overlay either.
	for {
		if err := unix.Flock(store, unix.LOCK_SH); !errors.Is(err, unix.EINTR) {
			return func() { _ = unix.Close(store) }
		}
	}
}

// withoutMove returns a view that shows the entries of an unfinished move in the folder that they came from.
func (v *View) withoutMove(top int) *View {
	var stat unix.Stat_t
	if v.keepPlaceholders || unix.Fstatat(top, placeholder.MovingFolder, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return v
	}
	whole := *v
	whole.Skip = append(slices.Clone(v.Skip), "/"+placeholder.MovingFolder)
	if dir, err := openDir(top, placeholder.MovingFolder); err == nil {
		whole.movedFrom, _ = (&entry{name: placeholder.MovedFrom, in: []int{dir}}).readLink() // without it nothing has been moved
		_ = unix.Close(dir)
	}
	return &whole
}

// openMoved opens the entries that an unfinished move has taken out of their folder.
func (v *View) openMoved() (int, error) {
	dir, err := openDir(int(v.Layers[0]), placeholder.MovingFolder)
	if err != nil {
		return 0, err
	}
	defer unix.Close(dir)
	return openDir(dir, placeholder.MovedFiles)
}
