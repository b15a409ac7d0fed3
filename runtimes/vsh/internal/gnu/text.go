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
