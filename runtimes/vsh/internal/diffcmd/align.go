package diffcmd

import (
	"math"
	"math/bits"
	"slices"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// change replaces the lines from[0] to to[0] of the old file with from[1] to to[1] of the new.
type change struct {
	from, to [2]int
	// trivial is set for a change that the options say to ignore.
	trivial bool
}

func (c change) has(side int) bool { return c.to[side] > c.from[side] }

// aligner finds which lines differ, by Myers's "An O(ND) Difference Algorithm"
// in linear space. Lines are numbers here, equal where their texts are.
type aligner struct {
	call *command.Call
	// lines are those that take part in the search, and places where each is in its file.
	lines, places [2][]int32
	changed       [2][]bool
	// forward and backward hold how far each diagonal has been followed.
	forward, backward []int32
	// patience is the number of edits after which a search settles for its best so far.
	patience int
}

func align(call *command.Call, files [2][]int32, kinds int, minimal bool) ([]change, error) {
	a := aligner{call: call, patience: 4096}
	if minimal {
		a.patience = math.MaxInt
	}
	for side, lines := range files {
		if a.changed[side] = make([]bool, len(lines)); !minimal {
			a.changed[side] = hopeless(lines, files[1-side], kinds)
		}
		for i, line := range lines {
			if !a.changed[side][i] {
				a.lines[side], a.places[side] = append(a.lines[side], line), append(a.places[side], int32(i))
			}
		}
	}
	diagonals := len(a.lines[0]) + len(a.lines[1]) + 3
	a.forward, a.backward = make([]int32, diagonals), make([]int32, diagonals)
	if err := a.search(); err != nil {
		return nil, err
	}
	for side, lines := range files {
		slide(lines, a.changed[side], a.changed[1-side])
	}
	var changes []change
	for at := [2]int{}; at[0] <= len(files[0]); at[0], at[1] = at[0]+1, at[1]+1 {
		c := change{from: at}
		for side := range at {
			at[side] = runEnd(a.changed[side], at[side])
		}
		if c.to = at; c.to != c.from {
			changes = append(changes, c)
		}
	}
	return changes, nil
}

func runEnd(marks []bool, at int) int {
	for at < len(marks) && marks[at] {
		at++
	}
	return at
}

// hopeless marks the lines that need no search: those that the other file
// lacks, and commonplace ones, such as braces, that are scattered among them.
// Matching those would only cut a rewritten block into shreds.
func hopeless(lines, other []int32, kinds int) []bool {
	counts := make([]int32, kinds)
	for _, line := range other {
		counts[line]++
	}
	commonplace := int32(5 * roughRoot(len(lines)/64))
	marks := make([]bool, len(lines))
	for i, line := range lines {
		marks[i] = counts[line] == 0
	}
	for start := 0; start < len(lines); start++ {
		if !marks[start] {
			continue
		}
		end := start + 1
		for i := end; i < len(lines) && (marks[i] || counts[lines[i]] > commonplace); i++ {
			if marks[i] {
				end = i + 1
			}
		}
		absorb(marks[start:end])
		start = end
	}
	return marks
}

// roughRoot is the largest power of two that is at most the square root of n, or 1.
func roughRoot(n int) int { return 1 << ((bits.Len(uint(n|1)) - 1) / 2) }

// absorb marks the gaps of a block, if they are few, short, and well inside it.
func absorb(block []bool) {
	gaps := 0
	for _, marked := range block {
		if !marked {
			gaps++
		}
	}
	if gaps == 0 || 4*gaps > len(block) {
		return
	}
	margin := func(at func(int) bool) int {
		for i, streak := 0, 0; i < len(block); i++ {
			if streak++; !at(i) {
				streak = 0
			} else if streak == 3 || i >= 8 {
				return i
			}
		}
		return len(block)
	}
	from := margin(func(i int) bool { return block[i] })
	to := len(block) - margin(func(i int) bool { return block[len(block)-1-i] })
	for i := from; i < to; i++ {
		length := slices.Index(block[i:], true)
		for n := 0; n < length && length <= roughRoot(len(block)/4); n++ {
			block[i+n] = true
		}
		i += length
	}
}

// box is the part of the two files that is left to compare.
type box struct{ left, right, top, bottom int }

func (a *aligner) search() error {
	old, now := a.lines[0], a.lines[1]
	for todo := []box{{0, len(old), 0, len(now)}}; len(todo) > 0; {
		b := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		for b.left < b.right && b.top < b.bottom && old[b.left] == now[b.top] {
			b.left, b.top = b.left+1, b.top+1
		}
		for b.left < b.right && b.top < b.bottom && old[b.right-1] == now[b.bottom-1] {
			b.right, b.bottom = b.right-1, b.bottom-1
		}
		if b.left < b.right && b.top < b.bottom {
			x, y, err := a.middle(old[b.left:b.right], now[b.top:b.bottom])
			if err != nil {
				return err
			}
			todo = append(todo, box{b.left, b.left + x, b.top, b.top + y}, box{b.left + x, b.right, b.top + y, b.bottom})
			continue
		}
		for side, places := range [...][]int32{a.places[0][b.left:b.right], a.places[1][b.top:b.bottom]} {
			for _, place := range places {
				a.changed[side][place] = true
			}
		}
	}
	return nil
}

// band is the diagonals that a search has reached: every second from low to high.
type band struct{ low, high int }

// widen takes one more edit into account, within the diagonals 1 to last. A
// diagonal just outside gets a value that is never the better choice.
func (b *band) widen(reach []int32, last int, worst int32) {
	if b.low--; b.low < 1 {
		b.low += 2
	} else {
		reach[b.low-1] = worst
	}
	if b.high++; b.high > last {
		b.high -= 2
	} else {
		reach[b.high+1] = worst
	}
}

// middle returns a point halfway along a shortest way through the edit graph.
// The diagonal of a point is x - y + origin.
func (a *aligner) middle(old, now []int32) (x, y int, err error) {
	n, m := len(old), len(now)
	origin, forward, backward := m+1, a.forward, a.backward
	ahead, behind, odd := band{origin, origin}, band{n + 1, n + 1}, (n-m)%2 != 0
	forward[origin], backward[n+1] = 0, int32(n)
	for edits := 0; edits < a.patience; edits++ {
		if err := a.call.Err(); err != nil {
			return 0, 0, err
		}
		ahead.widen(forward, n+origin, -1)
		for k := ahead.high; k >= ahead.low; k -= 2 {
			x = int(max(forward[k-1]+1, forward[k+1]))
			for y = x - k + origin; x < n && y < m && old[x] == now[y]; {
				x, y = x+1, y+1
			}
			if forward[k] = int32(x); odd && behind.low <= k && k <= behind.high && int(backward[k]) <= x {
				return x, y, nil
			}
		}
		behind.widen(backward, n+origin, math.MaxInt32)
		for k := behind.high; k >= behind.low; k -= 2 {
			x = int(min(backward[k-1], backward[k+1]-1))
			for y = x - k + origin; x > 0 && y > 0 && old[x-1] == now[y-1]; {
				x, y = x-1, y-1
			}
			if backward[k] = int32(x); !odd && ahead.low <= k && k <= ahead.high && x <= int(forward[k]) {
				return x, y, nil
			}
		}
	}
	// Any point gives a correct result, and the furthest one a short result.
	x, y = (n+1)/2, m/2
	for k, best := ahead.high, 0; k >= ahead.low; k -= 2 {
		if px, py := int(forward[k]), int(forward[k])-k+origin; px <= n && py <= m && px+py > best && px+py < n+m {
			x, y, best = px, py, px+py
		}
	}
	return x, y, nil
}

// slide moves each run of changed lines to the place that reads best, where
// equal lines allow a choice: joined to other runs, then opposite a run of the
// other file, or else as late as possible.
func slide(lines []int32, changed, other []bool) {
	// opposite[n] says whether the other file has a run after its first n unchanged lines.
	opposite := make([]bool, 1, len(other)+1)
	for _, mark := range other {
		if mark {
			opposite[len(opposite)-1] = true
		} else {
			opposite = append(opposite, false)
		}
	}
	for start, kept := 0, 0; start < len(lines); start, kept = start+1, kept+1 {
		end := runEnd(changed, start)
		up := func() {
			start, end, kept = start-1, end-1, kept-1
			changed[start], changed[end] = true, false
		}
		best := -1
		for length := 0; length != end-start; {
			for length = end - start; start > 0 && lines[start-1] == lines[end-1]; {
				for up(); start > 0 && changed[start-1]; {
					start--
				}
			}
			for best = -1; ; start, end, kept = start+1, runEnd(changed, end), kept+1 {
				if opposite[kept] {
					best = end
				}
				if end == len(lines) || lines[start] != lines[end] {
					break
				}
				changed[start], changed[end] = false, true
			}
		}
		for best >= 0 && end > best {
			up()
		}
		start = end
	}
}
