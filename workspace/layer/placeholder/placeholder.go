// Package placeholder defines how to recognise the files and folders that a driver
// makes among a sandbox's files only to mount on, so that snapshots can leave them out.
//
// The mark is a modification time, which every filesystem can store, and which
// goes away by itself when the sandbox writes to the file or folder.
package placeholder

const (
	// Time is the modification time of a placeholder, in seconds since 1970.
	Time = 7_654_321
	// FileMode is the permissions of a placeholder for a file.
	FileMode = 0o644
	// FolderMode is those of one for a folder.
	FolderMode = 0o755
	// TempMode is those of one for /tmp.
	TempMode = 0o1777
	// Target is where a placeholder for a symlink points.
	Target = ".sandhost-mount-point"
)
