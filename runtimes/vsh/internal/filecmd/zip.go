package filecmd

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/flate"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// Exit codes of Info-ZIP's zip.
const (
	zipBadArchive  = command.Exit(3)
	zipNothingToDo = command.Exit(12)
	zipUnreadFiles = command.Exit(18)
)

func zipTool() gnu.Tool {
	return gnu.Tool{
		Name: "zip", Usage: "[OPTION]... ARCHIVE FILE... [-x PATTERN...]", About: "Add files to a zip archive, or with -d delete them from it.",
		Flags:       "r|recurse-paths q|quiet j|junk-paths y|symlinks D|no-dir-entries X|no-extra d|delete m|move u|update @|names-stdin x|exclude= i|include= 0 1 2 3 4 5 6 7 8 9",
		MinOperands: 1, UsageCode: 16, FailureCode: 15, Unread: "ZIPOPT", Rewrite: spreadLists("-x", "--exclude", "-i", "--include"), Run: runZip,
	}
}

// spreadLists rewrites "-x a b" as "-x a -x b", for options whose values go on to the next option.
func spreadLists(options ...string) func([]string) []string {
	return func(args []string) (regular []string) {
		list := ""
		for _, arg := range args {
			switch {
			case slices.Contains(options, arg):
				list = arg
			case strings.HasPrefix(arg, "-"):
				regular, list = append(regular, arg), ""
			case list != "":
				regular = append(regular, list, arg)
			default:
				regular = append(regular, arg)
			}
		}
		return regular
	}
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return gnu.Match(strings.TrimPrefix(pattern, "./"), name) })
}

// zipSource is a file that goes into the archive.
type zipSource struct {
	path string
	info fs.FileInfo
}

type zipWriter struct {
	*gnu.Run
	// archive is nil if there is none yet.
	archive fs.FileInfo
	old     []*zip.File
	// names has the keys of sources, in the order in which they were found.
	names   []string
	sources map[string]zipSource
	unread  bool
}

func runZip(r *gnu.Run) error {
	z := &zipWriter{Run: r, sources: map[string]zipSource{}}
	name, operands := r.Operands[0], r.Operands[1:]
	if name != "-" && !strings.Contains(path.Base(name), ".") {
		name += ".zip"
	}
	if name == "-" && r.Has("m") {
		return errors.New("-m needs an archive that is a file")
	}
	if r.Has("@") {
		list, err := r.ReadAll(r.Stdin)
		if err != nil {
			return err
		}
		operands = append(operands, strings.FieldsFunc(string(list), func(c rune) bool { return c == '\n' || c == '\r' })...)
	}
	if _, err := r.FS.Stat(r.Path(name)); name != "-" && !errors.Is(err, fs.ErrNotExist) {
		f, err := r.OpenFile(name, os.O_RDONLY)
		if err != nil { // a new archive in its place would lose the members
			return gnu.Cannot("open", name, err)
		}
		defer f.Close()
		if z.archive, z.old, err = openZip(r, f); err != nil {
			r.Warnf("%s: %s", name, command.Reason(err))
			return zipBadArchive
		}
	}
	if r.Has("d") {
		return z.delete(name, operands)
	}
	for _, operand := range operands {
		z.collect(operand, nil)
	}
	if r.Has("u") {
		for _, f := range z.old {
			if source, found := z.sources[f.Name]; found && source.info.ModTime().Unix() <= f.Modified.Unix() {
				delete(z.sources, f.Name)
			}
		}
	}
	if len(z.sources) == 0 {
		r.Warnf("nothing to do (%s)", name)
		return zipNothingToDo
	}
	added := maps.Clone(z.sources)
	if err := z.save(name); err != nil {
		return err
	}
	for _, member := range slices.Backward(z.names) {
		if source, found := added[member]; found && r.Has("m") {
			if err := r.FS.Remove(r.Path(source.path)); !source.info.IsDir() { // a folder stays if it has other files
				r.Report(gnu.Cannot("remove", source.path, err))
			}
		}
	}
	if z.unread {
		return zipUnreadFiles
	}
	return nil
}

// openZip reads an archive's list of members.
func openZip(r *gnu.Run, f workspace.File) (fs.FileInfo, []*zip.File, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, nil, err
	}
	listing := &reservingReader{from: f, run: r}
	reader, err := zip.NewReader(listing, info.Size())
	listing.run = nil
	if errors.Is(err, zip.ErrFormat) {
		return nil, nil, errors.New("not a zip archive")
	} else if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, nil, err
	}
	return info, reader.File, nil
}

// reservingReader counts what is read as memory, for as long as run is set.
type reservingReader struct {
	from io.ReaderAt
	run  *gnu.Run
}

func (r *reservingReader) ReadAt(p []byte, offset int64) (int, error) {
	const heldPerByte = 6 // a member's record has at least 46 bytes, and becomes about 250
	if r.run != nil {
		if err := r.run.Reserve(heldPerByte * int64(len(p))); err != nil {
			return 0, err
		}
	}
	return r.from.ReadAt(p, offset)
}

func (z *zipWriter) delete(archive string, patterns []string) error {
	before := len(z.old)
	z.old = slices.DeleteFunc(z.old, func(f *zip.File) bool {
		deleted := matchesAny(patterns, f.Name) && !matchesAny(z.Values("x"), f.Name)
		if deleted && !z.Has("q") {
			z.Print("deleting: ", f.Name, "\n")
		}
		return deleted
	})
	if len(z.old) == before {
		z.Warnf("nothing to do (%s)", archive)
		return zipNothingToDo
	}
	return z.save(archive)
}

