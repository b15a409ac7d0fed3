// Package mask hides strings in output. Each byte of a match becomes a star, so
// offsets, ranges and lengths mean the same with a mask as without.
package mask

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
)

const (
	star = '*'
	// maxStrings bounds a set, and maxNeedles its strings with their lines.
	maxStrings = 1024
	maxNeedles = 4096
	// minLength and maxLength bound each string.
	minLength = 4
	maxLength = 16 << 10
	// minLine is the length from which a line of a longer string is hidden by itself too.
	minLine = 8
)

// Set is the strings to hide. It never changes. A nil Set hides nothing.
type Set struct {
	given   []string
	needles [][]byte
	longest int
}

// With returns a set that also hides more strings. Its errors never quote one.
func (s *Set) With(more []string) (*Set, error) {
	var given []string
	if s != nil {
		given = slices.Clip(s.given)
	}
	before := len(given)
	for _, text := range more {
		switch text = strings.TrimSpace(text); {
		case len(text) < minLength:
			return nil, fmt.Errorf("a string to mask needs %d bytes that are not blank, or it would hide parts of ordinary output", minLength)
		case len(text) > maxLength:
			return nil, fmt.Errorf("a string to mask may have at most %d bytes", maxLength)
		case slices.Contains(given, text):
		case len(given) == maxStrings:
			return nil, fmt.Errorf("a sandbox may have at most %d strings to mask; those that verdicts have added go when it stops", maxStrings)
		default:
			given = append(given, text)
		}
	}
	if len(given) == before {
		return s, nil
	}
	next := newSet(given)
	if len(next.needles) > maxNeedles {
		return nil, fmt.Errorf("the strings to mask may have at most %d lines in all", maxNeedles)
	}
	return next, nil
}

func newSet(given []string) *Set {
	var forms []string
	for _, text := range given {
		unix := strings.ReplaceAll(text, "\r\n", "\n")
		forms = append(forms, text, unix, strings.ReplaceAll(unix, "\n", "\r\n")) // the last as a terminal shows it
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); len(line) >= minLine {
				forms = append(forms, line)
			}
		}
	}
	slices.Sort(forms)
	s := &Set{given: given}
	for _, form := range slices.Compact(forms) {
		s.needles, s.longest = append(s.needles, []byte(form)), max(s.longest, len(form))
	}
	return s
}

// Bytes returns data with the strings hidden. It returns data itself if there is nothing to hide, and else a copy.
func (s *Set) Bytes(data []byte) []byte {
	if s == nil {
		return data
	}
	return hide(data, s.needles)
}

// String is [Set.Bytes] for a string.
func (s *Set) String(text string) string {
	if s == nil {
		return text
	}
	return string(s.Bytes([]byte(text)))
}

// hide looks for every needle in the original, so that overlapping matches are all hidden.
func hide(data []byte, needles [][]byte) []byte {
	out, changed := data, false
	for _, needle := range needles {
		for from, filled := 0, 0; ; from++ {
			at := bytes.Index(data[from:], needle)
			if at < 0 {
				break
			}
			if !changed {
				out, changed = bytes.Clone(data), true
			}
			from += at
			fill(out[max(from, filled) : from+len(needle)])
			filled = from + len(needle)
		}
	}
	return out
}

func fill(data []byte) {
	for i := range data {
		data[i] = star
	}
}

// unfinished counts the last bytes of data that begin a string to hide, and do not end it.
func (s *Set) unfinished(data []byte) (count int) {
	for _, needle := range s.needles {
		for tail := data[max(0, len(data)-len(needle)+1):]; len(tail) > count; tail = tail[1:] {
			if tail[0] == needle[0] && bytes.HasPrefix(needle, tail) {
				count = len(tail)
				break
			}
		}
	}
	return count
}

// ReaderAt returns r with the strings hidden, also in a read that has only part of one.
func (s *Set) ReaderAt(r io.ReaderAt) io.ReaderAt {
	if s == nil {
		return r
	}
	return readerAt{s, r}
}

type readerAt struct {
	set  *Set
	from io.ReaderAt
}

func (r readerAt) ReadAt(p []byte, offset int64) (int, error) {
	margin := r.set.longest - 1
	before := int(min(offset, int64(margin)))
	window := make([]byte, before+len(p)+margin)
	n, err := r.from.ReadAt(window, offset-int64(before))
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if n = copy(p, r.set.Bytes(window[:n])[min(before, n):]); n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// Extra is the strings that have been added for one sandbox. The zero value has none. It is safe for concurrent use.
type Extra struct {
	mu  sync.Mutex
	own *Set
	// merged is own and base together.
	base, merged *Set
}

// Add hides more strings.
func (e *Extra) Add(more []string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	own, err := e.own.With(more)
	if err == nil && own != e.own {
		e.own, e.merged = own, nil
	}
	return err
}

// Strings returns those that have been added.
func (e *Extra) Strings() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.own == nil {
		return nil
	}
	return slices.Clone(e.own.given)
}

// MergedWith returns a set that hides these strings and those of base.
func (e *Extra) MergedWith(base *Set) *Set {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.own == nil:
		return base
	case base == nil:
		return e.own
	case e.merged == nil || e.base != base:
		e.base, e.merged = base, newSet(slices.Concat(base.given, e.own.given))
	}
	return e.merged
}
