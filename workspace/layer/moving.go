package layer

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// An overlay cannot rename a folder that a lower layer has a part in, so a sandbox's init
// first moves the entries into a new folder, which then takes the old one's place. This
// file keeps jobs from seeing that half done. The other side is pid1/rename_lift_linux.go.
const (
	// movingFolder lies at the top of the upper layer while entries are moved, or after a crash.
	movingFolder = ".sandhost-moving"
	// In it, movedFiles holds the entries, and the symlink movedFrom has the path of their folder.
	movedFiles, movedFrom = "files", "path"
)

// lockSource waits until no init moves entries in the source's top layer, and keeps it so until the release.
func (j *Job) lockSource() (release func()) {
	if len(j.Source.Layers) == 0 {
		return func() {}
	}
	top, err := openDir(int(j.Source.Layers[0]), ".")
	if err != nil { // the job reports that
		return func() {}
	}
	// A filesystem with no locks holds no overlay either.
	for errors.Is(unix.Flock(top, unix.LOCK_SH), unix.EINTR) { //nolint:revive // the lock is the loop's work
	}
	return func() { _ = unix.Close(top) }
}

// withoutMove returns a view that shows the entries of an unfinished move in the folder that they came from.
func (v *View) withoutMove(top int) *View {
	var stat unix.Stat_t
	if v.keepPlaceholders || unix.Fstatat(top, movingFolder, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return v
	}
	whole := *v
	whole.Skip = append(slices.Clone(v.Skip), "/"+movingFolder)
	if dir, err := openDir(top, movingFolder); err == nil {
		whole.movedFrom, _ = (&entry{name: movedFrom, in: []int{dir}}).readLink() // without it nothing has been moved
		_ = unix.Close(dir)
	}
	return &whole
}

// openMoved opens the entries that an unfinished move has taken out of their folder.
func (v *View) openMoved() (int, error) {
	dir, err := openDir(int(v.Layers[0]), movingFolder)
	if err != nil {
		return 0, err
	}
	defer unix.Close(dir)
	return openDir(dir, movedFiles)
}
