package grep

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
	"github.com/sandhost/sandhost/workspace"
)

const fdHelp = `Usage: fd [OPTION]... [PATTERN] [PATH]...
Find the files whose names match a regular expression. Hidden and ignored files are skipped.
  -H, -I, -u        find hidden files, ignored ones, or both; also --no-ignore-vcs
  -s, -i            mind or ignore case, which otherwise counts if the pattern has a capital
  -g, -F            the pattern is a glob, or plain text
  -p                match the whole path
  -t TYPE           f file, d directory, l symlink, x executable, e empty
  -e EXTENSION      only these; -E GLOB leaves files out
  -d NUM            go no deeper; also --min-depth and --exact-depth
  -S [+|-]SIZE      at least, at most or exactly a size such as 10k or 1mi
  --changed-within TIME, --changed-before TIME   an age such as 2h or 1week, or a date
  -a, -0, -L        absolute paths, NUL after each, or follow symlinks
  -1, -q            stop at the first, or also print nothing; also --max-results NUM
  -x COMMAND [;]    run it for each, with {}, {/}, {//}, {.} and {/.}; -X runs it once for all
`

const fdFlags = "H|hidden I|no-ignore u|unrestricted no-ignore-vcs no-ignore-parent no-require-git s|case-sensitive i|ignore-case g|glob regex " +
	"F|fixed-strings p|full-path t|type= e|extension= E|exclude= d|max-depth|maxdepth= min-depth= exact-depth= a|absolute-path 0|print0 L|follow " +
	"1 q|quiet|has-results max-results= S|size= changed-within|newer= changed-before|older= strip-cwd-prefix c|color= j|threads= h|help V|version"

// finder is one run of fd.
type finder struct {
	*walker
	flags             command.Flags
	minDepth, results int // results is how many more are wanted, or negative for any
	// template is the command of -x or -X, which runs on names once the search is done.
	template, names []string
	// tests are those of -S, --changed-within and --changed-before.
	tests []func(fs.FileInfo) bool
}

func fd(c *command.Call) error {
	args, template, batch := cutCommand(c.Args[1:])
	flags, err := command.ParseFlags(fdFlags, args)
	if err != nil {
		return err
	}
	f := &finder{walker: newWalker(c, flags.Has("L"), false), flags: flags, template: template}
	if asked := flags.Last("h", "V"); asked != "" {
		f.write(map[string]string{"h": fdHelp, "V": "fd 8.6.0 (Sandhost, compatible)\n"}[asked])
		return f.out.Flush()
	}
	if err := f.configure(); err != nil {
		return err
	}
	err = f.search()
	if errors.Is(err, errEnough) {
		err = nil
	}
	switch err = cmp.Or(err, f.out.Flush()); {
	case err != nil:
		return err
	case flags.Has("q") && !f.found:
		return command.Exit(1)
	case batch && len(f.names) > 0:
		f.run(f.names)
	case !batch:
		for _, name := range f.names {
			f.run([]string{name})
		}
	}
	if f.failed {
		return command.Exit(1)
	}
	return c.Err()
}

// cutCommand takes out the command of -x or -X, which goes on to a ";" or the end.
func cutCommand(args []string) (rest, template []string, batch bool) {
	start := slices.IndexFunc(args, func(arg string) bool {
		return slices.Contains([]string{"-x", "--exec", "-X", "--exec-batch"}, arg)
	})
	if start < 0 || start == len(args)-1 {
		return args, nil, false
	}
	rest, template = slices.Clone(args[:start]), args[start+1:]
	if end := slices.Index(template, ";"); end > 0 {
		rest, template = append(rest, template[end+1:]...), template[:end]
	}
	return rest, template, args[start] == "-X" || args[start] == "--exec-batch"
}

