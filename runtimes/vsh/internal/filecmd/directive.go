package filecmd

import (
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// directive is the start of a conversion, as in "%-8.2".
type directive struct {
	flags string
	// precision is -1 if there is none, and -2 for a bare point.
	width, precision int
}

// parseDirective reads from the text after a "%", and returns the rest.
func parseDirective(text string) (directive, string) {
	const maxWidth = 1 << 16
	d := directive{flags: text[:gnu.Span(text, "-+ #0'")], precision: -1}
	text = text[len(d.flags):]
	number := func(otherwise int) int {
		digits := text[:gnu.Span(text, gnu.Digits)]
		if text = text[len(digits):]; digits == "" {
			return otherwise
		}
		n, _ := strconv.Atoi(digits) // too large a one comes back as the largest
		return min(n, maxWidth)
	}
	if d.width = number(0); strings.HasPrefix(text, ".") {
		text = text[1:]
		d.precision = number(-2)
	}
	return d, text
}

func (d directive) text(s string) string {
	if d.precision != -1 {
		s = s[:min(len(s), max(d.precision, 0))]
	}
	padding := strings.Repeat(" ", max(d.width-len(s), 0))
	if strings.Contains(d.flags, "-") {
		return s + padding
	}
	return padding + s
}

func (d directive) number(n uint64, base int) string {
	s := strconv.FormatUint(n, base)
	if strings.Contains(d.flags, "#") {
		s = map[int]string{8: "0", 16: "0x"}[base] + s
	}
	digits := d.precision
	if digits < 0 && strings.Contains(d.flags, "0") && !strings.Contains(d.flags, "-") {
		digits = d.width
	}
	d.precision = -1
	return d.text(strings.Repeat("0", max(digits-len(s), 0)) + s)
}
