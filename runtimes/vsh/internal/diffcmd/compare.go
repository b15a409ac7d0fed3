package diffcmd

import (
	"bytes"
	"slices"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

const whitespace = " \t\n\v\f\r"

// leniency is what differences between lines do not count.
type leniency struct {
	letterCase, allSpace, spaceChange, trailingSpace, tabs bool
}

func isSpace(b byte) bool { return b == ' ' || b >= '\t' && b <= '\r' }

// appendKey appends the text that stands for a line in comparisons.
func (l leniency) appendKey(key, line []byte) []byte {
	if l.allSpace || l.spaceChange || l.trailingSpace {
		line = bytes.TrimRight(line, whitespace)
	}
	for i, b := range line {
		switch {
		case l.allSpace && isSpace(b):
		case l.spaceChange && isSpace(b):
			if !isSpace(line[i+1]) {
				key = append(key, ' ')
			}
		case l.tabs && b == '\t':
			key = append(key, "        "[len(key)%8:]...)
		case l.letterCase && b >= 'A' && b <= 'Z':
			key = append(key, b|0x20)
		default:
			key = append(key, b)
		}
	}
	return key
}

// changes compares two files.
func (d *differ) changes(files [2]*operand) ([]change, error) {
	old, now := files[0].lines, files[1].lines
	// The ends that are the same stay out of it, but for the lines that a change may slide over.
	head, tail := 0, 0
	for head < min(len(old), len(now)) && bytes.Equal(old[head], now[head]) {
		head++
	}
	head = max(head-d.context, 0)
	for tail < min(len(old), len(now))-head && bytes.Equal(old[len(old)-1-tail], now[len(now)-1-tail]) {
		tail++
	}
	tail = max(tail-d.context, 0)

	var kinds map[string]int32
	var numbered [2][]int32
	var held int64
	defer func() { d.Release(held) }()
	for side, f := range files {
		lines := f.lines[head : len(f.lines)-tail]
		// A line takes an entry of the map and several numbers, and its key may be a copy.
		size := 80 * int64(len(lines))
		if d.leniency != (leniency{}) {
			size += int64(len(f.text) + 7*bytes.Count(f.text, []byte("\t")))
		}
		if err := d.Reserve(size); err != nil {
			return nil, err
		}
		if held, numbered[side] = held+size, make([]int32, len(lines)); side == 0 {
			kinds = make(map[string]int32, len(lines))
		}
		for i, line := range lines {
			if d.leniency != (leniency{}) {
				line = d.appendKey(make([]byte, 0, len(line)), line)
			}
			kind, known := kinds[regex.View(line)]
			if !known {
				kind = int32(len(kinds))
				kinds[regex.View(line)] = kind
			}
			numbered[side][i] = kind
		}
	}
	changes, err := align(d.Call, numbered, len(kinds), d.flags.Has("d"))
	blank := d.flags.Has("B")
	matters := func(line []byte) bool {
		line = bytes.TrimSuffix(line, []byte("\n"))
		if blank && len(d.appendKey(nil, line)) == 0 {
			return false
		} else if d.ignored == nil || err != nil {
			return true
		}
		var matches bool
		matches, err = d.ignored.Match(regex.View(line))
		return !matches
	}
	for i := range changes {
		c := &changes[i]
		c.trivial = true
		for side, f := range files {
			c.from[side], c.to[side] = c.from[side]+head, c.to[side]+head
			c.trivial = c.trivial && !slices.ContainsFunc(f.lines[c.from[side]:c.to[side]], matters)
		}
	}
	return changes, err
}