func (f *finder) configure() (err error) {
	f.results = -1
	for _, flag := range f.flags.List {
		n, notNumber := strconv.ParseUint(flag.Value, 10, 31)
		switch flag.Name {
		case "d":
			f.maxDepth = int(n)
		case "min-depth":
			f.minDepth = int(n)
		case "exact-depth":
			f.minDepth, f.maxDepth = int(n), int(n)
		case "max-results":
			f.results = cmp.Or(int(n), -1)
		case "1", "q":
			f.results, notNumber = 1, nil
		case "t":
			if notNumber = nil; fileKind(flag.Value) == "" {
				return fmt.Errorf("the type '%s' is not supported; see --help", flag.Value)
			}
		case "c":
			if notNumber = nil; flag.Value == "always" {
				return errors.New("--color always is not supported")
			}
		case "S", "changed-within", "changed-before":
			test, ok := sizeOrTimeTest(flag, time.Now().In(datetime.Zone(f.call.Getenv("TZ"))))
			if !ok {
				return fmt.Errorf("'%s' is not a valid size or time; see --help", flag.Value)
			}
			f.tests, notNumber = append(f.tests, test), nil
		default:
			continue
		}
		if notNumber != nil {
			return fmt.Errorf("%s: invalid number", flag.Value)
		}
	}
	pattern := ""
	if len(f.flags.Operands) > 0 {
		pattern = f.flags.Operands[0]
	}
	if strings.Contains(pattern, "/") && !f.flags.Has("p") && f.isFolder(pattern) {
		return fmt.Errorf("the pattern '%s' is a folder; to search in it, use: fd . '%[1]s'", pattern)
	}
	mode := f.flags.Last("i", "s")
	options := regex.Options{Syntax: regex.Ripgrep, IgnoreCase: mode == "i" || mode == "" && !hasCapital(pattern), Reserve: f.call.Reserve}
	if f.flags.Has("F") {
		options.Syntax = regex.Fixed
	} else if f.flags.Last("g", "regex") == "g" && pattern != "" {
		pattern, options.Syntax, options.Line = globToRegex(pattern, true), regex.Extended, true
	}
	if f.re, err = regex.Compile(f.call.Context, pattern, options); err != nil {
		return fmt.Errorf("%w (a glob needs -g, and plain text -F)", err)
	}
	return nil
}

// sizeOrTimeTest reads the value of -S, --changed-within or --changed-before.
func sizeOrTimeTest(flag command.Flag, now time.Time) (test func(fs.FileInfo) bool, ok bool) {
	if flag.Name == "S" {
		parts := regexp.MustCompile(`^([+-]?)(\d+)(?:b|([kmgt]i?)b?)$`).FindStringSubmatch(strings.ToLower(flag.Value))
		if parts == nil {
			return nil, false
		}
		if parts[3] != "" {
			parts[3] += "B"
		}
		size, ok := gnu.ParseSize(parts[2] + parts[3])
		return func(info fs.FileInfo) bool {
			return info.Mode().IsRegular() && (info.Size() == size || parts[1] == "+" && info.Size() > size || parts[1] == "-" && info.Size() < size)
		}, ok
	}
	date := flag.Value
	if parts := regexp.MustCompile(`^(\d+) ?([a-zA-Z]+)$`).FindStringSubmatch(date); parts != nil {
		units := map[string]string{"s": "sec", "m": "min", "h": "hour", "d": "day", "w": "week", "M": "month", "y": "year"}
		date = parts[1] + " " + cmp.Or(units[parts[2]], parts[2]) + " ago"
	}
	bound, err := datetime.Parse(date, now)
	return func(info fs.FileInfo) bool { return info.ModTime().After(bound) == (flag.Name == "changed-within") }, err == nil
}

// fileKind returns the letter of a value of --type, or "".
func fileKind(name string) string {
	return map[string]string{
		"f": "f", "file": "f", "d": "d", "dir": "d", "directory": "d", "l": "l", "symlink": "l", "x": "x", "executable": "x", "e": "e", "empty": "e",
	}[name]
}

