package screen

import (
	"fmt"
	"strconv"
)

// colour is 0 for the default. Otherwise its top byte is its kind, and the rest its value.
type colour uint32

const (
	basicColour   colour = 1 << 24 // one of the 16 that have codes of their own
	paletteColour colour = 2 << 24
	rgbColour     colour = 3 << 24
	colourValue   colour = 1<<24 - 1
)

// style is what SGR sets.
type style struct {
	fg, bg, underlineColour colour
	// flags has bit n set for each SGR code n from 1 to 9, but for underline, and bit 0 for overline.
	flags uint16
	// underline is its kind: 0 for none, 1 for single, and so on.
	underline uint8
}

const overline = 1

// apply acts on the parameters of SGR.
func (st *style) apply(params []param) {
	for i := 0; i < len(params); i++ {
		p := params[i]
		switch n := p.value; {
		case n == 0:
			*st = style{}
		case n == 4 && len(p.subs) > 0:
			st.underline = uint8(min(p.subs[0], 5))
		case n == 4:
			st.underline = 1
		case n <= 9 && n != 6:
			st.flags |= 1 << n
		case n == 21:
			st.underline = 2
		case n == 22:
			st.flags &^= 1<<1 | 1<<2
		case n == 24:
			st.underline = 0
		case n >= 23 && n <= 29:
			st.flags &^= 1 << (n - 20)
		case n == 38:
			i += st.fg.parse(params[i:])
		case n == 48:
			i += st.bg.parse(params[i:])
		case n == 58:
			i += st.underlineColour.parse(params[i:])
		case n == 39:
			st.fg = 0
		case n == 49:
			st.bg = 0
		case n == 59:
			st.underlineColour = 0
		case n == 53:
			st.flags |= overline
		case n == 55:
			st.flags &^= overline
		case n >= 30 && n <= 37, n >= 90 && n <= 97:
			st.fg = basicColour | colour(n%10+n/90*8)
		case n >= 40 && n <= 47, n >= 100 && n <= 107:
			st.bg = basicColour | colour(n%10+n/100*8)
		}
	}
}

// parse reads a colour such as 38;5;1 or 38:2::1:2:3, and returns how many parameters after the first that took.
func (c *colour) parse(params []param) (taken int) {
	var v [5]int
	if subs := params[0].subs; len(subs) > 0 {
		if copy(v[:], subs); v[0] == 2 && len(subs) > 4 {
			copy(v[1:], subs[2:]) // past the colour space
		}
	} else {
		for i := 1; i < min(len(params), len(v)); i++ {
			v[i-1] = params[i].value
		}
		if taken = 2; v[0] == 2 {
			taken = 4
		}
	}
	switch v[0] {
	case 5:
		*c = paletteColour | colour(v[1]&0xff)
	case 2:
		*c = rgbColour | colour(v[1]&0xff<<16|v[2]&0xff<<8|v[3]&0xff)
	}
	return taken
}

// appendCode appends the SGR sequence that sets the style, whatever it was.
func (st style) appendCode(out []byte) []byte {
	out = append(out, "\x1b[0"...)
	for n := 1; n <= 9; n++ {
		if st.flags&(1<<n) != 0 {
			out = append(out, ';', byte('0'+n))
		}
	}
	if st.flags&overline != 0 {
		out = append(out, ";53"...)
	}
	if st.underline > 0 {
		out = append(out, ';', '4', ':', '0'+st.underline)
	}
	return append(st.underlineColour.appendCode(st.bg.appendCode(st.fg.appendCode(out, 30), 40), 50), 'm')
}

// appendCode appends the colour's parameters. Base is the code of black.
func (c colour) appendCode(out []byte, base int) []byte {
	switch v := int(c & colourValue); c &^ colourValue {
	case basicColour:
		return strconv.AppendInt(append(out, ';'), int64(base+v%8+v/8*60), 10)
	case paletteColour:
		return fmt.Appendf(out, ";%d;5;%d", base+8, v)
	case rgbColour:
		return fmt.Appendf(out, ";%d;2;%d;%d;%d", base+8, v>>16, v>>8&0xff, v&0xff)
	}
	return out
}
