package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func zoneOf(r *gnu.Run) *time.Location { return datetime.Zone(r.Getenv("TZ")) }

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
		if info, err := r.FS.Lstat(r.Path(name)); name == "-" || r.Has("h") && err == nil && isLink(info) {
			return nil // an FS cannot set the times of a symlink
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

func truncateTool() gnu.Tool {
	return gnu.Tool{Name: "truncate", Usage: "OPTION... FILE...", About: "Shrink or extend files.", Flags: "c|no-create s|size= r|reference=", MinOperands: 1, Run: truncate}
}

func truncate(r *gnu.Run) error {
	if !r.Has("s", "r") {
		return errors.New("you must specify either ‘--size’ or ‘--reference’")
	}
	text := strings.TrimSpace(r.Get("s", "+0"))
	op := text[:min(gnu.Span(text, "+-<>/%"), 1)]
	n, ok := gnu.ParseSize(text[len(op):])
	if !ok || n == 0 && (op == "/" || op == "%") || n > math.MaxInt64/2 {
		return fmt.Errorf("invalid number: ‘%s’", text)
	}
	var reference fs.FileInfo
	if name, given := r.Value("r"); given {
		var err error
		if reference, err = r.FS.Stat(r.Path(name)); err != nil {
			return gnu.Cannot("stat", name, err)
		} else if op == "" {
			return errors.New("you must specify a relative ‘--size’ with ‘--reference’")
		}
	}
	return r.Each(r.Operands, func(name string) error {
		if _, err := r.FS.Stat(r.Path(name)); r.Has("c") && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		f, err := r.OpenFile(name, os.O_WRONLY|os.O_CREATE)
		if err != nil {
			return gnu.Failed(err, "cannot open %s for writing", gnu.Quote(name))
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		old, unit := cmp.Or(reference, info).Size(), max(n, 1)
		size := map[string]int64{"": n, "+": old + n, "-": max(old-n, 0), "<": min(old, n), ">": max(old, n), "/": old / unit * unit, "%": gnu.CeilDiv(old, unit) * unit}[op]
		return gnu.Failed(f.Truncate(size), "failed to truncate %s at %d bytes", gnu.Quote(name), size)
	})
}

func chmodTool() gnu.Tool {
	return gnu.Tool{
		Name: "chmod", Usage: "[OPTION]... MODE FILE...", About: "Change modes, in octal or as in u+x,go-w.", MinOperands: 1, Run: chmod,
		Flags: "R|recursive v|verbose c|changes f|silent|quiet reference= mode=",
		Rewrite: func(args []string) []string {
			for i, arg := range args[:slices.Index(append(slices.Clip(args), "--"), "--")] {
				if len(arg) > 1 && arg[0] == '-' && gnu.Span(arg[1:], "rwxXstugoa01234567") > 0 {
					args[i] = "--mode=" + arg
				}
			}
			return args
		},
	}
}

func chmod(r *gnu.Run) error {
	change, names := strings.Join(r.Values("mode"), ","), r.Operands
	if name, given := r.Value("reference"); given {
		info, err := r.FS.Stat(r.Path(name))
		if err != nil {
			return gnu.Failed(err, "failed to get attributes of %s", gnu.Quote(name))
		}
		change = fmt.Sprintf("%05o", uint32(gnu.BitsOf(info.Mode())))
	} else if change == "" {
		change, names = names[0], names[1:]
	}
	if len(names) == 0 {
		return fmt.Errorf("missing operand after ‘%s’", change)
	}
	if _, ok := gnu.ChangeMode(change, 0, false, 0); !ok {
		return fmt.Errorf("invalid mode: ‘%s’", change)
	}
	if r.Has("f") {
		silence(r)
	}
	return r.Each(names, func(name string) error { return changeMode(r, name, change) })
}

func changeMode(r *gnu.Run, name, change string) error {
	info, err := r.FS.Stat(r.Path(name))
	if err != nil {
		return gnu.Cannot("access", name, err)
	}
	old := gnu.BitsOf(info.Mode())
	bits, _ := gnu.ChangeMode(change, old, info.IsDir(), r.Umask)
	if err := r.FS.Chmod(r.Path(name), bits.Mode()); err != nil {
		return gnu.Failed(err, "changing permissions of %s", gnu.Quote(name))
	}
	if bits != old && r.Has("v", "c") {
		r.Printf("mode of %s changed from %04o (%s) to %04o (%s)\n", gnu.Quote(name), uint32(old), old, uint32(bits), bits)
	} else if r.Last("v", "c") == "v" {
		r.Printf("mode of %s retained as %04o (%s)\n", gnu.Quote(name), uint32(old), old)
	}
	if expected, _ := gnu.ChangeMode(change, old, info.IsDir(), 0); r.Has("mode") && bits&^expected != 0 {
		r.Report(fmt.Errorf("%s: new permissions are %s, not %s", gnu.QuoteIfNeeded(name), bits, expected))
	}
	if !info.IsDir() || !r.Has("R") {
		return nil
	}
	return gnu.Cannot("read directory", name, eachEntry(r, name, func(child string, entry fs.DirEntry) {
		if entry.Type()&fs.ModeSymlink == 0 {
			r.Report(changeMode(r, child, change))
		} else if r.Last("v", "c") == "v" {
			r.Printf("neither symbolic link %s nor referent has been changed\n", gnu.Quote(child))
		}
	}))
}
