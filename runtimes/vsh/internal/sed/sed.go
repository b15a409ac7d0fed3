// Package sed has the stream editor, with GNU's extensions.
package sed

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
	"github.com/sandhost/sandhost/workspace"
)

const help = `Usage: sed [OPTION]... SCRIPT [FILE]...
Edit lines as the script says. It has all of GNU's commands except e.
  -e SCRIPT, -f FILE   add to the script
  -n                   print only what the script asks for
  -E, -r               extended regular expressions
  -i[SUFFIX]           edit the files in place, with a backup if there is a suffix
  -s                   take the files one by one, not as one stream
  -z                   NUL ends a line
  -l NUM               the width for the l command
  -u, --follow-symlinks, --sandbox
`

const specification = "n|quiet|silent e|expression= f|file= E|r|regexp-extended i|in-place=? s|separate z|null-data|zero-terminated " +
	"l|line-length= u|unbuffered follow-symlinks sandbox b|binary version help"

// The exit codes for an input that cannot be opened, and for other failures of files.
const (
	badInput = command.Exit(2)
	badIO    = command.Exit(4)
)

// Commands returns sed.
func Commands() []command.Command { return []command.Command{{Name: "sed", Help: help, Run: run}} }

func run(c *command.Call) error {
	flags, err := command.ParseFlags(specification, c.Args[1:])
	if err != nil {
		return err
	} else if flags.Has("version", "help") {
		text := help
		if flags.Has("version") {
			text = "sed (Sandhost, compatible with GNU sed) 4.9\n"
		}
		_, err := io.WriteString(c.Stdout, text)
		return err
	}
	text, err := scriptText(c, &flags)
	if err != nil {
		return err
	}
	e := &editor{call: c, eol: '\n', width: 70, quiet: flags.Has("n") || text == "#n" || strings.HasPrefix(text, "#n\n")}
	e.bytes, e.stdout = regex.ByteLocale(c.Getenv), newOutput(c.Stdout)
	e.out, e.files = e.stdout, map[string]*output{"/dev/stdout": e.stdout, "/dev/stderr": newOutput(c.Stderr)}
	if flags.Has("z") {
		e.eol = 0
	}
	if width, given := flags.Value("l"); given {
		if e.width, err = strconv.Atoi(width); err != nil {
			return fmt.Errorf("invalid line length: %s", width)
		}
	}
	defer e.close()
	p := &parser{editor: e, text: text, extended: flags.Has("E"), sandbox: flags.Has("sandbox")}
	if e.script, err = p.parse(); err != nil {
		return err
	}
	if err = e.editAll(flags); errors.Is(err, errQuit) {
		err = nil
	}
	if err = cmp.Or(err, e.flush()); err != nil {
		return err
	}
	return cmp.Or(e.failure, e.exit)
}

func scriptText(c *command.Call, flags *command.Flags) (string, error) {
	var parts []string
	for _, flag := range flags.List {
		switch flag.Name {
		case "e":
			parts = append(parts, flag.Value)
		case "f":
			data, err := c.ReadFile(flag.Value)
			if err != nil {
				return "", fmt.Errorf("couldn't open file %s", command.Describe(err))
			}
			parts = append(parts, strings.TrimSuffix(string(data), "\n"))
		}
	}
	if parts == nil {
		if len(flags.Operands) == 0 {
			return "", errors.New("no script is given; see --help")
		}
		parts, flags.Operands = flags.Operands[:1], flags.Operands[1:]
	}
	return strings.Join(parts, "\n"), nil
}

func (e *editor) editAll(flags command.Flags) (err error) {
	suffix, inPlace := flags.Value("i")
	names := flags.Operands
	switch {
	case len(names) == 0 && inPlace:
		e.call.Warnf("no input files")
		return badIO
	case len(names) == 0:
		return e.edit([]string{"-"})
	case !inPlace && !flags.Has("s"):
		return e.edit(names)
	}
	for i := 0; i < len(names) && err == nil; i++ {
		if inPlace {
			err = e.editInPlace(names[i], suffix, flags.Has("follow-symlinks"))
		} else {
			err = e.edit(names[i : i+1])
		}
	}
	return err
}

// editInPlace writes beside the file and renames, so that a failure loses nothing.
func (e *editor) editInPlace(name, suffix string, follow bool) error {
	fsys, full := e.call.FS, e.call.Path(name)
	if resolved, err := workspace.Resolve(fsys, full); follow && err == nil {
		full = resolved
	}
	info, err := fsys.Stat(full)
	if err != nil {
		e.cannotRead(name, err)
		return nil
	} else if !info.Mode().IsRegular() {
		e.call.Warnf("couldn't edit %s: not a regular file", name)
		return badIO
	}
	draft, err := gnu.NewDraft(fsys, full)
	if err != nil {
		e.call.Warnf("couldn't open a temporary file for %s: %s", name, command.Reason(err))
		return badIO
	}
	defer draft.Discard()
	defer func() { e.out = e.stdout }()
	e.out = newOutput(draft)
	earlier := e.failure
	e.failure = nil
	outcome := e.edit([]string{full})
	err = cmp.Or(e.out.Flush(), e.call.Err())
	unread := e.failure != nil
	if e.failure = cmp.Or(e.failure, earlier); unread || outcome != nil && !errors.Is(outcome, errQuit) {
		return outcome
	}
	if err == nil {
		err = draft.Commit(info.Mode(), backupName(full, suffix))
	}
	if err != nil {
		e.call.Warnf("couldn't write %s: %s", name, command.Reason(err))
		return badIO
	}
	return outcome
}

// backupName applies the suffix of -i, in which "*" stands for the file's name. It returns "" for no suffix.
func backupName(full, suffix string) string {
	if suffix == "" {
		return ""
	} else if !strings.Contains(suffix, "*") {
		return full + suffix
	}
	dir, base := path.Split(full)
	backup := strings.ReplaceAll(suffix, "*", base)
	if path.IsAbs(backup) {
		return backup
	}
	return dir + backup
}
