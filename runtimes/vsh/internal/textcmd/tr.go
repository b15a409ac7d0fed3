package textcmd

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

func trTool() tool {
	return tool{name: "tr", flags: "+ c|C|complement d|delete s|squeeze-repeats t|truncate-set1", run: tr, help: `[OPTION]... SET1 [SET2]
Translate, delete or squeeze the bytes of stdin.
  -c, -C, --complement   use the bytes that are not in SET1
  -d, --delete           delete the bytes of SET1
  -s, --squeeze-repeats  print one of each run of a byte of the last set
  -t, --truncate-set1    shorten SET1 to the length of SET2
A set may hold a-z, \n, \NNN, [:alpha:] and the other classes, [=c=], [c*] and [c*N].
`}
}

// repeated is a byte of a set, count times. A count of 0 is [c*], which fills the set up.
type repeated struct {
	b     byte
	count int
}

// token is a byte of a set's text. One that was escaped has no special meaning.
type token struct {
	b       byte
	escaped bool
}

func tokenise(s string) (tokens []token) {
	for i := 0; i < len(s); i++ {
		if s[i] != '\\' || i+1 == len(s) {
			tokens = append(tokens, token{b: s[i]})
			continue
		}
		i++
		b := s[i]
		if at := strings.IndexByte("abfnrtv", b); at >= 0 {
			b = "\a\b\f\n\r\t\v"[at]
		} else if b-'0' < 8 {
			b -= '0'
			for digits := 1; digits < 3 && i+1 < len(s) && s[i+1]-'0' < 8 && b < 32; digits++ {
				i++
				b = b*8 + s[i] - '0'
			}
		}
		tokens = append(tokens, token{b, true})
	}
	return tokens
}

// classRanges returns the first and last byte of each range of a class.
func classRanges(name string) string {
	return map[string]string{
		"alnum": "09AZaz", "alpha": "AZaz", "blank": "\t\t  ", "cntrl": "\x00\x1f\x7f\x7f", "digit": "09", "graph": "!~",
		"lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "\t\r  ", "upper": "AZ", "xdigit": "09AFaf",
	}[name]
}

func appendRange(set []repeated, first, last byte) []repeated {
	for b := int(first); b <= int(last); b++ {
		set = append(set, repeated{byte(b), 1})
	}
	return set
}

// bracket parses a [:class:], [=c=] or [c*N] at the start of t. If there is none, used is 0.
func bracket(t []token, onlyCase bool) (set []repeated, used int, err error) {
	if len(t) < 4 || t[0] != (token{b: '['}) {
		return nil, 0, nil
	}
	// No class name or count is longer, and a bound keeps parsing linear.
	const longest = 32
	var inner []byte
	for used = 1; used < 3 || t[used] != (token{b: ']'}); used++ {
		if inner = append(inner, t[used].b); used+1 == len(t) || used > longest {
			return nil, 0, nil
		}
	}
	switch text, last := string(inner), len(inner)-1; {
	case t[1] == token{b: ':'} && text[last] == ':':
		name := text[1:last]
		ranges := classRanges(name)
		if ranges == "" {
			return nil, 0, fmt.Errorf("invalid character class ‘%s’", name)
		}
		if onlyCase && name != "upper" && name != "lower" {
			return nil, 0, errors.New("when translating, the only character classes that may appear in string2 are 'upper' and 'lower'")
		}
		for ; ranges != ""; ranges = ranges[2:] {
			set = appendRange(set, ranges[0], ranges[1])
		}
	case t[1] == token{b: '='} && last == 2 && text[last] == '=':
		set = []repeated{{text[1], 1}}
	case t[2] == token{b: '*'}:
		base := 10
		if strings.HasPrefix(text[2:], "0") {
			base = 8
		}
		count, err := strconv.ParseUint("0"+text[2:], base, 40)
		if err != nil {
			return nil, 0, fmt.Errorf("invalid repeat count ‘%s’ in [c*n] construct", text[2:])
		}
		set = []repeated{{text[0], int(count)}}
	default:
		return nil, 0, nil
	}
	return set, used + 1, nil
}

