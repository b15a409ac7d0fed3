// Package datetime reads and writes times as GNU date does.
package datetime

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// maxWidth bounds the padding of one field.
const maxWidth = 128

// Format is strftime with GNU's flags and widths. The result is at most 32 times as long as the layout.
func Format(t time.Time, layout string) string {
	var text strings.Builder
	for {
		before, rest, found := strings.Cut(layout, "%")
		if text.WriteString(before); !found {
			return text.String()
		}
		flags := gnu.Span(rest, "-_0^#+")
		digits := flags + gnu.Span(rest[flags:], gnu.Digits)
		end := digits + gnu.Span(rest[digits:], ":")
		f := field{t: t, flags: rest[:flags], colons: end - digits}
		f.width, _ = strconv.Atoi(rest[flags:digits])
		f.width = min(f.width, maxWidth)
		if end += min(gnu.Span(rest[end:], "EO"), 1); end == len(rest) {
			return text.String() + "%" + rest
		}
		value, known := f.render(rest[end])
		if !known {
			value = "%" + rest[:end+1]
		}
		text.WriteString(value)
		layout = rest[end+1:]
	}
}

type field struct {
	t             time.Time
	flags         string
	width, colons int
}

func (f field) render(verb byte) (string, bool) {
	t := f.t
	if verb == 'z' {
		return f.offset(), f.colons < 4
	} else if f.colons > 0 {
		return "", false
	}
	if n, width, pad := f.number(verb); pad != 0 {
		return f.pad(strconv.FormatInt(n, 10), width, pad), true
	}
	var text string
	switch i := strings.IndexByte("cDFrRTxX", verb); {
	case i >= 0:
		text = Format(t, [...]string{"%a %b %e %H:%M:%S %Y", "%m/%d/%y", "%Y-%m-%d", "%I:%M:%S %p", "%H:%M", "%H:%M:%S", "%m/%d/%y", "%H:%M:%S"}[i])
	case verb == 'N':
		if text = fmt.Sprintf("%09d", t.Nanosecond()); f.width > 0 {
			text = (text + strings.Repeat("0", f.width))[:f.width]
		}
		return text, true
	default:
		if i = strings.IndexByte("aAbhBpPZnt%", verb); i < 0 {
			return "", false
		}
		text = t.Format([...]string{"Mon", "Monday", "Jan", "Jan", "January", "PM", "pm", "MST", "\n", "\t", "%"}[i])
	}
	if swap := strings.Contains(f.flags, "#"); swap && (verb == 'p' || verb == 'Z') {
		text = strings.ToLower(text)
	} else if verb != 'P' && (swap || strings.Contains(f.flags, "^")) {
		text = strings.ToUpper(text)
	}
	return f.pad(text, 0, '_'), true
}

// number returns a pad of 0 for a verb that is no number.
func (f field) number(verb byte) (n int64, width int, pad byte) {
	i := strings.IndexByte("CdeGgHIjklMmqSUuVWwYy", verb)
	if verb == 's' {
		return f.t.Unix(), 1, '0'
	} else if i < 0 {
		return 0, 0, 0
	}
	t := f.t
	isoYear, week := t.ISOWeek()
	hour, day, sinceMonday := (t.Hour()+11)%12+1, int(t.Weekday()), (int(t.Weekday())+6)%7
	value := [...]int{
		t.Year() / 100, t.Day(), t.Day(), isoYear, isoYear % 100, t.Hour(), hour, t.YearDay(), t.Hour(), hour, t.Minute(), int(t.Month()), (int(t.Month()) + 2) / 3,
		t.Second(), (t.YearDay() + 6 - day) / 7, sinceMonday + 1, week, (t.YearDay() + 6 - sinceMonday) / 7, day, t.Year(), t.Year() % 100,
	}[i]
	width, pad = 2, '0'
	switch verb {
	case 'e', 'k', 'l':
		pad = '_'
	case 'q', 'u', 'w':
		width = 1
	case 'j':
		width = 3
	case 'G', 'Y':
		width = 4
	}
	return int64(value), width, pad
}

func (f field) pad(text string, width int, pad byte) string {
	if i := strings.LastIndexAny(f.flags, "-_0+"); i >= 0 {
		pad = f.flags[i]
	}
	if f.width > 0 {
		width = f.width
	}
	missing := width - len(text)
	switch {
	case pad == '-' || missing <= 0:
		return text
	case pad == '_':
		return strings.Repeat(" ", missing) + text
	}
	sign := gnu.Span(text, "+-")
	return text[:sign] + strings.Repeat("0", missing) + text[sign:]
}

func (f field) offset() string {
	_, seconds := f.t.Zone()
	sign := "+"
	if seconds < 0 {
		sign, seconds = "-", -seconds
	}
	hours, minutes := seconds/3600, seconds/60%60
	switch {
	case f.colons == 0:
		return f.pad(sign+strconv.Itoa(hours*100+minutes), 5, '0')
	case f.colons == 3 && seconds%3600 == 0:
		return f.pad(sign+strconv.Itoa(hours), 3, '0')
	case f.colons == 2:
		return f.pad(fmt.Sprintf("%s%d:%02d:%02d", sign, hours, minutes, seconds%60), 9, '0')
	}
	return f.pad(fmt.Sprintf("%s%d:%02d", sign, hours, minutes), 6, '0')
}
