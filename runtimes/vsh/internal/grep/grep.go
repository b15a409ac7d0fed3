// Package grep has the commands that search files: grep and its kin, rg and fd.
package grep

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// Commands returns them all.
func Commands() []command.Command {
	with := func(name, syntax string) command.Command {
		return command.Command{Name: name, Help: grepHelp, FailureCode: 2, Run: func(c *command.Call) error { return grep(c, syntax) }}
	}
	return []command.Command{
		with("grep", "G"), with("egrep", "E"), with("fgrep", "F"), with("zgrep", "G"),
		{Name: "rg", Help: rgHelp, FailureCode: 2, Run: rg}, {Name: "fd", Help: fdHelp, Run: fd}, {Name: "fdfind", Help: fdHelp, Run: fd},
	}
}

const grepHelp = `Usage: grep [OPTION]... PATTERNS [FILE]...
Print the lines that match. The exit code is 0 if any does, 1 if none, 2 on an error.
zgrep searches what files in the gzip format hold.
  -G, -E, -F, -P    basic, extended, fixed or Perl patterns
  -e PATTERNS       a pattern, one a line; -f FILE reads them
  -i                ignore case
  -w, -x            match whole words, or whole lines
  -v                select the other lines
  -m NUM            stop after NUM lines of a file
  -c, -l, -L, -q    print counts, files with a match, files without, or nothing
  -o                print only what matches
  -n, -b, -H, -h    add line numbers, byte offsets or file names, or leave names out
  -A, -B, -C NUM    add lines after, before or around; -NUM is -C NUM
  -r, -R            search folders; -R follows every symlink
  -a, -I            take binary files as text, or skip them
  -s                say nothing of files that cannot be read
  -z, -Z            NUL ends a line, or a file's name
  --include=GLOB, --exclude=GLOB, --exclude-dir=GLOB, --exclude-from=FILE
  --color[=WHEN], --label=NAME, --group-separator=TEXT, --no-group-separator
  --binary-files=TYPE, -d ACTION, -D ACTION, -T, --line-buffered
`

const grepFlags = "E|extended-regexp F|fixed-strings G|basic-regexp P|perl-regexp e|regexp= f|file= i|y|ignore-case no-ignore-case " +
	"w|word-regexp x|line-regexp z|null-data s|no-messages v|invert-match V|version m|max-count= b|byte-offset n|line-number " +
	"line-buffered H|with-filename h|no-filename label= o|only-matching q|quiet|silent binary-files= a|text I d|directories= " +
	"D|devices= r|recursive R|dereference-recursive include= exclude= exclude-from= exclude-dir= L|files-without-match " +
	"l|files-with-matches c|count T|initial-tab Z|null B|before-context= A|after-context= C|context= separator|group-separator= " +
	"no-separator|no-group-separator color|colour=? U|binary 0 1 2 3 4 5 6 7 8 9"

func grep(c *command.Call, syntax string) error {
	flags, err := command.ParseFlags(grepFlags, c.Args[1:])
	if err != nil {
		return err
	} else if flags.Has("V") {
		_, err := io.WriteString(c.Stdout, "grep (Sandhost, compatible with GNU grep) 3.8\n")
		return err
	}
	list, err := patterns(c, &flags, true)
	if err != nil {
		return err
	}
	w := newWalker(c, flags.Has("R"), flags.Has("s"))
	w.gunzip = path.Base(c.Args[0]) == "zgrep"
	if err := w.configureGrep(flags); err != nil {
		return err
	}
	dialects := map[string]regex.Syntax{"G": regex.Basic, "E": regex.Extended, "F": regex.Fixed, "P": regex.Perl}
	options := regex.Options{
		Syntax: dialects[cmp.Or(flags.Last("G", "E", "F", "P"), syntax)], IgnoreCase: flags.Last("i", "no-ignore-case") == "i",
		Word: flags.Has("w"), Line: flags.Has("x"), Lenient: true, Bytes: regex.ByteLocale(c.Getenv), Reserve: c.Reserve,
	}
	if w.re, err = regex.CompileAny(c.Context, list, options); err != nil {
		return err
	}
	if (w.max == 0 || len(list) == 0 && !w.invert) && w.report != reportOthers {
		return command.Exit(1)
	}
	w.strictText = !options.Bytes && w.binaries != binariesAsText
	filter, err := newNameFilter(c, flags)
	if err != nil {
		return err
	}
	w.visit = w.open
	w.wanted = func(name string, entry fs.DirEntry) bool { return filter.admits(path.Base(name), entry.IsDir()) }
	return w.finish(w.grepOperands(flags, filter))
}

