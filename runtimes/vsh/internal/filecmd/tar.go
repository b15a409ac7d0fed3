package filecmd

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func tarTool() gnu.Tool {
	return gnu.Tool{
		Name: "tar", Usage: "-c|-x|-t|-r|-u [OPTION]... [FILE]...", FailureCode: 2, Run: runTar, Unread: "TAR_OPTIONS TAPE", Rewrite: dashTarBundle,
		About: "Make, extract or list an archive. It reads gzip, bzip2, xz and zstd, and writes all but bzip2.",
		Flags: "c|create x|extract|get t|list r|append u|update f|file= C|directory= v|verbose z|gzip|gunzip j|bzip2 J|xz zstd a|auto-compress " +
			"T|files-from= null exclude= X|exclude-from= exclude-vcs recursion no-recursion h|dereference remove-files P|absolute-names " +
			"O|to-stdout strip-components= wildcards k|keep-old-files skip-old-files overwrite m|touch p|preserve-permissions|same-permissions " +
			"no-same-permissions o|no-same-owner owner= group= numeric-owner mtime= sort= format|H= warning= member=",
	}
}

// dashTarBundle rewrites "tar czf a" with dashes. It makes each operand a
// --member, since its place among the -C options matters.
func dashTarBundle(args []string) (regular []string) {
	const valued = "fCTXH"
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		letters := args[0]
		args = args[1:]
		for _, letter := range letters {
			if regular = append(regular, "-"+string(letter)); strings.ContainsRune(valued, letter) && len(args) > 0 {
				regular, args = append(regular, args[0]), args[1:]
			}
		}
	}
	valuedLong := " --file --directory --files-from --exclude --exclude-from --strip-components --strip --owner --group --mtime --sort --format --warning "
	for value, ended := false, false; len(args) > 0; args = args[1:] {
		switch arg := args[0]; {
		case value:
			regular, value = append(regular, arg), false
		case ended || len(arg) < 2 || arg[0] != '-':
			regular = append(regular, "--member="+arg)
		case arg == "--":
			ended = true
		default:
			regular, value = append(regular, arg), strings.Contains(valuedLong, " "+arg+" ") || arg[1] != '-' && strings.IndexAny(arg, valued) == len(arg)-1
		}
	}
	return regular
}

type archiver struct {
	*gnu.Run
	archive  string
	members  []tarMember
	excluded []string
	// dir is where the last -C leads.
	dir  string
	zone *time.Location
	// listing gets the names of -v, and ownerWidth is the width that its column has grown to.
	listing    io.Writer
	ownerWidth int
}

type tarMember struct {
	name, dir string
	// The options before a member hold for it: excludes counts those of --exclude.
	excludes      int
	shallow, seen bool
}

func runTar(r *gnu.Run) error {
	a := &archiver{Run: r, archive: r.Get("f", "-"), dir: r.Dir, zone: zoneOf(r), listing: r.Out, ownerWidth: 19}
	mode := r.Last("c", "x", "t", "r", "u")
	for _, other := range []string{"c", "x", "t", "r", "u"} {
		if mode == "" || other != mode && r.Has(other) {
			return errors.New("you must specify one, and only one, of -c, -x, -t, -r and -u")
		}
	}
	if len(r.Values("f")) > 1 {
		return errors.New("several archives (-f) are not supported")
	} else if _, err := gnu.Choose("sort", r.Get("sort", "name"), "none", "name", "inode"); err != nil {
		return err
	} else if err := a.gather(); err != nil {
		return err
	}
	if mode == "c" && a.archive == "-" || r.Has("O") {
		a.listing = r.Stderr
	}
	if mode == "x" || mode == "t" {
		return a.read(mode == "x")
	}
	return a.write(mode)
}

func (a *archiver) gather() error {
	shallow := false
	for _, flag := range a.List {
		names := []string{flag.Value}
		if flag.Name == "T" || flag.Name == "X" {
			data, err := a.ReadFile(flag.Value)
			if err != nil {
				return err
			}
			if err := a.Reserve(32 * int64(len(data))); err != nil {
				return err
			}
			separator := rune(a.Terminator("null")[0])
			names = strings.FieldsFunc(string(data), func(c rune) bool { return c == separator })
			if flag.Name == "T" && !a.Has("null") && slices.ContainsFunc(names, func(name string) bool { return name[0] == '-' }) {
				return fmt.Errorf("%s: options in a list of files are not supported; write ./ before a name that starts with a dash", flag.Value)
			}
		}
		switch flag.Name {
		case "C":
			if a.dir = inFolder(a.dir, flag.Value); !isFolder(a.Run, a.dir) {
				return fmt.Errorf("%s: Cannot open: No such file or directory", flag.Value)
			}
		case "member", "T":
			for _, name := range append(names, a.Operands...) {
				a.members = append(a.members, tarMember{name: name, dir: a.dir, excludes: len(a.excluded), shallow: shallow})
			}
			a.Operands = nil
		case "recursion", "no-recursion":
			shallow = flag.Name == "no-recursion"
		case "exclude", "X":
			a.excluded = append(a.excluded, names...)
		case "exclude-vcs":
			a.excluded = append(a.excluded, strings.Fields(".git .gitignore .gitattributes .gitmodules .hg .hgignore .hgtags .svn .bzr CVS")...)
		}
	}
	return nil
}

