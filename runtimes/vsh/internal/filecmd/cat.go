package filecmd

import (
	"bytes"
	"errors"
	"io"
	"strconv"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func catTool() gnu.Tool {
	return gnu.Tool{
		Name: "cat", Usage: "[OPTION]... [FILE]...", About: "Write files, or stdin, to stdout.", Run: cat,
		Flags: "A|show-all b|number-nonblank e E|show-ends n|number s|squeeze-blank t T|show-tabs u v|show-nonprinting",
	}
}

func cat(r *gnu.Run) error {
	out := r.Direct()
	if r.Has("A", "b", "e", "E", "n", "s", "t", "T", "v") {
		marker := &catMarker{
			to: out, number: r.Has("n", "b"), skipBlank: r.Has("b"), squeeze: r.Has("s"),
			ends: r.Has("A", "e", "E"), tabs: r.Has("A", "t", "T"), visible: r.Has("A", "e", "t", "v"),
		}
		defer marker.finish()
		out = marker
	}
	return r.Each(r.OperandsOr("-"), func(name string) error {
		f, err := r.Open(name)
		if err == nil {
			defer f.Close()
			if feedsItself(f, r.Stdout) {
				err = errors.New("input file is output file")
			} else {
				_, err = r.Copy(out, f)
			}
		}
		return gnu.Failed(err, "%s", gnu.QuoteIfNeeded(name))
	})
}

func feedsItself(in io.Reader, out io.Writer) bool {
	from, to := gnu.RegularFile(in), gnu.RegularFile(out)
	return from != nil && to != nil && workspace.SameFile(from, to) && from.Size() > 0
}

// catMarker numbers and marks lines of any length, across files.
type catMarker struct {
	to                                              io.Writer
	number, skipBlank, squeeze, ends, tabs, visible bool

	line              int64
	midLine, wasBlank bool
	// heldReturn is a CR that -E shows if a newline follows.
	heldReturn bool
	buffer     []byte
}

func (m *catMarker) Write(p []byte) (int, error) {
	out := m.buffer[:0]
	for line := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(line, []byte{'\n'})
		if !m.midLine {
			blank := len(text) == 0
			if blank && m.wasBlank && m.squeeze {
				continue
			}
			if m.wasBlank = blank; m.number && (!blank || !m.skipBlank) {
				m.line++
				digits := strconv.AppendInt(make([]byte, 0, 20), m.line, 10)
				out = append(append(append(out, "      "[min(len(digits), 6):]...), digits...), '\t')
			}
		}
		if m.heldReturn && len(text) > 0 {
			out, m.heldReturn = append(out, '\r'), false
		}
		if m.ends && len(text) > 0 {
			if text, m.heldReturn = bytes.CutSuffix(text, []byte{'\r'}); m.heldReturn && m.visible {
				text, m.heldReturn = text[:len(text)+1], false
			}
		}
		if out, m.midLine = m.mark(out, text), !ended; !ended {
			break
		}
		if m.heldReturn {
			out, m.heldReturn = append(out, "^M"...), false
		}
		if m.ends {
			out = append(out, '$')
		}
		out = append(out, '\n')
	}
	m.buffer = out
	_, err := m.to.Write(out)
	return len(p), err
}

func (m *catMarker) mark(out, text []byte) []byte {
	if !m.visible && !m.tabs {
		return append(out, text...)
	}
	for _, b := range text {
		show := m.visible && b != '\t' || m.tabs && b == '\t'
		if show && b >= 0x80 {
			out, b = append(out, "M-"...), b-0x80
		}
		if show && (b < ' ' || b == 0x7f) {
			out, b = append(out, '^'), b^0x40
		}
		out = append(out, b)
	}
	return out
}

func (m *catMarker) finish() {
	if m.heldReturn {
		_, _ = m.to.Write([]byte{'\r'}) // the run reports a failure
	}
}
