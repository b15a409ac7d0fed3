// Package gnu has the conventions that GNU's file and system tools share: their
// help, quoting, sizes, modes and wildcards.
package gnu

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// User is the name of the shell's one user, and of that user's group.
const User = "user"

// Tool describes a command. Its help is made from its flags, so that the two agree.
type Tool struct {
	Name string
	// Usage follows the name, and About is a sentence or more.
	Usage, About string
	// Flags is as for [command.ParseFlags].
	Flags string
	// Rewrite, if set, turns arguments of an irregular form into regular ones.
	Rewrite func(args []string) []string
	// Unread names the variables that the GNU tool obeys and this one does not. It refuses to run while one is set.
	Unread string
	// MinOperands is how many operands it needs.
	MinOperands int
	// FailureCode is as in [command.Command], and UsageCode replaces it for a bad flag.
	FailureCode, UsageCode int
	Run                    func(*Run) error
}

// Run is one run of a [Tool].
type Run struct {
	*command.Call
	command.Flags
	// Out is flushed before a message and at the end. [Run.Err] reports its failure.
	Out *bufio.Writer

	sink   sink
	buffer []byte
}

type sink struct {
	to  io.Writer
	err error
}

func (s *sink) Write(p []byte) (n int, err error) {
	n, s.err = s.to.Write(p)
	return n, s.err
}

// Commands makes commands of tools.
func Commands(tools ...Tool) []command.Command {
	commands := make([]command.Command, len(tools))
	for i, t := range tools {
		commands[i] = command.Command{Name: t.Name, Help: t.help(), FailureCode: t.FailureCode, Run: t.run}
	}
	return commands
}

// AnswerVersion prints a tool's version, if the first argument asks for that.
func AnswerVersion(c *command.Call, name string) (asked bool, err error) {
	if asked = len(c.Args) > 1 && c.Args[1] == "--version"; asked {
		_, err = fmt.Fprintf(c.Stdout, "%s (Sandhost virtual shell)\n", name)
	}
	return asked, err
}

// RefuseVariables returns an error if one of the names, which are apart by spaces, is set.
func RefuseVariables(c *command.Call, names string) error {
	for name := range strings.FieldsSeq(names) {
		if c.Getenv(name) != "" {
			return fmt.Errorf("the variable %s is not supported; unset it, and give options instead", name)
		}
	}
	return nil
}

func (t Tool) run(c *command.Call) (err error) {
	args := c.Args[1:]
	if asked, err := AnswerVersion(c, t.Name); asked {
		return err
	}
	if err := RefuseVariables(c, t.Unread); err != nil {
		return err
	}
	if t.Rewrite != nil {
		args = t.Rewrite(slices.Clone(args))
	}
	r := &Run{Call: c, sink: sink{to: c.Stdout}}
	if r.Flags, err = command.ParseFlags(t.Flags, args); err == nil && len(r.Operands) < t.MinOperands {
		err = errors.New("missing operand")
	}
	if err != nil && t.UsageCode != 0 {
		c.Warnf("%v", err)
		return command.Exit(t.UsageCode)
	} else if err != nil {
		return err
	}
	r.Out = bufio.NewWriter(&r.sink)
	err = t.Run(r)
	if flushed := r.Out.Flush(); flushed != nil {
		return fmt.Errorf("write error: %w", reasoned{flushed})
	}
	if err == nil {
		return c.Err()
	}
	return err
}

func (t Tool) help() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage: %s\n%s\n", strings.TrimSpace(t.Name+" "+t.Usage), t.About)
	for i, entry := range strings.Fields(strings.TrimPrefix(t.Flags, "+ ")) {
		if i == 0 {
			text.WriteString("\nOptions, with the meanings that they have in the GNU tool:\n")
		}
		bare := strings.TrimRight(entry, "=?")
		names := strings.Split(bare, "|")
		for j, name := range names {
			names[j] = "--"[:min(len(name), 2)] + name
		}
		value := map[string]string{"=": " VALUE", "=?": "[=VALUE]"}[entry[len(bare):]]
		fmt.Fprintf(&text, "  %s%s\n", strings.Join(names, ", "), value)
	}
	return text.String()
}

// Err returns why the tool must stop, or nil.
func (r *Run) Err() error {
	if r.sink.err != nil {
		return r.sink.err
	}
	return r.Call.Err()
}

// Printf writes to [Run.Out].
func (r *Run) Printf(format string, args ...any) { _, _ = fmt.Fprintf(r.Out, format, args...) }

