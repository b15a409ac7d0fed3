package fleet

import "golang.org/x/sys/unix"

// leastFree is the space below which a disk counts as full: output leaves memory in pieces of about this size.
const leastFree = 1 << 20

// DiskFull reports whether the disk of the data directory has no space, or no inodes, left for sandboxes.
func (f *Fleet) DiskFull() bool {
	var disk unix.Statfs_t
	if unix.Statfs(f.opts.Dir, &disk) != nil {
		return false
	}
	// A filesystem that has no such limit reports a total of 0.
	return disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < leastFree || disk.Files > 0 && disk.Ffree == 0
}
