package syscmd

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func yesTool() gnu.Tool {
	return gnu.Tool{Name: "yes", Usage: "[STRING]...", About: "Print a line until stopped.", Run: func(r *gnu.Run) error {
		line := []byte(strings.Join(r.OperandsOr("y"), " ") + "\n")
		for block := bytes.Repeat(line, 1+8<<10/len(line)); r.Err() == nil; {
			_, _ = r.Out.Write(block) // which Err then reports
		}
		return nil
	}}
}

func teeTool() gnu.Tool {
	return gnu.Tool{Name: "tee", Usage: "[OPTION]... [FILE]...", About: "Copy stdin to stdout and to files.", Flags: "a|append i|ignore-interrupts p", Run: tee}
}

type teeOutput struct {
	name string
	to   io.Writer
}

// fanOut drops an output that fails, and goes on with the others.
type fanOut struct {
	run     *gnu.Run
	outputs []teeOutput
}

func (f *fanOut) Write(p []byte) (n int, fatal error) {
	f.outputs = slices.DeleteFunc(f.outputs, func(out teeOutput) bool {
		_, err := out.to.Write(p)
		if !errors.Is(err, syscall.EPIPE) {
			f.run.Report(gnu.Failed(err, "%s", gnu.QuoteIfNeeded(out.name)))
		} else if !f.run.Has("p") {
			fatal = err
		}
		return err != nil
	})
	if fatal == nil && len(f.outputs) == 0 {
		fatal = io.ErrClosedPipe
	}
	return len(p), fatal
}

func tee(r *gnu.Run) error {
	flag := os.O_TRUNC
	if r.Has("a") {
		flag = os.O_APPEND
	}
	all := &fanOut{run: r, outputs: []teeOutput{{"standard output", r.Stdout}}}
	for _, name := range r.Operands {
		if f, err := r.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag); r.Report(err) {
			defer f.Close()
			all.outputs = append(all.outputs, teeOutput{name, f})
		}
	}
	if _, err := r.Copy(all, r.Stdin); !errors.Is(err, io.ErrClosedPipe) || errors.Is(err, syscall.EPIPE) {
		return err
	}
	return nil
}
