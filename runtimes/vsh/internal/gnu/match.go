package gnu

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Match is fnmatch without flags: a wildcard matches slashes and leading dots too.
func Match(pattern, name string) bool {
	var afterStar, resume string
	for starred := false; name != ""; {
		if strings.HasPrefix(pattern, "*") {
			pattern = pattern[1:]
			starred, afterStar, resume = true, pattern, name
			continue
		}
		_, size := utf8.DecodeRuneInString(name)
		if used := matchOne(pattern, name[:size]); used > 0 {
			pattern, name = pattern[used:], name[size:]
			continue
		}
		if !starred {
			return false
		}
		_, size = utf8.DecodeRuneInString(resume)
		resume = resume[size:]
		pattern, name = afterStar, resume
	}
	return strings.Trim(pattern, "*") == ""
}

// matchOne returns the length of the pattern's first element, or 0 if that does not match.
func matchOne(pattern, char string) int {
	switch {
	case pattern == "":
		return 0
	case pattern[0] == '?':
		return 1
	case pattern[0] == '[':
		c, _ := utf8.DecodeRuneInString(char)
		if size, in := matchSet(pattern, c); in {
			return size
		} else if size > 0 {
			return 0
		}
	case pattern[0] == '\\':
		if strings.HasPrefix(pattern[1:], char) {
			return 1 + len(char)
		}
		return 0
	}
	if strings.HasPrefix(pattern, char) {
		return len(char)
	}
	return 0
}

// matchSet returns a size of 0 for a bracket that is never closed.
func matchSet(pattern string, c rune) (size int, in bool) {
	rest := pattern[1:]
	negated := rest != "" && (rest[0] == '!' || rest[0] == '^')
	if negated {
		rest = rest[1:]
	}
	next := func() rune {
		if len(rest) > 1 && rest[0] == '\\' {
			rest = rest[1:]
		}
		c, size := utf8.DecodeRuneInString(rest)
		rest = rest[size:]
		return c
	}
	for first := true; rest != ""; first = false {
		if rest[0] == ']' && !first {
			return len(pattern) - len(rest) + 1, in != negated
		}
		if class, after, ok := strings.Cut(rest[:min(len(rest), len("[:xdigit:]"))], ":]"); ok && strings.HasPrefix(class, "[:") {
			in, rest = in || inClass(class[2:], c), rest[min(len(rest), len("[:xdigit:]"))-len(after):]
			continue
		}
		low := next()
		high := low
		if len(rest) > 1 && rest[0] == '-' && rest[1] != ']' {
			rest = rest[1:]
			high = next()
		}
		in = in || low <= c && c <= high
	}
	return 0, false
}

func inClass(class string, c rune) bool {
	digit := '0' <= c && c <= '9'
	switch class {
	case "alpha":
		return unicode.IsLetter(c)
	case "digit":
		return digit
	case "alnum":
		return digit || unicode.IsLetter(c)
	case "xdigit":
		return digit || 'a' <= c|0x20 && c|0x20 <= 'f'
	case "upper":
		return unicode.IsUpper(c)
	case "lower":
		return unicode.IsLower(c)
	case "space":
		return unicode.IsSpace(c)
	case "blank":
		return c == ' ' || c == '\t'
	case "punct":
		return unicode.IsPunct(c) || unicode.IsSymbol(c)
	case "print":
		return unicode.IsGraphic(c)
	case "graph":
		return unicode.IsGraphic(c) && !unicode.IsSpace(c)
	}
	return class == "cntrl" && unicode.IsControl(c)
}
