package filecmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

const gzipFlags = "c|stdout|to-stdout d|decompress|uncompress f|force k|keep l|list n|no-name N|name q|quiet r|recursive S|suffix= t|test v|verbose 1|fast 2 3 4 5 6 7 8 9|best"

const (
	gzipMagic = "\x1f\x8b"
	// deflateMemory is about what a compressor holds.
	deflateMemory = 1 << 20
)

func gzipTool(name string, implied ...string) gnu.Tool {
	return gnu.Tool{
		Name: name, Usage: "[OPTION]... [FILE]...", About: "Compress or expand files in the gzip format. gunzip is gzip -d, and zcat is gzip -dc.", Run: runGzip,
		Flags:   gzipFlags,
		Rewrite: func(args []string) []string { return slices.Concat(implied, args) },
	}
}

// gzipper is a compressor for the gzip format.
type gzipper struct {
	*compressor
	// These are the totals of -l.
	listed, packed, plain, overhead int64
}

func runGzip(r *gnu.Run) error {
	defaults, err := command.ParseFlags(gzipFlags, strings.Fields(r.Getenv("GZIP")))
	if err != nil {
		return fmt.Errorf("in the variable GZIP: %w", err)
	}
	r.List = append(defaults.List, r.List...)
	z := &gzipper{compressor: &compressor{Run: r, expand: r.Has("d", "t", "l"), inPlace: !r.Has("c", "t", "l"), suffix: r.Get("S", ".gz")}}
	z.suffixes, z.convert = [][2]string{{".gz", ""}, {".z", ""}, {".Z", ""}, {"-gz", ""}, {".tgz", ".tar"}, {".taz", ".tar"}}, z.convertGzip
	if err := r.Reserve(deflateMemory); err != nil {
		return err
	}
	err = z.convertAll()
	if z.listed > 1 && !r.Has("q") {
		z.listLine(z.packed, z.plain, z.overhead, "(totals)")
	}
	return err
}

func (z *gzipper) convertGzip(out io.Writer, in io.Reader, plainName string, info fs.FileInfo) error {
	if z.expand {
		return z.inflate(out, in, plainName)
	}
	buffered := bufio.NewWriterSize(out, 32<<10)
	w, err := gzip.NewWriterLevel(buffered, int(cmp.Or(z.Last("1", "2", "3", "4", "5", "6", "7", "8", "9"), "6")[0]-'0'))
	if err != nil {
		return err
	}
	if w.OS, w.ModTime = 3, time.Unix(0, 0); info != nil && z.Last("n", "N") != "n" {
		// The format's names are bytes, which the package takes as Latin-1.
		for _, b := range []byte(info.Name()) {
			w.Name += string(rune(b))
		}
		w.ModTime = info.ModTime()
	}
	if _, err = z.Copy(w, in); err != nil {
		return err
	}
	return cmp.Or(w.Close(), buffered.Flush())
}

func (z *gzipper) inflate(out io.Writer, in io.Reader, plainName string) error {
	if z.Has("t", "l") {
		out = io.Discard
	}
	meter := z.Meter(in)
	buffered := bufio.NewReaderSize(meter, 32<<10)
	var reader gzip.Reader
	var plain int64
	for members := 0; ; members++ {
		if magic, err := buffered.Peek(len(gzipMagic)); string(magic) != gzipMagic {
			switch {
			case err != nil && !errors.Is(err, io.EOF):
				return err
			case z.Has("f") && z.Has("c"):
				_, err = z.Copy(out, buffered)
				return err
			case members == 0 && len(magic) == 0:
				return errors.New("unexpected end of file")
			case members == 0:
				return errors.New("not in gzip format")
			case len(magic) > 0 && magic[0] != 0:
				z.warn("decompression OK, trailing garbage ignored")
			}
			break
		}
		err := reader.Reset(buffered)
		if err == nil {
			reader.Multistream(false)
			var n int64
			n, err = z.Copy(out, &reader)
			plain += n
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("unexpected end of file")
		} else if err != nil {
			return err
		}
	}
	if z.Has("l") {
		if z.listed++; z.listed == 1 && !z.Has("q") {
			z.Printf("%19s %19s  ratio uncompressed_name\n", "compressed", "uncompressed")
		}
		z.packed, z.plain, z.overhead = z.packed+meter.Count, z.plain+plain, int64(18+len(reader.Name)+min(len(reader.Name), 1))
		z.listLine(meter.Count, plain, z.overhead, plainName)
	}
	return nil
}

func (z *gzipper) listLine(packed, plain, overhead int64, name string) {
	ratio := 0.0
	if plain > 0 {
		ratio = 100 * float64(plain-packed+overhead) / float64(plain)
	}
	z.Printf("%19d %19d %5.1f%% %s\n", packed, plain, ratio, name)
}
