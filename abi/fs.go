package abi

// Operations on the sandbox's files. A path is as the sandbox's processes see
// it, or relative to the workspace. Symlinks are resolved before a path is
// checked against the plugin's grants.
const (
	// FSStat describes a file.
	FSStat Op[PathArgs, FileInfo] = "fs.stat"
	// FSRead returns part of a regular file as the payload; at most 8 MiB.
	FSRead Op[FileReadArgs, FileInfo] = "fs.read"
	// FSWrite replaces a file by the payload, whole or not at all, and makes
	// its parent folders.
	FSWrite Op[FileWriteArgs, None] = "fs.write"
	// FSList lists a folder of up to 100,000 entries, by name.
	FSList Op[PathArgs, Listing] = "fs.list"
	// FSMkdir makes a folder and its parents.
	FSMkdir Op[PathArgs, None] = "fs.mkdir"
	// FSRemove removes a file, symlink or folder.
	FSRemove Op[RemoveArgs, None] = "fs.remove"
	// FSScratch makes a private folder for the given owner, which needs no
	// grant and is removed when it closes.
	FSScratch Op[HandleArgs, Scratch] = "fs.scratch"
)

// PathArgs names a file.
type PathArgs struct {
	Path string `json:"path"`
}

// FileType is the kind of a file.
type FileType string

// The kinds of file.
const (
	TypeFile    FileType = "file"
	TypeDir     FileType = "dir"
	TypeSymlink FileType = "symlink"
	TypeOther   FileType = "other"
)

// FileInfo describes a file.
type FileInfo struct {
	// Path is absolute and free of symlinks; in a [Listing] it is the name.
	Path       string   `json:"path"`
	Type       FileType `json:"type"`
	Size       int64    `json:"size"`
	Mode       uint32   `json:"mode"`
	ModifiedAt int64    `json:"modified_at"`
}

// Listing is the content of a folder.
type Listing struct {
	Entries []FileInfo `json:"entries"`
}

// FileReadArgs names part of a file.
type FileReadArgs struct {
	Path   string `json:"path"`
	Offset int64  `json:"offset,omitempty"`
	// Length defaults to as much as is allowed.
	Length int64 `json:"length,omitempty"`
}

// FileWriteArgs names the file to write.
type FileWriteArgs struct {
	Path string `json:"path"`
	// Mode is for a new file, and defaults to 0644. An old one keeps its own.
	Mode uint32 `json:"mode,omitempty"`
	// Append adds to the end instead.
	Append bool `json:"append,omitempty"`
	// Exclusive fails with EEXIST instead of replacing a file.
	Exclusive bool `json:"exclusive,omitempty"`
	// InPlace writes over the old content, which is many times quicker. A
	// reader meanwhile, or a failure, may see a mixture of both.
	InPlace bool `json:"in_place,omitempty"`
}

// RemoveArgs names what to remove.
type RemoveArgs struct {
	Path string `json:"path"`
	// Recursive allows a folder that is not empty.
	Recursive bool `json:"recursive,omitempty"`
}

// Scratch is a private folder. Its path is short enough for Unix sockets.
type Scratch struct {
	Handle Handle `json:"handle"`
	Path   string `json:"path"`
}
