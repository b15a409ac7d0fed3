package workspace

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// The limits of one search.
const (
	maxGrepFile = 64 << 20
	maxRegexp   = 16 << 10
	maxMatches  = 10_000
	maxContext  = 20
	maxLineText = 4 << 10
	// sniffed is how much of a file is looked at for the NUL that makes it binary.
	sniffed = 8 << 10
)

// Search describes a search of files' content.
type Search struct {
	Filter Filter
	// Pattern is an RE2 regular expression.
	Pattern                        string
	Literal, IgnoreCase, Multiline bool
	// Before and After ask for lines around each match.
	Before, After int
	// MaxSize skips the larger files in a folder; 0 means as large as is allowed.
	MaxSize int64
	// Offset skips so many matches.
	Offset int64
	// Limit is how many to return; 0 means as many as are allowed.
	Limit int
}

// Match is the line or lines of one match.
type Match struct {
	// Path is relative to the root, and empty where that is the file.
	Path string
	// Line counts from 0.
	Line          int
	Text          string
	Before, After []string
}

// Matches is the result of a [Search].
type Matches struct {
	Coverage
	Matches []Match
	// Searched counts the files read, and Matched those with a match in Matches.
	Searched, Matched int
}

type searcher struct {
	Search
	re   *regexp.Regexp
	out  Matches
	size int
}

func (s Search) compile() (*regexp.Regexp, error) {
	pattern := s.Pattern
	if len(pattern) > maxRegexp {
		return nil, fmt.Errorf("%w: a pattern may have at most %d bytes", ErrArgument, maxRegexp)
	}
	if s.Literal {
		pattern = regexp.QuoteMeta(pattern)
	}
	// Compiled bare first, so that an error quotes only what the caller wrote.
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, fmt.Errorf("%w: %w (the syntax is RE2, without lookaround or backreferences)", ErrArgument, err)
	}
	if s.IgnoreCase {
		pattern = "(?i)" + pattern
	}
	if s.Multiline {
		pattern = "(?ms)" + pattern
	}
	return regexp.Compile(pattern)
}

// Grep searches a file, or the text files below a folder. It follows no symlink.
func Grep(ctx context.Context, fsys FS, root string, search Search) (Matches, error) {
	re, err := search.compile()
	if err != nil {
		return Matches{}, err
	}
	info, err := fsys.Lstat(root)
	if err != nil {
		return Matches{}, err
	}
	s := &searcher{Search: search, re: re}
	s.Limit, s.MaxSize = within(s.Limit, maxMatches), within(s.MaxSize, maxGrepFile)
	w := &walker{fsys: fsys, root: root, filter: s.Filter}
	err = w.run(ctx, func(ctx context.Context) error {
		if !info.IsDir() {
			data, _, err := ReadAll(fsys, root, maxGrepFile)
			if err != nil {
				return err
			}
			return s.file(ctx, "", data)
		}
		return w.walk(ctx, "", func(rel string, e fs.DirEntry) error {
			if !e.Type().IsRegular() {
				return nil
			}
			data, _, err := ReadAll(fsys, path.Join(root, rel), s.MaxSize)
			if err != nil {
				w.Skipped++
			} else if bytes.IndexByte(data[:min(len(data), sniffed)], 0) < 0 {
				return s.file(ctx, rel, data)
			}
			return nil
		})
	})
	s.out.Coverage = w.Coverage
	return s.out, err
}

func (s *searcher) file(ctx context.Context, rel string, data []byte) error {
	s.out.Searched++
	if data = bytes.TrimPrefix(data, bom); bytes.Contains(data, crlf) {
		data = bytes.ReplaceAll(data, crlf, lf)
	}
	for at, line, counted := 0, 0, 0; at < len(data); {
		from, to := s.next(ctx, data, at)
		if err := context.Cause(ctx); err != nil || from < 0 {
			return err
		}
		line, counted, at = line+bytes.Count(data[counted:from], lf), from, to+1
		if s.Offset > 0 {
			s.Offset--
			continue
		}
		m := Match{Path: rel, Line: line, Text: clip(data[from:to])}
		for end := from - 1; end >= 0 && len(m.Before) < min(s.Before, maxContext); end = lineStart(data, end) - 1 {
			m.Before = append(m.Before, clip(data[lineStart(data, end):end]))
		}
		slices.Reverse(m.Before)
		for start := at; start < len(data) && len(m.After) < min(s.After, maxContext); start = lineEnd(data, start) + 1 {
			m.After = append(m.After, clip(data[start:lineEnd(data, start)]))
		}
		if err := s.add(m); err != nil {
			return err
		}
	}
	return nil
}

func (s *searcher) add(m Match) error {
	found := s.out.Matches
	if len(found) == s.Limit {
		return cut(fmt.Sprintf("the limit of %d results", s.Limit))
	}
	s.size += itemCost
	for _, text := range slices.Concat(m.Before, m.After, []string{m.Path, m.Text}) {
		s.size += encodedSize(text)
	}
	if s.size > maxResult {
		return errResultSize
	}
	if len(found) == 0 || found[len(found)-1].Path != m.Path {
		s.out.Matched++
	}
	s.out.Matches = append(s.out.Matches, m)
	return nil
}

// encodedSize is the most that a text takes up in JSON.
func encodedSize(text string) int {
	size := len(text) + len(`"",`)
	for _, r := range text {
		if r < ' ' || strings.ContainsRune(`"\<>&`, r) {
			size += len(`u0000`)
		}
	}
	return size
}

// next returns the whole lines of the first match from a line's start, or -1.
func (s *searcher) next(ctx context.Context, data []byte, at int) (from, to int) {
	if s.Multiline {
		span := s.find(ctx, data[at:])
		if span == nil || at+span[0] == len(data) && data[len(data)-1] == '\n' {
			return -1, -1
		}
		return lineStart(data, at+span[0]), lineEnd(data, at+max(span[0], span[1]-1))
	}
	prefix, _ := s.re.LiteralPrefix()
	for needle := []byte(prefix); at < len(data) && ctx.Err() == nil; at = to + 1 {
		skip := bytes.Index(data[at:], needle)
		if skip < 0 {
			break
		}
		if from, to = lineStart(data, at+skip), lineEnd(data, at+skip); s.find(ctx, data[from:to]) != nil {
			return from, to
		}
	}
	return -1, -1
}

// find matches a long text through a reader, which is the only way to stop a match.
func (s *searcher) find(ctx context.Context, text []byte) []int {
	if len(text) <= maxLineText {
		return s.re.FindIndex(text)
	}
	return s.re.FindReaderIndex(bufio.NewReader(stoppable{ctx, bytes.NewReader(text)}))
}

func lineStart(data []byte, at int) int { return bytes.LastIndexByte(data[:at], '\n') + 1 }

func lineEnd(data []byte, at int) int {
	if n := bytes.IndexByte(data[at:], '\n'); n >= 0 {
		return at + n
	}
	return len(data)
}

// clip returns text as UTF-8, cut to [maxLineText].
func clip(text []byte) string {
	mark := ""
	if end := maxLineText; len(text) > end {
		for end > maxLineText-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		text, mark = text[:end], "…"
	}
	return strings.ToValidUTF8(string(text), "\ufffd") + mark
}
