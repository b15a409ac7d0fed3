package main

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type searchInput struct {
	File  string `json:"file"`
	Regex string `json:"regex"`
	Sudo  bool   `json:"sudo"`
}

func (in searchInput) about() (string, string) { return "search", in.File }

type searchResult struct {
	File        string   `json:"file"`
	Matches     []string `json:"matches"`
	LineNumbers []int    `json:"line_numbers"`
	Truncated   bool     `json:"truncated"`
}

func search(t *pdk.Task, in searchInput) (searchResult, error) {
	if err := elevate(t, in.Sudo); err != nil {
		return searchResult{}, err
	}
	if info, _ := t.Stat(in.File); info.Type == abi.TypeDir {
		return searchResult{}, fail("invalid_target", "%s is a directory; grep searches those", in.File)
	}
	found, err := pdk.Do(t, abi.FSGrep, abi.GrepArgs{Path: in.File, Pattern: in.Regex})
	t.Hint = incomplete(found.Cut, 0, "")
	out := searchResult{File: in.File, Matches: make([]string, len(found.Matches)), LineNumbers: make([]int, len(found.Matches)), Truncated: found.Cut != ""}
	for i, m := range found.Matches {
		out.Matches[i], out.LineNumbers[i] = m.Text, m.Line
	}
	return out, err
}

type grepInput struct {
	Path            string   `json:"path"`
	Pattern         string   `json:"pattern"`
	Include         []string `json:"include"`
	Exclude         []string `json:"exclude"`
	IncludeHidden   bool     `json:"include_hidden"`
	CaseInsensitive bool     `json:"case_insensitive"`
	FixedStrings    bool     `json:"fixed_strings"`
	ContextBefore   int      `json:"context_before"`
	ContextAfter    int      `json:"context_after"`
	MaxResults      int      `json:"max_results"`
	MaxFileSize     string   `json:"max_file_size"`
	Multiline       bool     `json:"multiline"`
	Offset          int64    `json:"offset"`
	Type            string   `json:"type"`
	Recursive       bool     `json:"recursive"`
}

func (in grepInput) about() (string, string) { return "grep", in.Path }

type grepMatch struct {
	File          string   `json:"file"`
	LineNumber    int      `json:"line_number"`
	LineContent   string   `json:"line_content"`
	ContextBefore []string `json:"context_before"`
	ContextAfter  []string `json:"context_after"`
}

type grepResult struct {
	Path          string      `json:"path"`
	Pattern       string      `json:"pattern"`
	Matches       []grepMatch `json:"matches"`
	MatchCount    int         `json:"match_count"`
	FilesSearched int         `json:"files_searched"`
	FilesMatched  int         `json:"files_matched"`
	Truncated     bool        `json:"truncated"`
}

// fileTypes gives the ends of the names for ripgrep's commonest types.
var fileTypes = map[string]string{
	"c": ".c .h", "cpp": ".cc .cpp .cxx .h .hh .hpp .hxx .inl", "cs": ".cs", "csharp": ".cs", "css": ".css .scss", "csv": ".csv",
	"dart": ".dart", "docker": "Dockerfile", "elixir": ".ex .exs", "go": ".go", "haskell": ".hs .lhs", "html": ".html .htm",
	"java": ".java .jsp", "js": ".js .jsx .mjs .cjs .vue", "json": ".json", "jupyter": ".ipynb", "kotlin": ".kt .kts", "log": ".log",
	"lua": ".lua", "make": "Makefile .mk .mak", "markdown": ".md .markdown .mdx", "md": ".md .markdown .mdx", "perl": ".pl .pm .t",
	"php": ".php .phtml", "protobuf": ".proto", "py": ".py .pyi", "python": ".py .pyi", "r": ".r .rmd", "rst": ".rst",
	"ruby": ".rb .gemspec Gemfile Rakefile", "rust": ".rs", "scala": ".scala .sbt", "sh": ".sh .bash .zsh .ksh", "sql": ".sql",
	"svelte": ".svelte", "swift": ".swift", "tex": ".tex .sty .bib", "tf": ".tf .tfvars", "toml": ".toml", "ts": ".ts .tsx .mts .cts",
	"txt": ".txt", "typescript": ".ts .tsx .mts .cts", "vue": ".vue", "xml": ".xml .xsd .xsl", "yaml": ".yaml .yml", "zig": ".zig",
}

// parseSize reads a size such as 500K. No text is 0, which leaves it to the host.
func parseSize(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	digits, unit := strings.TrimSuffix(strings.ToUpper(text), "B"), 1.0
	for i, suffix := range []string{"K", "M", "G"} {
		if rest, ok := strings.CutSuffix(digits, suffix); ok {
			digits, unit = rest, math.Pow(1024, float64(i+1))
			break
		}
	}
	n, err := strconv.ParseFloat(digits, 64)
	if err != nil || math.IsNaN(n) || n*unit < 1 {
		return 0, fail("invalid_argument", "max_file_size must be a size such as 500K or 1M, not %.40q", text)
	}
	return int64(min(n*unit, 1<<50)), nil
}

func grep(t *pdk.Task, in grepInput) (grepResult, error) {
	filter := abi.Filter{Include: in.Include, Exclude: in.Exclude, Suffixes: strings.Fields(fileTypes[in.Type]), SkipHidden: !in.IncludeHidden}
	if in.Type != "" && len(filter.Suffixes) == 0 {
		return grepResult{}, fail("invalid_argument", "there is no type %.40q; use include, or one of %s", in.Type, strings.Join(slices.Sorted(maps.Keys(fileTypes)), ", "))
	}
	if !in.Recursive {
		filter.Depth = 1
	}
	maxSize, err := parseSize(in.MaxFileSize)
	if err != nil {
		return grepResult{}, err
	}
	found, err := pdk.Do(t, abi.FSGrep, abi.GrepArgs{
		Path: in.Path, Filter: filter, Pattern: in.Pattern, Literal: in.FixedStrings, IgnoreCase: in.CaseInsensitive, Multiline: in.Multiline,
		Before: in.ContextBefore, After: in.ContextAfter, MaxSize: maxSize, Offset: in.Offset, Limit: in.MaxResults,
	})
	t.Hint = incomplete(found.Cut, found.Skipped, "Skipped as unreadable or over max_file_size")
	out := grepResult{
		Path: shown(in.Path, found.Root), Pattern: in.Pattern, Matches: make([]grepMatch, len(found.Matches)), MatchCount: len(found.Matches),
		FilesSearched: found.Searched, FilesMatched: found.Matched, Truncated: found.Cut != "",
	}
	for i, m := range found.Matches {
		out.Matches[i] = grepMatch{File: below(out.Path, m.Path), LineNumber: m.Line + 1, LineContent: m.Text, ContextBefore: m.Before, ContextAfter: m.After}
	}
	return out, err
}
