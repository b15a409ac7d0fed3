package regex

import (
	"context"
	"encoding/binary"
	"slices"
)

// A move is the offset of the next state's row in the table, shifted past these
// bits. It is 0 until it has been worked out.
const (
	moveMatched = 1 << iota // a match ends before the character
	moveDead                // no match can go on
	moveKnown
	moveShift = 3

	endOfText = -1
	// checkEvery is the work, in bytes or steps, between two looks at the context.
	checkEvery = 1 << 16
)

// automaton is the deterministic form of a program, built as the input calls for it.
// A state's key is the side before it, whether it starts a match at each
// character, and the instructions that are due.
type automaton struct {
	class  [256]uint16
	stride int      // a column for each class, and one for the end of the text
	table  []uint32 // moves
	wide   map[[2]int32]uint32
	keys   []string
	rows   map[string]uint32
	starts [2][sideOther + 1]uint32

	size, peak, work int
	seen             []uint32
	round            uint32
	todo, due        []int32
	key              []byte
}

// scan runs the automaton from a position, and returns where the preferred match
// ends, or -1, and where it stopped. With floating the match may start later,
// and with earliest any match will do.
func (re *Regexp) scan(s string, i int, floating, earliest bool) (end, stopped int, err error) {
	mode, before := 0, re.sideBefore(s, i)
	if floating {
		mode = 1
	}
	if re.starts[mode][before] == 0 {
		if re.stride == 0 {
			re.stride, re.rows = re.byteClasses(&re.class)+1, map[string]uint32{}
			re.seen = make([]uint32, len(re.code))
		}
		re.starts[mode][before] = re.state([]byte{byte(before), byte(mode), 0})<<moveShift | moveKnown
	}
	row, counted := re.starts[mode][before]>>moveShift, i
	for end = -1; ; {
		var move uint32
		table, text := re.table, s[:min(len(s), i+checkEvery)]
		for ; i < len(text); i++ {
			if move = table[row+uint32(re.class[text[i]])]; move&(moveKnown|moveDead|moveMatched) != moveKnown {
				if move&(moveKnown|moveDead) != moveKnown || earliest {
					break
				}
				end = i
			}
			row = move >> moveShift
		}
		if re.work, counted = re.work+i-counted+1, i; re.work > checkEvery {
			if re.work = 0; re.ctx.Err() != nil {
				return -1, i, context.Cause(re.ctx)
			}
		}
		r, width, column := rune(endOfText), 0, re.stride-1
		if i < len(s) {
			r, width = decode(s[i:], re.bytes)
			column = int(re.class[s[i]])
		}
		if move = table[int(row)+column]; column == 0 {
			move = re.wide[[2]int32{int32(row), r}]
		}
		if move == 0 {
			if move, err = re.learn(row, r, column); err != nil {
				return -1, i, err
			}
		}
		if move&moveMatched != 0 {
			end = i
		}
		if move&moveDead != 0 || earliest && end >= 0 {
			return end, i, nil
		}
		row, i = move>>moveShift, i+width
	}
}

func (re *Regexp) state(key []byte) uint32 {
	row, known := re.rows[string(key)]
	if !known {
		row = uint32(len(re.table))
		re.keys = append(re.keys, string(key))
		re.rows[re.keys[len(re.keys)-1]] = row
		re.table = append(re.table, make([]uint32, re.stride)...)
		re.size += 4*re.stride + len(key) + 64
	}
	return row
}

// learn works out a move, and remembers it. When the table is full it starts anew.
func (re *Regexp) learn(row uint32, r rune, column int) (uint32, error) {
	key := re.keys[int(row)/re.stride]
	if re.size > min(2<<20+128*len(re.code), 32<<20) {
		re.table, re.keys, re.wide, re.size = re.table[:0], nil, nil, 0
		clear(re.rows)
		clear(re.starts[:])
		row = re.state([]byte(key))
	}
	after, move := sideEdge, uint32(moveKnown)
	if r != endOfText {
		if after = sideOf(r); after == sideWord && !re.wordy {
			after = sideOther
		}
	}
	if re.step(key, r, after) {
		move |= moveMatched
	}
	if floating := key[1] == 1; r == endOfText || len(re.due) == 0 && !floating {
		move |= moveDead
	} else {
		if re.longest {
			slices.Sort(re.due)
		}
		re.key = append(re.key[:0], byte(after), key[1])
		for _, pc := range re.due {
			re.key = binary.AppendUvarint(re.key, uint64(pc))
		}
		if floating {
			re.key = append(re.key, 0)
		}
		move |= re.state(re.key) << moveShift
	}
	if column != 0 {
		re.table[int(row)+column] = move
	} else {
		if re.wide == nil {
			re.wide = map[[2]int32]uint32{}
		}
		re.wide[[2]int32{int32(row), r}] = move
		re.size += 32
	}
	if more := re.size - re.peak; more > 4<<10 {
		re.peak = re.size
		return move, re.hold(more)
	}
	return move, nil
}

// step follows a state's instructions in their order of preference, and leaves
// in due those that come after r. It reports whether a match ends before r.
// A back-reference is taken to match anything; the backtracker has the last word.
func (re *Regexp) step(key string, r rune, after side) (matched bool) {
	if re.round++; re.round == 0 {
		clear(re.seen)
		re.round = 1
	}
	re.due, re.key = re.due[:0], append(re.key[:0], key[2:]...)
	todo := re.todo[:0]
	for rest := re.key; len(rest) > 0; {
		pc, n := binary.Uvarint(rest)
		todo, rest = append(todo, int32(pc)), rest[n:]
	}
	slices.Reverse(todo)
	for len(todo) > 0 && (re.longest || !matched) {
		pc := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; re.seen[pc] == re.round {
			continue
		}
		re.seen[pc] = re.round
		re.work++
		switch in := &re.code[pc]; in.op {
		case opSet:
			if r != endOfText && in.set.has(r) {
				re.due = append(re.due, pc+1)
			}
		case opStar, opBackref:
			if r != endOfText && (in.op == opBackref || in.set.has(r)) {
				re.due = append(re.due, pc)
			}
			todo = append(todo, pc+1)
		case opSplit:
			todo = append(todo, in.y, in.x)
		case opJump:
			todo = append(todo, in.x)
		case opAssert:
			if in.assert.holds(side(key[0]), after) {
				todo = append(todo, pc+1)
			}
		case opSave, opAgain:
			todo = append(todo, pc+1)
		case opMatch:
			matched = true
		}
	}
	re.todo = todo
	return matched
}
