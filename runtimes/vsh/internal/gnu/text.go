package gnu

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const controls, controlLetters = "\a\b\f\n\r\t\v", "abfnrtv"

// printable returns the length of the first character of s, and whether it can be shown.
func printable(s string) (int, bool) {
	c, size := utf8.DecodeRuneInString(s)
	return size, (c != utf8.RuneError || size > 1) && unicode.IsGraphic(c)
}

// Escape writes what cannot be shown as C would, and puts a backslash before each byte of also.
func Escape(s, also string) string {
	var text strings.Builder
	for s != "" {
		size, ok := printable(s)
		switch i := strings.IndexByte(controls, s[0]); {
		case i >= 0:
			text.WriteString(`\` + controlLetters[i:i+1])
		case !ok:
			for _, b := range []byte(s[:size]) {
				fmt.Fprintf(&text, `\%03o`, b)
			}
		case strings.IndexByte(also, s[0]) >= 0:
			text.WriteString(`\` + s[:size])
		default:
			text.WriteString(s[:size])
		}
		s = s[size:]
	}
	return text.String()
}

// Quote quotes a name for a shell.
func Quote(s string) string {
	if strings.Contains(s, "'") && !strings.ContainsAny(s, "\"$`\\!&()*;<=>?[^|") && Escape(s, "") == s {
		return `"` + s + `"`
	}
	text, escaping := []byte{'\''}, false
	for s != "" {
		size, ok := printable(s)
		switch {
		case !ok && !escaping:
			text = append(text, "'$'"...)
		case ok && escaping && s[0] != '\'':
			text = append(text, "''"...)
		}
		if escaping = !ok; s[0] == '\'' {
			text = append(text, `'\''`...)
		} else {
			text = append(text, Escape(s[:size], "")...)
		}
		s = s[size:]
	}
	return string(text) + "'"
}

// QuoteIfNeeded is [Quote] for a name that a shell would misread.
func QuoteIfNeeded(s string) string {
	if s == "" || s[0] == '#' || s[0] == '~' || s == "{" || s == "}" || strings.ContainsAny(s, " !\"$&'()*;<=>?[\\^`|") || Escape(s, "") != s {
		return Quote(s)
	}
	return s
}

// Unescape reads one of C's escapes from the text after a backslash. It returns the length read, or 0.
func Unescape(s string) (byte, int) {
	digits, base, skip, most := "01234567", 8, 0, 3
	switch {
	case s == "":
		return 0, 0
	case s[0] == '\\':
		return '\\', 1
	case strings.IndexByte(controlLetters, s[0]) >= 0:
		return controls[strings.IndexByte(controlLetters, s[0])], 1
	case s[0] == 'x':
		digits, base, skip = "0123456789abcdefABCDEF", 16, 1
	}
	size := min(skip+Span(s[skip:], digits), most)
	if size == skip {
		return 0, 0
	}
	value, _ := strconv.ParseUint(s[skip:size], base, 16)
	return byte(value), size
}

// Digits is a set for [Span].
const Digits = "0123456789"

// Span returns how many bytes at the start of s are in the set.
func Span(s, set string) int { return len(s) - len(strings.TrimLeft(s, set)) }

// Base returns the last name of a path, as basename does.
func Base(name string) string {
	trimmed := strings.TrimRight(name, "/")
	if trimmed == "" {
		return name[:min(len(name), 1)]
	}
	return trimmed[strings.LastIndexByte(trimmed, '/')+1:]
}

// Dir returns all but the last name of a path, as dirname does.
func Dir(name string) string {
	trimmed := strings.TrimRight(name, "/")
	dir := strings.TrimRight(trimmed[:strings.LastIndexByte(trimmed, '/')+1], "/")
	switch {
	case dir != "":
		return dir
	case strings.HasPrefix(name, "/"):
		return "/"
	}
	return "."
}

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
