package filecmd

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

const tarBlock, tarRecord = 512, 10240

type packer struct {
	*archiver
	to       io.Writer
	size     int64
	writer   *tar.Writer
	self     fs.FileInfo
	modified time.Time
	format   tar.Format
	// member is the operand that is being packed.
	member tarMember
	// firstNames has the files with several links, and stored the times of what -u found in the archive.
	firstNames map[fileID]string
	stored     map[string]time.Time
	packed     []string
	stripped   bool
	// broken is a failure that leaves the archive unusable.
	broken error
}

func (p *packer) Write(data []byte) (int, error) {
	n, err := p.to.Write(data)
	p.size += int64(n)
	return n, err
}

func (a *archiver) write(mode string) (err error) {
	p := &packer{archiver: a, firstNames: map[fileID]string{}, stored: map[string]time.Time{}}
	p.format = map[string]tar.Format{"gnu": tar.FormatGNU, "oldgnu": tar.FormatGNU, "ustar": tar.FormatUSTAR, "pax": tar.FormatPAX, "posix": tar.FormatPAX}[a.Get("format", "gnu")]
	switch {
	case p.format == tar.FormatUnknown:
		return fmt.Errorf("the format %s is not supported; use gnu, ustar or pax", a.Get("format", ""))
	case len(a.members) > 0 && a.members[len(a.members)-1].excludes < len(a.excluded):
		return errors.New("--exclude holds only for the files that follow it; put it before them")
	case mode == "c" && len(a.members) == 0 && !a.Has("T"):
		return errors.New("cowardly refusing to create an empty archive")
	case mode != "c" && (a.archive == "-" || a.Has("z", "j", "J", "zstd")):
		return errors.New("cannot update a compressed archive, or one on stdin")
	case a.Has("mtime"):
		if p.modified, err = datetime.Parse(a.Get("mtime", ""), time.Now().In(a.zone)); err != nil {
			return err
		}
	}
	compression, err := a.compression()
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(a.Direct(), 32<<10)
	if a.archive == "-" {
		p.self = gnu.RegularFile(a.Stdout)
	} else {
		f, err := p.open(mode)
		if err != nil {
			return gnu.Failed(err, "%s: Cannot open", a.archive)
		}
		defer f.Close()
		buffered.Reset(f)
	}
	compressor, err := a.compress(buffered, compression)
	if err != nil {
		return err
	}
	p.to, p.writer = compressor, tar.NewWriter(p)
	for _, member := range a.members {
		p.member = member
		a.Report(p.add(inFolder(member.dir, member.name), cmp.Or(strings.TrimRight(member.name, "/"), member.name), nil))
	}
	if err = cmp.Or(p.broken, a.Err(), p.writer.Close()); err == nil {
		_, err = p.Write(make([]byte, (tarRecord-p.size%tarRecord)%tarRecord))
	}
	if err = cmp.Or(err, compressor.Close(), buffered.Flush()); err != nil {
		return gnu.Failed(err, "%s: Cannot write", a.archive)
	}
	for _, name := range slices.Backward(p.packed) {
		a.Report(gnu.Cannot("remove", name, a.FS.Remove(name)))
	}
	return nil
}

// open leaves the file where the next member goes.
func (p *packer) open(mode string) (workspace.File, error) {
	flag := os.O_RDWR | os.O_CREATE
	if mode == "c" {
		flag = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	}
	f, err := p.OpenFile(p.archive, flag)
	if err != nil {
		return nil, err
	}
	if p.self, err = f.Stat(); err == nil && mode != "c" {
		meter := p.Meter(f)
		for reader := tar.NewReader(meter); err == nil; {
			var h *tar.Header
			if h, err = reader.Next(); err == nil {
				if p.size = meter.Count + gnu.CeilDiv(h.Size, tarBlock)*tarBlock; mode == "u" {
					p.stored[h.Name], err = h.ModTime, p.Reserve(int64(len(h.Name)+64))
				}
			}
		}
		if errors.Is(err, io.EOF) {
			_, err = f.Seek(p.size, io.SeekStart)
		}
	}
	if err != nil {
		_ = f.Close()
	}
	return f, err
}

