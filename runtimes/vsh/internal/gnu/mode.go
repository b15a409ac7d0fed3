package gnu

import (
	"io/fs"
	"strconv"
	"strings"
)

// Bits is a mode as chmod numbers it.
type Bits uint32

// BitsOf returns the permissions of a mode.
func BitsOf(mode fs.FileMode) Bits {
	bits := Bits(mode.Perm())
	for i, special := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if mode&special != 0 {
			bits |= 0o1000 << i
		}
	}
	return bits
}

// Mode is the reverse of [BitsOf].
func (b Bits) Mode() fs.FileMode {
	mode := fs.FileMode(b).Perm()
	for i, special := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if b&(0o1000<<i) != 0 {
			mode |= special
		}
	}
	return mode
}

// String is as in "rwsr-xr-x".
func (b Bits) String() string {
	text := []byte(fs.FileMode(b).Perm().String()[1:])
	for i, letter := range []byte("SST") {
		if at := 3*i + 2; b&(0o4000>>i) != 0 && text[at] == 'x' {
			text[at] = letter | 0x20
		} else if b&(0o4000>>i) != 0 {
			text[at] = letter
		}
	}
	return string(text)
}

// ChangeMode applies an octal or symbolic mode, and says whether it is valid.
func ChangeMode(change string, bits Bits, folder bool, umask fs.FileMode) (Bits, bool) {
	var kept Bits // a folder keeps these unless they are named
	if folder {
		kept = 0o6000
	}
	if n, err := strconv.ParseUint(change, 8, 12); err == nil {
		if len(change) > 4 {
			kept = 0
		}
		return Bits(n) | bits&kept, true
	}
	for clause := range strings.SplitSeq(change, ",") {
		var who Bits
		for ; clause != "" && strings.IndexByte("ugoa", clause[0]) >= 0; clause = clause[1:] {
			who |= [...]Bits{0o4700, 0o2070, 0o1007, 0o7777}[strings.IndexByte("ugoa", clause[0])]
		}
		if clause == "" || Span(clause, "+-=") == 0 {
			return 0, false
		}
		for clause != "" {
			op, end := clause[0], 1+strings.IndexAny(clause[1:]+"+", "+-=")
			value, ok := permissions(clause[1:end], bits, folder)
			reach, cleared := who, who&^kept
			if n, err := strconv.ParseUint(clause[1:end], 8, 12); err == nil && who == 0 {
				value, ok, reach, cleared = Bits(n), true, 0o7777, 0o7777
			} else if who == 0 {
				reach, cleared = 0o7777&^Bits(umask), 0o7777&^kept
			}
			switch clause = clause[end:]; {
			case !ok:
				return 0, false
			case op == '+':
				bits |= value & reach
			case op == '-':
				bits &^= value & reach
			default:
				bits = bits&^cleared | value&reach
			}
		}
	}
	return bits, true
}

func permissions(letters string, bits Bits, folder bool) (value Bits, ok bool) {
	if i := strings.Index("ogu", letters); len(letters) == 1 && i >= 0 {
		return (bits >> (3 * i) & 7) * 0o111, true
	}
	for _, letter := range []byte(letters) {
		i := strings.IndexByte("rwxstX", letter)
		if i < 0 {
			return 0, false
		}
		if letter != 'X' || folder || bits&0o111 != 0 {
			value |= [...]Bits{0o444, 0o222, 0o111, 0o6000, 0o1000, 0o111}[i]
		}
	}
	return value, true
}
