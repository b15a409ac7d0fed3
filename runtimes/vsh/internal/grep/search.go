package grep

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// report is what is printed of a file.
type report int

const (
	reportLines report = iota
	reportCount
	reportMatchCount
	reportMatching
	reportOthers
	reportNothing
)

// binaries is what becomes of a file with a NUL in it.
type binaries int

const (
	binariesNoted binaries = iota
	binariesSkipped
	binariesAsText
)

// searcher is the part that grep and rg share: it selects and prints the lines of one file after another.
type searcher struct {
	format
	call   *command.Call
	re     *regex.Regexp
	out    *bufio.Writer
	stdout *countingWriter
	// totals is nil unless statistics are asked for.
	totals *stats

	report             report
	binaries           binaries
	invert, multiline  bool
	before, after, max int
	eol                byte
	ripgrep, zeroes    bool // zeroes has rg print a count of 0

	buf     []byte
	found   bool
	printed bool
}

// search is the state within one file.
type search struct {
	*searcher
	name           string
	number, offset int // of the last line, and of the block
	count, matches int
	lastPrinted    int
	owed           int // lines of trailing context
	held           []line
	heldBytes      int64
	nul            int // the offset of the first NUL, or -1
	withheld, done bool
	bytesRead      int
	stats          stats
}

type line struct {
	text           string
	number, offset int
}

func newSearcher(c *command.Call) *searcher {
	stdout := &countingWriter{to: c.Stdout}
	return &searcher{call: c, stdout: stdout, out: bufio.NewWriter(stdout), eol: '\n', max: -1}
}

// file searches one input. An error that is no [readError] ends the command.
func (s *searcher) file(r io.Reader, name string) error {
	f := search{searcher: s, name: name, nul: -1, lastPrinted: -1, done: s.max == 0}
	defer func() { s.call.Release(f.heldBytes) }()
	if s.totals != nil {
		defer f.finishStats(time.Now(), s.bytesPrinted())
	}
	var failure error
	for filled, atEnd := 0, false; !atEnd && !f.done; {
		if err := f.prepare(filled); err != nil {
			return err
		}
		n, err := r.Read(s.buf[filled:])
		f.bytesRead += n
		fresh := s.buf[filled : filled+n]
		if atEnd = err != nil; atEnd && !errors.Is(err, io.EOF) {
			failure = readError{err}
		}
		if f.nul < 0 && s.eol != 0 && s.binaries != binariesAsText {
			if i := bytes.IndexByte(fresh, 0); i >= 0 {
				if f.nul = f.offset + filled + i; s.binaries == binariesSkipped {
					break
				}
			}
		}
		whole := filled + n
		if i := bytes.LastIndexByte(fresh, s.eol); !atEnd && (i < 0 || s.multiline) {
			filled = whole
			continue
		} else if !atEnd {
			whole = filled + i + 1
		}
		used, err := f.block(regex.View(s.buf[:whole]))
		if err != nil {
			return err
		}
		f.offset, filled = f.offset+used, copy(s.buf, s.buf[used:filled+n])
		if seeker, ok := r.(io.Seeker); ok && f.done && f.count == s.max {
			_, _ = seeker.Seek(int64(-filled), io.SeekCurrent) // the next command reads on from here, unless it is a pipe
		}
	}
	if failure == nil || !s.ripgrep {
		f.summarize()
	}
	return failure
}

type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

// prepare makes room for a read, which may wait.
func (f *search) prepare(filled int) error {
	const first, comfortable = 32 << 10, 128 << 10
	if filled == len(f.buf) || f.offset > comfortable && len(f.buf) < comfortable {
		more := max(len(f.buf), first)
		if err := f.call.Reserve(int64(more)); err != nil {
			return err
		}
		f.buf = append(make([]byte, 0, len(f.buf)+more), f.buf...)[:len(f.buf)+more]
	}
	if err := f.call.Err(); err != nil {
		return err
	}
	return f.out.Flush()
}

