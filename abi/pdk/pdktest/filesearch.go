package pdktest

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

const (
	maxEntries = 50_000
	maxMatches = 10_000
	maxContext = 20
)

// limitOr returns limit, or most if limit is not from 1 to most.
func limitOr(limit, most int) int {
	if limit <= 0 {
		return most
	}
	return min(limit, most)
}

func cutAt(limit int) string { return fmt.Sprintf("the limit of %d results", limit) }

// walk describes what a filter keeps below a folder, by relative paths.
func (h *Host) walk(dir string, filter abi.Filter) []abi.FileInfo {
	entries := []abi.FileInfo{}
	for _, rel := range h.files.below(dir) {
		if info := h.files[path.Join(dir, rel)].FileInfo; filterKeeps(filter, rel, info.Type) {
			info.Path = rel
			entries = append(entries, info)
		}
	}
	return entries
}

func walkOrder(sort string) (func(a, b abi.FileInfo) int, error) {
	kind := func(f abi.FileInfo) string {
		if f.Type == abi.TypeDir {
			return ""
		}
		return "file" + path.Ext(f.Path)
	}
	by, known := map[string]func(a, b abi.FileInfo) int{
		"path":     func(abi.FileInfo, abi.FileInfo) int { return 0 },
		"name":     func(a, b abi.FileInfo) int { return cmp.Compare(path.Base(a.Path), path.Base(b.Path)) },
		"size":     func(a, b abi.FileInfo) int { return cmp.Compare(a.Size, b.Size) },
		"modified": func(a, b abi.FileInfo) int { return cmp.Compare(a.ModifiedAt, b.ModifiedAt) },
		"type":     func(a, b abi.FileInfo) int { return cmp.Compare(kind(a), kind(b)) },
	}[cmp.Or(sort, "path")]
	if !known {
		return nil, abi.Errorf(abi.CodeInvalid, "invalid argument: the order must be path, name, size, modified or type, not %.40q", sort)
	}
	return func(a, b abi.FileInfo) int { return cmp.Or(by(a, b), cmp.Compare(a.Path, b.Path)) }, nil
}

func fsWalk(c *call, args abi.WalkArgs) (abi.Walked, error) {
	dir, err := c.host.reachFile(args.Path, reading, abi.TypeDir)
	order, badOrder := walkOrder(args.Sort)
	if err := cmp.Or(err, badOrder, checkFilter(args.Filter)); err != nil {
		return abi.Walked{}, err
	}
	entries := slices.DeleteFunc(c.host.walk(dir.Path, args.Filter), func(f abi.FileInfo) bool { return args.FilesOnly && f.Type == abi.TypeDir })
	if slices.SortFunc(entries, order); args.Descending {
		slices.Reverse(entries)
	}
	out := abi.Walked{Root: dir.Path, Entries: entries, Total: len(entries)}
	if limit := limitOr(args.Limit, maxEntries); len(entries) > limit {
		out.Entries, out.Cut = entries[:limit], cutAt(limit)
	}
	return out, nil
}

func grepPattern(args abi.GrepArgs) (*regexp.Regexp, error) {
	pattern := args.Pattern
	if args.Literal {
		pattern = regexp.QuoteMeta(pattern)
	}
	if args.IgnoreCase {
		pattern = "(?i)" + pattern
	}
	if args.Multiline {
		pattern = "(?ms)" + pattern
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, abi.Errorf(abi.CodeInvalid, "invalid argument: %v (the syntax is RE2, without lookaround or backreferences)", err)
	}
	return compiled, nil
}

func fsGrep(c *call, args abi.GrepArgs) (abi.Grepped, error) {
	root, err := c.host.reachFile(args.Path, reading, "")
	pattern, badPattern := grepPattern(args)
	if err := cmp.Or(err, badPattern, checkFilter(args.Filter)); err != nil {
		return abi.Grepped{}, err
	}
	out, limit := abi.Grepped{Root: root.Path, Matches: []abi.GrepMatch{}}, limitOr(args.Limit, maxMatches)
	inFolder, entries := root.Type == abi.TypeDir, []abi.FileInfo{{Type: abi.TypeFile}}
	if inFolder {
		entries = c.host.walk(root.Path, args.Filter)
	}
	for _, entry := range entries {
		data := c.host.files[path.Join(root.Path, entry.Path)].data
		if args.MaxSize > 0 && entry.Size > args.MaxSize {
			out.Skipped++
			continue
		} else if entry.Type != abi.TypeFile || inFolder && slices.Contains(data[:min(len(data), 8<<10)], 0) {
			continue
		}
		out.Searched++
		for _, match := range grepText(string(data), pattern, args) {
			if args.Offset--; args.Offset >= 0 {
				continue
			} else if len(out.Matches) == limit {
				out.Cut = cutAt(limit)
				return out, nil
			}
			if match.Path = entry.Path; len(out.Matches) == 0 || out.Matches[len(out.Matches)-1].Path != match.Path {
				out.Matched++
			}
			out.Matches = append(out.Matches, match)
		}
	}
	return out, nil
}

func grepText(text string, pattern *regexp.Regexp, args abi.GrepArgs) (matches []abi.GrepMatch) {
	var lines []string
	text = withoutCRLF(strings.TrimPrefix(text, byteOrderMark))
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	before, after := min(max(args.Before, 0), maxContext), min(max(args.After, 0), maxContext)
	// The search goes on from line next, which starts at offset.
	for next, offset := 0, 0; next < len(lines); {
		first, last, found := next, next, pattern.MatchString(lines[next])
		if args.Multiline {
			span := pattern.FindStringIndex(text[offset:])
			if span == nil {
				break
			}
			lineAt := func(at int) int { return next + strings.Count(text[offset:offset+at], "\n") }
			first, last = lineAt(span[0]), lineAt(max(span[0], span[1]-1))
			found = first < len(lines)
		}
		if found {
			matches = append(matches, abi.GrepMatch{
				Line: first, Text: strings.Join(lines[first:last+1], "\n"),
				Before: lines[max(0, first-before):first], After: lines[last+1 : min(len(lines), last+1+after)],
			})
		}
		for ; next <= last && next < len(lines); next++ {
			offset += len(lines[next]) + 1
		}
	}
	return matches
}
