package sqlite

import (
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cellwidth"
)

// frame is how a grid is drawn. Each part is its left end, its joints and its right end.
type frame struct {
	dash                     string
	row, top, middle, bottom [3]string
}

func frameOf(mode string) frame {
	bars, plus := [3]string{"| ", " | ", " |"}, [3]string{"+-", "-+-", "-+"}
	switch mode {
	case "table":
		return frame{"-", bars, plus, plus, plus}
	case "markdown":
		return frame{dash: "-", row: bars, middle: [3]string{"|-", "-|-", "-|"}}
	case "box":
		return frame{"─", [3]string{"│ ", " │ ", " │"}, [3]string{"┌─", "─┬─", "─┐"}, [3]string{"├─", "─┼─", "─┤"}, [3]string{"└─", "─┴─", "─┘"}}
	}
	return frame{dash: "-", row: [3]string{1: "  "}, middle: [3]string{1: "  "}}
}

func cellsOf(text string) int { return cellwidth.Bytes([]byte(text)) }

// cutLine returns the first line of a value, with its tabs expanded.
func cutLine(value string) (line, rest string) {
	value, rest, _ = strings.Cut(value, "\n")
	var expanded strings.Builder
	for part := range strings.SplitAfterSeq(strings.TrimSuffix(value, "\r"), "\t") {
		text, tabbed := strings.CutSuffix(part, "\t")
		if expanded.WriteString(text); tabbed {
			expanded.WriteString("        "[cellsOf(text)%8:])
		}
	}
	return expanded.String(), rest
}

func (s *session) showGrid(names []string, rows [][]string) {
	f, widths, tall := frameOf(s.mode), make([]int, len(names)), false
	for i := range names {
		names[i], _ = cutLine(names[i])
		widths[i] = cellsOf(names[i])
		for _, row := range rows {
			for line, rest := "", row[i]; rest != ""; {
				line, rest = cutLine(rest)
				widths[i], tall = max(widths[i], cellsOf(line)), tall || rest != ""
			}
		}
	}
	draw := func(parts [3]string, cell func(i int) string) {
		for i := range widths {
			s.text(parts[min(i, 1)], cell(i))
		}
		s.text(parts[2], "\n")
	}
	rule := func(parts [3]string) {
		if parts[1] != "" {
			draw(parts, func(i int) string { return strings.Repeat(f.dash, widths[i]) })
		}
	}
	if rule(f.top); s.headers || s.mode != "column" {
		draw(f.row, func(i int) string {
			spare, left := widths[i]-cellsOf(names[i]), 0
			if s.mode != "column" {
				left = spare / 2
			}
			return strings.Repeat(" ", left) + names[i] + strings.Repeat(" ", spare-left)
		})
		rule(f.middle)
	}
	for n, row := range rows {
		if n > 0 && tall && s.mode == "column" {
			s.text("\n")
		} else if n > 0 && tall && s.mode != "markdown" {
			rule(f.middle)
		}
		for more := true; more && s.writeErr() == nil; {
			more = false
			draw(f.row, func(i int) (line string) {
				line, row[i] = cutLine(row[i])
				more = more || row[i] != ""
				return line + strings.Repeat(" ", widths[i]-cellsOf(line))
			})
		}
	}
	rule(f.bottom)
}
