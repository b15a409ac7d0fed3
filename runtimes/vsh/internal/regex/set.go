package regex

import (
	"unicode"
	"unicode/utf8"
)

// rawByte+b stands for a byte that is no character: one of invalid UTF-8, or
// any above ASCII in the C locale.
const rawByte = unicode.MaxRune + 1

// set is the characters that one step of a pattern accepts.
type set struct {
	// table has the answer for each character of one byte.
	table               [4]uint64
	ranges              []rune // pairs of first and last
	classes             []func(rune) bool
	negate, fold, bytes bool
}

func (s *set) hasByte(b byte) bool { return s.table[b>>6]&(1<<(b&63)) != 0 }

func (s *set) has(r rune) bool {
	if r < utf8.RuneSelf {
		return s.hasByte(byte(r))
	}
	return s.compute(r)
}

func (s *set) compute(r rune) bool {
	found := s.lists(r)
	if r >= rawByte {
		return found != s.negate && (s.bytes || !s.negate)
	}
	if s.fold {
		for other := unicode.SimpleFold(r); other != r && !found; other = unicode.SimpleFold(other) {
			found = (other < utf8.RuneSelf) == (r < utf8.RuneSelf) && s.lists(other)
		}
	}
	return found != s.negate
}

func (s *set) lists(r rune) bool {
	for i := 0; i < len(s.ranges); i += 2 {
		if s.ranges[i] <= r && r <= s.ranges[i+1] {
			return true
		}
	}
	for _, class := range s.classes {
		if r < rawByte && class(r) {
			return true
		}
	}
	return false
}

func (s *set) seal() *set {
	for b := range rune(256) {
		r := b
		if b >= utf8.RuneSelf {
			if r += rawByte; !s.bytes {
				break
			}
		}
		if s.compute(r) {
			s.table[b>>6] |= 1 << (b & 63)
		}
	}
	return s
}

// narrow reports whether the set holds nothing but ASCII.
func (s *set) narrow() bool {
	for _, r := range s.ranges {
		if r >= utf8.RuneSelf {
			return false
		}
	}
	return !s.negate && len(s.classes) == 0
}

func decode(s string, bytes bool) (rune, int) {
	if s[0] < utf8.RuneSelf {
		return rune(s[0]), 1
	}
	if r, n := utf8.DecodeRuneInString(s); n > 1 && !bytes {
		return r, n
	}
	return rawByte + rune(s[0]), 1
}

func encode(b []byte, r rune) []byte {
	if r >= rawByte {
		return append(b, byte(r-rawByte))
	}
	return utf8.AppendRune(b, r)
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }
func isAlnum(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
func isWord(r rune) bool  { return r == '_' || isAlnum(r) }
func isSpace(r rune) bool { return unicode.IsSpace(r) && r != 0x85 && r != 0xa0 }
func isPrint(r rune) bool { return unicode.IsGraphic(r) || unicode.Is(unicode.Cf, r) }
func isGraph(r rune) bool { return isPrint(r) && !isSpace(r) }

func namedClass(name string) func(rune) bool {
	switch name {
	case "alpha":
		return unicode.IsLetter
	case "digit":
		return isDigit
	case "alnum":
		return isAlnum
	case "upper":
		return unicode.IsUpper
	case "lower":
		return unicode.IsLower
	case "space":
		return isSpace
	case "blank":
		return func(r rune) bool { return r == '\t' || isSpace(r) && unicode.Is(unicode.Zs, r) }
	case "punct":
		return func(r rune) bool { return isGraph(r) && !isAlnum(r) }
	case "print":
		return isPrint
	case "graph":
		return isGraph
	case "cntrl":
		return unicode.IsControl
	case "xdigit":
		return func(r rune) bool { return isDigit(r) || 'a' <= r|0x20 && r|0x20 <= 'f' }
	}
	return nil
}
