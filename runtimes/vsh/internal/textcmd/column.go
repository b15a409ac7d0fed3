package textcmd

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cellwidth"
)

func columnTool() tool {
	return tool{name: "column", run: column, flags: "t|table s|separator= o|output-separator= c|output-width|columns= x|fillrows N|table-columns= R|table-right= H|table-hide= " +
		"l|table-columns-limit= d|table-noheadings L|keep-empty-lines|table-empty-lines J|json n|table-name= e|table-header-repeat", help: `[OPTION]... [FILE]...
Lay lines out in columns, or their fields in a table.
  -c, --output-width=N     -x, --fillrows    -L, --keep-empty-lines
  -t, --table              align the fields of the lines
  -s, --separator=CHARS    what separates fields, in place of blanks
  -o, --output-separator=S what to print between them, in place of two spaces
  -N, --table-columns=NAMES    -d, --table-noheadings   -l, --table-columns-limit=N
  -R, --table-right=COLUMNS    -H, --table-hide=COLUMNS
  -J, --json               print the table as JSON, under the name that -n gives
`}
}

func column(j *job) error {
	var lines [][]byte
	keepEmpty := j.Has("L")
	err := j.eachLine(func(line []byte, _ bool) (err error) {
		if len(bytes.TrimLeft(line, " \t\v\f\r")) == 0 {
			if line = nil; !keepEmpty {
				return nil
			}
		}
		if lines, err = grow(j, lines, 1, 24); err != nil {
			return err
		}
		lines = append(lines, bytes.Clone(line))
		return j.Reserve(int64(len(line)))
	})
	switch {
	case err != nil || len(lines) == 0:
		return err
	case j.Has("t", "J"):
		return j.table(lines)
	case j.Has("N", "R", "H", "n"):
		return errors.New("option --table required for all --table-*")
	}
	return j.fill(lines)
}

// fill lays entries out as ls does, with tabs between them.
func (j *job) fill(entries [][]byte) error {
	terminal, _ := leadingNumber(j.Getenv("COLUMNS"))
	total, err := j.intOr("c", cmp.Or(max(terminal, 0), 80), 0, "columns argument")
	if err != nil {
		return err
	}
	nextTab := func(at int) int { return at&^7 + 8 }
	width := 0
	for _, entry := range entries {
		width = max(width, nextTab(cellwidth.Bytes(entry)))
	}
	columns := min(max(total/width, 1), len(entries))
	rows := (len(entries) + columns - 1) / columns
	rowStep, columnStep := 1, rows
	if j.Has("x") {
		rowStep, columnStep = columns, 1
	}
	for row := 0; row < rows && j.out.err == nil; row++ {
		for n, i := 0, row*rowStep; n < columns && i < len(entries); n, i = n+1, i+columnStep {
			if n > 0 {
				j.out.repeat('\t', (width-cellwidth.Bytes(entries[i-columnStep])+7)/8)
			}
			j.out.put(entries[i])
		}
		j.out.char('\n')
	}
	return nil
}

// splitCells merges blanks, but not the separators that the user gives.
func splitCells(line []byte, separators string, merge bool, limit int) (cells [][]byte) {
	for len(line) > 0 || !merge && cells != nil {
		if merge {
			if line = bytes.TrimLeft(line, separators); len(line) == 0 {
				break
			}
		}
		at := bytes.IndexAny(line, separators)
		if at < 0 || len(cells)+1 == limit {
			return append(cells, line)
		}
		_, size := utf8.DecodeRune(line[at:])
		cells, line = append(cells, line[:at]), line[at+size:]
	}
	return cells
}

// pickColumns reads an option that lists columns by name or number. 0 is all, and - those with no name.
func (j *job) pickColumns(option string, names [][]byte, count int) ([]bool, error) {
	picked := make([]bool, count)
	for item := range strings.FieldsFuncSeq(j.valueOr(option, ""), func(r rune) bool { return r == ',' }) {
		n, rest := leadingNumber(item)
		if rest != "" {
			n = slices.IndexFunc(names, func(name []byte) bool { return string(name) == item }) + 1
		}
		if n > count || n == 0 && item != "0" && item != "-" {
			return nil, fmt.Errorf("undefined column name '%s'", item)
		}
		for i := range picked {
			picked[i] = picked[i] || i == n-1 || item == "0" || item == "-" && i >= len(names)
		}
	}
	return picked, nil
}

func (j *job) table(lines [][]byte) error {
	limit, err := j.intOr("l", 0, 1, "columns limit argument")
	if err != nil {
		return err
	}
	names := splitCells([]byte(j.valueOr("N", "")), ",", true, 0)
	var rows [][][]byte
	if names != nil && !j.Has("d", "J") {
		rows = append(rows, names)
	}
	count, separators, merge := len(names), j.valueOr("s", " \t"), !j.Has("s")
	for _, line := range lines {
		if err := cmp.Or(j.Err(), j.Budget.Fits(24*int64(len(line)))); err != nil {
			return err
		}
		cells := splitCells(line, separators, merge, limit)
		if err := j.Reserve(24 * int64(cap(cells)+1)); err != nil {
			return err
		}
		rows, count = append(rows, cells), max(count, len(cells))
	}
	right, err1 := j.pickColumns("R", names, count)
	hidden, err2 := j.pickColumns("H", names, count)
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	var shown []int
	for i := range count {
		if !hidden[i] {
			shown = append(shown, i)
		}
	}
	if j.Has("J") {
		return j.tableAsJSON(rows, names, shown)
	}
	widths, between := make([]int, count), j.valueOr("o", "  ")
	for _, cells := range rows {
		for i, cell := range cells {
			widths[i] = max(widths[i], cellwidth.Bytes(cell))
		}
	}
	for row := 0; row < len(rows) && j.out.err == nil; row++ {
		for n, i := range shown {
			cell := (&record{fields: rows[row]}).field(i)
			spare := widths[i] - cellwidth.Bytes(cell)
			if right[i] && len(cell) > 0 {
				j.out.repeat(' ', spare)
				spare = 0
			}
			if j.out.put(cell); n+1 < len(shown) {
				j.out.repeat(' ', spare)
				j.out.text(between)
			}
		}
		j.out.char('\n')
	}
	return nil
}

func (j *job) tableAsJSON(rows [][][]byte, names [][]byte, shown []int) error {
	if len(shown) > 0 && shown[len(shown)-1] >= len(names) {
		return errors.New("--json needs a name for every column, from --table-columns")
	}
	quote := func(text []byte) []byte {
		var quoted bytes.Buffer
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(false)
		if len(text) == 0 || encoder.Encode(string(text)) != nil {
			return []byte("null")
		}
		return bytes.TrimSpace(quoted.Bytes())
	}
	j.out.printf("{\n   %s: [\n      ", quote([]byte(strings.ToLower(j.valueOr("n", "table")))))
	for row := 0; row < len(rows) && j.out.err == nil; row++ {
		j.out.repeat(',', min(row, 1))
		j.out.char('{')
		for n, i := range shown {
			j.out.repeat(',', min(n, 1))
			j.out.printf("\n         %s: %s", quote(bytes.ToLower(names[i])), quote((&record{fields: rows[row]}).field(i)))
		}
		j.out.text("\n      }")
	}
	j.out.text("\n   ]\n}\n")
	return nil
}
