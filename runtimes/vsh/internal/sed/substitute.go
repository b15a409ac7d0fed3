package sed

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// substitution is an s command.
type substitution struct {
	re            *regex.Regexp
	parts         []part
	groups        int // the highest that the parts name
	nth           int
	global, print bool
}

// part of a replacement is a change of case (one of "ULulE"), a group, or else text.
type part struct {
	letterCase byte
	group      int
	text       string
}

func (p *parser) substitution(s *step) {
	const unterminated = "unterminated `s' command"
	delimiter := p.delimiter()
	pattern := p.delimited(delimiter, true, unterminated)
	replacement, change := p.delimited(delimiter, false, unterminated), &substitution{}
	// Each & or backslash may start two parts.
	if err := p.call.Reserve(64 * int64(strings.Count(replacement, "&")+strings.Count(replacement, `\`))); err != nil {
		p.fail("%v", err)
	} else {
		change.parse(replacement)
	}
	flags := ""
	for p.skip(" \t\r"); p.at < len(p.text) && strings.IndexByte("\n;}#", p.peek()) < 0; p.skip(" \t\r") {
		if n, given := p.integer(); given {
			if n == 0 || change.nth != 0 {
				p.fail("the `s' command takes one number, which may not be zero")
			}
			change.nth = n
			continue
		}
		switch b := p.delimiter(); b {
		case 'g':
			change.global = true
		case 'p':
			change.print = true
		case 'i', 'I', 'm', 'M':
			flags += string(b)
		case 'w':
			s.file = p.outputFile()
		case 'e':
			p.fail("the e flag is not supported; pipe the output to sh")
		default:
			p.fail("unknown option to `s'")
		}
	}
	if change.re = p.compile(pattern, flags); change.re != nil && change.groups > change.re.Groups() {
		p.fail("invalid reference \\%d on `s' command's RHS", change.groups)
	}
	s.change = change
}

func (s *substitution) parse(replacement string) {
	var text []byte
	add := func(parts ...part) {
		if len(text) > 0 {
			s.parts, text = append(s.parts, part{group: -1, text: string(text)}), nil
		}
		s.parts = append(s.parts, parts...)
	}
	for i := 0; i < len(replacement); i++ {
		b := replacement[i]
		if b == '&' {
			add(part{})
			continue
		} else if b != '\\' || i+1 == len(replacement) {
			text = append(text, b)
			continue
		}
		i++
		b = replacement[i]
		switch coded, n := regex.Unescape(replacement[i:], false); {
		case n > 0:
			text, i = append(text, coded), i+n-1
		case '0' <= b && b <= '9':
			add(part{group: int(b - '0')})
			s.groups = max(s.groups, int(b-'0'))
		case strings.IndexByte("ULulE", b) >= 0:
			add(part{letterCase: b})
		default:
			text = append(text, b)
		}
	}
	add()
}

// substitute reports whether it has replaced anything.
func (e *editor) substitute(s *substitution) (bool, error) {
	re, err := e.use(s.re)
	if err != nil {
		return false, err
	}
	text, out := regex.View(e.space.text), e.spare[:0]
	copied, replaced := 0, false
	var whole [2]int
	for from, count, last := 0, 0, -1; from <= len(text); {
		at := whole[:]
		if s.groups > 0 {
			at, err = re.Submatch(text, from)
		} else {
			at[0], at[1], err = re.Find(text, from)
		}
		if err != nil {
			return false, err
		} else if at == nil || at[0] < 0 {
			break
		}
		if from = at[1]; at[0] == at[1] {
			if from += re.Width(text, from); at[0] == last {
				continue
			}
		}
		if last, count = at[1], count+1; count < s.nth {
			continue
		}
		if out, err = e.expand(append(out, text[copied:at[0]]...), s.parts, text, at); err != nil {
			return false, err
		}
		if copied, replaced = at[1], true; !s.global {
			break
		}
	}
	if replaced {
		out = append(out, text[copied:]...)
		e.space.text, e.spare = out, e.space.text
	}
	return replaced, nil
}

func (e *editor) expand(out []byte, parts []part, text string, at []int) ([]byte, error) {
	var lasting, once byte
	for i := range parts {
		p := &parts[i]
		piece := p.text
		switch {
		case p.letterCase == 'u' || p.letterCase == 'l':
			once = p.letterCase
		case p.letterCase == 'E':
			lasting = 0
		case p.letterCase != 0:
			lasting = p.letterCase
		case p.group >= 0 && 2*p.group < len(at) && at[2*p.group] >= 0:
			piece = text[at[2*p.group]:at[2*p.group+1]]
		}
		if size := len(out) + len(piece); size > cap(out) {
			if err := e.call.Budget.Fits(int64(size)); err != nil {
				return nil, err
			}
		}
		for ; piece != "" && lasting|once != 0; once = 0 {
			r, n := utf8.DecodeRuneInString(piece)
			switch {
			case r >= utf8.RuneSelf && (n == 1 || e.bytes):
				out = append(out, piece[:n]...)
			case once == 'u' || once == 0 && lasting == 'U':
				out = utf8.AppendRune(out, unicode.ToUpper(r))
			default:
				out = utf8.AppendRune(out, unicode.ToLower(r))
			}
			piece = piece[n:]
		}
		out = append(out, piece...)
	}
	return out, nil
}

func (e *editor) character(s string) string {
	if s[0] < utf8.RuneSelf || e.bytes {
		return s[:1]
	}
	_, n := utf8.DecodeRuneInString(s)
	return s[:n]
}

// mapping reads the two lists of a y command.
func (p *parser) mapping() map[string]string {
	delimiter := p.delimiter()
	var lists [2]string
	for i := range lists {
		var text []byte
		for rest := p.delimited(delimiter, false, "unterminated `y' command"); rest != ""; rest = rest[1:] {
			b := rest[0]
			if coded, n := regex.Unescape(rest[1:], false); b == '\\' && n > 0 {
				b, rest = coded, rest[n:]
			} else if strings.HasPrefix(rest, `\\`) {
				rest = rest[1:]
			}
			text = append(text, b)
		}
		lists[i] = string(text)
	}
	mapping := map[string]string{}
	for lists[0] != "" && lists[1] != "" {
		from, to := p.character(lists[0]), p.character(lists[1])
		if lists[0], lists[1] = lists[0][len(from):], lists[1][len(to):]; mapping[from] == "" {
			mapping[from] = to
		}
	}
	if lists[0] != lists[1] {
		p.fail("strings for `y' command are different lengths")
	}
	return mapping
}

func (e *editor) transliterate(mapping map[string]string) {
	out := e.spare[:0]
	for rest := regex.View(e.space.text); rest != ""; {
		c := e.character(rest)
		rest = rest[len(c):]
		if to, mapped := mapping[c]; mapped {
			c = to
		}
		out = append(out, c...)
	}
	e.space.text, e.spare = out, e.space.text
}
