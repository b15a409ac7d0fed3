package layer

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Browse answers a [Browser]'s questions about Source on the socket Stream, until that is closed.
const Browse Kind = "browse"

// Listed is an entry of a folder. Names are bytes, since they need not be UTF-8.
type Listed struct {
	Name, Target []byte
	// Mode has the type and the permissions, as stat(2) gives them.
	Mode, UID, GID uint32
	Size           int64
	Modified       [2]int64 // seconds and nanoseconds
	// Identity is the same for the names of one file. It is zero for a file that has one name.
	Identity [2]uint64
	// Deleted marks what hides a file of the layers below.
	Deleted bool
}

// ModTime returns when the entry was last changed.
func (l *Listed) ModTime() time.Time { return time.Unix(l.Modified[0], l.Modified[1]) }

// question asks for the entries of a folder, or with Read for a file.
type question struct {
	Path []byte
	Read bool
}

// answer is followed by Size bytes of the file.
type answer struct {
	Entries []Listed
	// Records are the file's extended attributes, as a tar has them.
	Records map[string][]byte
	Size    int64
	Failure string
}

const (
	// maxListed bounds the entries of one folder, and maxAnswer the bytes of one message.
	maxListed = 500_000
	maxAnswer = 512 << 20
)

func send(w io.Writer, message any) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	} else if len(body) > maxAnswer {
		return unix.E2BIG
	}
	_, err = w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

func receive(r io.Reader, message any) error {
	var length uint32
	if err := binary.Read(r, binary.LittleEndian, &length); err != nil {
		return err
	}
	body := make([]byte, min(length, maxAnswer))
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}

// Browser reads a view through a [Browse] job, which may have rights that its caller lacks.
// Paths are absolute and clean, and no symlink is followed. It is not safe for concurrent use.
type Browser struct {
	to   io.Writer
	from *bufio.Reader
	// unread is the rest of the latest file.
	unread fileBody
}

// NewBrowser takes the other end of the job's socket.
func NewBrowser(conn io.ReadWriter) *Browser {
	b := &Browser{to: conn, from: bufio.NewReaderSize(conn, 64<<10)}
	b.unread.R = b.from
	return b
}

// fileBody fails if the job ends before a file does.
type fileBody struct{ io.LimitedReader }

func (f *fileBody) Read(p []byte) (int, error) {
	n, err := f.LimitedReader.Read(p)
	if errors.Is(err, io.EOF) && f.N > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (b *Browser) ask(name string, read bool) (a answer, err error) {
	if _, err = io.Copy(io.Discard, &b.unread); err == nil {
		err = send(b.to, question{[]byte(name), read})
	}
	if err == nil {
		err = receive(b.from, &a)
	}
	if b.unread.N = a.Size; err == nil && a.Failure != "" {
		err = errors.New(a.Failure)
	}
	return a, err
}

// List returns the entries of a folder, by name.
func (b *Browser) List(dir string) ([]Listed, error) {
	a, err := b.ask(dir, false)
	return a.Entries, err
}

// Open returns the bytes of a regular file, which can be read until the next call, and its extended attributes as PAX records.
func (b *Browser) Open(name string) (io.Reader, map[string]string, error) {
	a, err := b.ask(name, true)
	records := map[string]string{}
	for key, value := range a.Records {
		records[key] = string(value)
	}
	return &b.unread, records, err
}

// browsing is the job's side of a [Browser].
type browsing struct {
	view *View
	// opened is the folders on the way to the latest path, the top one first.
	opened []*folder
}

func (j *Job) browse() error {
	b := &browsing{view: &j.Source}
	defer b.leaveTo(0)
	return j.Stream.use(func(conn *os.File) error {
		for in := bufio.NewReader(conn); ; {
			var q question
			if err := receive(in, &q); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			} else if err := b.answer(conn, q); err != nil {
				return err
			}
		}
	})
}

func (b *browsing) leaveTo(depth int) {
	for _, f := range b.opened[depth:] {
		f.close()
	}
	b.opened = b.opened[:depth]
}

// reach opens a folder. It keeps what is open on the way, as the next path is usually near.
func (b *browsing) reach(dir string) (*folder, error) {
	if len(b.opened) == 0 {
		top, err := b.view.open()
		if err != nil {
			return nil, err
		}
		b.opened = append(b.opened, top)
	}
	names := strings.FieldsFunc(dir, func(r rune) bool { return r == '/' })
	for depth, name := range names {
		if depth+1 < len(b.opened) && path.Base(b.opened[depth+1].path) == name {
			continue
		}
		b.leaveTo(depth + 1)
		e, err := b.opened[depth].lookUp(name)
		if err != nil {
			return nil, err
		} else if e == nil || !e.isDir() || name == ".." {
			return nil, &os.PathError{Op: "open", Path: dir, Err: unix.ENOTDIR}
		}
		sub, err := b.opened[depth].enter(e)
		if err != nil {
			return nil, err
		}
		b.opened = append(b.opened, sub)
	}
	return b.opened[len(names)], nil
}

func (b *browsing) answer(conn *os.File, q question) error {
	var a answer
	var file *os.File
	var err error
	if q.Read {
		if file, err = b.openFile(string(q.Path), &a); file != nil {
			defer file.Close()
		}
	} else {
		a.Entries, err = b.list(string(q.Path))
	}
	if err != nil {
		return send(conn, answer{Failure: err.Error()})
	} else if err := send(conn, a); err != nil || file == nil {
		return err
	}
	_, err = io.CopyN(conn, file, a.Size)
	return err
}

func (b *browsing) openFile(name string, a *answer) (*os.File, error) {
	dir, err := b.reach(path.Dir(name))
	if err != nil {
		return nil, err
	}
	e, err := dir.lookUp(path.Base(name))
	if err != nil {
		return nil, err
	} else if e == nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: unix.ENOENT}
	}
	file, err := e.openFile()
	if err != nil {
		return nil, err
	}
	attributes, err := readXattrs(int(file.Fd()))
	a.Size, a.Records = e.stat.Size, map[string][]byte{}
	for key, value := range attributes.records() {
		a.Records[key] = []byte(value)
	}
	return file, e.fail("read", err)
}

func (b *browsing) list(dir string) ([]Listed, error) {
	f, err := b.reach(dir)
	if err != nil {
		return nil, err
	}
	for _, part := range f.parts { // it may have been listed before
		if _, err := unix.Seek(part, 0, io.SeekStart); err != nil {
			return nil, err
		}
	}
	entries, err := f.entries()
	if err != nil {
		return nil, err
	} else if len(entries) > maxListed {
		return nil, &os.PathError{Op: "list", Path: dir, Err: unix.E2BIG}
	}
	listed := make([]Listed, len(entries))
	for i, e := range entries {
		l := &listed[i]
		*l = Listed{Name: []byte(e.name), Mode: e.kind() | e.perm(), UID: e.stat.Uid, GID: e.stat.Gid, Size: e.stat.Size, Deleted: e.deleted()}
		if l.Modified[0], l.Modified[1] = e.stat.Mtim.Unix(); e.kind() == unix.S_IFREG && e.stat.Nlink > 1 {
			l.Identity = e.identity()
		} else if e.kind() == unix.S_IFLNK {
			target, err := e.readLink()
			if l.Target = []byte(target); err != nil {
				return nil, err
			}
		}
	}
	return listed, nil
}
