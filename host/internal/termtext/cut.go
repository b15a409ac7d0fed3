package termtext

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// MaxCut is the largest limit that a [Cutter] applies, since it holds half the
// limit in memory. A larger one cuts nothing.
const MaxCut = 16 << 20

// Cutter passes on at most so many characters of text: its head and its tail,
// with a note between them that counts what is left out.
type Cutter struct {
	to       io.Writer
	head     int // characters still to pass on at once
	tailSize int
	tail     []byte
	after    int // characters seen after the head
}

// NewCutter returns a writer to w. Call [Cutter.Flush] for the tail.
func NewCutter(w io.Writer, maxChars int) *Cutter {
	return &Cutter{to: w, head: (maxChars + 1) / 2, tailSize: maxChars / 2}
}

func (c *Cutter) Write(p []byte) (int, error) {
	split := 0
	for ; c.after == 0 && split < len(p); split++ {
		if utf8.RuneStart(p[split]) {
			if c.head == 0 {
				break
			}
			c.head--
		}
	}
	for _, b := range p[split:] {
		if utf8.RuneStart(b) {
			c.after++
		}
	}
	c.tail = append(c.tail, p[split:]...)
	if keep := c.tailSize * utf8.UTFMax; len(c.tail) > 2*keep {
		c.tail = c.tail[:copy(c.tail, c.tail[len(c.tail)-keep:])]
	}
	_, err := c.to.Write(p[:split])
	return len(p), err
}

// Flush passes on the note, if anything is left out, and the tail.
func (c *Cutter) Flush() error {
	from, kept := len(c.tail), 0
	for i := from - 1; i >= 0 && kept < c.tailSize; i-- {
		if utf8.RuneStart(c.tail[i]) {
			from, kept = i, kept+1
		}
	}
	if c.after > kept {
		if _, err := fmt.Fprintf(c.to, "\n[... %d characters truncated ...]\n", c.after-kept); err != nil {
			return err
		}
	}
	_, err := c.to.Write(c.tail[from:])
	return err
}

// Shorten keeps the whole characters among the first limit bytes, and marks the cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
