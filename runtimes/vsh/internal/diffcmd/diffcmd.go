// Package diffcmd holds the virtual shell's diff, cmp and patch.
package diffcmd

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// Commands returns the commands of this package.
func Commands() []command.Command {
	return []command.Command{tool("diff", diffHelp, runDiff), tool("cmp", cmpHelp, runCmp), tool("patch", patchHelp, runPatch)}
}

func tool(name, help string, run func(*command.Call) error) command.Command {
	const trouble = 2
	return command.Command{Name: name, Help: help, FailureCode: trouble, Run: func(c *command.Call) error {
		if asked, err := gnu.AnswerVersion(c, name); asked {
			return err
		}
		return run(c)
	}}
}

// readLines returns a text and its lines, each with its newline. Their
// memory is reserved until release.
func readLines(c *command.Call, r io.Reader) (text []byte, lines [][]byte, release func(), err error) {
	// A call of its own counts what reading reserves, and gives it back at its end.
	var failure error
	reader := command.Command{Run: func(inner *command.Call) error {
		text, failure = inner.ReadAll(r)
		return nil
	}}
	reader.Invoke(&command.Call{Context: c.Context, Budget: c.Budget})
	count := bytes.Count(text, []byte("\n")) + 1
	size := int64(cap(text)) + 24*int64(count)
	if failure == nil {
		failure = c.Reserve(size)
	}
	if failure != nil {
		return nil, nil, nil, failure
	}
	lines = make([][]byte, 0, count)
	for line := range bytes.Lines(text) {
		lines = append(lines, line)
	}
	return text, lines, func() { c.Release(size) }, nil
}

func terminated(line []byte) bool { return len(line) > 0 && line[len(line)-1] == '\n' }

// printer writes to a buffer whose first error sticks, so it is checked only when flushed.
type printer struct{ *bufio.Writer }

func (p printer) printf(format string, args ...any) { _, _ = fmt.Fprintf(p.Writer, format, args...) }
func (p printer) put(text []byte)                   { _, _ = p.Write(text) }
func (p printer) text(text string)                  { _, _ = p.WriteString(text) }

func numberOr(flags command.Flags, name string, fallback int, what string) (int, error) {
	value, _ := flags.Value(name)
	if value == "" {
		return fallback, nil
	}
	n, err := strconv.ParseUint(value, 10, 60)
	if err != nil {
		return 0, fmt.Errorf("invalid %s '%s'", what, value)
	}
	return int(n), nil
}

func plural(n int) string {
	if n == 1 {
		return ""
	}
	return "s"
}
