package quickjson

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// compact reports true only for valid JSON without spaces, and not for all of
// that: it gives up at a fraction, a \u escape or deep nesting.
func compact(data []byte) bool {
	// The bits of inObject say what encloses the position, above a leading 1.
	inObject, wantKey := uint64(1), false
	for i := 0; i < len(data); {
		switch first := data[i]; {
		case first == '"':
			if i = afterString(data, i); i == giveUp {
				return false
			}
			if wantKey {
				if i == len(data) || data[i] != ':' {
					return false
				}
				i, wantKey = i+1, false
				continue
			}
		case wantKey, inObject >= 1<<62:
			return false
		case first == '{' || first == '[':
			if i+1 < len(data) && data[i+1] == first+2 { // which closes either
				i += 2
				break
			}
			if i, inObject, wantKey = i+1, inObject<<1, first == '{'; wantKey {
				inObject |= 1
			}
			continue
		case first == '0':
			i++
		case first-'1' <= 8:
			for i++; i < len(data) && data[i]-'0' <= 9; i++ { //nolint:revive // the loop only advances
			}
		case first == 'f' && len(data) >= i+5 && string(data[i:i+5]) == "false":
			i += 5
		case len(data) >= i+4 && (string(data[i:i+4]) == "true" || string(data[i:i+4]) == "null"):
			i += 4
		default:
			return false
		}
		for ; inObject > 1 && i < len(data) && data[i] == "]}"[inObject&1]; i++ {
			inObject >>= 1
		}
		if inObject == 1 || i == len(data) || data[i] != ',' {
			return inObject == 1 && i == len(data)
		}
		i, wantKey = i+1, inObject&1 == 1
	}
	return false
}

// afterString returns the position after the string at i, if all its escapes are short.
func afterString(data []byte, i int) int {
	for i = afterPlain(data, i+1); i < len(data); i = afterPlain(data, i+1) {
		switch b := data[i]; {
		case b == '"':
			return i + 1
		case b < ' ':
			return giveUp
		case b == '\\':
			if i++; i == len(data) || unescape(data[i]) == 0 {
				return giveUp
			}
		}
	}
	return giveUp
}

// afterPlain returns the first position from i on that has a quote, a backslash,
// a control character or no ASCII. It looks at eight bytes at a time.
func afterPlain(data []byte, i int) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		// A borrow can flag a plain byte too, but only after one that is not.
		if flags := (word | (word - ones*' ') | (word ^ ones*'"' - ones) | (word ^ ones*'\\' - ones)) & highBits; flags != 0 {
			return i + bits.TrailingZeros64(flags)/8
		}
	}
	for i < len(data) && data[i]-' ' < utf8.RuneSelf-' ' && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

// unescape returns the byte that a backslash and b stand for, or 0.
func unescape(b byte) byte {
	switch b {
	case '"', '\\', '/':
		return b
	case 'n':
		return '\n'
	case 't':
		return '\t'
	case 'r':
		return '\r'
	}
	return 0
}