func (w *walker) grepOperands(flags command.Flags, filter nameFilter) (err error) {
	action, _ := flags.Value("d")
	recursive, operands := flags.Has("r", "R") || action == "recurse", flags.Operands
	if len(operands) == 0 && recursive {
		w.names = flags.Last("H", "h") != "h"
		return w.folder("", nil)
	} else if len(operands) == 0 {
		operands = []string{"-"}
	}
	for _, name := range operands {
		folder := w.isFolder(name)
		w.names = flags.Last("H", "h") == "H" || !flags.Has("h") && (len(operands) > 1 || folder && recursive)
		switch {
		case name == "-":
			label, _ := flags.Value("label")
			err = w.read(w.call.Stdin, cmp.Or(label, "(standard input)"))
		case !filter.admits(name, folder) || folder && action == "skip":
		case folder && recursive:
			err = w.folder(name, nil)
		default:
			err = w.open(name)
		}
		if err != nil {
			break
		}
	}
	return err
}

func (s *searcher) configureGrep(flags command.Flags) error {
	s.invert, s.only, s.numbers, s.offsets = flags.Has("v"), flags.Has("o"), flags.Has("n"), flags.Has("b")
	s.tab, s.nulAfterName = flags.Has("T"), flags.Has("Z")
	if flags.Has("z") {
		s.eol = 0
	}
	reports := map[string]report{"q": reportNothing, "l": reportMatching, "L": reportOthers, "c": reportCount}
	s.report = reports[cmp.Or(flags.Last("q"), flags.Last("l", "L"), flags.Last("c"))]
	digits := ""
	for _, flag := range flags.List {
		switch flag.Name {
		case "a", "I", "binary-files":
			kinds := map[string]binaries{"a": binariesAsText, "text": binariesAsText, "I": binariesSkipped, "without-match": binariesSkipped, "binary": binariesNoted}
			var known bool
			if s.binaries, known = kinds[cmp.Or(flag.Value, flag.Name)]; !known {
				return errors.New("unknown binary-files type")
			}
		case "color":
			if s.colors = (palette{}); flag.Value == "always" || flag.Value == "yes" || flag.Value == "force" {
				s.colors = palette{"\x1b[01;31m\x1b[K", "\x1b[35m\x1b[K", "\x1b[32m\x1b[K", "\x1b[36m\x1b[K", "\x1b[m\x1b[K"}
			}
		case "d":
			if flag.Value != "read" && flag.Value != "skip" && flag.Value != "recurse" {
				return fmt.Errorf("invalid argument '%s' for '--directories'", flag.Value)
			}
		case "0", "1", "2", "3", "4", "5", "6", "7", "8", "9":
			digits += flag.Name
		}
	}
	if digits != "" {
		flags.List = append(flags.List, command.Flag{Name: "C", Value: digits})
	}
	return s.readCounts(flags)
}

// nameFilter is --include, --exclude and --exclude-dir.
type nameFilter struct{ files, folders []rule }

func newNameFilter(c *command.Call, flags command.Flags) (filter nameFilter, err error) {
	for _, flag := range flags.List {
		globs, into := []string{flag.Value}, &filter.files
		switch flag.Name {
		case "exclude-from":
			data, err := c.ReadFile(flag.Value)
			if err = cmp.Or(err, c.Reserve(16*int64(bytes.Count(data, []byte("\n"))))); err != nil {
				return filter, err
			}
			globs = strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
		case "exclude-dir":
			globs[0], into = strings.TrimRight(flag.Value, "/"), &filter.folders
		case "include", "exclude":
		default:
			continue
		}
		for _, glob := range globs {
			re, err := compileGlob(c, "(.*/)?"+globToRegex(glob, false), false)
			if err != nil {
				return filter, err
			}
			*into = append(*into, rule{re: re, keep: flag.Name == "include"})
		}
	}
	return filter, nil
}

func (f nameFilter) admits(name string, folder bool) bool {
	rules := f.files
	if folder {
		rules = f.folders
	}
	keep, decided := decide(rules, name, folder)
	return keep || !decided && (len(rules) == 0 || !rules[0].keep)
}
