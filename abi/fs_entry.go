package abi

// Operations on a file's name, owner and extended attributes.
const (
	// FSDescribe describes up to 1,000 files in full. A symlink is described
	// itself, and a path that names nothing is left out.
	FSDescribe Op[DescribeArgs, Described] = "fs.describe"
	// FSRename renames a file, symlink or folder as rename(2) does, so it fails
	// with EXDEV between file systems.
	FSRename Op[RenameArgs, None] = "fs.rename"
	// FSChange changes the owner or the extended attributes of a file or folder.
	FSChange Op[FileChange, None] = "fs.change"
)

// DescribeArgs names the files to describe.
type DescribeArgs struct {
	Paths []string `json:"paths"`
	// Attributes asks for the extended attributes whose names start with it. It starts with "user.".
	Attributes string `json:"attributes,omitempty"`
}

// Described lists files in the order in which they were asked for.
type Described struct {
	Files []FileDetail `json:"files"`
}

// FileDetail describes a file in full.
type FileDetail struct {
	// File has the path as it was given.
	File FileInfo `json:"file"`
	// Special has the mode's set-user-id (4), set-group-id (2) and sticky (1) bits.
	Special uint32 `json:"special,omitempty"`
	// Owner and Group are names, or numbers where the sandbox has no name.
	Owner string `json:"owner"`
	Group string `json:"group"`
	// Link is the text of a symlink, and Target what it leads to, if that exists and is within reach.
	Link   string    `json:"link,omitempty"`
	Target *FileInfo `json:"target,omitempty"`
	// Attributes has the names without [DescribeArgs.Attributes]. Those that cannot be read are left out.
	Attributes map[string]string `json:"attributes,omitempty"`
}

// RenameArgs gives a file's old and new paths.
type RenameArgs struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// FileChange changes what is set.
type FileChange struct {
	Path string `json:"path"`
	// Owner is as in [UserArgs]. The file gets that user's group too.
	Owner string `json:"owner,omitempty"`
	// Prefix starts with "user.". The extended attributes whose names start with
	// it are replaced by Attributes, whose names get the prefix.
	Prefix     string            `json:"prefix,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	// Exclusive has [FSReceiveAs] fail with EEXIST if the file exists once the body has come.
	Exclusive bool `json:"exclusive,omitempty"`
}
