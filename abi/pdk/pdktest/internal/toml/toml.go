// Package toml reads a plugin.toml for the fake host.
//
// The server uses a library for this. The fake cannot, as a plugin's copy of the
// PDK must build from the standard library alone. This reader takes all of TOML
// but dates and times, and does not look for keys that are defined twice.
package toml

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

type table = map[string]any

type parser struct {
	rest string
	err  error
}

// Parse returns a document as maps, lists, strings, int64s, float64s and booleans.
func Parse(text string) (map[string]any, error) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	p, root := &parser{rest: text}, table{}
	for current := root; p.err == nil; {
		switch p.match(blanks); {
		case p.rest == "":
			return root, nil
		case p.take("[["):
			key := p.key()
			parent, last := p.descend(root, key[:len(key)-1]), key[len(key)-1]
			list, _ := parent[last].([]any)
			current = table{}
			parent[last] = append(list, current)
			p.expect("]]")
		case p.take("["):
			current = p.descend(root, p.key())
			p.expect("]")
		default:
			p.assignment(current)
		}
	}
	return nil, fmt.Errorf("line %d: %w", 1+strings.Count(text[:len(text)-len(p.rest)], "\n"), p.err)
}

var (
	blanks   = regexp.MustCompile(`^(\s|#.*)*`)
	bareKey  = regexp.MustCompile(`^[\w-]+`)
	bareWord = regexp.MustCompile(`^[\w.+:-]+`)
	// The two kinds of string, on several lines and on one.
	literalString = regexp.MustCompile(`^('''(?s:.*?)'{3,5}|'[^'\n]*')`)
	basicString   = regexp.MustCompile(`^("""(?s:\\.|[^\\])*?"{3,5}|"(\\.|[^"\\\n])*")`)
	escape        = regexp.MustCompile(`\\([ \t]*\n\s*|x..|u....|U........|.)`)
)

func (p *parser) fail(want string) {
	if p.err == nil {
		p.err = fmt.Errorf("want %s before %.20q", want, p.rest)
	}
}

// match consumes and returns what a pattern matches next, or "".
func (p *parser) match(pattern *regexp.Regexp) string {
	if p.err != nil {
		return ""
	}
	found := pattern.FindString(p.rest)
	p.rest = p.rest[len(found):]
	return found
}

// take consumes a token, if it is next after any blanks and comments.
func (p *parser) take(token string) (found bool) {
	if p.match(blanks); p.err == nil {
		p.rest, found = strings.CutPrefix(p.rest, token)
	}
	return found
}

func (p *parser) expect(token string) {
	if !p.take(token) {
		p.fail(strconv.Quote(token))
	}
}

func (p *parser) key() (parts []string) {
	for more := true; more; more = p.take(".") {
		p.match(blanks)
		part, quoted := p.text()
		if !quoted {
			if part = p.match(bareKey); part == "" {
				p.fail("a key")
			}
		}
		parts = append(parts, part)
	}
	return parts
}

// descend returns the table at a key, making it if need be. Of a list of tables it takes the last.
func (p *parser) descend(from table, key []string) table {
	for _, part := range key {
		if from[part] == nil {
			from[part] = table{}
		}
		value := from[part]
		if list, _ := value.([]any); len(list) > 0 {
			value = list[len(list)-1]
		}
		var ok bool
		if from, ok = value.(table); !ok {
			p.fail("a table at " + part)
			return table{}
		}
	}
	return from
}

func (p *parser) assignment(into table) {
	key := p.key()
	p.expect("=")
	p.descend(into, key[:len(key)-1])[key[len(key)-1]] = p.value()
}

// items calls read for each item of a list or an inline table, up to its end.
func (p *parser) items(end string, read func()) {
	for p.err == nil && !p.take(end) {
		if read(); !p.take(",") {
			p.expect(end)
			return
		}
	}
}

func (p *parser) value() any {
	if p.take("[") {
		list := []any{}
		p.items("]", func() { list = append(list, p.value()) })
		return list
	} else if p.take("{") {
		inline := table{}
		p.items("}", func() { p.assignment(inline) })
		return inline
	} else if text, ok := p.text(); ok {
		return text
	}
	word := p.match(bareWord)
	if word == "true" || word == "false" {
		return word == "true"
	} else if n, err := strconv.ParseInt(word, 0, 64); err == nil {
		return n
	} else if n, err := strconv.ParseFloat(strings.ReplaceAll(word, "_", ""), 64); err == nil {
		return n
	}
	p.fail("a string, number, boolean, list or table")
	return nil
}

func (p *parser) text() (_ string, found bool) {
	if quoted := p.match(literalString); quoted != "" {
		return withoutQuotes(quoted), true
	} else if quoted := p.match(basicString); quoted != "" {
		return escape.ReplaceAllStringFunc(withoutQuotes(quoted), p.unescape), true
	}
	return "", false
}

func withoutQuotes(quoted string) string {
	if strings.HasPrefix(quoted, strings.Repeat(quoted[:1], 3)) {
		return strings.TrimPrefix(quoted[3:len(quoted)-3], "\n")
	}
	return quoted[1 : len(quoted)-1]
}

func (p *parser) unescape(code string) string {
	switch {
	case strings.Contains(code, "\n"):
		return ""
	case code == `\e`:
		return "\x1b"
	}
	char, _, _, err := strconv.UnquoteChar(code, '"')
	if err != nil {
		p.fail("a known escape in place of " + code)
	}
	return string(char)
}
