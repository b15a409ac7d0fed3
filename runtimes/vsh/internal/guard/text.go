package guard

import (
	"unsafe"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

const (
	// shortText is counted wherever it is held, which is cheaper than knowing it again.
	shortText = 64
	// longText is worth room to grow.
	longText = 512
)

// Census adds up what a program holds.
type Census struct {
	Bytes int
	texts map[*byte]int // the length that has been counted
}

// Text counts a string, and a long one only once. It must not be a small part of another.
func (c *Census) Text(s string) {
	if len(s) <= shortText {
		c.Bytes += len(s)
	} else if start := unsafe.StringData(s); len(s) > c.texts[start] {
		c.Bytes += len(s) - c.texts[start]
		c.texts[start] = len(s)
	}
}

func (g *Guard) census() int {
	c := &Census{texts: map[*byte]int{}}
	g.count(c)
	for start, text := range g.roomy {
		if counted := c.texts[start]; counted > 0 {
			c.Bytes += cap(text) - counted
		} else {
			delete(g.roomy, start)
		}
	}
	return c.Bytes
}

// Join concatenates. Adding to a long result extends it in place, so that
// building strings piece by piece takes linear time.
func (g *Guard) Join(first string, rest ...string) string {
	size := len(first)
	for _, piece := range rest {
		size += len(piece)
	}
	var out []byte
	long := len(first) >= longText
	if long {
		out = g.roomy[unsafe.StringData(first)]
	}
	if latest := len(out) == len(first); !latest || size > cap(out) {
		room := size
		if long && latest {
			room += size / 4
		}
		g.Allocate(room)
		out = append(make([]byte, 0, room), first...)
	}
	for _, piece := range rest {
		out = append(out, piece...)
	}
	if long {
		if g.roomy == nil {
			g.roomy = map[*byte][]byte{}
		}
		g.roomy[&out[0]] = out
	}
	return regex.View(out)
}
