// Package cmdtest runs a command of the virtual shell on a memory filesystem,
// and compares it with the machine's own tool of that name.
package cmdtest

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

// Case is one run of a command, in a folder of its own.
type Case struct {
	// Args starts with the command's name.
	Args  []string
	Stdin string
	// Files maps relative names to contents. A name that ends in "/" is a folder.
	Files map[string]string
	// Symlinks and Links map names to targets.
	Symlinks, Links map[string]string
	// Modes are 0644 or 0755, and Times are [Epoch], unless they are given.
	Modes map[string]fs.FileMode
	Times map[string]time.Time
	// Env is added to LC_ALL=C.UTF-8, TZ=UTC and PATH.
	Env []string
	// Limits apply to our command only.
	Limits command.Limits

	// Real is the program to compare with, if it is not Args[0].
	Real string
	// Unordered compares the lines of stdout in any order.
	Unordered bool
	// CompareStderr asks for the same stderr.
	CompareStderr bool
	// Normalize, if set, takes what may differ out of stdout and the files.
	Normalize func(string) string
}

// Epoch is when the files of a case were modified.
func Epoch() time.Time { return time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC) }

// Result is what a run gave.
type Result struct {
	Stdout, Stderr string
	Code           int
	// Stopped is why the run was stopped, such as a [command.LimitError].
	Stopped error
	// FS and Dir hold the files afterwards.
	FS  workspace.FS
	Dir string
}

// Lines makes a case like base of each line, which is split as by [Split].
func Lines(base Case, lines ...string) []Case {
	cases := make([]Case, len(lines))
	for i, line := range lines {
		cases[i] = base
		cases[i].Args = Split(line)
	}
	return cases
}

// Split cuts a line at spaces, except within single or double quotes. A backslash is plain.
func Split(line string) (words []string) {
	var word []byte
	var quote byte
	for _, b := range []byte(line + " ") {
		switch {
		case quote != 0 && b == quote:
			quote = 0
		case quote == 0 && (b == '\'' || b == '"'):
			quote, word = b, append([]byte{}, word...)
		case quote != 0 || b != ' ':
			word = append(word, b)
		case word != nil:
			words, word = append(words, string(word)), nil
		}
	}
	return words
}

// Compare runs each case with one of commands, which can exec the others, and
// with the real tool. Stdout, the exit code and the files afterwards must be the
// same. The real tool runs as a plain user, at the same path. Where it fails
// with a message, ours must have one too.
func Compare(t *testing.T, commands []command.Command, cases []Case) {
	t.Helper()
	machine := newMachine(t)
	for i, c := range cases {
		t.Run(strings.Join(c.Args, " "), func(t *testing.T) {
			dir := path.Join(machine.dir, strconv.Itoa(i))
			want, got := machine.run(t, c, dir), runIn(t, commands, c, dir)
			if c.Unordered {
				want.Stdout, got.Stdout = sortLines(want.Stdout), sortLines(got.Stdout)
			}
			if c.Normalize == nil {
				c.Normalize = func(text string) string { return text }
			}
			want.Stdout, got.Stdout = c.Normalize(want.Stdout), c.Normalize(got.Stdout)
			silent := want.Code != 0 && want.Stderr != "" && got.Stderr == ""
			if got.Stdout != want.Stdout || got.Code != want.Code || silent || c.CompareStderr && got.Stderr != want.Stderr {
				t.Errorf("%q\n got %d %.2000q stderr %.500q\nwant %d %.2000q stderr %.500q", c.Args, got.Code, got.Stdout, got.Stderr, want.Code, want.Stdout, want.Stderr)
			}
			ours, theirs := got.Files(t), want.Files(t)
			both := maps.Clone(ours)
			maps.Copy(both, theirs)
			for _, name := range slices.Sorted(maps.Keys(both)) {
				if c.Normalize(ours[name]) != c.Normalize(theirs[name]) {
					t.Errorf("%q: file %s\n got %.500q\nwant %.500q", c.Args, name, ours[name], theirs[name])
				}
			}
		})
	}
}

func sortLines(text string) string {
	lines := strings.SplitAfter(strings.ReplaceAll(text, "\x00", "\x00\n"), "\n")
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// Run runs a case with ours alone, in /home/user.
func Run(t testing.TB, commands []command.Command, c Case) Result {
	t.Helper()
	return runIn(t, commands, c, workspace.Home)
}

func runIn(t testing.TB, commands []command.Command, c Case, dir string) Result {
	t.Helper()
	fsys := workspace.NewMemory(workspace.MemoryLimits{Bytes: c.Limits.FileBytes})
	must(t, fsys.AddUnixLayout())
	c.populate(t, fsys, dir)
	return Result{FS: fsys, Dir: dir}.Then(t, commands, c)
}

// Then runs a further case on the files that a run has left. It ignores the case's own.
func (r Result) Then(t testing.TB, commands []command.Command, c Case) Result {
	t.Helper()
	budget, ctx := command.NewBudget(t.Context(), c.Limits)
	defer func() { _ = budget.Stop(nil) }()
	var stdout, stderr bytes.Buffer
	call := &command.Call{Context: ctx, Stdin: strings.NewReader(c.Stdin), Stdout: &stdout, Stderr: &stderr, FS: r.FS, Dir: r.Dir, Env: c.env(), Umask: 0o022, Budget: budget}
	code, err := execute(commands, call, command.Child{Args: c.Args})
	must(t, err)
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: code, Stopped: call.Err(), FS: r.FS, Dir: r.Dir}
}

func execute(commands []command.Command, parent *command.Call, child command.Child) (int, error) {
	i := slices.IndexFunc(commands, func(cmd command.Command) bool { return cmd.Name == path.Base(child.Args[0]) })
	if i < 0 {
		return 0, fs.ErrNotExist
	}
	call := &command.Call{
		Context: cmp.Or(child.Context, parent.Context), Args: child.Args, Dir: cmp.Or(child.Dir, parent.Dir), Env: parent.Env,
		Stdin: cmp.Or(child.Stdin, parent.Stdin), Stdout: cmp.Or(child.Stdout, parent.Stdout), Stderr: cmp.Or(child.Stderr, parent.Stderr),
		FS: parent.FS, Umask: parent.Umask, Budget: parent.Budget,
	}
	if child.Env != nil {
		call.Env = child.Env
	}
	call.Exec = func(next command.Child) (int, error) { return execute(commands, call, next) }
	if child.Signals == nil {
		return commands[i].Invoke(call), nil
	}
	// With no shell there are no traps, so any signal ends the command.
	ctx, cancel := context.WithCancel(call.Context)
	defer cancel()
	call.Context = ctx
	ended := make(chan int, 1)
	go func() { ended <- commands[i].Invoke(call) }()
	select {
	case code := <-ended:
		return code, nil
	case signal := <-child.Signals:
		cancel()
		<-ended
		return 128 + int(signal), nil
	}
}

// Missing skips a test for lack of a tool, or fails it in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI lacks %s", what)
	}
	t.Skipf("needs %s", what)
}

func (c Case) env() []string {
	env := slices.DeleteFunc([]string{"LC_ALL=C.UTF-8", "TZ=UTC", "PATH=/usr/bin:/bin"}, func(entry string) bool {
		return slices.ContainsFunc(c.Env, func(own string) bool { return strings.HasPrefix(own, entry[:strings.IndexByte(entry, '=')+1]) })
	})
	return append(env, c.Env...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
