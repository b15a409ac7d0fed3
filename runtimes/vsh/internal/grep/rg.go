package grep

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

const rgHelp = `Usage: rg [OPTION]... PATTERN [PATH]...
Search folders for a pattern. Hidden, binary and ignored files are skipped.
  -e PATTERN, -f FILE   patterns; -F takes them as text, and -P as Perl does
  -i, -s, -S            ignore case, mind it, or ignore it if the pattern has no capitals
  -w, -x, -v            whole words, whole lines, or the other lines
  -U                    let a match span lines; --multiline-dotall has "." do so too
  -m NUM                stop after NUM lines of a file
  -c, --count-matches, -l, --files-without-match, -q, --files
  -o, -r TEXT           print only matches, or TEXT in their place, with $1 and $name
  -n, -N, -b, -H, -I    line numbers or none, byte offsets, file names or none
  -A, -B, -C NUM        add lines after, before or around
  -M NUM                omit longer lines, or with --max-columns-preview their ends
  --json, --stats       print JSON lines; add statistics
  -g GLOB, --iglob GLOB only these files; !GLOB leaves them out
  -t TYPE, -T TYPE      only this type, or not; see --type-list and --type-add
  -u, -uu, -uuu         search ignored files, hidden ones too, and binary ones too
  --hidden, --no-ignore, --no-ignore-vcs, --no-require-git, --ignore-file FILE
  -a, -L, -0, --max-depth NUM, --max-filesize SIZE, --sort path
  --column, --vimgrep, --heading, --trim, --passthru, --color WHEN
`

const rgFlags = "e|regexp= f|file= F|fixed-strings P|pcre2 i|ignore-case s|case-sensitive S|smart-case w|word-regexp x|line-regexp " +
	"v|invert-match U|multiline multiline-dotall m|max-count= c|count count-matches include-zero l|files-with-matches files-without-match " +
	"q|quiet files o|only-matching r|replace= n|line-number N|no-line-number b|byte-offset H|with-filename I|no-filename A|after-context= " +
	"B|before-context= C|context= separator|context-separator= no-separator|no-context-separator M|max-columns= g|glob= iglob= " +
	"glob-case-insensitive t|type= T|type-not= type-list type-add= u|unrestricted hidden|. no-hidden no-ignore no-ignore-vcs no-ignore-dot " +
	"no-ignore-parent no-ignore-global no-require-git ignore-file= a|text binary L|follow 0|null null-data d|max-depth|maxdepth= max-filesize= " +
	"sort= sort-files column no-column vimgrep heading no-heading p|pretty trim passthru|passthrough color= no-messages no-config j|threads= " +
	"json stats no-stats max-columns-preview line-buffered mmap no-mmap V|version h|help"

func rg(c *command.Call) error {
	flags, err := command.ParseFlags(rgFlags, c.Args[1:])
	if err != nil {
		return err
	} else if c.Getenv("RIPGREP_CONFIG_PATH") != "" && !flags.Has("no-config") {
		return errors.New("the variable RIPGREP_CONFIG_PATH is not supported; unset it, or give --no-config")
	}
	w := newWalker(c, flags.Has("L"), flags.Has("no-messages"))
	switch flags.Last("V", "h", "type-list") {
	case "V":
		w.write("ripgrep 13.0.0 (Sandhost, compatible)\n")
		return w.out.Flush()
	case "h":
		w.write(rgHelp)
		return w.out.Flush()
	case "type-list":
		types := fileTypes(flags)
		for _, name := range slices.Sorted(maps.Keys(types)) {
			w.write(name, ": ", strings.Join(slices.Sorted(slices.Values(types[name])), ", "), "\n")
		}
		return w.out.Flush()
	}
	if err := w.configureRipgrep(flags); err != nil {
		return err
	}
	chosen, err := newSelection(c, flags)
	if err != nil {
		return err
	}
	w.enter, w.leave, w.wanted, w.visit = chosen.enter, chosen.leave, chosen.wanted, w.open
	if flags.Has("files") {
		w.visit = w.list
	} else if w.re, err = compileRipgrep(c, &flags); err != nil {
		return err
	}
	began := time.Now()
	if err = w.ripgrepOperands(flags); err == nil && w.totals != nil {
		w.printTotals(time.Since(began))
	}
	if w.report == reportOthers {
		w.found = w.printed
	}
	return w.finish(err)
}

func (w *walker) list(name string) error {
	if _, err := w.call.FS.Lstat(w.call.Path(name)); err != nil {
		w.fail(name, err)
		return nil
	}
	(&search{searcher: w.searcher, name: name}).printName("\n")
	w.found = true
	return nil
}

