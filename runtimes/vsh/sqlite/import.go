package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// records reads delimited text. Unlike encoding/csv it takes any quotes and keeps empty lines, as the real command does.
type records struct {
	rest      string
	separator byte
	line      int
}

func (r *records) next() (fields []string) {
	for r.line++; r.rest != "" || fields != nil; {
		var quoted string
		if strings.HasPrefix(r.rest, `"`) {
			end := 1
			for ; end < len(r.rest) && (r.rest[end] != '"' || strings.HasPrefix(r.rest[end:], `""`)); end++ {
				if r.rest[end] == '"' {
					end++
				}
			}
			quoted, r.rest = strings.ReplaceAll(r.rest[1:end], `""`, `"`), r.rest[min(end+1, len(r.rest)):]
			r.line += strings.Count(quoted, "\n")
		}
		end := 0
		for end < len(r.rest) && r.rest[end] != r.separator && r.rest[end] != '\n' {
			end++
		}
		field, last := r.rest[:end], end == len(r.rest) || r.rest[end] == '\n'
		if r.rest = r.rest[min(end+1, len(r.rest)):]; last {
			return append(fields, quoted+strings.TrimSuffix(field, "\r"))
		}
		// No table has more columns, so further ones are only counted as too many.
		const mostColumns = 1 << 15
		fields = append(fields[:min(len(fields), mostColumns)], quoted+field)
	}
	return nil
}

func (s *session) importFile(args []string) error {
	separator, skip := s.between, 0
	var operands []string
	for ; len(args) > 0; args = args[1:] {
		switch option := strings.TrimLeft(args[0], "-"); {
		case option == args[0] || option == "":
			operands = append(operands, args[0])
		case option == "csv":
			separator = ","
		case option == "skip" && len(args) > 1:
			args = args[1:]
			skip, _ = strconv.Atoi(args[0])
		default:
			return fmt.Errorf("the option %s of .import is not supported", args[0])
		}
	}
	if len(operands) != 2 {
		return errors.New(".import needs a file and a table")
	} else if len(separator) != 1 {
		return errors.New(".import needs a separator of one byte")
	}
	text, err := s.ReadFile(operands[0])
	if err != nil {
		return err
	}
	r, table := &records{rest: strings.TrimPrefix(string(text), "\ufeff"), separator: separator[0]}, sqlite3.QuoteIdentifier(operands[1])
	for ; skip > 0 && r.rest != ""; skip-- {
		r.next()
	}
	columns := 0
	if err := s.eachRow("SELECT 1 FROM pragma_table_info(?1)", operands[1:], func([]string) error { columns++; return nil }); err != nil {
		return err
	}
	if columns == 0 {
		names := r.next()
		if columns = len(names); columns == 0 {
			return fmt.Errorf("%s: empty file", operands[0])
		}
		for i, name := range names {
			names[i] = sqlite3.QuoteIdentifier(cmp.Or(name, "?")) + " TEXT"
		}
		if err := s.exec("CREATE TABLE " + table + "(\n" + strings.Join(names, ", ") + ")"); err != nil {
			return err
		}
	}
	if err := s.exec("SAVEPOINT import"); err != nil {
		return err
	}
	err = s.query("INSERT INTO "+table+" VALUES(?"+strings.Repeat(",?", columns-1)+")", nil, func(insert *sqlite3.Stmt) error {
		for r.rest != "" && s.Err() == nil {
			where := r.line + 1
			fields, err := r.next(), insert.ClearBindings()
			if len(fields) != columns {
				_, _ = fmt.Fprintf(s.Stderr, "%s:%d: expected %d columns but found %d\n", operands[0], where, columns, len(fields))
			}
			for i, field := range fields[:min(len(fields), columns)] {
				err = cmp.Or(err, insert.BindText(i+1, field))
			}
			if err = cmp.Or(err, insert.Exec()); err != nil {
				_, _ = fmt.Fprintf(s.Stderr, "%s:%d: INSERT failed: %s\n", operands[0], where, describe(err))
				s.failed = true
			}
		}
		return s.Err()
	})
	return cmp.Or(err, s.exec("RELEASE import"))
}
