package filecmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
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

type zipper struct {
	*gnu.Run
	expand, inPlace bool
	suffix          string
	warned, failed  bool
	// written counts the bytes that were expanded into files.
	written int64
	// These are the totals of -l.
	listed, packed, plain, overhead int64
}

func runGzip(r *gnu.Run) error {
	defaults, err := command.ParseFlags(gzipFlags, strings.Fields(r.Getenv("GZIP")))
	if err != nil {
		return fmt.Errorf("in the variable GZIP: %w", err)
	}
	r.List = append(defaults.List, r.List...)
	z := &zipper{Run: r, expand: r.Has("d", "t", "l"), inPlace: !r.Has("c", "t", "l"), suffix: r.Get("S", ".gz")}
	if z.suffix == "" {
		return errors.New("invalid suffix ''")
	}
	if err := r.Reserve(deflateMemory); err != nil {
		return err
	}
	for _, name := range r.OperandsOr("-") {
		z.handle(name, false)
	}
	if z.listed > 1 && !r.Has("q") {
		z.listLine(z.packed, z.plain, z.overhead, "(totals)")
	}
	if z.warned && !z.failed {
		return command.Exit(2)
	}
	return nil
}

func (z *zipper) warn(format string, args ...any) {
	if z.warned = true; !z.Has("q") {
		z.Warnf(format, args...)
	}
}

func (z *zipper) handle(name string, nested bool) {
	if z.Err() == nil && !z.Report(z.convertFile(name, nested)) {
		z.failed = true
	}
}

// expandedName returns "" for a name without a known suffix.
func (z *zipper) expandedName(name string) string {
	for _, suffix := range [][2]string{{z.suffix, ""}, {".gz", ""}, {".z", ""}, {".Z", ""}, {"-gz", ""}, {".tgz", ".tar"}, {".taz", ".tar"}} {
		if stem, ok := strings.CutSuffix(name, suffix[0]); ok && stem != "" && !strings.HasSuffix(stem, "/") {
			return stem + suffix[1]
		}
	}
	return ""
}

func (z *zipper) convertFile(name string, nested bool) error {
	if name == "-" {
		return gnu.Failed(z.convert(z.Direct(), z.Stdin, "stdout", nil), "stdin")
	}
	follow := !z.inPlace || z.Has("f")
	info, err := statFile(z.Run, name, follow)
	if errors.Is(err, fs.ErrNotExist) && z.expand && z.expandedName(name) == "" {
		name += z.suffix
		info, err = statFile(z.Run, name, follow)
	}
	expanded := z.expandedName(name)
	switch {
	case err != nil:
	case info.IsDir() && z.Has("r"):
		err = eachEntry(z.Run, name, func(child string, entry fs.DirEntry) {
			if entry.IsDir() || !isFolder(z.Run, child) {
				z.handle(child, true)
			}
		})
	case info.IsDir():
		z.warn("%s is a directory -- ignored", name)
	case isLink(info):
		err = errors.New("is a symbolic link; use -f to follow it")
	case nested && z.expand == (expanded == ""):
	case !z.inPlace:
		var in workspace.File
		if in, err = z.OpenFile(name, os.O_RDONLY); err == nil {
			defer in.Close()
			err = z.convert(z.Direct(), in, cmp.Or(expanded, name), info)
		}
	case !info.Mode().IsRegular():
		z.warn("%s is not a directory or a regular file - ignored", name)
	case workspace.AttributesOf(info).Links > 1 && !z.Has("f"):
		z.warn("%s has other links -- file ignored", name)
	case z.expand && expanded == "":
		z.warn("%s: unknown suffix -- ignored", name)
	case z.expand:
		err = z.replace(name, expanded, info)
	case expanded != "" && !z.Has("f"):
		z.Warnf("%s already has %s suffix -- unchanged", name, path.Ext(name))
	default:
		err = z.replace(name, name+z.suffix, info)
	}
	return gnu.Failed(err, "%s", name)
}

// replace removes the original only once its replacement is whole.
func (z *zipper) replace(from, to string, info fs.FileInfo) error {
	in, err := z.OpenFile(from, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer in.Close()
	modified := info.ModTime()
	if z.expand && z.Last("n", "N") == "N" {
		if reader, err := gzip.NewReader(io.NewSectionReader(in, 0, info.Size())); err == nil && reader.Name != "" && path.Base(reader.Name) != path.Base(from) {
			to, modified = join(gnu.Dir(from), path.Base(reader.Name)), reader.ModTime
		}
	}
	if old, err := z.FS.Lstat(z.Path(to)); err == nil && (!z.Has("f") || old.IsDir()) {
		z.warn("%s already exists; not overwritten", to)
		return nil
	}
	_ = z.FS.Remove(z.Path(to)) // if that fails, so does creating it
	out, err := z.FS.OpenFile(z.Path(to), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	var sink io.Writer = out
	if z.expand {
		sink = bounded{out, z.Budget, &z.written}
	}
	err = cmp.Or(z.convert(sink, in, to, info), out.Chmod(info.Mode().Perm()), out.Close(), z.FS.Chtimes(z.Path(to), time.Time{}, modified))
	if err != nil {
		_ = z.FS.Remove(z.Path(to)) // the first failure is the one to tell
		return err
	}
	if z.Has("v") {
		_, _ = fmt.Fprintf(z.Stderr, "%s:\t -- created %s\n", from, to)
	}
	if z.Has("k") {
		return nil
	}
	return z.FS.Remove(z.Path(from))
}

// bounded holds what is expanded to the limit FileBytes, which a disk would not do.
type bounded struct {
	to      io.Writer
	budget  *command.Budget
	written *int64
}

func (b bounded) Write(p []byte) (int, error) {
	*b.written += int64(len(p))
	if err := b.budget.Check(*b.written, b.budget.Limits.FileBytes, "FileBytes", "bytes of expanded files"); err != nil {
		return 0, err
	}
	return b.to.Write(p)
}

func (z *zipper) convert(out io.Writer, in io.Reader, plainName string, info fs.FileInfo) error {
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

func (z *zipper) inflate(out io.Writer, in io.Reader, plainName string) error {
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

func (z *zipper) listLine(packed, plain, overhead int64, name string) {
	ratio := 0.0
	if plain > 0 {
		ratio = 100 * float64(plain-packed+overhead) / float64(plain)
	}
	z.Printf("%19d %19d %5.1f%% %s\n", packed, plain, ratio, name)
}
