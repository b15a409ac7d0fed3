package interp

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
	"github.com/sandhost/sandhost/workspace"
)

// prompt decodes and expands a prompt such as PS1, and keeps the status.
func (sh *Shell) prompt(text string) string {
	var b []byte
	for sh.fits(int64(len(b))) {
		before, after, found := strings.Cut(text, `\`)
		if b = append(b, before...); !found || after == "" {
			b = append(b, text[len(before):]...)
			break
		}
		var piece string
		piece, text = sh.promptEscape(after)
		b = append(b, piece...)
	}
	w, err := script.ParseDocument(host{sh}, string(b))
	if err != nil || sh.flow != running {
		return string(b)
	}
	status, substituted := sh.status, sh.substituted
	if text = sh.text(w); sh.flow != stopped {
		sh.flow, sh.status, sh.substituted = running, status, substituted
	}
	return text
}

// promptEscape decodes what follows a backslash.
func (sh *Shell) promptEscape(s string) (piece, rest string) {
	now := func(layout string) string { return strftime(layout, time.Now().In(sh.zone())) }
	switch rest = s[1:]; s[0] {
	case 'a', 'e', 'n', 'r', '0', '1', '2', '3', '4', '5', '6', '7':
		decoded, rest := quoting.DecodeOne(nil, `\`+s, quoting.Format)
		return strings.Trim(string(decoded), "\x00"), rest
	case '[', ']':
		// These tell a line editor what takes no room.
		if sh.interactive {
			piece = string(1 + (s[0]-'[')/2)
		}
	case '\\':
		return `\`, rest
	case '$':
		piece = "$"
	case 'u':
		piece = path.Base(workspace.Home)
	case 'h', 'H':
		piece = hostname
	case 'w':
		piece = sh.abbreviate(sh.get("PWD"))
	case 'W':
		piece = path.Base(sh.abbreviate(sh.get("PWD")))
	case 's':
		piece = path.Base(sh.name)
	case 'v':
		piece = version[:3]
	case 'V':
		piece, _, _ = strings.Cut(version, "(")
	case 'j':
		piece = strconv.Itoa(len(sh.listedJobs()))
	case '!', '#':
		piece = strconv.Itoa(len(sh.history) + 1)
	case 'l':
		piece = "tty"
	case 'd', 't', 'T', '@', 'A':
		piece = now([...]string{"%a %b %d", "%T", "%I:%M:%S", "%I:%M %p", "%R"}[strings.IndexByte("dtT@A", s[0])])
	default:
		layout, after, _ := strings.Cut(s, "}")
		layout, ok := strings.CutPrefix(layout, "D{")
		if !ok {
			return `\` + s[:1], rest
		}
		piece, rest = now(layout), after
	}
	return quoting.Escape(piece, "$`\\"), rest
}

// zone is the time zone that an exported TZ names.
func (sh *Shell) zone() *time.Location {
	if v := sh.find("TZ"); v.is(attrExport) && v.text != "Local" {
		if zone, err := time.LoadLocation(strings.TrimPrefix(v.text, ":")); err == nil {
			return zone
		}
	}
	return time.UTC
}

// strftime formats as the C library does in the C locale.
func strftime(layout string, t time.Time) string {
	var b strings.Builder
	for layout = cmp.Or(layout, "%X"); ; layout = layout[1:] {
		text, rest, _ := strings.Cut(layout, "%")
		b.WriteString(text)
		if layout = strings.TrimLeft(rest, "-_0^EO"); layout == "" {
			return b.String()
		}
		field := timeField(layout[0], t)
		if bare := cmp.Or(strings.TrimLeft(field, "0 "), "0"); rest[0] == '-' {
			field = bare
		} else if rest[0] == '_' {
			field = fmt.Sprintf("%*s", len(field), bare)
		} else if rest[0] == '^' {
			field = strings.ToUpper(field)
		}
		b.WriteString(field)
	}
}

func timeField(verb byte, t time.Time) string {
	layouts := [...]string{
		"Mon", "Monday", "Jan", "January", "Mon Jan _2 15:04:05 2006", "02", "01/02/06", "_2", "2006-01-02", "Jan", "15", "03", "002", "01", "04",
		"\n", "PM", "pm", "03:04:05 PM", "15:04", "05", "\t", "15:04:05", "01/02/06", "15:04:05", "06", "2006", "-0700", "MST", "%",
	}
	if i := strings.IndexByte("aAbBcdDeFhHIjmMnpPrRStTxXyYzZ%", verb); i >= 0 {
		return t.Format(layouts[i])
	}
	year, week := t.ISOWeek()
	day, hour := int(t.Weekday()), t.Hour()
	numbers := [...]int{t.Year() / 100, year % 100, (t.YearDay() + 6 - day) / 7, week, (t.YearDay() + 6 - (day+6)%7) / 7, hour, (hour+11)%12 + 1, year, (day+6)%7 + 1, day}
	switch i := strings.IndexByte("CgUVWklGuw", verb); {
	case verb == 's':
		return strconv.FormatInt(t.Unix(), 10)
	case i < 0:
		return "%" + string([]byte{verb})
	case i < 5:
		return fmt.Sprintf("%02d", numbers[i])
	case i < 7:
		return fmt.Sprintf("%2d", numbers[i])
	default:
		return strconv.Itoa(numbers[i])
	}
}