func (p *packer) add(file, name string, above *ancestry) error {
	if p.broken != nil || matchesTail(p.excluded[:p.member.excludes], name) {
		return nil
	}
	info, err := statFile(p.Run, file, p.Has("h"))
	switch {
	case err != nil:
		return gnu.Failed(err, "%s: Cannot stat", name)
	case p.self != nil && workspace.SameFile(info, p.self):
		p.Warnf("%s: file is the archive; not dumped", name)
		return nil
	case above.has(info):
		return errors.New(name + ": leads to a folder above it; not dumped")
	case !info.IsDir() && !isLink(info) && !info.Mode().IsRegular():
		p.Warnf("%s: special file ignored", name)
		return nil
	}
	if err := p.addOne(file, name, info); err != nil {
		return gnu.Failed(err, "%s: Cannot open", name)
	}
	if !info.IsDir() || p.member.shallow {
		return nil
	}
	return gnu.Failed(eachEntry(p.Run, file, func(child string, entry fs.DirEntry) {
		p.Report(p.add(child, join(name, entry.Name()), &ancestry{info, above}))
	}), "%s: Cannot open", name)
}

func (p *packer) addOne(file, name string, info fs.FileInfo) (err error) {
	if info.IsDir() {
		name = join(name, "")
	}
	h := &tar.Header{Name: p.memberName(name), Typeflag: tar.TypeReg, Mode: int64(gnu.BitsOf(info.Mode())), ModTime: info.ModTime(), Format: p.format}
	if p.Has("mtime") {
		h.ModTime = p.modified
	}
	h.ModTime = h.ModTime.Truncate(time.Second)
	if when, ok := p.stored[h.Name]; ok && !h.ModTime.After(when) {
		return nil
	}
	h.Uname, h.Uid = p.owner("owner")
	h.Gname, h.Gid = p.owner("group")
	var content workspace.File
	switch first := p.firstNames[idOf(info)]; {
	case info.IsDir():
		h.Typeflag = tar.TypeDir
	case first != "":
		h.Typeflag, h.Linkname = tar.TypeLink, first
	case isLink(info):
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = p.FS.Readlink(file)
	default:
		if content, err = p.FS.OpenFile(file, os.O_RDONLY, 0); err == nil {
			defer content.Close()
			if h.Size = info.Size(); workspace.AttributesOf(info).Links > 1 {
				p.firstNames[idOf(info)], err = h.Name, p.Reserve(int64(len(h.Name)+64))
			}
		}
	}
	if err != nil {
		return err
	}
	if p.broken = p.writer.WriteHeader(h); p.broken == nil && content != nil {
		_, p.broken = p.Copy(p.writer, io.LimitReader(content, h.Size))
	}
	h.Name = name
	if p.show(h, len(p.Values("v"))); p.Has("remove-files") {
		p.packed = append(p.packed, file)
		return p.Reserve(int64(len(file) + 16))
	}
	return nil
}

// memberName drops what would lead out of the folder that it is extracted in.
func (p *packer) memberName(name string) string {
	if p.Has("P") {
		return name
	}
	safe := name
	if i := strings.LastIndex("/"+name, "/../"); i >= 0 {
		safe = name[i+len("../"):]
	}
	if safe = strings.TrimLeft(safe, "/"); safe != name && !p.stripped {
		p.Warnf("Removing leading `%s' from member names", name[:len(name)-len(safe)])
		p.stripped = true
	}
	return cmp.Or(safe, "./")
}

// owner reads NAME, ID or NAME:ID.
func (p *packer) owner(option string) (name string, id int) {
	name, number, both := strings.Cut(p.Get(option, gnu.User), ":")
	if !both {
		number = strings.Replace(name, "root", "0", 1)
	}
	id, err := strconv.Atoi(number)
	if err != nil {
		id = workspace.UserID
	} else if !both {
		name = map[int]string{0: "root", workspace.UserID: gnu.User}[id]
	}
	if p.Has("numeric-owner") {
		name = ""
	}
	return name, id
}
