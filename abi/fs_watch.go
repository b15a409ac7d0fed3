package abi

// Operations on watches. A watch numbers the changes to a file or folder from
// 1, and keeps the latest 10,000. Reading consumes nothing.
const (
	// FSWatch starts a watch on a path, which need not exist yet. A plugin may
	// hold 96, each on up to 100,000 files and folders.
	FSWatch Op[WatchArgs, Watch] = "fs.watch"
	// FSChanges returns the changes after a number.
	FSChanges Op[ChangesArgs, Changes] = "fs.changes"
)

// WhenFiles holds once the watch has a change whose number is above Offset.
const WhenFiles When = "files"

// WatchArgs describes a watch.
type WatchArgs struct {
	Path string `json:"path"`
	// Filter chooses among what is below a folder.
	Filter Filter `json:"filter"`
	// Shallow watches the path itself, and nothing below it.
	Shallow bool `json:"shallow,omitempty"`
	// Debounce is how long changes are gathered before their net effect is told.
	Debounce int64  `json:"debounce,omitempty"`
	Owner    Handle `json:"owner,omitempty"`
}

// Watch is a watch that has begun.
type Watch struct {
	Handle Handle `json:"handle"`
	// Path is free of symlinks.
	Path string `json:"path"`
	// Found describes what was there when the watch began, if anything was.
	Found *Change `json:"found,omitempty"`
}

// ChangesArgs asks for the changes after a number.
type ChangesArgs struct {
	Watch Handle `json:"watch"`
	After int64  `json:"after,omitempty"`
	// Limit is how many to return; the default and most is 1,000.
	Limit int `json:"limit,omitempty"`
	// Settle first waits until the changes made before the call are numbered, which takes the watch's debounce.
	Settle bool `json:"settle,omitempty"`
}

// Changes is part of a watch's history.
type Changes struct {
	Changes []Change `json:"changes"`
	// Next is the After for the next call, and Last the newest number so far.
	Next int64 `json:"next"`
	Last int64 `json:"last"`
	// Lost says that changes between After and Next were dropped or missed.
	Lost bool `json:"lost,omitempty"`
}

// Change is something that happened to a file.
type Change struct {
	Number int64 `json:"number"`
	// Kind is "create", "write", "remove", "rename" or "chmod".
	Kind string `json:"kind"`
	At   int64  `json:"at"`
	// File has an absolute path. For a removal it is the file as last seen.
	File  FileInfo `json:"file"`
	Inode uint64   `json:"inode,omitempty"`
	// From is a renamed file's earlier path.
	From string `json:"from,omitempty"`
}
