package awk

import (
	"unicode/utf8"
	"unsafe"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// isNarrow reports whether each character of s is one byte. It remembers a long
// text, so that a loop over its characters takes linear time.
func (m *machine) isNarrow(s string) bool {
	const long = 256
	start, known := uintptr(unsafe.Pointer(unsafe.StringData(s))), uintptr(unsafe.Pointer(unsafe.StringData(m.lastASCII)))
	if !m.wide || start >= known && start+uintptr(len(s)) <= known+uintptr(len(m.lastASCII)) {
		return true
	}
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	if len(s) >= long {
		m.lastASCII = s
	}
	return true
}

// characters counts those of s. A byte that is not UTF-8 is one.
func (m *machine) characters(s string) int {
	if m.isNarrow(s) {
		return len(s)
	}
	return utf8.RuneCountInString(s)
}

// skip returns the bytes of the first n characters of s.
func (m *machine) skip(s string, n int) int {
	const few = 16
	if n <= 0 || n >= len(s) || !m.wide || n > few && m.isNarrow(s) {
		return min(max(n, 0), len(s))
	}
	for at := range s {
		if n--; n < 0 {
			return at
		}
	}
	return len(s)
}

// mapCase changes the case of each letter, and keeps the bytes that are no character.
func (m *machine) mapCase(s string, change func(rune) rune) string {
	m.Allocate(len(s))
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if r >= utf8.RuneSelf && (size == 1 || !m.wide) {
			out = append(out, s[i:i+size]...)
		} else {
			out = utf8.AppendRune(out, change(r))
		}
		i += size
	}
	return regex.View(out)
}
