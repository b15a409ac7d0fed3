package layer

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"os"

	"golang.org/x/sys/unix"
)

// holeSize is the size of the smallest hole that a filesystem is expected to keep.
const holeSize = 4 << 10

// extent is a range of a file that holds data.
type extent struct{ start, end int64 }

// extents yields the data in the first size bytes of a file. It moves the file's position.
func extents(f *os.File, size int64) iter.Seq2[extent, error] {
	return func(yield func(extent, error) bool) {
		for data := (extent{}); data.end < size; {
			var err error
			if data.start, err = f.Seek(data.end, unix.SEEK_DATA); err == nil {
				data.end, err = f.Seek(data.start, unix.SEEK_HOLE)
			}
			if errors.Is(err, unix.ENXIO) || data.start >= size {
				return
			}
			data.end = min(data.end, size)
			if !yield(data, err) || err != nil {
				return
			}
		}
	}
}

// CopyData copies size bytes into an empty file, and leaves holes as holes. The
// data is reflinked where the filesystem supports that.
func CopyData(to, from *os.File, size int64) error {
	for data, err := range extents(from, size) {
		if err != nil {
			return err
		}
		for _, f := range []*os.File{from, to} {
			if _, err := f.Seek(data.start, io.SeekStart); err != nil {
				return err
			}
		}
		if _, err := io.CopyN(to, from, data.end-data.start); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	return to.Truncate(size)
}

// writeSparse fills an empty file, and leaves a hole for each block of zeros.
// It calls reserve before each write.
func writeSparse(to *os.File, content io.Reader, reserve func(bytes int64) error) error {
	buf, zeros := make([]byte, 64*holeSize), make([]byte, holeSize)
	for offset := int64(0); ; {
		n, err := io.ReadFull(content, buf)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		} else if n == 0 {
			return to.Truncate(offset)
		}
		isHole := func(at int) bool { return bytes.HasPrefix(zeros, buf[at:min(at+holeSize, n)]) }
		for start := 0; start < n; start += holeSize {
			end := start
			for end < n && !isHole(end) {
				end = min(end+holeSize, n)
			}
			if end > start {
				if err := reserve(int64(end - start)); err != nil {
					return err
				}
				if _, err := to.WriteAt(buf[start:end], offset+int64(start)); err != nil {
					return err
				}
			}
			start = end
		}
		offset += int64(n)
	}
}
