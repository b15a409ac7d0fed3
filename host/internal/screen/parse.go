package screen

import "unicode/utf8"

const (
	esc = 0x1b
	// maxSequence bounds what is kept of an escape sequence. A longer one has no effect.
	maxSequence = 256
	maxParam    = 1<<16 - 1
)

type parserState uint8

const (
	inText parserState = iota
	inEscape
	inCSI
	inString // OSC, DCS and their like, none of which changes the screen
)

// parser is the state between two characters of output.
type parser struct {
	state parserState
	// sequence is the escape sequence so far. Of a control string only the start is kept.
	sequence []byte
	params   []param
}

// param is a parameter of a control sequence, and what follows it after colons.
type param struct {
	value int
	subs  []int
}

func (s *Screen) parse(output []byte) {
	p := &s.parser
	for i := 0; i < len(output); {
		r, size := rune(output[i]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeRune(output[i:])
		}
		i += size
		switch {
		case p.state == inText && r >= ' ' && (r < 0x7f || r >= 0xa0):
			s.print(r)
		case r == esc:
			p.state, p.sequence = inEscape, append(p.sequence[:0], esc)
		case r == 0x18, r == 0x1a, r >= 0x80 && r < 0xa0: // CAN, SUB and the C1 controls
			p.state = inText
		case p.state == inString:
			if r == '\a' && p.sequence[1] == ']' {
				p.state = inText
			}
		case r < ' ':
			s.control(byte(r))
		case r > 0x7f:
			p.state = inText
		case r != 0x7f:
			s.continueSequence(byte(r))
		}
	}
}

func (s *Screen) continueSequence(b byte) {
	p := &s.parser
	first := p.state == inEscape && len(p.sequence) == 1
	if len(p.sequence) < maxSequence {
		p.sequence = append(p.sequence, b)
	}
	switch {
	case first && b == '[':
		p.state = inCSI
	case first && (b == ']' || b == 'P' || b == 'X' || b == '^' || b == '_'):
		p.state = inString
	case p.state == inEscape && b >= '0':
		p.state = inText
		s.escape(string(p.sequence[1:]))
		s.last = 0
	case p.state == inCSI && b >= '@':
		if p.state = inText; len(p.sequence) < maxSequence {
			s.controlSequence(p.split())
		}
		s.last = 0
	}
}

// split divides a whole CSI sequence into its command, such as "?h", and its parameters, of which there is at least one.
func (p *parser) split() (command string, params []param) {
	var name []byte
	p.params = append(p.params[:0], param{})
	for _, b := range p.sequence[2:] {
		last := &p.params[len(p.params)-1]
		switch {
		case b == ';':
			p.params = append(p.params, param{})
		case b == ':':
			last.subs = append(last.subs, 0)
		case b >= '0' && b <= '9':
			number := &last.value
			if len(last.subs) > 0 {
				number = &last.subs[len(last.subs)-1]
			}
			*number = min(*number*10+int(b-'0'), maxParam)
		default:
			name = append(name, b)
		}
	}
	return string(name), p.params
}

// unfinished returns what puts another emulator's parser in the same state.
func (p *parser) unfinished() []byte {
	switch p.state {
	case inText:
		return nil
	case inString:
		return append(p.sequence[:2:2], '_') // the rest of the string is then of no kind that has an effect
	}
	return p.sequence
}
