// Package awk has POSIX's awk, with the best known of gawk's extensions. A program
// is compiled to closures. Text is characters, as in gawk, unless it is called as mawk
// or the locale is C.
package awk

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/guard"
)

const help = `Usage: awk [OPTION]... PROGRAM [FILE | NAME=VALUE]...
Run a program over the records of files.
  -F SEPARATOR    set FS
  -v NAME=VALUE   set a variable before BEGIN
  -f FILE         read the program from a file; -e TEXT adds to it
  -i inplace      replace each file with what is printed for it; INPLACE_SUFFIX keeps a copy
  -b              take text as bytes, as mawk and the C locale do
Beyond POSIX it has gensub, match with an array, asort, asorti, strftime, systime,
mktime, strtonum, and, or, xor, lshift, rshift, isarray, length of an array, arrays
of arrays, nextfile, RS as a regular expression, RT, IGNORECASE, FPAT, FIELDWIDTHS,
BEGINFILE, ENDFILE, ARGIND, ERRNO and PROCINFO["sorted_in"].
`

// Commands returns awk, also under the names gawk and mawk.
func Commands() (commands []command.Command) {
	for _, name := range []string{"awk", "gawk", "mawk"} {
		commands = append(commands, command.Command{Name: name, Help: help, Run: run, FailureCode: 2})
	}
	return commands
}

func run(c *command.Call) error {
	flags, err := command.ParseFlags("+ F|field-separator= v|assign= f|file= e|source= i|include= V|version W= posix re-interval b|characters-as-bytes", c.Args[1:])
	if err != nil {
		return err
	}
	if option, given := flags.Value("W"); flags.Has("V") || strings.HasPrefix(option, "v") {
		_, err := io.WriteString(c.Stdout, "awk (Sandhost, POSIX with extensions of GNU Awk)\n")
		return err
	} else if given && option != "interactive" && option != "posix" {
		return fmt.Errorf("the option '-W %s' is not supported; see --help", option)
	}
	source, err := programText(c, &flags)
	if err != nil {
		return err
	}
	m := &machine{call: c, globals: map[string]*cell{}, random: rand.New(rand.NewPCG(rand.Uint64(), 0))}
	if m.inPlace, err = wantsInPlace(flags); err != nil {
		return err
	}
	defer m.abandonEdit()
	m.chooseDialect(flags)
	defer m.Watch(c, m.countHeld)()
	m.openStandard()
	_, err = attempt(func() flow {
		m.prepare(flags)
		m.execute(parse(source, m.dialect))
		return onward
	})
	return cmp.Or(err, m.closeAll(), c.Err(), error(command.Exit(m.status)))
}

// attempt turns the package's own panics back into results.
func attempt(s statement) (ended flow, err error) {
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case flow:
			ended = reason
		case guard.Abort:
			err = reason.Err
		default:
			panic(reason)
		}
	}()
	return s(), nil
}

func programText(c *command.Call, flags *command.Flags) (string, error) {
	var parts []string
	for _, flag := range flags.List {
		switch flag.Name {
		case "e":
			parts = append(parts, flag.Value)
		case "f":
			data, err := c.ReadFile(flag.Value)
			if err != nil {
				return "", fmt.Errorf("cannot open %s (%s)", flag.Value, command.Reason(err))
			}
			parts = append(parts, string(data))
		}
	}
	if parts == nil {
		if len(flags.Operands) == 0 {
			return "", errors.New("no program is given; see --help")
		}
		parts, flags.Operands = flags.Operands[:1], flags.Operands[1:]
	}
	const compiledPerByte = 100
	source := strings.Join(parts, "\n")
	return source, c.Reserve(compiledPerByte * int64(len(source)))
}

func (m *machine) prepare(flags command.Flags) {
	define := func(name string, v value) *cell {
		m.global(name).value = v
		return m.global(name)
	}
	m.nr, m.fnr, m.rstart, m.rlength = define("NR", number(0)), define("FNR", number(0)), define("RSTART", number(0)), define("RLENGTH", number(-1))
	m.fs, m.ofs, m.rs, m.ors = define("FS", text(" ")), define("OFS", text(" ")), define("RS", text("\n")), define("ORS", text("\n"))
	m.subsep, m.convfmt, m.ofmt = define("SUBSEP", text("\x1c")), define("CONVFMT", text("%.6g")), define("OFMT", text("%.6g"))
	m.filename, m.rt, m.ignoreCase = define("FILENAME", text("")), m.global("RT"), m.global("IGNORECASE")
	m.errno = m.global("ERRNO")
	m.prepareSplitting()
	for _, entry := range m.call.Env {
		name, setting, _ := strings.Cut(entry, "=")
		m.put(m.arrayOf(m.global("ENVIRON")), name, fromInput(setting))
	}
	argv := m.arrayOf(m.global("ARGV"))
	m.fill(argv, len(flags.Operands), func(i int) value { return fromInput(flags.Operands[i]) })
	m.put(argv, "0", text(path.Base(m.call.Args[0])))
	define("ARGC", number(float64(argv.count)))
	m.setLine("")
	for _, flag := range flags.List {
		if flag.Name == "F" {
			m.assign("FS=" + flag.Value)
		} else if flag.Name == "v" && !m.assign(flag.Value) {
			m.fail("improper assignment: -v %s", flag.Value)
		}
	}
}