func (j *job) parseSet(text string, onlyCase bool) (set []repeated, err error) {
	if err := j.Budget.Fits(4 * int64(len(text))); err != nil {
		return nil, err
	}
	for t := tokenise(text); len(t) > 0; {
		part, used, err := bracket(t, onlyCase)
		switch {
		case err != nil:
			return nil, err
		case used > 0:
		case len(t) < 3 || t[1] != token{b: '-'}:
			part, used = []repeated{{t[0].b, 1}}, 1
		case t[2].b < t[0].b:
			return nil, fmt.Errorf("range-endpoints of '%c-%c' are in reverse collating sequence order", t[0].b, t[2].b)
		default:
			part, used = appendRange(nil, t[0].b, t[2].b), 3
		}
		if set, err = grow(j, set, len(part), 16); err != nil {
			return nil, err
		}
		set, t = append(set, part...), t[used:]
	}
	return set, nil
}

func members(set []repeated) (has [256]bool, length int) {
	for _, r := range set {
		has[r.b], length = true, length+r.count
	}
	return has, length
}

// translate maps the bytes of from to those at the same places of to.
func translate(table *[256]byte, from, to []repeated, truncate bool) error {
	_, wanted := members(from)
	_, have := members(to)
	if len(to) == 0 && len(from) > 0 && !truncate {
		return errors.New("when not truncating set1, string2 must be non-empty")
	}
	var current repeated
	for _, r := range from {
		for r.count > 0 {
			for current.count == 0 && len(to) > 0 {
				if current, to = to[0], to[1:]; current.count == 0 {
					current.count = max(wanted-have, 0)
				}
			}
			if current.count == 0 && truncate {
				return nil
			} else if current.count == 0 {
				current.count = huge
			}
			step := min(r.count, current.count)
			table[r.b], r.count, current.count = current.b, r.count-step, current.count-step
		}
	}
	return nil
}

func tr(j *job) error {
	deleting, squeezing, fewest, most := j.Has("d"), j.Has("s"), 2, 2
	if deleting != squeezing {
		fewest = 1
	}
	if deleting && !squeezing {
		most = 1
	}
	if len(j.Operands) == 0 {
		return errors.New("missing operand")
	} else if len(j.Operands) < fewest {
		return fmt.Errorf("missing operand after ‘%s’", j.Operands[0])
	} else if err := j.atMostOperands(most); err != nil {
		return err
	}
	set, err := j.parseSet(j.Operands[0], false)
	if err != nil {
		return err
	}
	if has, _ := members(set); j.Has("c") {
		set = nil
		for b, in := range has {
			if !in {
				set = append(set, repeated{byte(b), 1})
			}
		}
	}
	var table [256]byte
	var deleted, squeezed [256]bool
	for b := range table {
		table[b] = byte(b)
	}
	if deleting {
		deleted, _ = members(set)
	}
	if len(j.Operands) == 2 {
		first := set
		if set, err = j.parseSet(j.Operands[1], !deleting); err == nil && !deleting {
			err = translate(&table, first, set, j.Has("t"))
		}
		if err != nil {
			return err
		}
	}
	if squeezing {
		squeezed, _ = members(set)
	}
	in, previous := input{j, "read error", j.Stdin}, -1
	return in.eachBlock(func(p []byte) error {
		if !deleting && !squeezing {
			for i, b := range p {
				p[i] = table[b]
			}
			j.out.put(p)
			return nil
		}
		n, last := 0, previous
		for _, b := range p {
			if to := table[b]; !deleted[b] && (!squeezed[to] || int(to) != last) {
				p[n], last = to, int(to)
				n++
			}
		}
		previous = last
		j.out.put(p[:n])
		return nil
	})
}
