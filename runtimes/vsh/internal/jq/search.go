package jq

import (
	"strings"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

func (m *machine) regexp(pattern, flags string) (*regex.Regexp, error) {
	const kept = 200
	if strings.Trim(flags, "gixnsplm") != "" {
		return nil, throw("%s is not a valid modifier string", flags)
	}
	for flag, prefix := range [...]string{'i': "(?i)", 'x': "(?x)", 'p': "(?s)", 'm': "(?s)"} {
		if prefix != "" && strings.ContainsRune(flags, rune(flag)) {
			pattern = prefix + pattern
		}
	}
	if re := m.patterns[pattern]; re != nil {
		return re, nil
	}
	re, err := regex.Compile(m.call.Context, pattern, regex.Options{Syntax: regex.Ripgrep, Reserve: m.call.Reserve})
	if err != nil {
		re, err = regex.Compile(m.call.Context, pattern, regex.Options{Syntax: regex.Perl, Reserve: m.call.Reserve})
	}
	if m.Must(m.call.Err()); err != nil {
		return nil, throw("%.100s is not a valid regex: %v", pattern, err)
	}
	if m.patterns == nil || len(m.patterns) == kept {
		for _, old := range m.patterns {
			m.call.Release(old.Held())
		}
		m.patterns = map[string]*regex.Regexp{}
	}
	m.patterns[pattern] = re
	return re, nil
}

// endBeforeNewline has $ match before a final newline too, as in jq. That takes
// the slower matcher, so it is only for a text that has one.
func endBeforeNewline(pattern string) string {
	var out strings.Builder
	for i, class := 0, -1; i < len(pattern); i++ {
		piece := pattern[i : i+1]
		switch {
		case piece == `\` && i+1 < len(pattern):
			i++
			piece = pattern[i-1 : i+1]
		case class >= 0 && strings.HasPrefix(pattern[i:], "[:") && strings.Contains(pattern[i:], ":]"):
			piece = pattern[i : i+strings.Index(pattern[i:], ":]")+2]
			i += len(piece) - 1
		case piece == "[" && class < 0:
			class = i
		case piece == "]" && class >= 0 && i > class+1 && pattern[class:i] != "[^":
			class = -1
		case piece == "$" && class < 0:
			piece = `(?:$|(?=\n\z))`
		}
		out.WriteString(piece)
	}
	return out.String()
}

// search gives whether there is a match, the matches, or the text around them.
func (m *machine) search(want, s string, pattern, modifiers any) (any, error) {
	source, isText := pattern.(string)
	flags, ok := modifiers.(string)
	if !isText || !ok && modifiers != nil {
		return nil, throw("%s and %s are not a pattern and its flags", m.describe(pattern), m.describe(modifiers))
	}
	if strings.Contains(source, "[:") { // these classes are Unicode's in jq
		source = replaceEach(source, "[:alpha:]", `\p{L}`, "[:upper:]", `\p{Lu}`, "[:lower:]", `\p{Ll}`, "[:alnum:]", `\p{L}\p{Nd}`)
	}
	if strings.HasSuffix(s, "\n") {
		source = endBeforeNewline(source)
	}
	re, err := m.regexp(source, flags)
	if err != nil {
		return nil, err
	} else if want == "test/2" {
		matched, err := re.Match(s)
		m.Must(err)
		return matched, nil
	}
	found, last, characters := []any{}, 0, 0
	for from := 0; from <= len(s); {
		at, err := re.Submatch(s, from)
		if m.Must(err); at == nil {
			break
		}
		if from = at[1]; at[0] == at[1] {
			if from += re.Width(s, from); strings.Contains(flags, "n") {
				continue
			}
		}
		if m.allocate(elementBytes); want == "_gaps/2" {
			found = append(found, m.detach(s[last:at[0]], s))
		} else {
			found = append(found, m.describeMatch(re, s, at, characters+utf8.RuneCountInString(s[last:at[0]])))
		}
		if characters, last = characters+utf8.RuneCountInString(s[last:at[1]]), at[1]; !strings.Contains(flags, "g") {
			break
		}
	}
	if want == "_gaps/2" {
		found = append(found, m.detach(s[last:], s))
	}
	return found, nil
}

// describeMatch is for a match that starts after offset characters.
func (m *machine) describeMatch(re *regex.Regexp, s string, at []int, offset int) *object {
	groups := make([]any, len(at)/2)
	m.allocate((objectBytes + 3*memberBytes) * len(groups))
	for i, name := range re.Names() {
		group := objectOf("offset", -1.0, "string", nil, "length", 0.0)
		if start, end := at[2*i], at[2*i+1]; start >= 0 {
			place := offset + utf8.RuneCountInString(s[at[0]:max(start, at[0])]) - utf8.RuneCountInString(s[min(start, at[0]):at[0]])
			group = objectOf("offset", float64(place), "length", float64(utf8.RuneCountInString(s[start:end])), "string", m.detach(s[start:end], s))
		}
		if groups[i] = group; name != "" {
			group.put("name", name)
		} else if i > 0 {
			group.put("name", nil)
		}
	}
	whole := groups[0].(*object)
	whole.put("captures", groups[1:])
	return whole
}
