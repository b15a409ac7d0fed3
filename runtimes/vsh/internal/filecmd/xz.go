package filecmd

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"slices"

	xzread "github.com/therootcompany/xz"
	xzwrite "github.com/ulikunitz/xz"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// There are two libraries because the one that writes cannot bound the memory that a stream asks its reader for.

const (
	xzMagic = "\xfd7zXZ\x00"
	// largestWindow is that of xz -9.
	largestWindow = 64 << 20
)

func xzTool(name string, implied ...string) gnu.Tool {
	return gnu.Tool{
		Name: name, Usage: "[OPTION]... [FILE]...", About: "Compress or expand files in the xz format. unxz is xz -d, and xzcat is xz -dc.",
		Flags:   "c|stdout|to-stdout d|decompress|uncompress z|compress f|force k|keep q|quiet S|suffix= t|test v|verbose T|threads= e|extreme 0|fast 1 2 3 4 5 6 7 8 9|best",
		Unread:  "XZ_DEFAULTS",
		Rewrite: func(args []string) []string { return slices.Concat(implied, args) },
		Run: func(r *gnu.Run) error {
			c := &compressor{Run: r, expand: cmp.Or(r.Last("z", "d", "t"), "z") != "z", inPlace: !r.Has("c", "t"), suffix: r.Get("S", ".xz")}
			c.suffixes, c.convert, c.existingFails = [][2]string{{".xz", ""}, {".txz", ".tar"}}, c.convertXZ, true
			return c.convertAll()
		},
	}
}

func (z *compressor) convertXZ(out io.Writer, in io.Reader, _ string, _ fs.FileInfo) error {
	if !z.expand {
		buffered := bufio.NewWriterSize(out, 32<<10)
		w, err := newXZWriter(z.Run, buffered)
		if err != nil {
			return err
		}
		defer z.Release(xzWriterMemory)
		if _, err = z.Copy(w, in); err != nil {
			return err
		}
		return cmp.Or(w.Close(), buffered.Flush())
	}
	if z.Has("t") {
		out = io.Discard
	}
	buffered := bufio.NewReader(z.Meter(in))
	if magic, _ := buffered.Peek(len(xzMagic)); string(magic) != xzMagic { // the next read meets an error again
		if !z.Has("f") || !z.Has("c") {
			return errors.New("not in the xz format")
		}
		_, err := z.Copy(out, buffered)
		return err
	}
	plain, err := newXZReader(z.Run, buffered)
	if err != nil {
		return err
	}
	defer z.Release(largestWindow)
	_, err = z.Copy(out, plain)
	return err
}

// xzWriterMemory is about what a writer with a window of 1 MiB holds.
const xzWriterMemory = 8 << 20

func newXZWriter(r *gnu.Run, out io.Writer) (io.WriteCloser, error) {
	if err := r.Reserve(xzWriterMemory); err != nil {
		return nil, err
	}
	return xzwrite.WriterConfig{DictCap: 1 << 20}.NewWriter(out)
}

func newXZReader(r *gnu.Run, in io.Reader) (io.Reader, error) {
	if err := r.Reserve(largestWindow); err != nil {
		return nil, err
	}
	return xzread.NewReader(in, largestWindow)
}
