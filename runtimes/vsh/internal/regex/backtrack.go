package regex

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"
)

const (
	// maxSteps bounds a search in which a place can be tried more than once.
	maxSteps  = 50_000_000
	maxFrames = 4 << 20
	maxTried  = 256 << 20 // bits
)

// frame is a way back: to instruction pc at each position from at down to least,
// or, where pc is negative, to the value at for slot ^pc.
type frame struct {
	pc        int32
	at, least int
}

// backtracker finds what the automaton cannot: groups, and matches with back-references.
type backtracker struct {
	saved, best []int
	frames      []frame
	// tried has a bit for each fork at each position, which keeps the search linear.
	tried        []uint64
	steps, grown int
}

// backtrack leaves in best the groups of the preferred match from start to end.
// If end is negative it looks for the longest match, and returns its end or -1.
func (re *Regexp) backtrack(s string, start, end int) (found int, err error) {
	re.saved = slices.Grow(re.saved[:0], re.slots)[:re.slots]
	for i := range re.saved {
		re.saved[i] = -1
	}
	re.saved[0], re.tried = start, re.tried[:0]
	re.best = append(re.best[:0], re.saved...)
	re.best[1] = end
	text, span := s, end-start+1
	if end >= 0 {
		if text = s[:end]; span*re.forks <= maxTried {
			words := span*re.forks/64 + 1
			re.tried = slices.Grow(re.tried, words)[:words]
			clear(re.tried)
		}
	}
	found, re.frames = -1, append(re.frames[:0], frame{0, start, start})
	for check := re.steps + checkEvery; len(re.frames) > 0; {
		pc, i, ok := re.resume(text)
		for ; ok; pc++ {
			if re.steps++; re.steps > check {
				if check = re.steps + checkEvery; re.checkEffort() != nil {
					return -1, re.checkEffort()
				}
			}
			switch in := &re.code[pc]; in.op {
			case opSet:
				n := re.accept(in.set, text, i)
				i, ok = i+n, n > 0
			case opStar:
				least, row := i, int(in.fork)*span-start
				ok = re.try(row + i)
				for n := re.accept(in.set, text, i); ok && n > 0 && re.try(row+i+n); n = re.accept(in.set, text, i) {
					i += n
				}
				if re.steps += i - least; i > least {
					re.frames = append(re.frames, frame{pc + 1, re.back(text, i, least), least})
				}
			case opSplit:
				if ok = re.try(int(in.fork)*span + i - start); ok {
					re.frames, pc = append(re.frames, frame{in.y, i, i}), in.x-1
				}
			case opJump:
				pc = in.x - 1
			case opAssert:
				after := sideEdge
				if i < len(s) {
					r, _ := decode(s[i:], re.bytes)
					after = sideOf(r)
				}
				ok = in.assert.holds(re.sideBefore(s, i), after)
			case opSave:
				re.frames = append(re.frames, frame{pc: ^in.x, at: re.saved[in.x]})
				re.saved[in.x] = i
			case opAgain:
				if re.saved[in.x] == i {
					pc = in.y - 1
				}
			case opBackref:
				from, to := re.saved[2*in.x], re.saved[2*in.x+1]
				if ok = from >= 0 && to >= from && to-from <= len(text)-i; ok {
					again := text[i : i+to-from]
					ok = again == text[from:to] || in.y == 1 && strings.EqualFold(again, text[from:to])
					i, re.steps = i+to-from, re.steps+(to-from)/16
				}
			case opMatch:
				if i > found && (end < 0 || i == end) {
					found, re.saved[1] = i, i
					if copy(re.best, re.saved); i == len(text) {
						return found, nil
					}
				}
				ok = false
			case opFail:
				ok = false
			}
		}
	}
	return found, nil
}

// resume takes the latest way back. It reports false if that only restored a slot.
func (re *Regexp) resume(text string) (pc int32, at int, ok bool) {
	top := &re.frames[len(re.frames)-1]
	pc, at = top.pc, top.at
	switch {
	case pc < 0:
		re.saved[^pc] = at
	case at > top.least:
		top.at = re.back(text, at, top.least)
		return pc, at, true
	}
	re.frames = re.frames[:len(re.frames)-1]
	return pc, at, pc >= 0
}

func (re *Regexp) back(text string, i, least int) int {
	if text[i-1] < utf8.RuneSelf || re.bytes {
		return i - 1
	}
	_, n := utf8.DecodeLastRuneInString(text[least:i])
	return i - n
}

// accept returns the width of the character at i if it is in the set, or 0.
func (re *Regexp) accept(s *set, text string, i int) int {
	switch {
	case i >= len(text):
	case text[i] < utf8.RuneSelf || re.bytes:
		if s.hasByte(text[i]) {
			return 1
		}
	default:
		if r, n := decode(text[i:], false); s.compute(r) {
			return n
		}
	}
	return 0
}

// try reports whether a place is tried for the first time, as far as is known.
func (re *Regexp) try(bit int) bool {
	if len(re.tried) == 0 {
		return true
	}
	word, mask := &re.tried[bit>>6], uint64(1)<<(bit&63)
	fresh := *word&mask == 0
	*word |= mask
	return fresh
}

func (re *Regexp) checkEffort() error {
	switch size := cap(re.frames)*int(unsafe.Sizeof(frame{})) + 8*cap(re.tried); {
	case re.ctx.Err() != nil:
		return context.Cause(re.ctx)
	case len(re.frames) > maxFrames || len(re.tried) == 0 && re.steps > maxSteps:
		return ErrTooComplex
	case size > re.grown:
		if err := re.hold(size - re.grown); err != nil {
			return err
		}
		re.grown = size
	}
	return nil
}
