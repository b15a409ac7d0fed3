package grep

import (
	"bufio"
	"io"

	"github.com/klauspost/compress/gzip"
)

// expanded returns what a stream in the gzip format holds, and any other stream as it is.
func expanded(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" { // the next read meets an error again
		return buffered, nil
	}
	return gzip.NewReader(buffered)
}
