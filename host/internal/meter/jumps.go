package meter

import "encoding/binary"

// Go compiles a function to one loop around a table of its basic blocks:
//
//	loop  block block … block  local.get N  br_table …  end  first  end  second … end
//
// and every jump to "i32.const K  local.set N  br LOOP". Each then costs a
// check of the meter and an indirect branch, and all locals meet at the loop's
// head. But the block that a forward jump leads to still encloses it, so a
// straightener branches there instead. That is right for any module of this shape.
type straightener struct {
	out  []byte
	open []label
	// fresh is where in open the run of empty blocks begins that has just been opened.
	fresh int
}

// label is a block, loop or if that has not ended.
type label struct {
	at     int // of its opcode in the output, which also tells it from others
	isLoop bool
	used   bool
	// local and table are those of the br_table with which a loop begins.
	local uint64
	table []place
}

// place is a label, if that is still open.
type place struct{ index, at int }

// straighten returns a function's body with direct forward jumps. The result
// is good until the next call.
func (s *straightener) straighten(r *reader) []byte {
	whole := r.data
	r.locals()
	s.out, s.open, s.fresh = append(s.out[:0], whole[:len(whole)-len(r.data)]...), append(s.open[:0], label{}), 1
	for r.more() {
		before := r.data
		op := r.byte()
		switch op {
		case opBlock, opLoop, opIf:
			empty := r.blockType()
			s.open = append(s.open, label{at: len(s.out), isLoop: op == opLoop && empty})
			if op == opBlock && empty {
				s.out = append(s.out, before[:len(before)-len(r.data)]...)
				continue
			} else if op == opLoop && empty {
				s.out, s.fresh = append(s.out, before[:len(before)-len(r.data)]...), len(s.open)-1
				continue
			}
		case opEnd:
			s.end()
		case opBr, opBrIf:
			s.use(r.uint())
		case opBrTable:
			for n := r.uint(); n > 0 && r.err == nil; n-- {
				s.use(r.uint())
			}
			s.use(r.uint())
		case opLocalGet:
			if local := r.uint(); s.fresh < len(s.open) {
				s.dispatch(local, *r)
			}
		case opI32Const:
			if value := r.int(); value >= 0 && s.jump(before, uint64(value), r) {
				s.fresh = len(s.open)
				continue
			}
		case prefixMisc:
			r.miscImmediates()
		default:
			r.immediates(op)
		}
		s.out, s.fresh = append(s.out, before[:len(before)-len(r.data)]...), len(s.open)
	}
	return s.out
}

func (s *straightener) use(depth uint64) {
	if depth < uint64(len(s.open)) { // or wazero says what is wrong
		s.open[len(s.open)-1-int(depth)].used = true
	}
}

// end makes a block of a loop that nothing goes back to, which then needs no meter.
func (s *straightener) end() {
	if last := len(s.open) - 1; last >= 0 {
		if l := s.open[last]; l.isLoop && !l.used {
			s.out[l.at] = opBlock
		}
		s.open = s.open[:last]
	}
}

// dispatch notes a table, if one follows the local. As a function is nearly
// always entered at its first block, it puts a plain branch to that before it.
func (s *straightener) dispatch(local uint64, ahead reader) {
	if ahead.byte() != opBrTable {
		return
	}
	var table []place
	for n := ahead.uint(); n > 0 && ahead.err == nil; n-- {
		depth := ahead.uint()
		if depth >= uint64(len(s.open)-s.fresh) || s.open[len(s.open)-1-int(depth)].isLoop {
			return
		}
		index := len(s.open) - 1 - int(depth)
		table = append(table, place{index, s.open[index].at})
	}
	if len(table) == 0 {
		return
	}
	s.open[s.fresh].local, s.open[s.fresh].table = local, table
	s.out = append(binary.AppendUvarint(append(s.out, opLocalGet), local), opI32Eqz, opBrIf)
	s.out = binary.AppendUvarint(s.out, uint64(len(s.open)-1-table[0].index))
}

// jump writes a forward jump, if the constant that was just read begins one.
func (s *straightener) jump(from []byte, value uint64, r *reader) bool {
	ahead := *r
	if ahead.byte() != opLocalSet {
		return false
	}
	local := ahead.uint()
	kept := from[:len(from)-len(ahead.data)]
	if ahead.byte() != opBr {
		return false
	}
	depth := ahead.uint()
	if ahead.err != nil || depth >= uint64(len(s.open)) {
		return false
	}
	loop := s.open[len(s.open)-1-int(depth)]
	if !loop.isLoop || loop.local != local || value >= uint64(len(loop.table)) {
		return false
	}
	to := loop.table[value]
	if to.index >= len(s.open) || s.open[to.index].at != to.at {
		return false
	}
	*r, s.out = ahead, binary.AppendUvarint(append(append(s.out, kept...), opBr), uint64(len(s.open)-1-to.index))
	return true
}
