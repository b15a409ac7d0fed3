package sqlite

import (
	"cmp"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// definitions is the end of a query for what belongs to the tables that match any of n patterns.
func definitions(n int) string {
	return " FROM sqlite_schema WHERE sql NOT NULL AND (tbl_name LIKE ?" + strings.Repeat(" OR tbl_name LIKE ?", n-1) + ")"
}

// describeSchema runs the dot commands that list what a database has. Only .dump takes several patterns.
func (s *session) describeSchema(name string, patterns []string) error {
	switch pattern := patterns[0]; name {
	case "tables":
		return s.listNames("SELECT name FROM (SELECT * FROM sqlite_schema UNION ALL SELECT * FROM sqlite_temp_schema) "+
			"WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%' AND name LIKE ?1 ORDER BY 1", pattern)
	case "indexes", "indices":
		return s.listNames("SELECT name FROM sqlite_schema WHERE type = 'index' AND tbl_name LIKE ?1 ORDER BY 1", pattern)
	case "databases":
		return s.eachRow("PRAGMA database_list", nil, func(row []string) error {
			readOnly, _ := s.db.ReadOnly(row[1])
			s.text(row[1], ": ", cmp.Or(row[2], `""`), map[bool]string{true: " r/o\n", false: " r/w\n"}[readOnly])
			return nil
		})
	case "schema":
		return s.eachRow("SELECT sql"+definitions(1)+" ORDER BY rowid", []string{pattern}, s.showDefinition)
	}
	return s.dump(patterns)
}

func (s *session) dump(patterns []string) error {
	s.text("PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\n")
	writable := false
	err := s.eachRow("SELECT sql, name, type"+definitions(len(patterns))+" ORDER BY type != 'table', name = 'sqlite_sequence', rowid", patterns, func(row []string) error {
		switch sql, name := row[0], row[1]; {
		case row[2] != "table":
			return s.showDefinition(row)
		case name == "sqlite_sequence":
			s.text("DELETE FROM sqlite_sequence;\n")
		case strings.HasPrefix(name, "sqlite_"):
			return nil
		case strings.HasPrefix(sql, "CREATE VIRTUAL TABLE"):
			// Creating it would make its tables, which are dumped too.
			if !writable {
				s.text("PRAGMA writable_schema=ON;\n")
			}
			writable = true
			s.text("INSERT INTO sqlite_schema(type,name,tbl_name,rootpage,sql)VALUES('table',", sqlite3.Quote(name), ",", sqlite3.Quote(name), ",0,", sqlite3.Quote(sql), ");\n")
			return nil
		default:
			_ = s.showDefinition(row)
		}
		return s.dumpRows(row[1])
	})
	if writable {
		s.text("PRAGMA writable_schema=OFF;\n")
	}
	s.text(map[bool]string{true: "COMMIT;\n", false: "ROLLBACK; -- due to errors\n"}[err == nil])
	return err
}

func (s *session) showDefinition(row []string) error {
	sql := row[0]
	if rest, found := strings.CutPrefix(sql, "CREATE TABLE "); found && strings.IndexAny(rest, `"'`) == 0 {
		sql = "CREATE TABLE IF NOT EXISTS " + rest
	}
	s.text(sql, ";\n")
	return nil
}

func (s *session) dumpRows(table string) error {
	var columns []string // which leaves out those that are generated
	err := s.eachRow("SELECT name FROM pragma_table_info(?1)", []string{table}, func(row []string) error {
		columns = append(columns, sqlite3.QuoteIdentifier(row[0]))
		return nil
	})
	if err != nil {
		return err
	}
	defer func(before style) { s.style = before }(s.style)
	s.style = style{mode: "insert", table: table}
	return s.query("SELECT "+strings.Join(columns, ",")+" FROM "+sqlite3.QuoteIdentifier(table), nil, s.show)
}

// listNames prints names in columns, within 80 cells.
func (s *session) listNames(sql, pattern string) error {
	var names []string
	width := 0
	err := s.eachRow(sql, []string{pattern}, func(row []string) error {
		names, width = append(names, row[0]), max(width, len(row[0]))
		return nil
	})
	columns := max(80/(width+2), 1)
	rows := (len(names) + columns - 1) / columns
	for row := range rows {
		for i := row; i < len(names); i += rows {
			if i > row {
				s.text("  ")
			}
			s.text(names[i], strings.Repeat(" ", width-len(names[i])))
		}
		s.text("\n")
	}
	return err
}
