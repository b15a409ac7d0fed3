package console

import (
	"bytes"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

// maxTail is how much of each stream a reply covers.
const maxTail = 64 << 10

// tail is the end of a stream. It is sent whole each time, rather than by
// offset, because a carriage return can redraw what was sent before.
type tail struct {
	Text string `json:"text"`
	// Omitted counts the bytes before it.
	Omitted int64 `json:"omitted"`
}

func (con console) output(c *httpapi.Call, id abi.Handle) error {
	stdout, stderr, err := con.Logs(id)
	if err != nil {
		return err
	}
	defer stdout.Release()
	defer stderr.Release()
	return c.Data(struct {
		Stdout tail `json:"stdout"`
		Stderr tail `json:"stderr"`
	}{tailOf(stdout), tailOf(stderr)})
}

func tailOf(log *bytelog.Log) tail {
	start, end, closed := log.Span()
	data, from := log.Read(max(start, end-maxTail), end)
	if from > 0 {
		// The cut goes at a line if one starts soon, and else at a character.
		skip := bytes.IndexByte(data[:len(data)/4], '\n') + 1
		for skip < min(len(data), utf8.UTFMax-1) && !utf8.RuneStart(data[skip]) {
			skip++
		}
		data, from = data[skip:], from+int64(skip)
	}
	if !closed {
		data = data[:len(data)-termtext.Partial(data)]
	}
	return tail{Text: string(termtext.ToPlain(data)), Omitted: from}
}