// block searches whole lines, and returns how many bytes it has used.
func (f *search) block(text string) (at int, err error) {
	var clues []clue
	if !f.invert && f.before == 0 && !f.passthrough && !f.multiline {
		for _, text := range f.re.Clues() {
			clues = append(clues, clue{text, -1})
		}
	}
	for next := [2]int{-1, -1}; at < len(text) && !f.done; {
		if clues != nil && f.owed == 0 {
			skip := len(text) - at
			if i := nearest(clues, text, at); i < len(text) {
				skip = strings.LastIndexByte(text[at:i], f.eol) + 1
			}
			f.number += strings.Count(text[at:at+skip], string(f.eol))
			if at += skip; at == len(text) {
				break
			}
		}
		end, matched := f.lineEnd(text, at), false
		if f.multiline {
			end, matched, err = f.span(text, at, &next)
		} else {
			matched, err = f.re.Match(text[at:end])
		}
		if err != nil {
			return at, err
		}
		f.number++
		if selected := matched != f.invert; selected || f.owed+f.before > 0 || f.passthrough {
			if err := f.take(line{text[at:end], f.number, f.offset + at}, selected); err != nil {
				return at, err
			}
		}
		if f.multiline {
			f.number += strings.Count(text[at:end], "\n")
		}
		at = min(end+1, len(text))
	}
	return at, nil
}

// clue is a text that a matching line may hold, with its next place in the block.
type clue struct {
	text string
	next int
}

// nearest returns where the first clue is from a position on, or the end of the block.
func nearest(clues []clue, block string, from int) int {
	first := len(block)
	for i := range clues {
		c := &clues[i]
		if c.next < from {
			if c.next = from + strings.Index(block[from:], c.text); c.next < from {
				c.next = len(block)
			}
		}
		first = min(first, c.next)
	}
	return first
}

func (f *search) lineEnd(text string, at int) int {
	if i := strings.IndexByte(text[at:], f.eol); i >= 0 {
		return at + i
	}
	return len(text)
}

// span extends a line over those that its matches reach into. next is the match to come.
func (f *search) span(text string, at int, next *[2]int) (end int, matched bool, err error) {
	end, f.spanned = f.lineEnd(text, at), f.spanned[:0]
	for from := at; ; from = max(next[1], next[0]+1) {
		if next[0] < from && from <= len(text) {
			if next[0], next[1], err = f.re.Find(text, from); next[0] < 0 {
				next[0] = len(text) + 1
			}
		}
		if next[0] > end || from > len(text) || err != nil {
			return end, matched, err
		}
		if matched = true; next[1]-1 > end {
			end = f.lineEnd(text, next[1]-1)
		}
		f.spanned = text[at:min(end+1, len(text))]
	}
}

func (f *search) take(l line, selected bool) (err error) {
	switch {
	case selected && f.count != f.max:
		err = f.selectLine(l)
	case f.owed > 0 || f.passthrough:
		f.owed = max(f.owed-1, 0)
		err = f.print(l, '-')
	case f.before > 0:
		const overhead = 64
		l.text = strings.Clone(l.text)
		size := int64(len(l.text))
		if f.held = append(f.held, l); len(f.held) > f.before {
			size, f.held = size-int64(len(f.held[0].text)), f.held[1:]
		} else {
			size += overhead
		}
		if err = f.call.Reserve(size); err == nil {
			f.heldBytes += size
		}
	}
	f.done = f.done || f.count == f.max && f.owed == 0
	return err
}

func (f *search) selectLine(l line) error {
	f.count++
	f.found = true
	if f.totals != nil {
		if err := f.countSelected(l); err != nil {
			return err
		}
	}
	switch {
	case f.report == reportMatchCount:
		return f.eachMatch(l.text, func([]int) { f.matches++ })
	case f.report != reportLines:
		f.done = f.report != reportCount && f.totals == nil
		return nil
	case f.nul >= 0 && !f.json:
		f.withheld, f.done = true, true
		return nil
	}
	for _, held := range f.held {
		if err := f.print(held, '-'); err != nil {
			return err
		}
	}
	f.call.Release(f.heldBytes)
	f.held, f.heldBytes, f.owed = f.held[:0], 0, f.after
	return f.print(l, ':')
}
