package termtext

import (
	"bytes"
	"io"
	"slices"
	"unicode/utf8"
)

const (
	esc = 0x1b
	// maxLine is how much of a line is held back for a carriage return to redraw.
	maxLine = 64 << 10
	// maxString ends a control string that is never terminated, as binary
	// output can start one by chance and would hide all that follows.
	maxString = 4 << 10
)

type state uint8

const (
	ground state = iota
	escape
	csi
	controlString
)

// scanner separates text from the escape codes of ECMA-48.
type scanner struct {
	state  state
	length int  // of the current control string
	param  int  // the last number in the current CSI sequence
	final  byte // of a CSI sequence that the last byte ended
}

// visible advances by one byte, and reports whether it is outside any code.
func (s *scanner) visible(b byte) bool {
	s.final = 0
	switch {
	case b == esc:
		s.state = escape
	case s.state == ground:
		return true
	case s.state == controlString:
		if s.length++; b == '\a' || s.length > maxString {
			s.state = ground
		}
	case b < 0x20 || b > 0x7e:
		s.state = ground
		return true
	case s.state == csi && b >= 0x40:
		s.state, s.final = ground, b
	case s.state == csi && b >= '0' && b <= '9':
		s.param = min(s.param*10+int(b-'0'), maxLine)
	case s.state == csi:
		s.param = 0
	case b == '[':
		s.state, s.param = csi, 0
	case b == ']' || b == 'P' || b == 'X' || b == '^' || b == '_':
		s.state, s.length = controlString, 0
	case b >= 0x30:
		s.state = ground
	}
	return false
}

// Plain passes on the text of terminal output: no escape codes or control
// characters, "\n" line ends, and each line as it was last drawn, so that a
// progress bar leaves only its final state.
type Plain struct {
	to      io.Writer
	scanner scanner
	line    []byte
	cursor  int // a byte offset in line
	ready   []byte
}

// NewPlain returns a writer to w. Call [Plain.Flush] for the last line.
func NewPlain(w io.Writer) *Plain { return &Plain{to: w} }

// ToPlain returns what a [Plain] makes of data.
func ToPlain(data []byte) []byte {
	var text bytes.Buffer
	plain := NewPlain(&text)
	_, _ = plain.Write(data) // a buffer takes everything
	_ = plain.Flush()
	return text.Bytes()
}

func (p *Plain) Write(data []byte) (int, error) {
	for _, b := range data {
		switch {
		case !p.scanner.visible(b):
			p.control()
		case b == '\n':
			p.ready = append(append(p.ready, p.line...), '\n')
			p.line, p.cursor = p.line[:0], 0
		case b == '\r':
			p.cursor = 0
		case b == '\b':
			p.move(-1)
		case b >= 0x20 && b != 0x7f || b == '\t':
			p.put(b)
		}
	}
	return len(data), p.send()
}

// control applies the CSI sequences that edit within a line.
func (p *Plain) control() {
	count := max(1, p.scanner.param)
	switch p.scanner.final {
	case 'K', 'J':
		if p.scanner.param == 0 {
			p.line = p.line[:p.cursor]
		} else {
			p.line, p.cursor = p.line[:0], 0
		}
	case 'G':
		p.cursor = 0
		p.move(count - 1)
	case 'C':
		p.move(count)
	case 'D':
		p.move(-count)
	}
}

// move shifts the cursor by characters, within the line.
func (p *Plain) move(by int) {
	for ; by < 0 && p.cursor > 0; by++ {
		_, size := utf8.DecodeLastRune(p.line[:p.cursor])
		p.cursor -= size
	}
	for ; by > 0 && p.cursor < len(p.line); by-- {
		_, size := utf8.DecodeRune(p.line[p.cursor:])
		p.cursor += size
	}
}

func (p *Plain) put(b byte) {
	if p.cursor == len(p.line) {
		if len(p.line) >= maxLine {
			p.ready = append(p.ready, p.line...)
			p.line = p.line[:0]
		}
		p.line = append(p.line, b)
		p.cursor = len(p.line)
		return
	}
	// A character's first byte replaces the old character, and the rest follow it in.
	replaced := 0
	if utf8.RuneStart(b) || len(p.line) >= maxLine+utf8.UTFMax {
		_, replaced = utf8.DecodeRune(p.line[p.cursor:])
	}
	if replaced == 1 {
		p.line[p.cursor] = b
	} else {
		p.line = slices.Replace(p.line, p.cursor, p.cursor+replaced, b)
	}
	p.cursor++
}

func (p *Plain) send() error {
	_, err := p.to.Write(p.ready)
	p.ready = p.ready[:0]
	return err
}

// Flush passes on the line that has not ended.
func (p *Plain) Flush() error {
	p.ready = append(p.ready, p.line...)
	p.line, p.cursor, p.scanner = p.line[:0], 0, scanner{}
	return p.send()
}

// FindDrawn returns the range of output in which the bytes of text are drawn in order, with anything
// between them, or -1 if they are not. Bytes within escape codes do not count.
func FindDrawn(output, text []byte) (from, to int) {
	var s scanner
	found := 0
	for i, b := range output {
		if !s.visible(b) || b != text[found] {
			continue
		}
		if found == 0 {
			from = i
		}
		if found++; found == len(text) {
			return from, i + 1
		}
	}
	return -1, -1
}
