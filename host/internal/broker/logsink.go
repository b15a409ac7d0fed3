package broker

import (
	"bufio"
	"cmp"
	"io"

	"github.com/sandhost/sandhost/host/internal/bytelog"
)

// LogSink is a [Sink] that writes to a log.
type LogSink struct{ Log *bytelog.Log }

// Send implements [Sink].
func (s LogSink) Send(_ bool, render func(io.Writer) error) error {
	w := bufio.NewWriter(s.Log)
	return cmp.Or(render(w), w.Flush())
}

// Close implements [Sink].
func (s LogSink) Close() { _ = s.Log.Close() } // never fails
