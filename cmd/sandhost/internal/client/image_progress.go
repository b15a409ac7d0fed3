package client

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// report is one line of the progress of a pull, an import or a build.
type report struct {
	Status, Layer, Text string
	Done, Total         int64
}

// imageProgress shows reports. A terminal gets a bar for the bytes in transit,
// and a file only the lines that say what is finished or begun.
type imageProgress struct {
	out             *os.File
	quiet, terminal bool
	// uploadSize is the total for what the server is receiving.
	uploadSize int64
	// bar is the one on the last line, if any, and subject what it is about.
	bar     *progress
	subject string
	// midLine says that a step's output has not ended its line.
	midLine bool
}

func newImageProgress(out *os.File, quiet bool) *imageProgress {
	return &imageProgress{out: out, quiet: quiet, terminal: term.IsTerminal(int(out.Fd()))}
}

func (p *imageProgress) show(r report) {
	subject := OneLine(strings.TrimSpace(r.Layer + " " + r.Status))
	switch {
	case p.quiet:
	case r.Done > 0 && r.Status != "stored":
		if p.terminal {
			p.drawBar(subject, r.Done, cmp.Or(r.Total, p.uploadSize))
		}
	default:
		if subject != "" {
			p.finish()
			fmt.Fprintln(p.out, subject)
		}
		p.writeText(r.Text)
	}
}

func (p *imageProgress) drawBar(subject string, done, total int64) {
	if p.bar == nil || subject != p.subject {
		p.finish()
		p.bar, p.subject = newProgress(p.out, total), subject
	}
	p.bar.name, p.bar.done = subject, done
	p.bar.draw("")
}

// writeText passes on a step's output, without what could steer the terminal.
func (p *imageProgress) writeText(text string) {
	if text == "" {
		return
	} else if p.bar != nil {
		p.finish()
	}
	fmt.Fprint(p.out, strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && !strings.ContainsRune("\n\r\t", r) {
			return -1
		}
		return r
	}, text))
	p.midLine = !strings.HasSuffix(text, "\n")
}

// finish leaves the cursor at the start of an empty line.
func (p *imageProgress) finish() {
	if p.bar != nil {
		fmt.Fprint(p.out, "\r\x1b[K")
	} else if p.midLine {
		fmt.Fprintln(p.out)
	}
	p.bar, p.midLine = nil, false
}
