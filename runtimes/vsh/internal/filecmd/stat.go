package filecmd

import (
	"cmp"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func statTool() gnu.Tool {
	return gnu.Tool{Name: "stat", Usage: "[OPTION]... FILE...", About: "Describe files.", Flags: "L|dereference c|format= printf= t|terse", MinOperands: 1, Run: stat}
}

func stat(r *gnu.Run) error {
	const full = "  Size: %-10s\tBlocks: %-10b IO Block: %-6o %F\nDevice: %Hd,%Ld\tInode: %-11i Links: %h\n" +
		"Access: (%04a/%10.10A)  Uid: (%5u/%8U)   Gid: (%5g/%8G)\nAccess: %x\nModify: %y\nChange: %z\n Birth: %w\n"
	how, zone := r.Last("c", "printf"), zoneOf(r)
	format := r.Get(how, full)
	if how == "" && r.Has("t") {
		how, format = "c", "%n %s %b %f %u %g %D %i %h %t %T %X %Y %Z %W %o"
	}
	return r.Each(r.Operands, func(name string) error {
		info, err := statFile(r, name, r.Has("L"))
		if err != nil {
			return gnu.Cannot("statx", name, err)
		}
		s := statted{name: name, info: info, Attributes: workspace.AttributesOf(info), zone: zone}
		if isLink(info) {
			s.target, _ = r.FS.Readlink(r.Path(name)) // if it has gone meanwhile, there is none to show
		}
		if how == "" && isLink(info) {
			r.Print("  File: ", name, " -> ", s.target, "\n")
		} else if how == "" {
			r.Print("  File: ", name, "\n")
		}
		for rest := format; rest != "" && r.Err() == nil; {
			text, size := rest[:1], 1
			if b, n := gnu.Unescape(rest[1:]); text == `\` && how == "printf" && n > 0 {
				text, size = string([]byte{b}), 1+n
			} else if d, after := parseDirective(rest[1:]); text == "%" && after != "" {
				verb := after[:min(len(after), 1+min(gnu.Span(after, "HL"), 1))]
				text, size = s.render(d, verb), len(rest)-len(after)+len(verb)
			}
			r.Print(text)
			rest = rest[size:]
		}
		if how == "c" {
			r.Print("\n")
		}
		return nil
	})
}

type statted struct {
	workspace.Attributes
	name, target string
	info         fs.FileInfo
	zone         *time.Location
}

func (s statted) render(d directive, verb string) string {
	mode := s.info.Mode()
	when := map[string]time.Time{"x": s.Accessed, "y": s.info.ModTime(), "z": s.Changed}[strings.ToLower(verb)]
	switch verb {
	case "%":
		return "%"
	case "a":
		return d.number(uint64(gnu.BitsOf(mode)), 8)
	case "f":
		return d.number(uint64(gnu.BitsOf(mode))|uint64(kindOf(mode).bits), 16)
	case "D":
		return d.number(s.Device, 16)
	case "s":
		return d.number(uint64(s.info.Size()), 10)
	case "b":
		return d.number(uint64(diskUse(s.info)/512), 10)
	case "F":
		if mode.IsRegular() && s.info.Size() == 0 {
			return d.text("regular empty file")
		}
		return d.text(kindOf(mode).words)
	case "N":
		if s.target != "" {
			return d.text(gnu.Quote(s.name)) + " -> " + d.text(gnu.Quote(s.target))
		}
		return d.text(gnu.Quote(s.name))
	case "x", "y", "z":
		return d.text(datetime.Format(when.In(s.zone), "%F %T.%N %z"))
	case "X", "Y", "Z":
		text, places := strconv.FormatInt(when.Unix(), 10), d.precision
		if places == -2 {
			places = 9
		}
		if d.precision = -1; places > 0 {
			text += "." + fmt.Sprintf("%09d%0*d", when.Nanosecond(), places, 0)[:places]
		}
		return d.text(text)
	}
	if n, ok := map[string]uint64{
		"B": 512, "o": 4096, "d": s.Device, "Hd": s.Device >> 8, "Ld": s.Device & 0xff, "i": s.Inode, "h": s.Links,
		"u": workspace.UserID, "g": workspace.UserID, "t": 0, "T": 0, "r": 0, "R": 0, "Hr": 0, "Lr": 0, "W": 0,
	}[verb]; ok {
		return d.number(n, 10)
	}
	return d.text(cmp.Or(map[string]string{"A": modeString(mode), "n": s.name, "U": gnu.User, "G": gnu.User, "w": "-", "m": "/"}[verb], "?"))
}
