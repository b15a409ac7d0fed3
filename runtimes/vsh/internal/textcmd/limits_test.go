package textcmd_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/textcmd"
	"github.com/sandhost/sandhost/workspace"
)

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func endless(text string) io.Reader {
	block := strings.Repeat(text, 100)
	return readerFunc(func(p []byte) (int, error) { return copy(p, block), nil })
}

// pipeFor takes some bytes, and then its reader has gone.
func pipeFor(room int) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		if room -= len(p); room < 0 {
			return 0, syscall.EPIPE
		}
		return len(p), nil
	})
}

func newCall(ctx context.Context, line string, stdin io.Reader, stdout io.Writer, memory int64) *command.Call {
	budget, ctx := command.NewBudget(ctx, command.Limits{Memory: memory})
	fsys := workspace.NewMemory(workspace.MemoryLimits{Bytes: 1 << 20})
	_ = workspace.WriteFiles(fsys, map[string]string{"/f": "a\tb c\nd\n"})
	return &command.Call{Context: ctx, Args: cmdtest.Split(line), Stdin: stdin, Stdout: stdout, Stderr: io.Discard, FS: fsys, Dir: "/", Budget: budget}
}

func invoke(c *command.Call) int {
	commands := textcmd.Commands()
	return commands[slices.IndexFunc(commands, func(cmd command.Command) bool { return cmd.Name == c.Args[0] })].Invoke(c)
}

func TestFiltersPrintBeforeTheyReadAgain(t *testing.T) {
	for line := range strings.SplitSeq("head -99,tail -n +1,cut -c1,uniq,tr a b,rev,nl,paste -,fold,expand,unexpand,od,xxd,xxd -p,strings,base64,comm - f", ",") {
		reads := 0
		stdin := readerFunc(func(p []byte) (int, error) {
			if reads++; reads > 1 {
				return 0, io.EOF
			}
			return copy(p, "a line of more than 16 bytes\n"), nil
		})
		if code := invoke(newCall(t.Context(), line, stdin, pipeFor(0), 0)); code != 141 || reads != 1 {
			t.Errorf("%s: exit code %d after %d reads", line, code, reads)
		}
	}
}

func TestHeadLeavesTheRestOfItsInput(t *testing.T) {
	for line, want := range map[string]string{"head -1": "b\nc\n", "head -c3": "\nc\n", "head -n -1": "c\n", "od -N2": "b\nc\n"} {
		stdin := strings.NewReader("a\nb\nc\n")
		invoke(newCall(t.Context(), line, stdin, io.Discard, 0))
		if rest, _ := io.ReadAll(stdin); string(rest) != want {
			t.Errorf("%s left %q", line, rest)
		}
	}
}

func TestWhatIsHeldIsLimited(t *testing.T) {
	for line := range strings.SplitSeq("sort,tac,shuf,shuf -i 1-99999999999,tail -n 999999999,head -c -1E,column -t,join - f,od -w16000000,strings -w -n 999999999,cut -z -f1,uniq -z", ",") {
		c := newCall(t.Context(), line, endless("a\n"), io.Discard, 1<<20)
		if invoke(c); !errors.As(c.Err(), new(*command.LimitError)) {
			t.Errorf("%s was stopped by %v", line, c.Err())
		}
	}
}

func TestHugeOutputEndsWithItsReader(t *testing.T) {
	for line := range strings.SplitSeq("expand -t 99999999999999 f,nl -w 99999999999999 f,shuf -r f,xxd -r", ",") {
		if code := invoke(newCall(t.Context(), line, strings.NewReader("fffffffffff: 00\n"), pipeFor(1<<17), 0)); code != 141 {
			t.Errorf("%s: exit code %d", line, code)
		}
	}
}

