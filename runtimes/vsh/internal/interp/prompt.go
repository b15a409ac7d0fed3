package interp

import (
	"cmp"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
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
	now := func(layout string) string { return sh.strftime(layout, time.Now()) }
	switch rest = s[1:]; s[0] {
	case '0', '1', '2', '3', '4', '5', '6', '7':
		if strings.Trim(s[:min(len(s), 3)], "01234567") != "" {
			return `\` + s[:1], rest
		}
		fallthrough
	case 'a', 'e', 'n', 'r':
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

// strftime formats a time in the zone that an exported TZ names.
func (sh *Shell) strftime(layout string, t time.Time) string {
	zone := time.UTC
	if v := sh.find("TZ"); v.is(attrExport) {
		zone = datetime.Zone(v.text)
	}
	if !sh.fits(32 * int64(len(layout))) {
		return ""
	}
	return datetime.Format(t.In(zone), cmp.Or(layout, "%X"))
}
