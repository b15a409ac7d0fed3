package gnu

import (
	"strings"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/pattern"
)

// Match is fnmatch without flags: a wildcard matches slashes and leading dots too.
func Match(glob, name string) bool {
	var afterStar, resume string
	for starred := false; name != ""; {
		if strings.HasPrefix(glob, "*") {
			glob = glob[1:]
			starred, afterStar, resume = true, glob, name
			continue
		}
		_, size := utf8.DecodeRuneInString(name)
		if used := matchOne(glob, name[:size]); used > 0 {
			glob, name = glob[used:], name[size:]
			continue
		}
		if !starred {
			return false
		}
		_, size = utf8.DecodeRuneInString(resume)
		resume = resume[size:]
		glob, name = afterStar, resume
	}
	return strings.Trim(glob, "*") == ""
}

// matchOne returns the length of the glob's first element, or 0 if that does not match.
func matchOne(glob, char string) int {
	switch {
	case glob == "":
		return 0
	case glob[0] == '?':
		return 1
	case glob[0] == '[':
		c, _ := utf8.DecodeRuneInString(char)
		if size, in := matchSet(glob, c); in {
			return size
		} else if size > 0 {
			return 0
		}
	case glob[0] == '\\':
		if strings.HasPrefix(glob[1:], char) {
			return 1 + len(char)
		}
		return 0
	}
	if strings.HasPrefix(glob, char) {
		return len(char)
	}
	return 0
}

// matchSet returns a size of 0 for a bracket that is never closed.
func matchSet(glob string, c rune) (size int, in bool) {
	rest := glob[1:]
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
			return len(glob) - len(rest) + 1, in != negated
		}
		if class, after, ok := strings.Cut(rest[:min(len(rest), len("[:xdigit:]"))], ":]"); ok && strings.HasPrefix(class, "[:") {
			in, rest = in || pattern.InPOSIXClass(class[2:], c), rest[min(len(rest), len("[:xdigit:]"))-len(after):]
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
