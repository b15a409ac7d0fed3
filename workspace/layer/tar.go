package layer

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
)

const (
	tarBlock = 512
	// maxPadding bounds the zeros after an archive's end. No tar writes this much.
	maxPadding = 64 << 20
)

// TarReader is a [tar.Reader] that rejects a truncated archive. Package tar
// accepts one that is cut between two members.
type TarReader struct {
	*tar.Reader
	stream *zeroCounter
}

// NewTarReader reads an archive that is not compressed.
func NewTarReader(r io.Reader) *TarReader {
	stream := &zeroCounter{Reader: r}
	return &TarReader{tar.NewReader(stream), stream}
}

// Next returns [io.EOF] only after the two blocks of zeros that end an archive,
// and only if the stream has ended well, with nothing but zeros after them.
func (r *TarReader) Next() (*tar.Header, error) {
	if _, err := io.Copy(io.Discard, r.Reader); err != nil {
		return nil, err
	}
	r.stream.zeros, r.stream.counting = 0, true
	h, err := r.Reader.Next()
	defer func() { r.stream.counting = false }()
	if !errors.Is(err, io.EOF) {
		return h, err
	}
	end := r.stream.zeros
	if end < 2*tarBlock {
		return nil, errors.New("it stops before the blocks of zeros that end a tar")
	}
	padding, err := io.CopyN(io.Discard, r.stream, maxPadding)
	if err == nil || r.stream.zeros != end+padding {
		return nil, errors.New("more data follows its end")
	}
	return nil, err
}

// zeroCounter counts the zeros at the end of what has been read.
type zeroCounter struct {
	io.Reader
	counting bool
	zeros    int64
}

func (c *zeroCounter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if c.counting {
		data := len(bytes.TrimRight(p[:n], "\x00"))
		if data > 0 {
			c.zeros = 0
		}
		c.zeros += int64(n - data)
	}
	return n, err
}
