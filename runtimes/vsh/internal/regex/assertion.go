package regex

import "unicode/utf8"

// side is what an assertion needs to know of a neighbouring character.
type side uint8

const (
	sideEdge side = iota
	sideNewline
	sideWord
	sideOther
)

func sideOf(r rune) side {
	switch {
	case r == '\n':
		return sideNewline
	case isWord(r):
		return sideWord
	}
	return sideOther
}

func (p *program) sideBefore(s string, i int) side {
	switch {
	case i == 0:
		return sideEdge
	case !p.wordy && s[i-1] == '\n':
		return sideNewline
	case !p.wordy || p.bytes && s[i-1] >= utf8.RuneSelf:
		return sideOther
	}
	r, _ := utf8.DecodeLastRuneInString(s[:i])
	return sideOf(r)
}

type assertion uint8

const (
	textStart assertion = iota
	textEnd
	lineStart
	lineEnd
	wordEdge
	notWordEdge
	wordStart
	wordEnd
	noWordBefore
	noWordAfter
)

func (a assertion) holds(before, after side) bool {
	switch a {
	case textStart:
		return before == sideEdge
	case textEnd:
		return after == sideEdge
	case lineStart:
		return before <= sideNewline
	case lineEnd:
		return after <= sideNewline
	case wordEdge:
		return (before == sideWord) != (after == sideWord)
	case notWordEdge:
		return (before == sideWord) == (after == sideWord)
	case wordStart:
		return before != sideWord && after == sideWord
	case wordEnd:
		return before == sideWord && after != sideWord
	case noWordBefore:
		return before != sideWord
	}
	return after != sideWord
}
