package sqlite

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ncruces/go-sqlite3"
)

// style says how rows are printed.
type style struct {
	mode                 string
	between, after, null string
	// table is for the mode insert.
	table   string
	headers bool
}

func (s *style) setMode(mode string) bool {
	if !slices.Contains(strings.Fields("list csv tabs json line column table markdown box quote insert"), mode) {
		return false
	}
	s.mode, s.between = mode, cmp.Or(map[string]string{"list": "|", "csv": ",", "quote": ",", "tabs": "\t"}[mode], s.between)
	return true
}

// text prints to a buffer whose first error sticks.
func (s *session) text(parts ...string) {
	for _, part := range parts {
		_, _ = s.out.WriteString(part)
	}
}

func (s *session) writeErr() error {
	_, err := s.out.Write(nil)
	return cmp.Or(err, s.Err())
}

// encode writes a text as the mode wants it.
func (s *style) encode(text string) string {
	switch s.mode {
	case "csv":
		if text == "" || strings.Contains(text, s.between) || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r == '"' || r == '\'' || r >= 0x7f }) {
			return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
		}
	case "quote", "insert":
		if strings.Contains(text, "\x00") {
			return "CAST(X'" + hex.EncodeToString([]byte(text)) + "' AS TEXT)"
		}
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	case "json":
		quoted := []byte{'"'}
		for _, b := range []byte(text) {
			if at := strings.IndexByte("\"\\\b\f\n\r\t", b); at >= 0 {
				quoted = append(quoted, '\\', `"\bfnrt`[at])
			} else if b < ' ' {
				quoted = fmt.Appendf(quoted, `\u%04x`, b)
			} else {
				quoted = append(quoted, b)
			}
		}
		return string(append(quoted, '"'))
	}
	return text
}

func (s *style) cell(statement *sqlite3.Stmt, i int) string {
	kind, literal := statement.ColumnType(i), s.mode == "quote" || s.mode == "insert"
	switch text := statement.ColumnText(i); {
	case kind == sqlite3.NULL && literal:
		return "NULL"
	case kind == sqlite3.NULL && s.mode == "json":
		return "null"
	case kind == sqlite3.NULL:
		return s.null
	case kind == sqlite3.BLOB && literal:
		return "X'" + hex.EncodeToString([]byte(text)) + "'"
	case kind == sqlite3.FLOAT && (literal || s.mode == "json"):
		return strings.Replace(text, "Inf", "1e999", 1)
	case kind == sqlite3.INTEGER || kind == sqlite3.FLOAT:
		return text
	default:
		return s.encode(text)
	}
}

func identifier(name string) string {
	if name == "" || name[0]-'0' < 10 || strings.ContainsFunc(name, func(r rune) bool { return r >= 0x80 || !isWordByte(byte(r)) }) || strings.Contains(keywords, " "+strings.ToUpper(name)+" ") {
		return sqlite3.QuoteIdentifier(name)
	}
	return name
}

// keywords are those that SQLite does not also take for names.
const keywords = " ADD ALL ALTER AND AS AUTOINCREMENT BETWEEN CASE CHECK COLLATE COMMIT CONSTRAINT CREATE DEFAULT DEFERRABLE DELETE DISTINCT DROP ELSE ESCAPE " +
	"EXCEPT EXISTS FOREIGN FROM GROUP HAVING IN INDEX INSERT INTERSECT INTO IS ISNULL JOIN LIMIT NOT NOTHING NOTNULL NULL ON OR ORDER PRIMARY REFERENCES " +
	"RETURNING SELECT SET TABLE THEN TO TRANSACTION UNION UNIQUE UPDATE USING VALUES WHEN WHERE "

// show runs a statement and prints its rows.
func (s *session) show(statement *sqlite3.Stmt) error {
	if !statement.Step() {
		return nil
	}
	names, row := make([]string, statement.ColumnCount()), make([]string, statement.ColumnCount())
	widest := 5
	for i := range names {
		if names[i] = s.encode(statement.ColumnName(i)); s.mode == "insert" {
			names[i] = identifier(statement.ColumnName(i))
		}
		widest = max(widest, len(names[i]))
	}
	var grid [][]string
	var held int64
	defer func() { s.Release(held) }()
	for count := 0; count == 0 || statement.Step(); count++ {
		size := int64(24)
		for i := range row {
			row[i] = s.cell(statement, i)
			size += int64(16 + len(row[i]))
			if err := s.Budget.Fits(size); err != nil {
				return err
			}
		}
		switch s.mode {
		case "column", "table", "markdown", "box":
			if err := s.Reserve(size); err != nil {
				return err
			}
			grid, held = append(grid, slices.Clone(row)), held+size
		case "json":
			s.text([]string{"[{", ",\n{"}[min(count, 1)])
			for i, name := range names {
				s.text(","[:min(i, 1)], name, ":", row[i])
			}
			s.text("}")
		case "line":
			s.text("\n"[:min(count, 1)])
			for i, name := range names {
				s.text(strings.Repeat(" ", widest-utf8.RuneCountInString(name)), name, " = ", row[i], "\n")
			}
		case "insert":
			if s.text("INSERT INTO ", identifier(cmp.Or(s.table, "table"))); s.headers {
				s.text("(", strings.Join(names, ","), ")")
			}
			s.text(" VALUES(", strings.Join(row, ","), ");\n")
		default:
			if count == 0 && s.headers {
				s.text(strings.Join(names, s.between), s.after)
			}
			s.text(strings.Join(row, s.between), s.after)
		}
		if err := s.writeErr(); err != nil {
			return err
		}
	}
	if s.mode == "json" {
		s.text("]\n")
	} else if grid != nil {
		s.showGrid(names, grid)
	}
	return s.writeErr()
}
