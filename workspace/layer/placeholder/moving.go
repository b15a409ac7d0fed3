package placeholder

// The names that a sandbox's init uses while it rebuilds a folder of a lower layer for a rename.
const (
	// MovingFolder lies at the top of the upper layer while entries are moved, or after a crash.
	MovingFolder = ".sandhost-moving"
	// MovedFiles is the folder in it that holds the entries.
	MovedFiles = "files"
	// MovedFrom is the symlink in it that has the path of the folder they came from.
	MovedFrom = "path"
)