// Print writes to [Run.Out].
func (r *Run) Print(texts ...string) {
	for _, text := range texts {
		_, _ = r.Out.WriteString(text)
	}
}

// Flush writes what [Run.Out] holds.
func (r *Run) Flush() { _ = r.Out.Flush() }

// Warnf is [command.Call.Warnf], in order with the output.
func (r *Run) Warnf(format string, args ...any) {
	r.Flush()
	r.Call.Warnf(format, args...)
}

// Report prints an error, if there is one, for a tool that goes on and fails in
// the end. It returns whether all was well.
func (r *Run) Report(err error) bool {
	if err != nil && r.Err() == nil {
		r.Flush()
		r.Failf("%s", command.Describe(err))
	}
	return err == nil
}

// Each reports what do returns for each name.
func (r *Run) Each(names []string, do func(name string) error) error {
	for _, name := range names {
		if err := r.Err(); err != nil {
			return err
		}
		r.Report(do(name))
	}
	return nil
}

// OperandsOr returns the operands, or else the default.
func (r *Run) OperandsOr(name string) []string {
	if len(r.Operands) == 0 {
		return []string{name}
	}
	return r.Operands
}

// Get returns an option's last value, or else the default.
func (r *Run) Get(name, otherwise string) string {
	if value, given := r.Value(name); given {
		return value
	}
	return otherwise
}

// Terminator is NUL if the option is given, or else a newline.
func (r *Run) Terminator(option string) string {
	if r.Has(option) {
		return "\x00"
	}
	return "\n"
}

// Confirm asks a question, and reads a line of stdin and no more.
func (r *Run) Confirm(format string, args ...any) bool {
	r.Flush()
	_, _ = fmt.Fprintf(r.Stderr, "%s: %s? ", r.Args[0], fmt.Sprintf(format, args...))
	yes := false
	for i, b := 0, []byte{0}; r.Err() == nil; i++ {
		if n, _ := r.Stdin.Read(b); n == 0 || b[0] == '\n' {
			break
		}
		yes = yes || i == 0 && b[0]|0x20 == 'y'
	}
	return yes
}

// Copy is [io.Copy] that stops with the command. Its buffer grows only for much data.
func (r *Run) Copy(to io.Writer, from io.Reader) (total int64, err error) {
	const least, most = 4 << 10, 64 << 10
	for full := false; r.Err() == nil; {
		if r.buffer == nil {
			r.buffer = make([]byte, least)
		} else if full && len(r.buffer) < most {
			r.buffer = make([]byte, most)
		}
		n, err := from.Read(r.buffer)
		if full = n == len(r.buffer); n > 0 {
			if _, err := to.Write(r.buffer[:n]); err != nil {
				return total, err
			}
			total += int64(n)
		}
		if errors.Is(err, io.EOF) {
			return total, nil
		} else if err != nil {
			return total, err
		}
	}
	return total, r.Err()
}

// Direct flushes [Run.Out], and returns stdout without a buffer.
func (r *Run) Direct() io.Writer {
	r.Flush()
	return direct{r}
}

type direct struct{ run *Run }

func (d direct) Write(p []byte) (int, error) {
	if _, err := d.run.Out.Write(p); err != nil {
		return 0, err
	}
	return len(p), d.run.Out.Flush()
}

// reasoned words an error as the C library does.
type reasoned struct{ error }

func (e reasoned) Error() string { return command.Reason(e.error) }
func (e reasoned) Unwrap() error { return e.error }

// Failed says what failed and why, as in "cannot remove 'a': Is a directory". It is nil for nil.
func Failed(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), reasoned{err})
}

// Cannot is [Failed] for the usual "cannot VERB 'NAME'".
func Cannot(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	return Failed(err, "cannot %s %s", verb, Quote(name))
}

// Choose returns the one of choices that an option's value abbreviates.
func Choose(option, value string, choices ...string) (string, error) {
	found := slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return !strings.HasPrefix(choice, value) })
	switch {
	case slices.Contains(choices, value):
		return value, nil
	case len(found) == 1:
		return found[0], nil
	}
	return "", fmt.Errorf("invalid argument ‘%s’ for ‘--%s’; it takes %s", value, option, strings.Join(choices, ", "))
}

// ExecReason words why [command.Call.Exec] ran nothing.
func ExecReason(err error) string {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = syscall.ENOENT
	case errors.Is(err, fs.ErrPermission):
		err = syscall.EACCES
	}
	return command.Reason(err)
}
