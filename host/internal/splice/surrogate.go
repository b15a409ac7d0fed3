package splice

import (
	"bytes"
	"strconv"
	"unicode"
	"unicode/utf16"
)

const escapeSize = len(`\u0000`)

// withoutLoneSurrogates returns JSON with \ufffd for each escape of a lone
// surrogate. JavaScript writes those, and strict parsers refuse the whole document.
func withoutLoneSurrogates(encoded []byte) []byte {
	copied := false
	for at := 0; at < len(encoded); {
		next := bytes.IndexByte(encoded[at:], '\\')
		if next < 0 {
			break
		}
		at += next
		switch unit := escapedUnit(encoded[at:]); {
		case !utf16.IsSurrogate(unit):
			at += len(`\\`)
		case utf16.DecodeRune(unit, escapedUnit(encoded[at+escapeSize:])) != unicode.ReplacementChar:
			at += 2 * escapeSize
		default:
			if !copied {
				encoded, copied = bytes.Clone(encoded), true
			}
			at += copy(encoded[at:], `\ufffd`)
		}
	}
	return encoded
}

// escapedUnit returns the value of the \u escape that text starts with, or 0.
func escapedUnit(text []byte) rune {
	if len(text) < escapeSize || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[2:escapeSize]), 16, 16) // 0 if it is malformed
	return rune(unit)
}
