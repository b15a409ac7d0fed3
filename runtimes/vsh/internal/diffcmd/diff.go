package diffcmd

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

const diffHelp = `Usage: diff [OPTION]... OLD NEW
Compare files or folders line by line. The exit code is 0 if they are the same, 1 if not, 2 for trouble.
  -u, -U N, --unified[=N]   -c, -C N, --context[=N]   --normal
  -y, --side-by-side   -W, --width=N   --suppress-common-lines   --left-column
  -q, --brief          -s, --report-identical-files
  -r, --recursive      -N, --new-file   -x, --exclude=GLOB   -X, --exclude-from=FILE   --no-dereference
  -i, --ignore-case    -w, --ignore-all-space   -b, --ignore-space-change   -Z, --ignore-trailing-space
  -E, --ignore-tab-expansion   -B, --ignore-blank-lines   -I, --ignore-matching-lines=REGEX   --strip-trailing-cr
  -p, --show-c-function   -F, --show-function-line=REGEX   --label=NAME   --color[=WHEN]
  -a, --text   -d, --minimal   -t, --expand-tabs   -T, --initial-tab
      --old-line-format=F, --new-line-format=F, --unchanged-line-format=F, --line-format=F  with %L, %l and %dn
`

const diffFlags = "u U= unified=? c C= context=? normal y|side-by-side W|width= suppress-common-lines left-column q|brief s|report-identical-files " +
	"r|recursive N|new-file x|exclude= X|exclude-from= no-dereference i|ignore-case w|ignore-all-space b|ignore-space-change Z|ignore-trailing-space " +
	"E|ignore-tab-expansion B|ignore-blank-lines I|ignore-matching-lines= strip-trailing-cr p|show-c-function F|show-function-line= L|label= color=? " +
	"a|text d|minimal t|expand-tabs T|initial-tab old-line-format= new-line-format= unchanged-line-format= line-format= speed-large-files|H binary"

type differ struct {
	*command.Call
	leniency
	flags command.Flags
	out   printer
	// style is u, c, y, f for line formats, or n for normal.
	style              byte
	context, width     int
	ignored, functions *regex.Regexp
	excluded           []string
	// switches are the options as they were given, for the line before each file of a folder.
	switches                     string
	color, expandTabs, tabIndent bool
	differs                      bool
}

// operand is one side of a comparison. Without info it is stdin, or absent.
type operand struct {
	name, label string
	info        fs.FileInfo
	absent      bool
	text        []byte
	lines       [][]byte
}

func (o *operand) isDir() bool { return o.info != nil && o.info.IsDir() }

func runDiff(c *command.Call) error {
	flags, err := command.ParseFlags(diffFlags, c.Args[1:])
	if err != nil {
		return err
	}
	d := &differ{Call: c, flags: flags, out: printer{bufio.NewWriter(c.Stdout)}}
	if err := cmp.Or(d.parseStyle(), d.parsePatterns()); err != nil {
		return err
	}
	if len(flags.Operands) < 2 {
		return fmt.Errorf("missing operand after '%s'", c.Args[len(c.Args)-1])
	} else if len(flags.Operands) > 2 {
		return fmt.Errorf("extra operand '%s'", flags.Operands[2])
	}
	switches := slices.Clone(c.Args[1:])
	for _, name := range flags.Operands {
		at := len(switches) - 1
		for switches[at] != name {
			at--
		}
		switches = slices.Delete(switches, at, at+1)
	}
	for _, arg := range switches {
		if arg == "" || strings.ContainsAny(arg, " \t\n!\"$&'()*;<=>?[\\^`|") {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		d.switches += " " + arg
	}
	w := walker{differ: d}
	if err := cmp.Or(w.compare([2]string(flags.Operands)), d.out.Flush()); err != nil || w.troubled || !d.differs {
		return err
	}
	return command.Exit(1)
}

func (d *differ) parseStyle() (err error) {
	f := d.flags
	d.leniency = leniency{f.Has("i"), f.Has("w"), f.Has("b"), f.Has("Z"), f.Has("E")}
	d.color, d.expandTabs, d.tabIndent = slices.Contains(f.Values("color"), "always"), f.Has("t"), f.Has("T")
	chosen := f.Last("u", "U", "unified", "c", "C", "context", "y", "normal")
	switch {
	case f.Has("old-line-format", "new-line-format", "unchanged-line-format", "line-format"):
		d.style = 'f'
	case chosen == "" && f.Has("p"):
		d.style = 'c'
	default:
		d.style = cmp.Or(chosen, "n")[0] | 0x20
	}
	if d.style == 'u' || d.style == 'c' {
		d.context, err = numberOr(f, f.Last("U", "unified", "C", "context"), 3, "context length")
	}
	var failure error
	const widest = 1 << 20
	if d.width, failure = numberOr(f, "W", 130, "width"); failure == nil && (d.width == 0 || d.width > widest) {
		failure = fmt.Errorf("the width must be from 1 to %d", widest)
	}
	return cmp.Or(err, failure)
}

func (d *differ) parsePatterns() (err error) {
	options, functions := regex.Options{Syntax: regex.Basic, Reserve: d.Reserve}, d.flags.Values("F")
	if d.flags.Has("p") {
		functions = append(functions, "^[[:alpha:]$_]")
	}
	if functions != nil {
		d.functions, err = regex.CompileAny(d.Context, functions, options)
	}
	if err == nil && d.flags.Has("I") {
		d.ignored, err = regex.CompileAny(d.Context, d.flags.Values("I"), options)
	}
	d.excluded = d.flags.Values("x")
	for _, name := range d.flags.Values("X") {
		list, failure := d.ReadFile(name)
		if err = cmp.Or(err, failure, d.Reserve(16*int64(bytes.Count(list, []byte("\n"))))); err == nil {
			d.excluded = append(d.excluded, strings.Split(string(list), "\n")...)
		}
	}
	return err
}

// heading names a file above its hunks.
func (o *operand) heading(zone *time.Location) string {
	when := time.Now()
	switch {
	case o.label != "":
		return o.label
	case o.absent:
		when = time.Unix(0, 0)
	case o.info != nil:
		when = o.info.ModTime()
	}
	return quoteName(o.name) + when.In(zone).Format("\t2006-01-02 15:04:05.000000000 -0700")
}

// quoteName writes a name as a C string, if it has a space or an unusual byte.
func quoteName(name string) string {
	var quoted []byte
	for _, b := range []byte(name) {
		if at := strings.IndexByte("\a\b\t\n\v\f\r\"\\", b); at >= 0 {
			quoted = append(quoted, '\\', `abtnvfr"\`[at])
		} else if b < ' ' || b > 0x7f {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	if len(quoted) == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + string(quoted) + `"`
}
