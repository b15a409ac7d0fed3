package syscmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func dateTool() gnu.Tool {
	return gnu.Tool{
		Name: "date", Usage: "[OPTION]... [+FORMAT]", About: "Print the time, or another that -d describes.", Run: date,
		Flags: "d|date= f|file= r|reference= u|utc|universal I|iso-8601=? R|rfc-email|rfc-2822 rfc-3339=",
	}
}

func dateLayout(r *gnu.Run) (string, error) {
	how := r.Last("I", "R", "rfc-3339")
	switch {
	case len(r.Operands) > 1:
		return "", fmt.Errorf("extra operand ‘%s’", r.Operands[1])
	case len(r.Operands) == 1 && !strings.HasPrefix(r.Operands[0], "+"):
		return "", fmt.Errorf("invalid date ‘%s’; a format starts with +, and the clock cannot be set", r.Operands[0])
	case len(r.Operands) == 1 && how != "":
		return "", errors.New("multiple output formats specified")
	case len(r.Operands) == 1:
		return r.Operands[0][1:], r.Budget.Fits(64 * int64(len(r.Operands[0])))
	case how == "I":
		unit, err := gnu.Choose("iso-8601", cmp.Or(r.Get(how, ""), "date"), "date", "hours", "minutes", "seconds", "ns")
		return "%F" + map[string]string{"hours": "T%H%:z", "minutes": "T%R%:z", "seconds": "T%T%:z", "ns": "T%T,%N%:z"}[unit], err
	case how == "rfc-3339":
		unit, err := gnu.Choose(how, r.Get(how, ""), "date", "seconds", "ns")
		return "%F" + map[string]string{"seconds": " %T%:z", "ns": " %T.%N%:z"}[unit], err
	case how == "R":
		return "%a, %d %b %Y %T %z", nil
	}
	return "%a %b %e %T %Z %Y", nil
}

func date(r *gnu.Run) error {
	layout, err := dateLayout(r)
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	if !r.Has("u") {
		now = now.In(datetime.Zone(r.Getenv("TZ")))
	}
	show := func(t time.Time, err error) error {
		if err == nil {
			r.Print(datetime.Format(t, layout), "\n")
		}
		return err
	}
	switch how := r.Last("d", "f", "r"); how {
	case "d":
		return show(datetime.Parse(r.Get(how, ""), now))
	case "r":
		info, err := r.FS.Stat(r.Path(r.Get(how, "")))
		if err != nil {
			return gnu.Failed(err, "%s", r.Get(how, ""))
		}
		return show(info.ModTime().In(now.Location()), nil)
	case "":
		return show(now, nil)
	}
	f, err := r.Open(r.Get("f", ""))
	if err != nil {
		return err
	}
	defer f.Close()
	lines := r.Lines(f)
	defer lines.Close()
	for {
		line, _, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err = cmp.Or(err, r.Err()); err != nil {
			return err
		}
		if r.Report(show(datetime.Parse(string(line), now))); !lines.Ready() {
			r.Flush()
		}
	}
}
