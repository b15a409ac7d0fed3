package diffcmd

import (
	"bytes"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// editor applies hunks to the lines of a file, from its start to its end.
type editor struct {
	call       *command.Call
	lines      [][]byte
	looseSpace bool
	result     []byte
	// done counts the lines that are copied or deleted.
	done int
	// offset is how far from its stated place the last hunk was found, and growth how many lines the file has gained.
	offset, growth int
}

func (e *editor) same(a, b []byte) bool {
	loose := leniency{spaceChange: true}
	return bytes.Equal(a, b) || e.looseSpace && bytes.Equal(loose.appendKey(nil, a), loose.appendKey(nil, b))
}

// locate finds the place nearest to the stated one where a hunk fits, but for fuzz lines at each end.
func (e *editor) locate(h hunk, fuzz int) (at int, found bool) {
	expected, guess := h.side(0), h.start[0]+e.offset
	if len(expected) == 0 {
		return min(max(guess, e.done), len(e.lines)), true
	}
	// A hunk with less context at one end was made at that end of the file.
	before, after := h.context()
	head, tail := fuzz+before-max(before, after), fuzz+after-max(before, after)
	first, last := max(e.done-before, 0), len(e.lines)-len(expected)+max(tail, 0)
	if tail < 0 {
		first = max(first, last)
	}
	if head < 0 && h.start[0] == 0 {
		last = min(last, 0)
	}
	fits := func(at int) bool {
		if at < first || at > last {
			return false
		}
		for i := max(head, 0); i < len(expected)-max(tail, 0); i++ {
			if !e.same(e.lines[at+i], expected[i]) {
				return false
			}
		}
		return true
	}
	guess = min(max(guess, first), last)
	for distance := 0; distance <= last-first && e.call.Err() == nil; distance++ {
		if fits(guess + distance) {
			return guess + distance, true
		} else if fits(guess - distance) {
			return guess - distance, true
		}
	}
	return 0, false
}

func (e *editor) emit(line []byte) {
	if len(e.result) > 0 && !terminated(e.result) {
		e.result = append(e.result, '\n')
	}
	e.result = append(e.result, line...)
}

func (e *editor) copyUpTo(end int) {
	for ; e.done < min(end, len(e.lines)); e.done++ {
		e.emit(e.lines[e.done])
	}
}

// apply keeps the file's own version of the context, which fuzz may have passed over.
func (e *editor) apply(h hunk, at int) {
	e.offset = at - h.start[0]
	for _, line := range h.lines {
		switch line.mark {
		case '+':
			e.copyUpTo(at)
			e.emit(line.text)
			e.growth++
		case '-':
			e.copyUpTo(at)
			at, e.done, e.growth = at+1, at+1, e.growth-1
		default:
			at++
		}
	}
}
