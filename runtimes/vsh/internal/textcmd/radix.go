package textcmd

import (
	"encoding/binary"
	"math/bits"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// piece is a string in a larger text.
type piece struct {
	// word caches the next wordBytes of it, so that sorting seldom touches the
	// text. The low byte is how many are left, at most wordBytes+1.
	word       uint64
	start, end uint32
}

const pieceSize, wordBytes = 16, 7

func (p piece) of(text []byte) []byte { return text[p.start:p.end] }

// radix is a stable sort of strings, by their most significant bits first.
type radix struct {
	call  *command.Call
	spare []piece
	// todo holds the groups that agree so far. It is a stack of our own, as lines can be very long.
	todo []group
}

type group struct {
	pieces []piece
	depth  int
}

func (r *radix) sort(text []byte, pieces []piece) error {
	for r.todo = append(r.todo, group{pieces, 0}); len(r.todo) > 0; {
		g := r.todo[len(r.todo)-1]
		r.todo = r.todo[:len(r.todo)-1]
		if err := r.call.Err(); err != nil {
			return err
		}
		for i := range g.pieces {
			p := &g.pieces[i]
			p.word = wordAt(text, int(p.start)+g.depth, int(p.end))
		}
		r.sortWords(g.pieces)
		for rest := g.pieces; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].word == rest[0].word {
				n++
			}
			if n > 1 && byte(rest[0].word) > wordBytes {
				r.todo = append(r.todo, group{rest[:n], g.depth + wordBytes})
			}
			rest = rest[n:]
		}
	}
	return nil
}

func wordAt(text []byte, at, end int) uint64 {
	var word uint64
	if at+8 <= len(text) {
		word = binary.BigEndian.Uint64(text[at:])
	} else {
		var padded [8]byte
		copy(padded[:], text[at:])
		word = binary.BigEndian.Uint64(padded[:])
	}
	return word&^(^uint64(0)>>(8*min(end-at, wordBytes))) | uint64(min(end-at, wordBytes+1))
}

func (r *radix) sortWords(pieces []piece) {
	if len(pieces) <= 48 {
		for i := 1; i < len(pieces); i++ {
			p, at := pieces[i], i
			for ; at > 0 && pieces[at-1].word > p.word; at-- {
				pieces[at] = pieces[at-1]
			}
			pieces[at] = p
		}
		return
	}
	var differing uint64
	for _, p := range pieces {
		differing |= p.word ^ pieces[0].word
	}
	if differing == 0 {
		return
	}
	shift := uint(max(bits.Len64(differing)-8, 0))
	var next [256]uint32
	for _, p := range pieces {
		next[byte(p.word>>shift)]++
	}
	var at uint32
	for digit, count := range next {
		next[digit], at = at, at+count
	}
	spare := r.spare[:len(pieces)]
	for _, p := range pieces {
		digit := byte(p.word >> shift)
		spare[next[digit]] = p
		next[digit]++
	}
	copy(pieces, spare)
	at = 0
	for _, end := range next {
		if end-at > 1 {
			r.sortWords(pieces[at:end])
		}
		at = end
	}
}
