// Package sqlite provides sqlite3 as a command of the virtual shell, on its
// files. It is apart from the bundled commands because SQLite adds 12 MB to a
// program and a minute to a cold build, which only those who import it pay.
package sqlite

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
	"github.com/sandhost/sandhost/workspace"
)

// Options bounds each run of sqlite3.
type Options struct {
	// Memory is the most bytes that SQLite can allocate; 64 MiB if it is zero. A run
	// counts all of it against the script's limit, and takes at most half of that.
	Memory int64
}

const help = `Usage: sqlite3 [OPTION]... [DATABASE [SQL]...]
Run SQL and dot commands from the arguments, or else from stdin. Without a database, it is in memory.
  -list -csv -tabs -json -line -column -table -markdown -box -quote   how to print rows
  -header  -noheader  -separator S  -newline S  -nullvalue S
  -readonly  -bail  -echo  -cmd COMMAND  -init FILE  -version
Dot commands:
  .tables [PATTERN]   .indexes [TABLE]   .schema [PATTERN]   .dump [PATTERN]...   .databases
  .mode MODE [TABLE]  .headers on|off    .separator COLUMN [ROW]   .nullvalue S
  .import [--csv] [--skip N] FILE TABLE  .read FILE   .output [FILE]   .once FILE   .open [FILE]
  .backup [DB] FILE   .print TEXT   .bail on|off   .echo on|off   .timeout MS   .help   .quit   .exit [CODE]
`

// Commands returns sqlite3. Runs of it lock their databases against each other, in all shells that are given it.
func Commands(options Options) []command.Command {
	locks := &locks{held: map[fileID]*lock{}}
	return []command.Command{{Name: "sqlite3", Help: help, Run: func(c *command.Call) error { return options.run(c, locks) }}}
}

// session is one run of the command.
type session struct {
	*command.Call
	style
	db     *sqlite3.Conn
	vfs    string
	memory int64
	out    *bufio.Writer
	// file is where .output has sent the rows, and once says that it is for one statement.
	file                   workspace.File
	once, bail, echo       bool
	readOnly, headersGiven bool
	failed, preparing      bool
	depth                  int64
}

func (o Options) run(c *command.Call, locks *locks) (err error) {
	s := &session{Call: c, style: style{mode: "list", between: "|", after: "\n"}, out: bufio.NewWriter(c.Stdout), vfs: "vsh-" + rand.Text()}
	if s.memory = min(cmp.Or(max(o.Memory, 0), 64<<20), 4<<30); c.Budget.Limits.Memory >= 0 {
		s.memory = min(s.memory, c.Budget.Limits.Memory/2)
	}
	first, operands, err := s.parseArgs(c.Args[1:])
	if err = cmp.Or(err, c.Reserve(s.memory)); err != nil {
		return err
	}
	vfs.Register(s.vfs, &storage{call: c, locks: locks, scratch: workspace.NewMemory(workspace.MemoryLimits{Bytes: s.memory})})
	defer vfs.Unregister(s.vfs)
	defer func() {
		// The library panics when SQLite runs out of memory, its stack included.
		if reason := recover(); reason != nil {
			err = fmt.Errorf("%v; SQLite may use %d bytes, which its option Memory and the limit option Memory raise", reason, s.memory)
		}
		err = cmp.Or(s.redirect(""), err, s.close())
	}()
	if len(operands) == 0 {
		operands = []string{""}
	}
	if err := s.open(operands[0]); err != nil {
		return errors.New(describe(err))
	}
	for _, text := range slices.Concat(first, operands[1:]) {
		if err := s.runLines(strings.NewReader(text), false); err != nil {
			return err
		}
	}
	if len(operands) == 1 {
		err = s.runLines(c.Stdin, true)
	}
	if err == nil && s.failed {
		return command.Exit(1)
	}
	return err
}

// parseArgs returns the commands to run first, and the operands. Options take one dash or two.
func (s *session) parseArgs(args []string) (first, operands []string, err error) {
	var value string
	settings := map[string]*string{"separator": &s.between, "newline": &s.after, "nullvalue": &s.null, "cmd": &value, "init": &value}
	switches := map[string]*bool{"readonly": &s.readOnly, "bail": &s.bail, "echo": &s.echo, "batch": new(bool), "safe": new(bool)}
	for ; len(args) > 0; args = args[1:] {
		name, isOption := strings.CutPrefix(args[0], "-")
		switch name = strings.TrimPrefix(name, "-"); {
		case !isOption || strings.ContainsAny(name, " \n"): // which is an SQL comment
			operands = append(operands, args[0])
		case settings[name] != nil && len(args) == 1:
			return nil, nil, fmt.Errorf("missing argument to %s", args[0])
		case settings[name] != nil:
			if args = args[1:]; name == "cmd" {
				first = append(first, args[0])
			} else if *settings[name] = args[0]; name == "init" {
				first = slices.Insert(first, 0, `.read "`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)+`"`)
			}
		case switches[name] != nil:
			*switches[name] = true
		case name == "header" || name == "headers" || name == "noheader":
			s.headers, s.headersGiven = name != "noheader", true
		case name == "version":
			return nil, []string{"", "SELECT sqlite_version() || ' ' || sqlite_source_id()"}, nil
		case name == "help":
			return nil, []string{"", ".help"}, nil
		case !s.setMode(name):
			return nil, nil, fmt.Errorf("the option '%s' is not supported; see --help", args[0])
		}
	}
	return first, operands, nil
}

