package layer

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// manifestName is the member that says what an archive is.
	manifestName = ".sandhost-snapshot.json"
	opaqueRecord = "SCHILY.xattr." + opaqueAttribute
)

func (j *Job) export() error {
	return j.Target.use(func(out *os.File) error {
		buffered := bufio.NewWriterSize(out, 64<<10)
		packed, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // the level is valid
		w := &exporter{Writer: tar.NewWriter(packed), marks: j.Marks, seen: map[uint64]string{}}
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
	marks bool
	seen  map[uint64]string
}

func (w *exporter) add(e *entry, sub *folder) (err error) {
	h := &tar.Header{Name: e.path[1:], Mode: int64(e.perm()), ModTime: time.Unix(e.stat.Mtim.Unix()), Format: tar.FormatPAX}
	switch e.kind() {
	case unix.S_IFREG:
		return w.addFile(h, e)
	case unix.S_IFDIR:
		if h.Typeflag, h.Name = tar.TypeDir, h.Name+"/"; w.marks && sub.opaque {
			h.PAXRecords = map[string]string{opaqueRecord: "y"}
		}
	case unix.S_IFLNK:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = e.readLink(); err != nil {
			return err
		}
	case unix.S_IFIFO:
		h.Typeflag = tar.TypeFifo
	default:
		if h.Typeflag = tar.TypeChar; !w.marks || !e.deleted() {
			return nil
		}
	}
	return w.WriteHeader(h)
}

func (w *exporter) addFile(h *tar.Header, e *entry) error {
	if first, ok := w.seen[e.stat.Ino]; ok {
		h.Typeflag, h.Linkname = tar.TypeLink, first
		return w.WriteHeader(h)
	} else if e.stat.Nlink > 1 {
		w.seen[e.stat.Ino] = h.Name
	}
	f, err := e.openFile()
	if err != nil {
		return err
	}
	defer f.Close()
	h.Typeflag, h.Size = tar.TypeReg, e.stat.Size
	if err := w.WriteHeader(h); err != nil {
		return err
	}
	_, err = io.CopyN(w, f, h.Size)
	return err
}
