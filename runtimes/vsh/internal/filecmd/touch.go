package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func touchTool() gnu.Tool {
	return gnu.Tool{
		Name: "touch", Usage: "[OPTION]... FILE...", About: "Set the times of files, and make those that are missing.", MinOperands: 1, Run: touch,
		Flags: "a m c|no-create d|date= t= r|reference= h|no-dereference f time=",
	}
}

func touch(r *gnu.Run) error {
	accessed, modified, err := touchTimes(r)
	if err != nil {
		return err
	}
	which := r.Get("time", "")
	onlyModified := which == "mtime" || which == "modify"
	if a, m := r.Has("a") || which != "" && !onlyModified, r.Has("m") || onlyModified; a && !m {
		modified = time.Time{}
	} else if m && !a {
		accessed = time.Time{}
	}
	return r.Each(r.Operands, func(name string) error {
		if info, err := r.FS.Lstat(r.Path(name)); name == "-" {
			return nil
		} else if r.Has("h") && err == nil && isLink(info) {
			return gnu.Cannot("touch", name, workspace.Lchtimes(r.FS, r.Path(name), accessed, modified))
		}
		err := r.FS.Chtimes(r.Path(name), accessed, modified)
		if errors.Is(err, fs.ErrNotExist) && r.Has("c") {
			return nil
		} else if errors.Is(err, fs.ErrNotExist) && !r.Has("h") && !strings.HasSuffix(name, "/") {
			var f workspace.File
			if f, err = r.OpenFile(name, os.O_WRONLY|os.O_CREATE); err == nil {
				err = cmp.Or(f.Close(), r.FS.Chtimes(r.Path(name), accessed, modified))
			}
		}
		return gnu.Cannot("touch", name, err)
	})
}

func touchTimes(r *gnu.Run) (accessed, modified time.Time, err error) {
	now := time.Now().In(zoneOf(r))
	accessed, modified = now, now
	if stamp, given := r.Value("t"); given {
		if r.Has("d", "r") {
			return now, now, errors.New("cannot specify times from more than one source")
		}
		minutes, seconds, _ := strings.Cut(stamp, ".")
		if len(minutes) == len("MMDDhhmm") {
			minutes = now.Format("2006") + minutes
		}
		layout := map[int]string{10: "060102150405", 12: "20060102150405"}[len(minutes)]
		if now, err = time.ParseInLocation(layout, minutes+cmp.Or(seconds, "00"), now.Location()); err != nil {
			err = fmt.Errorf("invalid date format ‘%s’", stamp)
		}
		return now, now, err
	}
	if name, given := r.Value("r"); given {
		info, err := statFile(r, name, !r.Has("h"))
		if err != nil {
			return now, now, gnu.Failed(err, "failed to get attributes of %s", gnu.Quote(name))
		}
		accessed, modified = workspace.AttributesOf(info).Accessed, info.ModTime()
	}
	if date, given := r.Value("d"); given {
		if accessed, err = datetime.Parse(date, accessed.In(now.Location())); err == nil {
			modified, err = datetime.Parse(date, modified.In(now.Location()))
		}
	}
	return accessed, modified, err
}
