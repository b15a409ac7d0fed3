package main

import (
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// walk lists a folder, with the root as the client should see it.
func walk(t *pdk.Task, args abi.WalkArgs) (abi.Walked, error) {
	found, err := pdk.Do(t, abi.FSWalk, args)
	found.Root = shown(args.Path, found.Root)
	t.Hint = incomplete(found.Cut, found.Skipped, "Directories that could not be read")
	return found, err
}

// incomplete says why a result may lack something, or is "".
func incomplete(cut string, skipped int, what string) string {
	var notes []string
	if cut != "" {
		notes = append(notes, "The result was cut at "+cut+".")
	}
	if skipped > 0 {
		notes = append(notes, fmt.Sprintf("%s: %d.", what, skipped))
	}
	return strings.Join(notes, " ")
}

func isoTime(millis int64) string {
	return time.UnixMilli(millis).UTC().Format("2006-01-02T15:04:05.000Z")
}

// entry is the contract's FileInfo, and without its last two fields GlobFileInfo.
type entry struct {
	Name         string `json:"name"`
	Path         string `json:"path"`
	IsDirectory  bool   `json:"is_directory"`
	Size         *int64 `json:"size"`
	ModifiedTime string `json:"modified_time,omitempty"`
	Permissions  string `json:"permissions,omitempty"`
	Extension    string `json:"extension,omitempty"`
}

func describe(root string, info *abi.FileInfo, withSize bool) entry {
	e := entry{Name: path.Base(info.Path), Path: below(root, info.Path), IsDirectory: info.Type == abi.TypeDir}
	if withSize && !e.IsDirectory {
		e.Size = &info.Size
	}
	return e
}

func below(root, rel string) string {
	if rel == "" {
		return root
	}
	return strings.TrimSuffix(root, "/") + "/" + rel
}

type listInput struct {
	Path               string   `json:"path"`
	Recursive          bool     `json:"recursive"`
	ShowHidden         bool     `json:"show_hidden"`
	FileTypes          []string `json:"file_types"`
	MaxDepth           int      `json:"max_depth"`
	IncludeSize        bool     `json:"include_size"`
	IncludePermissions bool     `json:"include_permissions"`
	SortBy             string   `json:"sort_by"`
	SortDesc           bool     `json:"sort_desc"`
}

func (in listInput) about() (string, string) { return "list", in.Path }

type listResult struct {
	Path           string  `json:"path"`
	Files          []entry `json:"files"`
	TotalCount     int     `json:"total_count"`
	DirectoryCount int     `json:"directory_count"`
	FileCount      int     `json:"file_count"`
	Truncated      bool    `json:"truncated"`
}

func list(t *pdk.Task, in listInput) (listResult, error) {
	filter := abi.Filter{Depth: 1, SkipHidden: !in.ShowHidden}
	if in.Recursive {
		filter.Depth = max(in.MaxDepth, 0)
	}
	for _, extension := range in.FileTypes {
		filter.Suffixes = append(filter.Suffixes, "."+strings.TrimLeft(extension, "*."))
	}
	found, err := walk(t, abi.WalkArgs{Path: in.Path, Filter: filter, Sort: in.SortBy, Descending: in.SortDesc})
	out := listResult{Path: found.Root, Files: make([]entry, len(found.Entries)), TotalCount: len(found.Entries), Truncated: found.Cut != ""}
	for i := range found.Entries {
		info := &found.Entries[i]
		e := describe(found.Root, info, in.IncludeSize)
		if e.ModifiedTime = isoTime(info.ModifiedAt); in.IncludePermissions {
			e.Permissions = strconv.FormatUint(uint64(0o1000|info.Mode), 8)[1:]
		}
		if e.IsDirectory {
			out.DirectoryCount++
		} else {
			out.FileCount++
			e.Extension = path.Ext(strings.TrimLeft(e.Name, "."))
		}
		out.Files[i] = e
	}
	return out, err
}

type globInput struct {
	Path            string   `json:"path"`
	Pattern         string   `json:"pattern"`
	Exclude         []string `json:"exclude"`
	IncludeHidden   bool     `json:"include_hidden"`
	FilesOnly       bool     `json:"files_only"`
	IncludeMetadata bool     `json:"include_metadata"`
	MaxResults      int      `json:"max_results"`
	SortBy          string   `json:"sort_by"`
	SortDesc        bool     `json:"sort_desc"`
}

func (in globInput) about() (string, string) { return "glob", in.Path }

type globResult struct {
	Path       string  `json:"path"`
	Pattern    string  `json:"pattern"`
	Files      []entry `json:"files"`
	TotalCount int     `json:"total_count"`
	Truncated  bool    `json:"truncated"`
}

// relative returns a glob as one below root. One that leads elsewhere would
// only ever match nothing, which a client would take for an answer.
func relative(pattern, root string) (string, error) {
	if path.IsAbs(root) {
		pattern = strings.TrimPrefix(pattern, strings.TrimSuffix(root, "/")+"/")
	}
	if pattern = strings.TrimPrefix(pattern, "./"); pattern == "" || path.IsAbs(pattern) || strings.Contains("/"+pattern+"/", "/../") {
		return "", fail("invalid_argument", "the glob %.200q must name something below the path", pattern)
	}
	return strings.TrimSuffix(pattern, "/"), nil
}

func glob(t *pdk.Task, in globInput) (globResult, error) {
	pattern, err := relative(in.Pattern, in.Path)
	if err != nil {
		return globResult{}, err
	}
	found, err := walk(t, abi.WalkArgs{
		Path: in.Path, Filter: abi.Filter{Pattern: pattern, Exclude: in.Exclude, SkipHidden: !in.IncludeHidden},
		FilesOnly: in.FilesOnly, Sort: in.SortBy, Descending: in.SortDesc, Limit: in.MaxResults,
	})
	out := globResult{Path: found.Root, Pattern: in.Pattern, Files: make([]entry, len(found.Entries)), TotalCount: found.Total, Truncated: found.Cut != ""}
	for i := range found.Entries {
		if out.Files[i] = describe(found.Root, &found.Entries[i], in.IncludeMetadata); in.IncludeMetadata {
			out.Files[i].ModifiedTime = isoTime(found.Entries[i].ModifiedAt)
		}
	}
	return out, err
}

type findInput struct {
	Path string `json:"path"`
	Glob string `json:"glob"`
}

func (in findInput) about() (string, string) { return "find", in.Path }

type findResult struct {
	Path      string   `json:"path"`
	Files     []string `json:"files"`
	Truncated bool     `json:"truncated"`
}

func find(t *pdk.Task, in findInput) (findResult, error) {
	pattern, err := relative(in.Glob, in.Path)
	if err != nil {
		return findResult{}, err
	}
	found, err := walk(t, abi.WalkArgs{Path: in.Path, Filter: abi.Filter{Pattern: "**/" + strings.TrimPrefix(pattern, "**/")}})
	out := findResult{Path: found.Root, Files: make([]string, len(found.Entries)), Truncated: found.Cut != ""}
	for i, info := range found.Entries {
		out.Files[i] = below(found.Root, info.Path)
	}
	return out, err
}