func inFolder(dir, name string) string {
	if name == "" || name[0] == '/' {
		return name
	}
	return join(dir, name)
}

// compression returns the flag of the format that the flags, or with -a the name, ask for. It is "" for none.
func (a *archiver) compression() (string, error) {
	format := a.Last("z", "j", "J", "zstd")
	if format == "" && a.Has("a") {
		switch ending := path.Ext(a.archive); ending {
		case ".gz", ".tgz", ".taz":
			format = "z"
		case ".zst", ".tzst":
			format = "zstd"
		case ".xz", ".txz":
			format = "J"
		case ".bz2", ".tbz", ".tbz2", ".tz2", ".lz", ".lzma", ".tlz", ".lzo", ".Z", ".taZ":
			format = ending
		}
	}
	if !slices.Contains([]string{"", "z", "J", "zstd"}, format) {
		return "", errors.New("only gzip, xz and zstd can be written; use -z, -J or --zstd")
	}
	return format, nil
}

// compress returns a writer for a format of [archiver.compression]. It may write a header at once.
func (a *archiver) compress(out io.Writer, format string) (io.WriteCloser, error) {
	switch format {
	case "z":
		w := gzip.NewWriter(out)
		w.OS, w.ModTime = 3, time.Unix(0, 0)
		return w, a.Reserve(deflateMemory)
	case "J":
		return newXZWriter(a.Run, out)
	case "zstd":
		w, err := zstd.NewWriter(out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		return w, cmp.Or(err, a.Reserve(8<<20))
	}
	return nopCloser{out}, nil
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

// decompress goes by the content.
func (a *archiver) decompress(in io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(a.Meter(in), 32<<10)
	head, _ := buffered.Peek(10) // the next read meets the error again
	switch magic := string(head); {
	case strings.HasPrefix(magic, gzipMagic):
		return gzip.NewReader(buffered)
	case strings.HasPrefix(magic, "BZh") && strings.HasSuffix(magic, "1AY&SY"):
		return io.NopCloser(bzip2.NewReader(buffered)), a.Reserve(4 << 20)
	case strings.HasPrefix(magic, xzMagic):
		reader, err := newXZReader(a.Run, buffered)
		return io.NopCloser(reader), err
	case strings.HasPrefix(magic, "\x28\xb5\x2f\xfd"):
		reader, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(largestWindow), zstd.WithDecoderMaxMemory(largestWindow))
		if err = cmp.Or(err, a.Reserve(largestWindow)); err != nil {
			return nil, err
		}
		return reader.IOReadCloser(), nil
	case a.Has("z", "j", "J", "zstd"):
		return nil, errors.New("the archive is not in the compressed format that was asked for")
	}
	return io.NopCloser(buffered), nil
}

// show lists a member: by name at level 1, and in full above that.
func (a *archiver) show(h *tar.Header, level int) {
	name := gnu.Escape(h.Name, `\`)
	if level > 1 {
		mode, owner, group := modeString(h.FileInfo().Mode()), h.Uname, h.Gname
		if owner == "" || a.Has("numeric-owner") {
			owner, group = fmt.Sprint(h.Uid), fmt.Sprint(h.Gid)
		}
		switch h.Typeflag {
		case tar.TypeSymlink:
			name += " -> " + gnu.Escape(h.Linkname, `\`)
		case tar.TypeLink:
			mode, name = "h"+mode[1:], name+" link to "+gnu.Escape(h.Linkname, `\`)
		}
		owner += "/" + group
		a.ownerWidth = max(a.ownerWidth, len(owner)+1+len(fmt.Sprint(h.Size)))
		name = fmt.Sprintf("%s %s %*d %s %s", mode, owner, a.ownerWidth-len(owner)-1, h.Size, h.ModTime.In(a.zone).Format("2006-01-02 15:04"), name)
	}
	if level > 0 {
		_, _ = fmt.Fprintln(a.listing, name) // the run reports a failure
	}
}
