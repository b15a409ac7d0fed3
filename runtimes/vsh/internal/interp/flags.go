package interp

import (
	"slices"
	"strconv"
	"strings"
)

// flags are the options given to a builtin, each a character from @ to z.
type flags struct {
	minus, plus uint64
	// values holds a letter and then its value.
	values []string
}

// flags parses options as getopts would. A leading "+" in spec allows +x too.
func (sh *Shell) flags(args []string, spec string) (f flags, rest []string, ok bool) {
	spec, signed := strings.CutPrefix(spec, "+")
	for rest = args[1:]; len(rest) > 0 && len(rest[0]) > 1 && (rest[0][0] == '-' || signed && rest[0][0] == '+'); {
		arg := rest[0]
		if rest = rest[1:]; arg == "--" {
			break
		}
		for i := 1; i < len(arg); i++ {
			at := strings.IndexByte(spec, arg[i])
			if at < 0 || arg[i] == ':' {
				sh.misuse("%s: %c%c: invalid option", args[0], arg[0], arg[i])
				return f, nil, false
			}
			if arg[0] == '+' {
				f.plus |= flagBit(arg[i])
			} else {
				f.minus |= flagBit(arg[i])
			}
			if !strings.HasPrefix(spec[at+1:], ":") {
				continue
			}
			switch {
			case i+1 < len(arg):
				f.values = append(f.values, arg[i:])
			case len(rest) > 0:
				f.values, rest = append(f.values, arg[i:]+rest[0]), rest[1:]
			default:
				sh.misuse("%s: -%c: option requires an argument", args[0], arg[i])
				return f, nil, false
			}
			break
		}
	}
	return f, rest, true
}

func flagBit(letter byte) uint64 { return 1 << (letter & 63) }

func (f flags) has(letter byte) bool { return f.minus&flagBit(letter) != 0 }

func (f flags) value(letter byte) (value string) {
	for _, v := range f.values {
		if v[0] == letter {
			value = v[1:]
		}
	}
	return value
}

// operandsOf drops a builtin's name and a "--".
func operandsOf(args []string) []string {
	if len(args) > 1 && args[1] == "--" {
		return slices.Clip(args[2:])
	}
	return slices.Clip(args[1:])
}

// parseInt reads a decimal argument of a builtin.
func parseInt(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		n, err = strconv.ParseInt(strings.TrimRight(strings.TrimLeft(text, " \t\n"), " \t"), 10, 64)
	}
	if err != nil {
		return 0, false
	}
	return n, true
}
