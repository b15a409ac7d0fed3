// Package cellwidth says how many cells of a terminal a text takes, as wcwidth does.
package cellwidth

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// Rune returns 0, 1 or 2. A control character takes no cell.
func Rune(r rune) int {
	switch {
	case r < ' ' || r >= 0x7f && r < 0xa0:
		return 0
	case r < 0x300:
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// Bytes returns the width of a text, in which a byte that is not UTF-8 takes one cell.
func Bytes(text []byte) (cells int) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		cells, text = cells+Rune(r), text[size:]
	}
	return cells
}
