package regex

import (
	"cmp"
	"context"
	"errors"
	"regexp/syntax"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

const (
	// perlTimeout bounds one search by regexp2, which cannot be cancelled.
	perlTimeout    = 2 * time.Second
	maxPerlPattern = 64 << 10
	// keepGroup marks the place of \K, which regexp2 lacks.
	keepGroup = "keepFromHere"
)

// parseRE2 reads the part of Perl's syntax that the automaton can run.
func (p *parser) parseRE2() (*node, error) {
	flags := syntax.Perl
	if p.IgnoreCase {
		flags |= syntax.FoldCase
	}
	if p.Multiline {
		flags &^= syntax.OneLine
	}
	parsed, err := syntax.Parse(respell(p.rest, p.Syntax), flags)
	if err != nil {
		return nil, err
	}
	p.groups += parsed.MaxCap()
	return p.convert(parsed), nil
}

// respell replaces the escapes that the libraries lack or read otherwise.
func respell(pattern string, dialect Syntax) string {
	var out strings.Builder
	inClass := false
	for i := 0; i < len(pattern); i++ {
		text := pattern[i : i+1]
		switch rest := pattern[i:]; {
		case inClass && strings.HasPrefix(rest, "[:") && strings.Contains(rest[:min(len(rest), 12)], ":]"):
			text = rest[:strings.Index(rest, ":]")+2]
		case !inClass && text == "[":
			inClass, text = true, rest[:len(rest)-len(strings.TrimPrefix(strings.TrimPrefix(rest[1:], "^"), "]"))]
		case text == "]":
			inClass = false
		case text == `\` && len(rest) > 1:
			text = rest[:2]
		}
		i += len(text) - 1
		members := ""
		switch {
		case text == `\w` && dialect == Ripgrep:
			members = `\pL\p{Nd}\pM_`
		case text == `\W` && dialect == Ripgrep && !inClass:
			members = `^\pL\p{Nd}\pM_`
		case text == `\h`:
			members = `\t `
		case text == `\R` && !inClass:
			text = `(?:\r\n|[\n\v\f\r])`
		}
		if members != "" && !inClass {
			members = "[" + members + "]"
		}
		out.WriteString(cmp.Or(members, text))
	}
	return out.String()
}

func (p *parser) convert(from *syntax.Regexp) *node {
	n := sequence()
	for _, sub := range from.Sub {
		n.subs = append(n.subs, p.convert(sub))
	}
	n.lazy = from.Flags&syntax.NonGreedy != 0
	switch from.Op {
	case syntax.OpNoMatch, syntax.OpAlternate:
		n.kind = kindChoice
	case syntax.OpLiteral:
		literal := parser{Options: Options{IgnoreCase: from.Flags&syntax.FoldCase != 0, Bytes: p.Bytes}, chars: map[rune]*set{}}
		for _, r := range from.Rune {
			n.subs = append(n.subs, literal.char(p.fromPerl(r)))
		}
	case syntax.OpCharClass:
		s := &set{bytes: p.Bytes}
		for _, r := range from.Rune {
			s.ranges = append(s.ranges, p.fromPerl(r))
		}
		n.kind, n.set = kindSet, s.seal()
	case syntax.OpAnyCharNotNL:
		return p.class(&set{negate: true, ranges: []rune{'\n', '\n'}})
	case syntax.OpAnyChar:
		return p.class(&set{negate: true})
	case syntax.OpBeginLine:
		return assert(lineStart)
	case syntax.OpEndLine:
		return assert(lineEnd)
	case syntax.OpBeginText:
		return assert(textStart)
	case syntax.OpEndText:
		return assert(textEnd)
	case syntax.OpWordBoundary:
		return assert(wordEdge)
	case syntax.OpNoWordBoundary:
		return assert(notWordEdge)
	case syntax.OpCapture:
		n.kind, n.min = kindGroup, int32(p.first+from.Cap)
		if from.Name != "" {
			if p.names == nil {
				p.names = map[string]int{}
			}
			p.names[from.Name] = int(n.min)
		}
	case syntax.OpStar:
		n.kind, n.max = kindRepeat, -1
	case syntax.OpPlus:
		n.kind, n.min, n.max = kindRepeat, 1, -1
	case syntax.OpQuest:
		n.kind, n.max = kindRepeat, 1
	case syntax.OpRepeat:
		n.kind, n.min, n.max = kindRepeat, int32(from.Min), int32(from.Max)
	}
	return n
}

// fromPerl has \x80 to \xff stand for bytes in the C locale.
func (p *parser) fromPerl(r rune) rune {
	if p.Bytes && r >= utf8.RuneSelf {
		return rawByte + min(r, unicode.MaxLatin1+1)
	}
	return r
}

// perlMatcher runs the patterns that need lookarounds or back-references.
type perlMatcher struct {
	engine  *regexp2.Regexp
	numbers []int // of the groups, in order
	// The text of the last search, and where each of its characters starts.
	runes   []rune
	offsets []int
}

func compilePerl(patterns []string, o Options) (*perlMatcher, error) {
	parts := strings.Split(respell(strings.Join(patterns, "|"), Perl), `\\`)
	for i, part := range parts {
		// The library would take these for plain letters.
		for _, escape := range []string{`\C`, `\H`, `\N`, `\V`, `\X`, `\g`, `\o`} {
			if strings.Contains(part, escape) {
				return nil, errors.New("the escape " + escape + " is not supported")
			}
		}
		parts[i] = strings.ReplaceAll(part, `\K`, "(?<"+keepGroup+">)")
	}
	pattern := strings.Join(parts, `\\`)
	switch {
	case len(pattern) > maxPerlPattern:
		return nil, errTooBig
	case o.Line:
		pattern = `^(?:` + pattern + `)$`
	case o.Word:
		pattern = `(?<!\w)(?:` + pattern + `)(?!\w)`
	}
	flags := regexp2.RE2
	if o.IgnoreCase {
		flags |= regexp2.IgnoreCase
	}
	if o.Multiline {
		flags |= regexp2.Multiline
	}
	options := []regexp2.CompileOption{flags, regexp2.OptionMaxBacktrackingStackSize(maxFrames)}
	if !strings.Contains(pattern, keepGroup) { // which must not shift the numbers of later groups
		options = append(options, regexp2.OptionMaintainCaptureOrder())
	}
	engine, err := regexp2.Compile(pattern, options...)
	if err != nil {
		return nil, err
	}
	engine.MatchTimeout = perlTimeout
	return &perlMatcher{engine: engine, numbers: engine.GetGroupNumbers()}, nil
}

func (m *perlMatcher) groups() (int, map[string]int) {
	names := map[string]int{}
	for i, number := range m.numbers {
		if name := m.engine.GroupNameFromNumber(number); name != "" && !isDigit(rune(name[0])) {
			names[name] = i
		}
	}
	return len(m.numbers) - 1, names
}

// findPerl takes a search from the middle of a text of the same length to go on in that text.
func (re *Regexp) findPerl(s string, from int) (start, end int, err error) {
	m := re.perl
	if re.ctx.Err() != nil {
		return -1, -1, context.Cause(re.ctx)
	}
	if from == 0 || len(m.offsets) == 0 || m.offsets[len(m.runes)] != len(s) {
		if size := 2 * len(s); len(s) > cap(m.runes) {
			if err := re.hold(12 * (size - cap(m.runes))); err != nil {
				return -1, -1, err
			}
			m.runes, m.offsets = make([]rune, size), make([]int, size+1)
		}
		m.runes, m.offsets = m.runes[:0], m.offsets[:0]
		for i, r := range s {
			m.runes, m.offsets = append(m.runes, r), append(m.offsets, i)
		}
		m.offsets = append(m.offsets, len(s))
	}
	at, _ := slices.BinarySearch(m.offsets, from)
	match, err := m.engine.FindRunesMatchStartingAt(m.runes, at)
	if err != nil {
		return -1, -1, ErrTooComplex
	} else if match == nil {
		return -1, -1, nil
	}
	re.best = re.best[:0]
	for _, number := range m.numbers {
		if g := match.GroupByNumber(number); g == nil || len(g.Captures) == 0 {
			re.best = append(re.best, -1, -1)
		} else {
			re.best = append(re.best, m.offsets[g.RuneIndex], m.offsets[g.RuneIndex+g.RuneLength])
		}
	}
	if keep := re.names[keepGroup]; keep > 0 {
		re.best[0] = min(max(re.best[0], re.best[2*keep]), re.best[1])
	}
	return re.best[0], re.best[1], nil
}
