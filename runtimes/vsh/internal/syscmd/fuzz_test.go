package syscmd_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/workspace"
)

// quiet adds a command that runs another for a while, and drops its output.
func quiet(limit time.Duration) []command.Command {
	return append(commands(), command.Command{Name: "quiet", Run: func(c *command.Call) error {
		ctx, cancel := context.WithTimeout(c.Context, limit)
		defer cancel()
		code, _ := c.Exec(command.Child{Context: ctx, Args: c.Args[1:], Stdout: io.Discard, Stderr: io.Discard})
		return command.Exit(code)
	}})
}

// FuzzCommands covers the file commands too. Each byte of picks chooses a word from the command's help, or an awkward one.
func FuzzCommands(f *testing.F) {
	all := commands()
	for i := range all {
		f.Add(uint8(i), []byte{byte(200 + i), 1, 2}, "%s")
	}
	awkward := []string{"", "f", "d", "d/", "s", "loop", ".", "/", "-", "0", "1", "-1", "9223372036854775807", "1K", "%", `\`, "[", "*", "{}", ";", "+", "/dev/zero", "cat", "\xff", "t.tar"}
	programs := quiet(20 * time.Millisecond)
	f.Fuzz(func(t *testing.T, which uint8, picks []byte, text string) {
		cmd := all[int(which)%len(all)]
		words := []string{text}
		for word := range strings.FieldsSeq(cmd.Help) {
			if word[0] == '-' {
				words = append(words, strings.TrimSuffix(strings.TrimSuffix(word, ","), "[=VALUE]"))
			}
		}
		args := []string{"quiet", cmd.Name}
		for _, pick := range picks[:min(len(picks), 12)] {
			from := [][]string{append(awkward, text, text, text), words}[pick/128]
			args = append(args, from[int(pick)%len(from)])
		}
		got := cmdtest.Run(t, programs, cmdtest.Case{
			Args: args, Stdin: text, Files: map[string]string{"f": text, "d/g": "a\nb\n"}, Symlinks: map[string]string{"s": "d", "loop": "loop", "d/up": ".."},
			Limits: command.Limits{FileBytes: 1 << 20, Memory: 32 << 20},
		})
		if bytes, _ := got.FS.(*workspace.Memory).Usage(); bytes < 0 || bytes > 1<<20 {
			t.Errorf("%q left %d bytes", args, bytes)
		}
	})
}

func BenchmarkCommands(b *testing.B) {
	var text strings.Builder
	for i := range 1_000_000 {
		fmt.Fprintf(&text, "line %d of some text\n", i*7919%1000003)
	}
	files := map[string]string{"big": text.String()}
	for i := range 10_000 {
		files[fmt.Sprintf("tree/%d/%d/file%d.txt", i%10, i%200, i)] = "content\n"
	}
	programs := quiet(time.Minute)
	base := cmdtest.Run(b, programs, cmdtest.Case{Args: cmdtest.Split("gzip -k big"), Files: files})
	for _, line := range []string{
		"cat big", "cat -n big", "gzip -c big", "zcat big.gz", "seq 1000000", "seq -w 1000000", "split -l 100000 big", "xargs -a big",
		"find tree -name *5.txt", "ls -lR tree", "du -s tree", "cp -r tree copy", "rm -r tree", "tar c tree",
	} {
		b.Run(line, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				fresh := cmdtest.Result{FS: base.FS.(*workspace.Memory).Clone(), Dir: base.Dir}
				b.StartTimer()
				if got := fresh.Then(b, programs, cmdtest.Case{Args: cmdtest.Split("quiet " + line)}); got.Code != 0 {
					b.Fatalf("exit code %d", got.Code)
				}
			}
		})
	}
}
