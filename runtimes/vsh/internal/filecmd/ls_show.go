package filecmd

import (
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cellwidth"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// show prints files in columns that would also fit the others.
func (l *lister) show(files, others []listed) {
	if len(files) == 0 {
		return
	}
	var rows [][]string
	var widths []int
	for _, file := range slices.Concat(files, others) {
		row := l.details(file)
		if rows = append(rows, row); widths == nil {
			widths = make([]int, len(row))
		}
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	var texts []string
	end, tabular := l.Terminator("zero"), l.format != "long" && l.format != "single-column"
	for i, file := range files {
		var text []byte
		for j, cell := range rows[i] {
			if l.format != "commas" {
				text = append(text, strings.Repeat(" ", widths[j]-len(cell))...)
			}
			text = append(append(text, cell...), ' ')
		}
		if tabular {
			texts = append(texts, string(text)+l.title(file))
		} else if l.Print(string(text), l.title(file), end); l.Err() != nil {
			return
		}
	}
	if l.format == "commas" {
		l.showCommas(texts)
	} else if tabular {
		l.showColumns(texts, l.format != "vertical")
	}
}

func (l *lister) details(file listed) (row []string) {
	if !l.needsInfo {
		return nil
	}
	a := workspace.AttributesOf(file.info)
	if l.Has("i") {
		row = append(row, strconv.FormatUint(a.Inode, 10))
	}
	if l.Has("s") {
		row = append(row, l.blocks.format(diskUse(file.info)))
	}
	if l.format != "long" {
		return row
	}
	row = append(row, modeString(file.info.Mode()), strconv.FormatUint(a.Links, 10))
	owner := gnu.User
	if l.Has("n") {
		owner = strconv.Itoa(workspace.UserID)
	}
	if !l.Has("g") {
		row = append(row, owner)
	}
	if !l.Has("o", "G") {
		row = append(row, owner)
	}
	return append(row, l.sizes.format(file.info.Size()))
}

// title is the name, and in the long format the time before it and the target after it.
func (l *lister) title(file listed) string {
	mode := file.kind
	if file.info != nil {
		mode = file.info.Mode()
	}
	if l.format != "long" {
		return l.quote(file.name) + indicator(mode, l.marks)
	}
	const halfYear = 31556952 / 2 * time.Second
	when, layout := l.timeOf(file.info).In(l.now.Location()), l.oldLayout
	if age := time.Since(when); age >= 0 && age < halfYear {
		layout = l.recentLayout
	}
	text := datetime.Format(when, layout) + " " + l.quote(file.name)
	if target, err := l.FS.Readlink(l.Path(file.path)); err == nil && isLink(file.info) {
		text, mode = text+" -> "+l.quote(target), 0
		if behind, err := l.FS.Stat(l.Path(file.path)); err == nil && l.marks != "slash" {
			mode = behind.Mode()
		}
	}
	return text + indicator(mode, l.marks)
}

func indicator(mode fs.FileMode, style string) string {
	switch {
	case style == "none":
		return ""
	case mode.IsDir():
		return "/"
	case style == "slash":
		return ""
	case mode.IsRegular() && mode&0o111 != 0 && style == "classify":
		return "*"
	}
	return map[fs.FileMode]string{fs.ModeSymlink: "@", fs.ModeNamedPipe: "|", fs.ModeSocket: "="}[mode.Type()]
}

func (l *lister) quote(name string) string {
	switch l.quoting {
	case "c":
		return `"` + gnu.Escape(name, `"\`) + `"`
	case "escape":
		return gnu.Escape(name, ` \`)
	case "shell", "shell-escape":
		return gnu.QuoteIfNeeded(name)
	case "shell-always", "shell-escape-always":
		return gnu.Quote(name)
	}
	if !l.Has("q") {
		return name
	}
	return strings.Map(func(c rune) rune {
		if !unicode.IsGraphic(c) || c == unicode.ReplacementChar {
			return '?'
		}
		return c
	}, name)
}

func widthOf(text string) int { return cellwidth.Bytes([]byte(text)) }

func (l *lister) showCommas(texts []string) {
	at := 0
	for i, text := range texts {
		if i > 0 && at+widthOf(text)+2 < l.width {
			l.Print(", ")
			at += 2
		} else if i > 0 {
			l.Print(",\n")
			at = 0
		}
		l.Print(text)
		at += widthOf(text)
	}
	l.Print("\n")
}

func (l *lister) showColumns(texts []string, across bool) {
	const gap, narrowest, tab = 2, 3, 8
	lengths := make([]int, len(texts))
	for i, text := range texts {
		lengths[i] = widthOf(text)
	}
	var widths []int
	var rows int
	index := func(row, column int) int {
		if across {
			return row*len(widths) + column
		}
		return column*rows + row
	}
	for columns := min(len(texts), (l.width+narrowest-1)/narrowest); l.Err() == nil; columns-- {
		widths, rows = make([]int, columns), (len(texts)+columns-1)/columns
		total := 0
		for column := range widths {
			widths[column] = narrowest
			for row := 0; row < rows && index(row, column) < len(texts); row++ {
				widths[column] = max(widths[column], lengths[index(row, column)]+gap*min(columns-1-column, 1))
			}
			total += widths[column]
		}
		if total < l.width || columns == 1 {
			break
		}
	}
	for row := range rows {
		for column, at, start := 0, 0, 0; column < len(widths) && index(row, column) < len(texts); column++ {
			for at < start {
				if start/tab > (at+1)/tab && l.Get("w", "") != "0" {
					l.Print("\t")
					at += tab - at%tab
				} else {
					l.Print(" ")
					at++
				}
			}
			l.Print(texts[index(row, column)])
			at, start = at+lengths[index(row, column)], start+widths[column]
		}
		l.Print("\n")
	}
}