func (w *walker) ripgrepOperands(flags command.Flags) (err error) {
	operands := flags.Operands
	if len(operands) == 0 {
		if operands = []string{""}; w.re != nil && hasInput(w.call.Stdin) && !slices.Contains(flags.Values("f"), "-") {
			operands[0] = "-"
		}
	}
	for _, name := range operands {
		folder := w.isFolder(cmp.Or(name, "."))
		w.names = flags.Last("H", "I", "vimgrep") != "I" && (len(operands) > 1 || folder || flags.Has("H", "vimgrep"))
		if w.binaries = binariesNoted; flags.Has("a") {
			w.binaries = binariesAsText
		} else if folder && !flags.Has("binary") && len(flags.Values("u")) < 3 {
			w.binaries = binariesSkipped
		}
		switch {
		case name == "-" && w.re != nil:
			err = w.read(w.call.Stdin, "<stdin>")
		case folder:
			err = w.folder(name, nil)
		default:
			err = w.visit(name)
		}
		if err != nil {
			break
		}
	}
	return err
}

// hasInput reports whether stdin is a pipe, a file or a text. A device is not,
// nor is the empty text that stands for no input.
func hasInput(stdin io.Reader) bool {
	switch r := stdin.(type) {
	case interface{ Stat() (fs.FileInfo, error) }:
		info, err := r.Stat()
		return err != nil || info.Mode()&fs.ModeCharDevice == 0
	case interface{ Size() int64 }:
		return r.Size() > 0
	}
	return true
}

func compileRipgrep(c *command.Call, flags *command.Flags) (*regex.Regexp, error) {
	list, err := patterns(c, flags, false)
	if err != nil {
		return nil, err
	}
	mode := flags.Last("i", "s", "S")
	options := regex.Options{
		Syntax: regex.Ripgrep, Word: flags.Has("w"), Line: flags.Has("x"), Multiline: flags.Has("U"), Reserve: c.Reserve,
		IgnoreCase: mode == "i" || mode == "S" && !slices.ContainsFunc(list, hasCapital),
	}
	if flags.Has("F") {
		options.Syntax = regex.Fixed
	} else if flags.Has("P") {
		options.Syntax = regex.Perl
	}
	for i, pattern := range list {
		if !flags.Has("F") && flags.Has("U") && flags.Has("multiline-dotall") {
			list[i] = "(?s)" + pattern
		}
	}
	re, err := regex.CompileAny(c.Context, list, options)
	if err != nil {
		return nil, fmt.Errorf("%w (lookarounds and back-references need -P, and plain text -F)", err)
	} else if strings.Contains(strings.Join(re.Clues(), ""), "\n") && !flags.Has("U", "null-data") {
		return nil, errors.New(`the literal "\n" is not allowed in a regex without -U`)
	}
	return re, nil
}

// hasCapital leaves out escapes such as \S.
func hasCapital(pattern string) bool {
	escaped := false
	for _, r := range pattern {
		if !escaped && unicode.IsUpper(r) {
			return true
		}
		escaped = !escaped && r == '\\'
	}
	return false
}

func (w *walker) configureRipgrep(flags command.Flags) error {
	w.ripgrep, w.invert, w.only, w.offsets, w.multiline = true, flags.Has("v"), flags.Has("o"), flags.Has("b"), flags.Has("U")
	w.perMatch, w.trim, w.nulAfterName, w.zeroes = flags.Has("vimgrep"), flags.Has("trim"), flags.Has("0"), flags.Has("include-zero")
	w.columns = flags.Has("column", "vimgrep") && !flags.Has("no-column")
	w.numbers = flags.Last("n", "N") == "n" || !flags.Has("N") && (w.columns || flags.Has("p"))
	w.heading = flags.Has("heading", "p") && flags.Last("heading", "p", "no-heading") != "no-heading"
	reports := map[string]report{"q": reportNothing, "l": reportMatching, "files-without-match": reportOthers, "c": reportCount, "count-matches": reportMatchCount}
	w.report = reports[cmp.Or(flags.Last("q"), flags.Last("c", "count-matches"), flags.Last("l", "files-without-match"))]
	if w.report == reportCount && w.only {
		w.report = reportMatchCount
	}
	if w.preview, w.json = flags.Has("max-columns-preview"), flags.Has("json"); w.json {
		if flags.Has("c", "count-matches", "l", "files-without-match", "files") {
			return errors.New("--json cannot be used with -c, -l, --files or their like")
		}
		w.numbers = flags.Last("n", "N") != "N"
	}
	if w.json || flags.Last("stats", "no-stats") == "stats" && !flags.Has("files") {
		w.totals = &stats{}
	}
	w.passthrough = flags.Has("passthru") && w.report == reportLines
	if flags.Has("null-data") {
		w.eol = 0
	}
	if text, given := flags.Value("r"); given {
		w.replacement = &text
	}
	if when, given := flags.Value("color"); when == "always" || when == "ansi" || !given && flags.Has("p") {
		w.colors = palette{match: "\x1b[0m\x1b[1m\x1b[31m", name: "\x1b[0m\x1b[35m", number: "\x1b[0m\x1b[32m", end: "\x1b[0m"}
	}
	if order, given := flags.Value("sort"); given && order != "path" && order != "none" {
		return fmt.Errorf("--sort %s is not supported; files come in the order of their paths", order)
	}
	if depth, given := flags.Value("d"); given {
		n, err := strconv.ParseUint(depth, 10, 31)
		if err != nil {
			return fmt.Errorf("%s: invalid number for --max-depth", depth)
		}
		w.maxDepth = int(n)
	}
	return w.readCounts(flags)
}
