package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func duTool() gnu.Tool {
	return gnu.Tool{
		Name: "du", Usage: "[OPTION]... [FILE]...", About: "Add up the space that files would take on a disk with blocks of 4 KiB.", Run: du,
		Flags: "a|all s|summarize d|max-depth= c|total h|human-readable si b|bytes k m block-size|B= apparent-size inodes S|separate-dirs t|threshold= " +
			"exclude= L|dereference D|H|dereference-args P|no-dereference l|count-links x|one-file-system 0|null",
	}
}

type measurer struct {
	*gnu.Run
	style            sizeStyle
	depth, threshold int64
	excluded         []string
	seen             map[fileID]bool
}

func du(r *gnu.Run) (err error) {
	m := measurer{Run: r, excluded: r.Values("exclude"), seen: map[fileID]bool{}}
	if m.style, err = sizeStyleOf(r, 1024, map[string]int64{"b": 1, "k": 1 << 10, "m": 1 << 20}); err != nil {
		return err
	}
	if r.Has("inodes") {
		m.style.unit = 1
	}
	if m.depth, err = strconv.ParseInt(r.Get("d", "9999"), 10, 64); err != nil || m.depth < 0 {
		return fmt.Errorf("invalid maximum depth ‘%s’", r.Get("d", ""))
	}
	if r.Has("s") && (r.Has("a") || r.Has("d") && m.depth > 0) {
		return errors.New("cannot both summarize and show more entries")
	} else if r.Has("s") {
		m.depth = 0
	}
	text, below := strings.CutPrefix(r.Get("t", "0"), "-")
	var ok bool
	if m.threshold, ok = gnu.ParseSize(text); !ok {
		return fmt.Errorf("invalid --threshold argument '%s'", text)
	} else if below {
		m.threshold = -m.threshold
	}
	var total int64
	for _, name := range r.OperandsOr(".") {
		size, _ := m.measure(name, 0, 0)
		total += size
	}
	if r.Has("c") {
		r.Print(m.style.format(total), "\ttotal", r.Terminator("0"))
	}
	return nil
}

func (m *measurer) measure(name string, depth int64, device uint64) (total int64, folder bool) {
	how := m.Last("L", "D", "P")
	info, err := statFile(m.Run, name, how == "L" || how == "D" && depth == 0)
	if matchesTail(m.excluded, name) || !m.Report(gnu.Cannot("access", name, err)) {
		return 0, false
	}
	id := idOf(info)
	if m.seen[id] || depth > 0 && m.Has("x") && id.device != device {
		return 0, false
	}
	if (how == "L" && info.IsDir()) || !m.Has("l") && (how == "L" || len(m.Operands) > 1 || !info.IsDir() && workspace.AttributesOf(info).Links > 1) {
		if m.Reserve(48) != nil {
			return 0, false
		}
		m.seen[id] = id.inode != 0
	}
	switch {
	case m.Has("inodes"):
		total = 1
	case m.Has("b", "apparent-size"):
		total = info.Size()
	default:
		total = diskUse(info)
	}
	shown, separate := total, m.Has("S")
	if info.IsDir() {
		m.Report(gnu.Cannot("read directory", name, eachEntry(m.Run, name, func(child string, _ fs.DirEntry) {
			size, folder := m.measure(child, depth+1, cmp.Or(device, id.device))
			if total += size; !folder || !separate {
				shown += size
			}
		})))
	}
	if depth <= m.depth && (info.IsDir() || depth == 0 || m.Has("a")) && shown >= m.threshold && (m.threshold >= 0 || shown <= -m.threshold) {
		m.Print(m.style.format(shown), "\t", name, m.Terminator("0"))
	}
	return total, info.IsDir()
}
