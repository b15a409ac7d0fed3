package abi

// Operations that search a tree. They enter no symlink to a folder. They stop
// after 1,000,000 entries, 30 seconds or 8 MiB of results and say so, and fail
// with [CodeCancelled] when the task's client goes.
const (
	// FSWalk lists what is below a folder.
	FSWalk Op[WalkArgs, Walked] = "fs.walk"
	// FSGrep finds the lines that match, in a file of up to 64 MiB or in the
	// text files below a folder, in the order of their paths.
	FSGrep Op[GrepArgs, Grepped] = "fs.grep"
)

// Filter chooses among what is below a folder. Globs know *, ?, [a-z], {a,b}
// and **; a list holds at most 64, of 1 KiB each. In Include and Exclude, a
// glob without a slash is for a name at any depth.
type Filter struct {
	// Depth is 1 for the folder's own entries; 0 means any.
	Depth int `json:"depth,omitempty"`
	// Pattern is a glob for the whole path below the folder.
	Pattern string   `json:"pattern,omitempty"`
	Include []string `json:"include,omitempty"`
	// Exclude also keeps a folder from being entered.
	Exclude []string `json:"exclude,omitempty"`
	// Suffixes keeps only the files whose names end in one, in any letter case.
	Suffixes []string `json:"suffixes,omitempty"`
	// SkipHidden leaves out names that start with a dot, unless a glob has that dot too.
	SkipHidden bool `json:"skip_hidden,omitempty"`
}

// WalkArgs describes a listing.
type WalkArgs struct {
	Path      string `json:"path"`
	Filter    Filter `json:"filter"`
	FilesOnly bool   `json:"files_only,omitempty"`
	// Sort is "path", the default, or "name", "size", "modified" or "type".
	Sort       string `json:"sort,omitempty"`
	Descending bool   `json:"descending,omitempty"`
	// Limit keeps the first so many in that order; the default and most is 50,000.
	Limit int `json:"limit,omitempty"`
}

// Walked is a listing.
type Walked struct {
	// Root is the folder, free of symlinks. The entries' paths are relative to it.
	Root string `json:"root"`
	// Entries describes a symlink by its target, where that is within reach.
	Entries []FileInfo `json:"entries"`
	// Total counts all that matched, beyond the limit too.
	Total int `json:"total"`
	// Skipped counts the folders that could not be read.
	Skipped int `json:"skipped"`
	// Cut names the limit that made the result incomplete.
	Cut string `json:"cut,omitempty"`
}

// GrepArgs describes a search.
type GrepArgs struct {
	Path   string `json:"path"`
	Filter Filter `json:"filter"`
	// Pattern is an RE2 regular expression of at most 16 KiB.
	Pattern    string `json:"pattern"`
	Literal    bool   `json:"literal,omitempty"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	// Multiline lets a match span lines, and "." match a line end.
	Multiline bool `json:"multiline,omitempty"`
	// Before and After ask for up to 20 lines around each match.
	Before int `json:"before,omitempty"`
	After  int `json:"after,omitempty"`
	// MaxSize skips the larger files in a folder; the default and most is 64 MiB.
	MaxSize int64 `json:"max_size,omitempty"`
	// Offset skips so many matches.
	Offset int64 `json:"offset,omitempty"`
	// Limit is how many to return; the default and most is 10,000.
	Limit int `json:"limit,omitempty"`
}

// Grepped is the result of a search.
type Grepped struct {
	// Root is the file or folder, free of symlinks.
	Root    string      `json:"root"`
	Matches []GrepMatch `json:"matches"`
	// Searched counts the files read, and Matched those with a match in Matches.
	Searched int `json:"searched"`
	Matched  int `json:"matched"`
	// Skipped counts what was too large, or could not be read.
	Skipped int `json:"skipped,omitempty"`
	// Cut names the limit that made the result incomplete.
	Cut string `json:"cut,omitempty"`
}

// GrepMatch is the line or lines of one match. Each text is cut at 4 KiB, and
// then ends in "…".
type GrepMatch struct {
	// Path is relative to the root, and empty where that is the file.
	Path string `json:"path,omitempty"`
	// Line counts from 0.
	Line   int      `json:"line"`
	Text   string   `json:"text"`
	Before []string `json:"before,omitempty"`
	After  []string `json:"after,omitempty"`
}
