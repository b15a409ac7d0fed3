package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// dotNames is in the order in which a shortened name is looked up.
const dotNames = "backup bail databases dump echo exit headers help import indexes indices mode nullvalue output once open print quit read schema separator tables timeout"

func (s *session) dot(words []string) error {
	if len(words) == 0 {
		return nil
	}
	names := strings.Fields(dotNames)
	at := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, words[0]) })
	if at < 0 {
		return fmt.Errorf("the command .%s is not supported; see .help", words[0])
	}
	name, args := names[at], words[1:]
	if len(args) == 0 && slices.Contains(strings.Fields("backup bail echo headers mode nullvalue once read separator timeout"), name) {
		return fmt.Errorf(".%s needs an argument; see .help", name)
	}
	first := append(args, "")[0]
	if strings.HasPrefix(first, "--") && name != "import" && name != "print" {
		return fmt.Errorf("the option %s of .%s is not supported", first, name)
	}
	on := slices.Contains([]string{"on", "yes", "true", "1"}, strings.ToLower(first))
	switch name {
	case "bail":
		s.bail = on
	case "echo":
		s.echo = on
	case "headers":
		s.headers, s.headersGiven = on, true
	case "nullvalue":
		s.null = first
	case "separator":
		if s.between = first; len(args) > 1 {
			s.after = args[1]
		}
	case "mode":
		return s.dotMode(first, args[1:])
	case "help":
		s.text(help)
	case "print":
		s.text(strings.Join(args, " "), "\n")
	case "exit", "quit":
		code, _ := strconv.Atoi(first)
		if code == 0 && s.failed {
			code = 1
		}
		return command.Exit(code)
	case "timeout":
		milliseconds, _ := strconv.Atoi(first)
		return s.db.BusyTimeout(time.Duration(milliseconds) * time.Millisecond)
	case "output", "once":
		err := s.redirect(first)
		s.once = name == "once"
		return err
	case "open":
		if err := s.open(first); err != nil {
			return errors.Join(err, s.open(""))
		}
	case "read":
		return s.read(first)
	case "import":
		return s.importFile(args)
	case "backup":
		return s.backup(args)
	default:
		err := s.describeSchema(name, append([]string{cmp.Or(first, "%")}, args[min(1, len(args)):]...))
		if s.once {
			return cmp.Or(err, s.redirect(""))
		}
		return err
	}
	return nil
}

func (s *session) dotMode(mode string, rest []string) error {
	if mode == "columns" || mode == "lines" || mode == "col" {
		mode = map[byte]string{'c': "column", 'l': "line"}[mode[0]]
	}
	if len(rest) > 0 && mode != "insert" || !s.setMode(mode) {
		return errors.New("the modes are list, csv, tabs, json, line, column, table, markdown, box, quote and insert, with no options")
	}
	if s.after, s.table = "\n", append(rest, "table")[0]; mode == "csv" {
		s.after = "\r\n"
	}
	s.headers = s.headers || mode == "column" && !s.headersGiven
	return nil
}

// redirect sends the rows to a file, or with "" back to stdout.
func (s *session) redirect(name string) error {
	err := s.out.Flush()
	if s.file != nil {
		err = cmp.Or(err, s.file.Close())
	}
	s.file, s.once = nil, false
	if s.out.Reset(s.Stdout); err != nil || name == "" || name == "stdout" {
		return err
	} else if name[0] == '|' {
		return errors.New("output cannot go to a command; use a pipe of the shell")
	}
	f, err := s.Create(name)
	if err == nil {
		s.file = f
		s.out.Reset(f)
	}
	return err
}

func (s *session) read(name string) error {
	const deepest = 25
	if s.depth++; s.depth > deepest {
		_, _ = fmt.Fprintf(s.Stderr, "Error: .read is nested more than %d deep\n", deepest)
		return command.Exit(1)
	}
	defer func() { s.depth-- }()
	f, err := s.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	return s.runLines(f, true)
}

func (s *session) backup(args []string) error {
	if len(args) == 1 {
		args = []string{"main", args[0]}
	} else if len(args) > 2 {
		return errors.New(".backup takes a file, or a database and a file")
	}
	return s.db.Backup(args[0], s.uri(s.Path(args[1]), "rwc"))
}
