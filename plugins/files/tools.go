package main

import (
	"cmp"

	"github.com/sandhost/sandhost/abi/pdk"
)

type editorToolResult struct {
	Output pdk.Text `json:"output"`
}

// editorTool leaves out the whole old and new content, which would fill a model's context.
func editorTool(t *pdk.Task, in editorInput) (editorToolResult, error) {
	out, err := edit(t, in)
	return editorToolResult{Output: out.Output}, err
}

type fileToolInput struct {
	Action          string   `json:"action"`
	Path            string   `json:"path"`
	Content         *string  `json:"content"`
	Target          *string  `json:"target"`
	Pattern         *string  `json:"pattern"`
	Encoding        string   `json:"encoding"`
	StartLine       int64    `json:"start_line"`
	EndLine         *int64   `json:"end_line"`
	Append          bool     `json:"append"`
	Recursive       *bool    `json:"recursive"`
	ShowHidden      bool     `json:"show_hidden"`
	FileTypes       []string `json:"file_types"`
	Include         []string `json:"include"`
	Exclude         []string `json:"exclude"`
	CaseInsensitive bool     `json:"case_insensitive"`
	FixedStrings    bool     `json:"fixed_strings"`
	ContextBefore   int      `json:"context_before"`
	ContextAfter    int      `json:"context_after"`
	MaxResults      int      `json:"max_results"`
	IncludeMetadata bool     `json:"include_metadata"`
	FilesOnly       bool     `json:"files_only"`
	Sudo            bool     `json:"sudo"`
}

func (in fileToolInput) about() (string, string) { return in.Action, in.Path }

func fileTool(t *pdk.Task, in fileToolInput) (any, error) {
	if err := elevate(t, in.Sudo); err != nil {
		return nil, err
	}
	switch in.Action {
	case "read":
		return read(t, readInput{File: in.Path, StartLine: in.StartLine, EndLine: in.EndLine})
	case "write":
		if in.Content == nil {
			return nil, missing("content", in.Action)
		}
		return write(t, writeInput{File: in.Path, Content: *in.Content, Encoding: in.Encoding, Append: in.Append})
	case "replace":
		if in.Content == nil || in.Target == nil {
			return nil, missing("content, the old text, and target, the new", in.Action)
		}
		return replace(t, replaceInput{File: in.Path, OldStr: *in.Content, NewStr: *in.Target})
	case "list":
		return list(t, listInput{
			Path: in.Path, Recursive: in.Recursive != nil && *in.Recursive, ShowHidden: in.ShowHidden, FileTypes: in.FileTypes, IncludeSize: true,
		})
	}
	return searchTool(t, in)
}

func searchTool(t *pdk.Task, in fileToolInput) (any, error) {
	// AIO's search has its expression in content.
	pattern := cmp.Or(in.Pattern, in.Content)
	if pattern == nil {
		return nil, missing("pattern", in.Action)
	}
	switch in.Action {
	case "search":
		return search(t, searchInput{File: in.Path, Regex: *pattern})
	case "find":
		return find(t, findInput{Path: in.Path, Glob: *pattern})
	case "glob":
		return glob(t, globInput{
			Path: in.Path, Pattern: *pattern, Exclude: in.Exclude, IncludeHidden: in.ShowHidden, FilesOnly: in.FilesOnly,
			IncludeMetadata: in.IncludeMetadata, MaxResults: in.MaxResults,
		})
	}
	return grep(t, grepInput{
		Path: in.Path, Pattern: *pattern, Include: in.Include, Exclude: in.Exclude, IncludeHidden: in.ShowHidden,
		CaseInsensitive: in.CaseInsensitive, FixedStrings: in.FixedStrings, ContextBefore: in.ContextBefore, ContextAfter: in.ContextAfter,
		MaxResults: in.MaxResults, MaxFileSize: "1M", Recursive: in.Recursive == nil || *in.Recursive,
	})
}