func (f *finder) search() error {
	ignoring := !f.flags.Has("I", "u")
	chosen := &selection{
		call: f.call, hidden: f.flags.Has("H", "u"), parents: !f.flags.Has("no-ignore-parent"), needsRepo: !f.flags.Has("no-require-git"),
		plain: ignoring, ownFile: ".fdignore", git: ignoring && !f.flags.Has("no-ignore-vcs"),
	}
	for _, glob := range f.flags.Values("E") {
		excluded, err := ignoreRule(f.call, glob, false)
		if err != nil {
			return err
		}
		chosen.globs = append(chosen.globs, excluded)
	}
	f.enter, f.leave, f.wanted, f.visit = chosen.enter, chosen.leave, chosen.wanted, func(string) error { return nil }
	f.meet = f.consider
	roots := f.flags.Operands[min(1, len(f.flags.Operands)):]
	if len(roots) == 0 {
		// A name that may become an argument must not look like an option.
		if roots = []string{""}; (f.flags.Has("0") || f.template != nil) && !f.flags.Has("strip-cwd-prefix") {
			roots[0] = "."
		}
	}
	for _, root := range roots {
		if !f.isFolder(cmp.Or(root, ".")) {
			f.fail(root, errors.New("not a directory"))
		} else if err := f.folder(root, nil); err != nil {
			return err
		}
	}
	return nil
}

// consider prints an entry, or keeps it for the command, if it passes all of the tests.
func (f *finder) consider(name string, entry fs.DirEntry, depth int) error {
	full, subject := path.Clean(f.call.Path(name)), entry.Name()
	if f.flags.Has("p") {
		subject = full
	}
	extensions := f.flags.Values("e")
	hasExtension := func(extension string) bool {
		return strings.HasSuffix(strings.ToLower(entry.Name()[1:]), "."+strings.ToLower(strings.TrimLeft(extension, ".")))
	}
	matched, err := f.re.Match(subject)
	if !matched || depth < f.minDepth || extensions != nil && !slices.ContainsFunc(extensions, hasExtension) || !f.hasKind(full, entry) {
		return err
	}
	for _, test := range f.tests {
		if info, err := entry.Info(); err != nil || !test(info) {
			return nil
		}
	}
	f.found = true
	if f.flags.Has("a") {
		name = full
	}
	switch {
	case f.flags.Has("q"):
	case f.template != nil:
		f.names, err = append(f.names, name), f.call.Reserve(int64(len(name)+32))
	default:
		f.write(name)
		if entry.IsDir() {
			f.write("/")
		}
		f.write(map[bool]string{false: "\n", true: "\x00"}[f.flags.Has("0")])
	}
	if f.results--; f.results == 0 {
		return errEnough
	}
	return err
}

func (f *finder) hasKind(full string, entry fs.DirEntry) bool {
	var kinds string
	for _, name := range f.flags.Values("t") {
		kinds += fileKind(name)
	}
	info, err := entry.Info()
	if kinds == "" || err != nil {
		return kinds == ""
	}
	if strings.Contains(kinds, "x") {
		if kinds += "f"; info.Mode()&0o111 == 0 {
			return false
		}
	}
	if strings.Contains(kinds, "e") {
		if !strings.ContainsAny(kinds, "fdl") {
			kinds += "fd"
		}
		if children, _ := workspace.ReadDir(f.call.FS, full); len(children) > 0 || !info.IsDir() && info.Size() > 0 {
			return false
		}
	}
	return strings.Contains(kinds, cmp.Or(map[fs.FileMode]string{0: "f", fs.ModeDir: "d", fs.ModeSymlink: "l"}[entry.Type()], "other"))
}

// run runs the command once. An argument with a placeholder is repeated for each name.
func (f *finder) run(names []string) {
	var args []string
	placed := false
	for _, arg := range f.template {
		if fillPlaceholders(arg, "") == arg {
			args = append(args, arg)
			continue
		}
		for _, name := range names {
			args, placed = append(args, fillPlaceholders(arg, name)), true
		}
	}
	if !placed {
		args = append(args, names...)
	}
	code, err := f.call.Exec(command.Child{Args: args})
	if err != nil {
		f.fail(args[0], errors.New(gnu.ExecReason(err)))
	}
	f.failed = f.failed || code != 0
}

func fillPlaceholders(arg, name string) string {
	base := gnu.Base(name)
	extension := path.Ext(strings.TrimPrefix(base, "."))
	stem := strings.TrimPrefix(strings.TrimSuffix(name, extension), "./")
	return strings.NewReplacer("{}", name, "{/}", base, "{//}", gnu.Dir(name), "{.}", stem, "{/.}", strings.TrimSuffix(base, extension)).Replace(arg)
}
