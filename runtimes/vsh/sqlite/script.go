package sqlite

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// splitter finds where statements end, a line at a time.
type splitter struct {
	text []byte
	// ends are the offsets after each complete statement.
	ends []int
	// closer is what ends the open string or comment.
	closer string
	// opening holds the first words of the open statement, and last its last two tokens.
	opening []string
	last    [2]string
}

func (p *splitter) idle() bool { return p.closer == "" && p.opening == nil }

func isWordByte(b byte) bool { return b >= 0x80 || b == '_' || b-'0' < 10 || (b|0x20)-'a' < 26 }

func (p *splitter) add(line []byte) {
	at := len(p.text)
	for p.text = append(append(p.text, line...), '\n'); at < len(p.text); {
		rest, size := p.text[at:], 1
		switch quote := strings.IndexByte("'\"`[", rest[0]); {
		case p.closer != "":
			if size = bytes.Index(rest, []byte(p.closer)); size < 0 {
				return
			}
			size, p.closer = size+len(p.closer), ""
		case bytes.HasPrefix(rest, []byte("--")):
			return
		case bytes.HasPrefix(rest, []byte("/*")):
			size, p.closer = 2, "*/"
		case rest[0] <= ' ':
		// The body of a trigger has semicolons of its own.
		case rest[0] == ';' && (!p.inTrigger() || p.last == [2]string{";", "END"}):
			p.ends, p.opening = append(p.ends, at+1), nil
		default:
			for isWordByte(rest[0]) && isWordByte(rest[size]) {
				size++
			}
			const longestKeyword = 10
			if p.last = [2]string{p.last[1], strings.ToUpper(string(rest[:min(size, longestKeyword)]))}; len(p.opening) < 3 {
				p.opening = append(p.opening, p.last[1])
			}
			if quote >= 0 {
				p.closer = "'\"`]"[quote : quote+1]
			}
		}
		at += size
	}
}

func (p *splitter) inTrigger() bool {
	if len(p.opening) < 3 || p.opening[0] != "CREATE" {
		return false
	}
	return p.opening[1] == "TRIGGER" || strings.HasPrefix(p.opening[1], "TEMP") && p.opening[2] == "TRIGGER"
}

// runLines runs SQL and dot commands. In a script an error is reported, and the next line runs.
func (s *session) runLines(r io.Reader, script bool) error {
	lines := s.Lines(r)
	defer lines.Close()
	var pending splitter
	var reserved int64
	defer func() { s.Release(reserved) }()
	for number, start := 1, 1; ; number++ {
		if !lines.Ready() {
			if err := s.out.Flush(); err != nil {
				return err
			}
		}
		line, _, err := lines.Next()
		ended := errors.Is(err, io.EOF)
		if err != nil && !ended {
			return err
		}
		if len(pending.text) == 0 {
			start = number
		}
		if s.echo && !ended {
			_, _ = fmt.Fprintf(s.out, "%s\n", line)
		}
		if more := int64(2*(len(pending.text)+len(line))) - reserved; more > 0 {
			if err := s.Reserve(more); err != nil {
				return err
			}
			reserved += more
		}
		switch {
		case len(pending.text) == 0 && bytes.HasPrefix(line, []byte("#")):
		case len(pending.text) == 0 && bytes.HasPrefix(line, []byte(".")):
			err = s.dot(splitWords(string(line[1:])))
		default:
			if pending.add(line); pending.idle() || ended {
				err = s.runStatements(&pending)
			}
		}
		if err = unlessEOF(err); err != nil {
			if _, exiting := errors.AsType[command.Exit](err); exiting || s.out.Flush() != nil || s.Err() != nil {
				return cmp.Or(s.out.Flush(), s.Err(), err)
			}
			where := ""
			if script {
				where = fmt.Sprintf(" near line %d", start)
			}
			_, _ = fmt.Fprintf(s.Stderr, "Error%s: %s\n", where, describe(err))
			if s.failed = true; s.bail || !script {
				return command.Exit(1)
			}
		}
		if ended {
			return nil
		}
	}
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s *session) runStatements(p *splitter) (err error) {
	text, ends, start, ran := p.text, p.ends, 0, len(p.ends) > 0 || p.opening != nil
	ends = append(ends, len(text))
	*p = splitter{text: text[:0]}
	for i := 0; i < len(ends) && err == nil; i++ {
		err, start = s.query(string(text[start:ends[i]]), nil, s.show), ends[i]
	}
	if s.once && ran {
		return cmp.Or(err, s.redirect(""))
	}
	return err
}

// query prepares each statement of sql and hands it to use. All SQL goes through here, for [session.authorize].
func (s *session) query(sql string, parameters []string, use func(*sqlite3.Stmt) error) error {
	for strings.TrimSpace(sql) != "" {
		s.preparing = true
		statement, rest, err := s.db.Prepare(sql)
		if s.preparing, sql = false, rest; statement == nil {
			return err
		}
		for i, parameter := range parameters {
			err = cmp.Or(err, statement.BindText(i+1, parameter))
		}
		if err == nil {
			err = use(statement)
		}
		if err = cmp.Or(err, statement.Err(), statement.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) exec(sql string) error { return s.query(sql, nil, (*sqlite3.Stmt).Exec) }

// eachRow visits the rows of a query as text.
func (s *session) eachRow(sql string, parameters []string, visit func(row []string) error) error {
	return s.query(sql, parameters, func(statement *sqlite3.Stmt) (err error) {
		for row := make([]string, statement.ColumnCount()); err == nil && statement.Step(); {
			for i := range row {
				row[i] = statement.ColumnText(i)
			}
			err = visit(row)
		}
		return err
	})
}

// splitWords splits a dot command. Backslashes work except within single quotes.
func splitWords(line string) (words []string) {
	unescape := strings.NewReplacer(`\t`, "\t", `\n`, "\n", `\r`, "\r", `\"`, `"`, `\\`, `\`).Replace
	for line = strings.TrimSpace(line); line != ""; {
		quote, enders, end := line[0], " \t", 0
		if quote == '"' || quote == '\'' {
			enders, line = line[:1], line[1:]
		}
		for ; end < len(line) && strings.IndexByte(enders, line[end]) < 0; end++ {
			if quote == '"' && line[end] == '\\' && end+1 < len(line) {
				end++
			}
		}
		word := line[:end]
		if quote != '\'' {
			word = unescape(word)
		}
		words, line = append(words, word), strings.TrimSpace(line[min(end+1, len(line)):])
	}
	return words
}
