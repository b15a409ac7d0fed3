// Package quoting writes text so that bash reads it back, and decodes bash's
// backslash escapes.
package quoting

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	controls       = "\a\b\x1b\f\n\r\t\v"
	controlLetters = "abEfnrtv"
)

func printable(r rune, size int) bool {
	return unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1)
}

// Unprintable reports whether s needs the form $'...'.
func Unprintable(s string) bool {
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if !printable(r, size) {
			return true
		}
		s = s[size:]
	}
	return false
}

// C quotes s as $'...'.
func C(s string) string {
	b := []byte("$'")
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch i := strings.IndexByte(controls, s[0]); {
		case i >= 0:
			b = append(b, '\\', controlLetters[i])
		case r == '\'' || r == '\\':
			b = append(b, '\\', s[0])
		case printable(r, size):
			b = append(b, s[:size]...)
		default:
			b, size = fmt.Appendf(b, `\%03o`, s[0]), 1
		}
		s = s[size:]
	}
	return string(append(b, '\''))
}

// Single puts s in single quotes.
func Single(s string) string {
	if s == "'" {
		return `\'`
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Always quotes s as ${s@Q} does.
func Always(s string) string {
	if Unprintable(s) {
		return C(s)
	}
	return Single(s)
}

// Special reports whether s has a character that means something to the shell.
func Special(s string) bool {
	return strings.ContainsAny(s, " \t\n'\"\\|&;()<>!{}*[?]^$`") || strings.HasPrefix(s, "~") || strings.HasPrefix(s, "#") ||
		strings.Contains(s, "=~") || strings.Contains(s, ":~")
}

// Trace quotes s where it must, as "set -x" does.
func Trace(s string) string {
	switch {
	case s == "" || Special(s):
		return Single(s)
	case Unprintable(s):
		return C(s)
	}
	return s
}

// Double quotes s as "declare -p" does.
func Double(s string) string {
	if Unprintable(s) {
		return C(s)
	}
	return `"` + Escape(s, "\"\\$`") + `"`
}

// Backslash quotes s as printf's %q does.
func Backslash(s string) string {
	switch {
	case s == "":
		return "''"
	case Unprintable(s):
		return C(s)
	}
	s = strings.NewReplacer("=~", `=\~`, ":~", `:\~`).Replace(Escape(s, " '\"\\|&;()<>!{}*[?]^$`,"))
	if s[0] == '~' || s[0] == '#' {
		return `\` + s
	}
	return s
}

// Escape puts a backslash before each of the special bytes in s.
func Escape(s, special string) string {
	if !strings.ContainsAny(s, special) {
		return s
	}
	b := make([]byte, 0, len(s)+8)
	for i := range len(s) {
		if strings.IndexByte(special, s[i]) >= 0 {
			b = append(b, '\\')
		}
		b = append(b, s[i])
	}
	return string(b)
}
