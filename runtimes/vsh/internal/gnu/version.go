package gnu

import (
	"bytes"
	"encoding/binary"
)

// AppendVersion appends a key whose bytes sort as ls -v and sort -V order names:
// hidden ones first, and by their stems before their extensions. No key is a
// prefix of another.
func AppendVersion(to, name []byte) []byte {
	switch {
	case len(name) == 0 || string(name) == "." || string(name) == "..":
		return append(to, byte(len(name)))
	case name[0] == '.':
		to = append(to, 3)
	default:
		to = append(to, 4)
	}
	stem := len(name)
	for i := stem - 1; i >= 0; i-- {
		if b := name[i]; b == '.' && i+1 < stem && !isASCIIDigit(name[i+1]) {
			stem = i
		} else if !isASCIILetter(b) && !isASCIIDigit(b) && b != '~' {
			break
		}
	}
	return appendVersionParts(appendVersionParts(to, name[:stem]), name)
}

// appendVersionParts encodes words and numbers in turn. In a word, a tilde is
// below its end, which is below letters, which are below the rest.
func appendVersionParts(to, text []byte) []byte {
	const tilde, end, other, long = 1, 2, 0xff, 0xff
	for {
		for ; len(text) > 0 && !isASCIIDigit(text[0]); text = text[1:] {
			switch b := text[0]; {
			case b == '~':
				to = append(to, tilde)
			case isASCIILetter(b):
				to = append(to, b)
			default:
				to = append(to, other, b)
			}
		}
		text = bytes.TrimLeft(text, "0")
		n := 0
		for n < len(text) && isASCIIDigit(text[n]) {
			n++
		}
		// The count of digits comes first, so that 10 is above 9.
		if to = append(to, end, byte(min(n, long))); n >= long {
			to = binary.BigEndian.AppendUint32(to, uint32(n))
		}
		if to, text = append(to, text[:n]...), text[n:]; len(text) == 0 {
			return append(to, end)
		}
	}
}

func isASCIIDigit(b byte) bool  { return b-'0' < 10 }
func isASCIILetter(b byte) bool { return (b|0x20)-'a' < 26 }