// collect adds a file to the sources, and with -r all that is below it.
func (z *zipWriter) collect(file string, above *ancestry) {
	info, err := statFile(z.Run, file, !z.Has("y"))
	if err != nil {
		z.Warnf("warning: name not matched: %s", file)
		return
	} else if z.archive != nil && workspace.SameFile(info, z.archive) || above.has(info) {
		return
	}
	name := strings.TrimLeft(path.Clean(file), "/")
	if info.IsDir() {
		name += "/"
	}
	wanted := !matchesAny(z.Values("x"), name) && (!z.Has("i") || matchesAny(z.Values("i"), name))
	if wanted && (!info.IsDir() || name != "./" && name != "/" && !z.Has("D", "j")) {
		if z.Has("j") {
			name = path.Base(name)
		}
		if earlier, found := z.sources[name]; !found && z.Reserve(int64(len(file)+len(name)+300)) == nil {
			z.names, z.sources[name] = append(z.names, name), zipSource{file, info}
		} else if found && !workspace.SameFile(earlier.info, info) {
			z.Warnf("%s is left out, as %s has the same name in the archive", file, earlier.path)
			z.unread = true
		}
	}
	if info.IsDir() && z.Has("r") {
		if err := eachEntry(z.Run, file, func(child string, _ fs.DirEntry) { z.collect(child, &ancestry{info, above}) }); err != nil {
			z.Warnf("%s: %s", file, command.Reason(err))
			z.unread = true
		}
	}
}

func (z *zipWriter) save(name string) error {
	if name == "-" {
		return z.write(z.Out, io.Discard)
	}
	target, err := workspace.Resolve(z.FS, z.Path(name))
	if err != nil {
		return gnu.Cannot("create", name, err)
	}
	draft, err := gnu.NewDraft(z.FS, target)
	if err != nil {
		return gnu.Cannot("create", name, err)
	}
	defer draft.Discard()
	var progress io.Writer = z.Out
	if z.Has("q") {
		progress = io.Discard
	}
	mode, buffered := 0o666&^z.Umask, bufio.NewWriter(draft)
	if z.archive != nil {
		mode = z.archive.Mode()
	}
	if err := cmp.Or(z.write(buffered, progress), buffered.Flush(), z.Err()); err != nil {
		return err
	}
	return gnu.Cannot("create", name, draft.Commit(mode, ""))
}

// write keeps the old members in their places, and puts new ones after them.
func (z *zipWriter) write(out, progress io.Writer) error {
	if err := z.Reserve(deflateMemory); err != nil {
		return err
	}
	w := zip.NewWriter(out)
	for _, f := range z.old {
		var err error
		if _, replaced := z.sources[f.Name]; replaced {
			err = z.add(w, f.Name, "updating", progress)
		} else {
			err = cmp.Or(w.Copy(f), z.Err())
		}
		if err != nil {
			return err
		}
	}
	for _, name := range z.names {
		if _, pending := z.sources[name]; pending {
			if err := z.add(w, name, "adding", progress); err != nil {
				return err
			}
		}
	}
	return w.Close()
}

func (z *zipWriter) add(w *zip.Writer, name, verb string, progress io.Writer) error {
	source := z.sources[name]
	delete(z.sources, name)
	header := &zip.FileHeader{Name: name, Modified: source.info.ModTime().In(zoneOf(z.Run))}
	header.SetMode(source.info.Mode())
	var content io.ReadSeeker = strings.NewReader("")
	switch {
	case isLink(source.info):
		target, err := z.FS.Readlink(z.Path(source.path))
		if err != nil {
			return err
		}
		content = strings.NewReader(target)
	case !source.info.IsDir():
		f, err := z.OpenFile(source.path, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer f.Close()
		content = f
	}
	level := int(cmp.Or(z.Last("0", "1", "2", "3", "4", "5", "6", "7", "8", "9"), "6")[0] - '0')
	w.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) { return flate.NewWriter(out, level) })
	saved, err := z.percentSaved(content, level)
	if err != nil {
		return err
	}
	how := "stored"
	var member io.Writer
	if saved > 0 {
		header.Method, how = zip.Deflate, "deflated"
		member, err = w.CreateHeader(header)
	} else {
		member, err = z.createStored(w, header, content)
	}
	if err != nil {
		return err
	}
	if _, err = z.Copy(member, content); err != nil {
		return err
	}
	_, err = fmt.Fprintf(progress, "%8s: %s (%s %d%%)\n", verb, name, how, saved)
	return err
}

// createStored puts the size and checksum before the content, without which a reader of a stream cannot find its end.
func (z *zipWriter) createStored(w *zip.Writer, h *zip.FileHeader, content io.ReadSeeker) (io.Writer, error) {
	sum := crc32.NewIEEE()
	size, err := z.Copy(sum, content)
	if err != nil {
		return nil, err
	}
	h.CRC32, h.CompressedSize64, h.UncompressedSize64 = sum.Sum32(), uint64(size), uint64(size)
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	// Only CreateHeader fills in the times, the versions and the flag for UTF-8, so it is called on an archive that is thrown away.
	filled := *h
	if _, err := zip.NewWriter(io.Discard).CreateHeader(&filled); err != nil {
		return nil, err
	}
	const sizesFollow = 0x8
	filled.Flags &^= sizesFollow
	return w.CreateRaw(&filled)
}

// percentSaved tries deflating the start of the content, and rewinds it.
func (z *zipWriter) percentSaved(content io.ReadSeeker, level int) (int64, error) {
	const sample = 1 << 20
	var packed bytes.Buffer
	w, err := flate.NewWriter(&packed, level)
	if err != nil {
		return 0, err
	}
	size, err := z.Copy(w, io.LimitReader(content, sample))
	if err = cmp.Or(err, w.Close()); err != nil || size == 0 {
		return 0, err
	}
	_, err = content.Seek(0, io.SeekStart)
	return max(100*(size-int64(packed.Len()))/size, 0), err
}
