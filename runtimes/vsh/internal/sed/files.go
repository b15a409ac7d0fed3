package sed

import (
	"bufio"
	"cmp"
	"errors"
	"io"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// output withholds the newline that the input's last line lacked, until more follows.
// A failed write shows at the next flush.
type output struct {
	*bufio.Writer
	owed   bool
	closer io.Closer
}

func newOutput(w io.Writer) *output { return &output{Writer: bufio.NewWriter(w)} }

func (e *editor) write(o *output, text []byte, terminated bool) {
	if o.owed {
		_ = o.WriteByte(e.eol)
	}
	_, err := o.Write(text)
	if o.owed = !terminated; terminated {
		err = o.WriteByte(e.eol)
	}
	if err != nil {
		e.broken = err
	}
}

// writeText writes what has its own newline.
func (e *editor) writeText(text []byte) {
	e.write(e.out, text, false)
	e.out.owed = false
}

func (e *editor) flush() error {
	err := e.out.Flush()
	for _, o := range e.files {
		err = cmp.Or(err, o.Flush())
	}
	return err
}

func (e *editor) close() {
	for _, o := range e.files {
		if o.closer != nil {
			_ = o.closer.Close()
		}
	}
	for _, s := range e.sources {
		s.close()
	}
}

// create opens the file of a w command, once for each name.
func (e *editor) create(name string) (*output, error) {
	if e.files[name] == nil {
		if err := e.call.Reserve(8 << 10); err != nil {
			return nil, err
		}
		f, err := e.call.Create(name)
		if err != nil {
			e.call.Warnf("couldn't open file %s", command.Describe(err))
			return nil, badIO
		}
		e.files[name] = &output{Writer: bufio.NewWriter(f), closer: f}
	}
	return e.files[name], nil
}

// source is an open input. Without lines it has ended.
type source struct {
	name   string
	lines  *command.Lines
	closer io.Closer
}

func (e *editor) open(name string) (*source, error) {
	s := &source{name: name}
	r := e.call.Stdin
	if name != "-" {
		f, err := e.call.Open(name)
		if err != nil {
			return s, err
		}
		r, s.closer = f, f
	}
	s.lines = e.call.Lines(r)
	s.lines.Separator = e.eol
	return s, nil
}

func (s *source) close() {
	if s.lines != nil {
		s.lines.Close()
	}
	if s.closer != nil {
		_ = s.closer.Close()
	}
	s.lines, s.closer = nil, nil
}

// rewindSources has R read its files from their start again, for a new stream.
func (e *editor) rewindSources() {
	for name, s := range e.sources {
		if name != "-" && name != "/dev/stdin" {
			s.close()
			delete(e.sources, name)
		}
	}
}

func (e *editor) cannotRead(name string, err error) {
	e.call.Warnf("can't read %s: %s", name, command.Reason(err))
	e.failure = badInput
}

// input is the files of one stream. It reads ahead only to learn whether a line is the last.
type input struct {
	names   []string
	current *source
	// next lasts until the source is read again.
	next               []byte
	peeked, terminated bool
}

// more reports whether there is another line.
func (e *editor) more() (bool, error) {
	in := &e.input
	for !in.peeked {
		if in.current.lines == nil {
			if len(in.names) == 0 {
				return false, nil
			}
			var err error
			if in.current, err = e.open(in.names[0]); err != nil {
				e.cannotRead(in.names[0], err)
			}
			in.names = in.names[1:]
			continue
		}
		var err error
		if !in.current.lines.Ready() {
			if err = e.flush(); err != nil {
				return false, err
			}
		}
		in.next, in.terminated, err = in.current.lines.Next()
		if in.peeked = err == nil; err != nil {
			if in.current.close(); e.call.Err() != nil {
				return false, e.call.Err()
			} else if !errors.Is(err, io.EOF) {
				e.call.Warnf("read error on %s: %s", in.current.name, command.Reason(err))
				e.failure = badIO
			}
		}
	}
	return true, nil
}

// read adds the next line to the pattern space, after [editor.more].
func (e *editor) read() {
	e.space.text, e.space.terminated = append(e.space.text, e.input.next...), e.input.terminated
	e.input.peeked, e.name, e.rounds = false, e.input.current.name, 0
	e.line++
}

// flushQueue writes what a, r and R have put off until the end of the cycle.
func (e *editor) flushQueue() {
	for _, step := range e.queue {
		switch step.name {
		case 'a':
			e.writeText(step.text)
		case 'r':
			e.copyFile(string(step.text))
		case 'R':
			s := e.sources[string(step.text)]
			if s == nil {
				s, _ = e.open(string(step.text)) // a file that cannot be read counts as empty
				if e.sources == nil {
					e.sources = map[string]*source{}
				}
				e.sources[s.name] = s
			}
			if s.lines != nil {
				if text, terminated, err := s.lines.Next(); err == nil {
					e.write(e.out, text, terminated)
					e.out.owed = false
				}
			}
		}
	}
	e.queue = e.queue[:0]
}

func (e *editor) copyFile(name string) {
	if name == "/dev/stdin" {
		name = "-"
	}
	e.writeText(nil)
	f, err := e.call.Open(name)
	if err != nil {
		return // it counts as empty
	}
	defer f.Close()
	for err == nil && e.call.Err() == nil {
		_, err = io.CopyN(struct{ io.Writer }{e.out}, f, 32<<10)
	}
}