// assign carries out an argument of the form name=value, if it is one.
func (m *machine) assign(argument string) bool {
	name, setting, found := strings.Cut(argument, "=")
	if name == "inplace::suffix" {
		name = "INPLACE_SUFFIX"
	} else if found && name == "inplace::enable" {
		m.editsPaused = !fromInput(setting).isTrue()
		return true
	}
	if !found || name == "" || isDigit(name[0]) || strings.Trim(name, nameBytes) != "" {
		return false
	}
	if v := fromInput(unescape(setting, m.dialect)); name == "NF" {
		m.setCount(integer(v.number()))
	} else {
		m.store(m.globalPlace(name), v)
	}
	return true
}

func (m *machine) execute(prog program) {
	begin, rules, end := compile(m, prog)
	phase := func(s statement) flow {
		ended, err := attempt(s)
		m.Must(err)
		m.frames, m.depth, m.height, m.stack, m.listings, m.inFileRule = nil, 0, 0, m.stack[:0], nil, false
		return ended
	}
	records := func() flow {
		for {
			line, more := m.next()
			if !more {
				return exiting
			}
			m.setLine(line)
			if ended := rules(); ended > nextRecord {
				return ended
			}
		}
	}
	for ended := phase(begin); ended != exiting && len(prog.rules)+len(prog.end)+len(prog.beginFile)+len(prog.endFile) > 0; {
		if ended = phase(records); ended == nextFile {
			ended = phase(func() flow { m.endFile(); return onward })
		}
	}
	m.finishEdit()
	phase(end)
	m.finishEdit() // of a file that getline opened in END
}

// next reads a record of the main input.
func (m *machine) next() (string, bool) {
	if m.inFileRule {
		m.fail("getline cannot read the main input in BEGINFILE or ENDFILE")
	}
	for m.Check(); m.current != nil || m.startFile(); m.endFile() {
		if line, more := m.read(m.current); more {
			m.nr.value, m.fnr.value = number(m.nr.number()+1), number(m.fnr.number()+1)
			return line, true
		} else if m.current.err != nil {
			m.fail("cannot read %s (%s)", m.filename.s, command.Reason(m.current.err))
		}
	}
	return "", false
}

func (m *machine) endFile() {
	if m.current != nil {
		_, _ = m.close(m.current) // it was only read
		m.current = nil
		m.fileRule(m.onEndFile)
	}
}

// fileRule runs the BEGINFILE or ENDFILE rules, and reports whether they ask for the next file.
func (m *machine) fileRule(rule statement) (skip bool) {
	if rule == nil {
		return false
	}
	m.inFileRule = true
	ended := rule()
	switch m.inFileRule = false; ended {
	case exiting:
		panic(ended)
	case nextRecord:
		m.fail("next cannot be used in BEGINFILE or ENDFILE")
	}
	return ended == nextFile
}

// nextOperand returns the name of the next file of the main input, or "".
func (m *machine) nextOperand() string {
	for m.operand+1 < integer(m.global("ARGC").number()) {
		m.operand++
		m.Round(int64(m.operand))
		if e := m.global("ARGV").array.find(textKey(fmt.Sprint(m.operand))); e != nil && m.text(e.value) != "" && !m.assign(m.text(e.value)) {
			if m.dialect != mawk {
				m.global("ARGIND").value = number(float64(m.operand))
			}
			return m.text(e.value)
		}
	}
	if m.anyFile {
		return ""
	}
	return "-"
}

func (m *machine) startFile() bool {
	for name := m.nextOperand(); name != ""; name = m.nextOperand() {
		m.anyFile, m.filename.value, m.fnr.value, m.errno.value = true, fromInput(name), number(0), text("")
		var err error
		if m.current, err = m.openFile(name); m.inPlace {
			m.startEdit(name)
		}
		switch skip := m.fileRule(m.onBeginFile); {
		case skip:
			m.endFile()
		case err != nil:
			m.fail("cannot open %s (%s)", name, command.Reason(err))
		default:
			return true
		}
	}
	return false
}