func TestTailFollows(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c, got := newCall(ctx, "tail -f -n1 f", nil, nil, 0), ""
	c.Stdout = writerFunc(func(p []byte) (int, error) {
		if got += string(p); got != "d\n" {
			cancel()
		}
		return len(p), workspace.Append(c.FS, "/f", []byte("more\n"), 0)
	})
	if invoke(c); got != "d\nmore\n" {
		t.Errorf("got %q", got)
	}
}

func TestShufflingKeepsTheLines(t *testing.T) {
	cmdtest.Compare(t, textcmd.Commands(), cmdtest.Lines(cmdtest.Case{Stdin: numbers(50) + "7", Unordered: true}, "shuf", "shuf -i 5-40", "shuf -e a b c", "shuf -rn 3 -e a", "shuf -i 3-1", "sort -R"))
	for _, line := range []string{"shuf -i 1-800 -n 100", "shuf -i 1-99999999999999 -n 100", "shuf -n 100", "sort -R"} {
		lines := strings.Fields(cmdtest.Run(t, textcmd.Commands(), cmdtest.Case{Args: cmdtest.Split(line), Stdin: numbers(100)}).Stdout)
		if slices.Equal(lines, strings.Fields(numbers(100))) || len(slices.Compact(slices.Sorted(slices.Values(lines)))) != 100 {
			t.Errorf("%s: %q", line, lines)
		}
	}
}

// FuzzCommands looks for panics, hangs, and memory that is not given back.
func FuzzCommands(f *testing.F) {
	for _, args := range []string{
		"", "-n 9223372036854775807", "-c -99999999999999999999", "-k 9223372036854775807.9223372036854775807,1.99V -k2g -t ,", "-f 2-99999999999999999999 -d ,", "-w 99999999999999999999",
		"-t 1,+3 -a", "-e -g 8 -c 11", "-e -c 3", "-r -s -9", "-tf4z -tx8 -w8 -j 8E -N 8E", "[a*999999999999] [:upper:][b*]", "-o 1.99999999999 -a 1 - f", "-t -R 0 -s ,", "-d", "-c",
	} {
		for which := range textcmd.Commands() {
			f.Add(which, args, "b,2 1.5e3\n\ta\xff\n\n10: 61 é")
		}
	}
	f.Fuzz(func(t *testing.T, which int, args, input string) {
		commands := textcmd.Commands()
		name := commands[uint(which)%uint(len(commands))].Name
		if name == "tail" && strings.ContainsAny(args, "fF") || name == "shuf" && strings.Contains(args, "o") {
			return // these may rightly go on for ever
		}
		c := newCall(t.Context(), name+" "+args, strings.NewReader(input), pipeFor(1<<16), 1<<20)
		if invoke(c); c.Budget.Fits(1<<20) != nil {
			t.Error("memory is still reserved")
		}
	})
}

// BenchmarkFilters runs ours and GNU's on the same 500,000 lines.
func BenchmarkFilters(b *testing.B) {
	words := strings.Fields(strings.ReplaceAll(numbers(20000), "1", "word") + numbers(20000))
	text, file := []byte(jumble(1, 500_000, []string{" ", ","}, words...)), filepath.Join(b.TempDir(), "input")
	if err := os.WriteFile(file, text, 0o644); err != nil {
		b.Fatal(err)
	}
	for line := range strings.SplitSeq("sort;sort -u;sort -n;sort -t, -k2,2 -k1,1nr;sort -V;uniq -c;cut -d, -f2;tr a-z A-Z;tr -d ,;wc;wc -l;tail -5;tac;nl;paste - -;base64;sha256sum", ";") {
		b.Run(line+"/ours", func(b *testing.B) {
			for b.Loop() {
				invoke(newCall(b.Context(), line, bytes.NewReader(text), io.Discard, 0))
			}
		})
		b.Run(line+"/GNU", func(b *testing.B) {
			for b.Loop() {
				if err := exec.Command("sh", "-c", "LC_ALL=C.UTF-8 exec "+line+" <"+file).Run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
