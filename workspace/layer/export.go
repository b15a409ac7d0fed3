package layer

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// manifestName is the member that says what an archive is.
	manifestName = ".sandhost-snapshot.json"
	opaqueRecord = xattrRecord + opaqueAttribute
)

func (j *Job) export() error {
	return j.Target.use(func(out *os.File) error {
		buffered := bufio.NewWriterSize(out, 64<<10)
		packed, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // the level is valid
		w := &exporter{Writer: tar.NewWriter(packed), stream: packed, marks: j.Marks, oneUser: j.OneUser, seen: map[[2]uint64]string{}}
		if err := w.WriteHeader(&tar.Header{Name: manifestName, Mode: 0o644, Size: int64(len(j.Manifest)), ModTime: time.Now()}); err != nil {
			return err
		}
		if _, err := io.WriteString(w, j.Manifest); err != nil {
			return err
		}
		if err := j.Source.walk(w.add); err != nil {
			return err // and the archive has no end, which is how its reader knows
		}
		return errors.Join(w.Close(), packed.Close(), buffered.Flush())
	})
}

type exporter struct {
	*tar.Writer
	// stream is what the Writer writes to.
	stream         io.Writer
	marks, oneUser bool
	// seen has the first name of each file that may have several.
	seen map[[2]uint64]string
}

func (w *exporter) add(e *entry, sub *folder) (err error) {
	h := &tar.Header{Name: e.path[1:], Mode: int64(e.perm()), ModTime: time.Unix(e.stat.Mtim.Unix()), Format: tar.FormatPAX}
	if !w.oneUser {
		h.Uid, h.Gid = int(e.stat.Uid), int(e.stat.Gid)
	}
	switch first, seen := w.seen[e.identity()]; {
	case e.deleted():
		if h.Typeflag = tar.TypeChar; !w.marks {
			return nil
		}
		return w.WriteHeader(h)
	case e.isDir():
		return w.addFolder(h, e, sub)
	case seen:
		h.Typeflag, h.Linkname = tar.TypeLink, first
		return w.WriteHeader(h)
	case e.stat.Nlink > 1:
		w.seen[e.identity()] = h.Name
	}
	switch e.kind() {
	case unix.S_IFREG:
		return w.addFile(h, e)
	case unix.S_IFLNK:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = e.readLink(); err != nil {
			return err
		}
	case unix.S_IFIFO:
		h.Typeflag = tar.TypeFifo
	default:
		return nil
	}
	return w.WriteHeader(h)
}

func (w *exporter) records(attributes xattrs) map[string]string {
	if w.oneUser {
		attributes = attributes.forOneUser().renumberACLs(jobOwner(), archivedUser)
	}
	return attributes.records()
}

func (w *exporter) addFolder(h *tar.Header, e *entry, sub *folder) error {
	if len(sub.parts) == 0 {
		return nil // it has just gone
	}
	attributes, err := readXattrs(sub.parts[0])
	if err != nil {
		return e.fail("export", err)
	}
	h.Typeflag, h.Name, h.PAXRecords = tar.TypeDir, h.Name+"/", w.records(attributes)
	if w.marks && sub.opaque {
		h.PAXRecords[opaqueRecord] = "y"
	}
	return w.WriteHeader(h)
}

func (w *exporter) addFile(h *tar.Header, e *entry) error {
	f, err := e.openFile()
	if err != nil {
		return err
	}
	defer f.Close()
	attributes, err := readXattrs(int(f.Fd()))
	if err != nil {
		return e.fail("export", err)
	}
	h.Typeflag, h.Size, h.PAXRecords = tar.TypeReg, e.stat.Size, w.records(attributes)
	data, err := sparseMap(f, h.Size)
	if err != nil {
		return err
	} else if h.Size > 0 && !slices.Equal(data, []extent{{0, h.Size}}) {
		return w.addSparse(h, f, data)
	}
	if err := w.WriteHeader(h); err != nil {
		return err
	}
	_, err = io.CopyN(w, io.NewSectionReader(f, 0, h.Size), h.Size)
	return err
}
