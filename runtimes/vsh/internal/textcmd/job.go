package textcmd

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// blockSize is the most that a command reads at once, or holds back of its output.
const blockSize = 64 << 10

// job is one run of a command, with its options parsed and its output buffered.
type job struct {
	*command.Call
	command.Flags
	out   output
	block []byte // for reading
	// eol ends a record: a newline, or NUL under -z.
	eol byte
	// failed asks for exit code 1 with no message.
	failed bool
}

// tool describes a command.
type tool struct {
	name, flags, help string
	run               func(*job) error
	failureCode       int
	// modernise rewrites arguments that getopt cannot parse, such as the -5 of head.
	modernise func(args []string) []string
}

func (t tool) command() command.Command {
	return command.Command{Name: t.name, Help: "Usage: " + t.name + " " + t.help, FailureCode: t.failureCode, Run: func(c *command.Call) error {
		if asked, err := gnu.AnswerVersion(c, t.name); asked {
			return err
		}
		args := c.Args[1:]
		if t.modernise != nil {
			args = t.modernise(args)
		}
		flags, err := command.ParseFlags(t.flags, args)
		if err != nil {
			return err
		}
		j := &job{Call: c, Flags: flags, out: output{call: c, to: c.Stdout}, eol: '\n'}
		if flags.Has("zero-terminated") {
			j.eol = 0
		}
		err = t.run(j)
		if failure := j.out.flush(); failure != nil {
			return failure
		} else if err == nil && j.failed {
			return command.Exit(1)
		}
		return err
	}}
}

// output is a buffer that starts empty, as most runs print little. Its first error sticks.
type output struct {
	call *command.Call
	to   io.Writer
	buf  []byte
	err  error
}

func (o *output) send(p []byte) {
	if o.err == nil {
		o.err = o.call.Err()
	}
	if o.err == nil && len(p) > 0 {
		_, o.err = o.to.Write(p)
	}
}

func (o *output) flush() error {
	o.send(o.buf)
	o.buf = o.buf[:0]
	return o.err
}

func (o *output) put(p []byte) {
	if len(o.buf)+len(p) > blockSize {
		if _ = o.flush(); len(p) > blockSize/2 {
			o.send(p)
			return
		}
	}
	o.buf = append(o.buf, p...)
}

func (o *output) Write(p []byte) (int, error) {
	o.put(p)
	return len(p), o.err
}

func (o *output) text(s string) {
	if len(o.buf) >= blockSize {
		_ = o.flush()
	}
	o.buf = append(o.buf, s...)
}

func (o *output) char(b byte) {
	if len(o.buf) >= blockSize {
		_ = o.flush()
	}
	o.buf = append(o.buf, b)
}

func (o *output) line(p []byte, eol byte) {
	o.put(p)
	o.buf = append(o.buf, eol)
}

func (o *output) printf(format string, args ...any) { _, _ = fmt.Fprintf(o, format, args...) }

func (o *output) repeat(b byte, n int) {
	for ; n > 0 && o.err == nil; n-- {
		o.char(b)
	}
}

// number prints n at the right of a field.
func (o *output) number(n int64, width int) {
	var room [20]byte
	digits := strconv.AppendInt(room[:0], n, 10)
	o.repeat(' ', width-len(digits))
	o.buf = append(o.buf, digits...)
}

// redirect sends the output to a file. The returned function closes it.
func (j *job) redirect(name string) (finish func(error) error, err error) {
	f, err := j.Create(name)
	if err != nil {
		return nil, err
	}
	j.out.to = f
	return func(err error) error {
		if failure := errors.Join(j.out.flush(), f.Close()); err == nil {
			return failure
		}
		return err
	}, nil
}