func (s *session) close() (err error) {
	db := s.db
	if s.db = nil; db == nil {
		return nil
	}
	defer func() { _ = recover() }() // after running out of memory, it may again
	for _, statement := range slices.Collect(db.Stmts()) {
		_ = statement.Close()
	}
	return db.Close()
}

// open connects to a database. Of a URI, only the path and the mode count, so it cannot name the host's filesystem.
func (s *session) open(name string) (err error) {
	if err := s.close(); err != nil {
		return err
	}
	mode := "rwc"
	if rest, isURI := strings.CutPrefix(name, "file:"); isURI {
		rest, rawQuery, _ := strings.Cut(rest, "?")
		query, _ := url.ParseQuery(rawQuery)
		if name, err = url.PathUnescape(rest); err != nil {
			return err
		}
		mode = cmp.Or(query.Get("mode"), mode)
	}
	full := s.Path(name)
	if name == "" || name == ":memory:" {
		full, mode = "main", "memory"
	} else if s.readOnly {
		mode = "ro"
	}
	uri := s.uri(full, mode)
	if mode != "memory" && usesWAL(s.FS, full) {
		uri += "&_pragma=locking_mode(exclusive)" // the only way to a write-ahead log without shared memory
	}
	s.db, err = sqlite3.OpenContext(sqlite3.WithMaxMemory(s.Context, s.memory), uri)
	if err != nil {
		return fmt.Errorf("unable to open database %q: %s", name, describe(err))
	}
	s.db.SetInterrupt(s.Context)
	err = errors.Join(s.db.SetAuthorizer(s.authorize), s.db.BusyTimeout(5*time.Second), fts5.Register(s.db), s.defineRegexp())
	// The library's defaults are stricter than those of the real command.
	for option, on := range map[sqlite3.DBConfig]bool{
		sqlite3.DBCONFIG_ENABLE_FKEY: false, sqlite3.DBCONFIG_DQS_DML: true, sqlite3.DBCONFIG_DQS_DDL: true, sqlite3.DBCONFIG_TRUSTED_SCHEMA: true,
	} {
		_, failure := s.db.Config(option, on)
		err = cmp.Or(err, failure)
	}
	return err
}

// defineRegexp adds the function behind the operator REGEXP, which the real command has too.
func (s *session) defineRegexp() error {
	var pattern string
	var re *regex.Regexp
	return s.db.CreateFunction("regexp", 2, sqlite3.DETERMINISTIC|sqlite3.INNOCUOUS, func(ctx sqlite3.Context, args ...sqlite3.Value) {
		if args[0].Type() == sqlite3.NULL || args[1].Type() == sqlite3.NULL {
			return
		}
		var err error
		if wanted := args[0].Text(); re == nil || wanted != pattern {
			if re != nil {
				s.Release(re.Held())
			}
			pattern = wanted
			re, err = regex.Compile(s.Context, pattern, regex.Options{Syntax: regex.Perl, Reserve: s.Reserve})
		}
		matches := false
		if err == nil {
			matches, err = re.Match(args[1].Text())
		}
		if ctx.ResultBool(matches); err != nil {
			ctx.ResultError(err)
		}
	})
}

func (s *session) uri(path, mode string) string {
	return "file:" + url.PathEscape(path) + "?" + url.Values{"vfs": {s.vfs}, "mode": {mode}}.Encode()
}

// authorize keeps ATTACH and VACUUM INTO on the virtual files: a URI could choose
// the host's with ?vfs=os. SQLite gives "" for a name that is computed, and so
// cannot be checked, and also for VACUUM's own file, which it attaches as it runs.
func (s *session) authorize(action sqlite3.AuthorizerActionCode, name, _, _, _ string) sqlite3.AuthorizerReturnCode {
	if action == sqlite3.AUTH_ATTACH && (name == "" && s.preparing || strings.HasPrefix(strings.ToLower(name), "file:")) {
		s.Warnf("a database to attach needs a plain file name in quotes, not a URI or an expression")
		return sqlite3.AUTH_DENY
	}
	return sqlite3.AUTH_OK
}

// describe words an error as SQLite does, without the library's prefixes.
func describe(err error) string {
	text := command.Describe(err)
	if failure, ok := errors.AsType[*sqlite3.Error](err); ok && failure.Unwrap() == nil {
		text = strings.TrimPrefix(text, failure.Code().Error()+": ")
	}
	return strings.TrimPrefix(text, "sqlite3: ")
}
