package buildjob

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/stored"
)

const (
	// UploadPath is followed by a ticket.
	UploadPath = "/v1/uploads/"
	maxUploads = 1024
	// uploadLife is how long an upload and its ticket last after an offer.
	uploadLife = time.Hour
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)

// key is a name that a plugin has chosen.
type key struct{ plugin, name string }

func (k key) check() error {
	if !namePattern.MatchString(k.name) {
		return abi.Errorf(abi.CodeInvalid, `%.200q must be 1 to 128 letters, digits, "_" and "-"`, k.name)
	}
	return nil
}

// Uploads holds the archives that clients send for builds. The zero value is ready, and safe for concurrent use.
type Uploads struct {
	mu      sync.Mutex
	byKey   map[key]*upload
	tickets map[string]*upload
	// bytes is the size of all archives, also of those that are still arriving.
	bytes int64
}

// upload is under [Uploads.mu].
type upload struct {
	key     key
	ticket  string
	expires time.Time
	timer   *time.Timer
	archive *archive // nil until one has arrived
}

// archive is a file with no name, so a crash leaves nothing.
type archive struct {
	file *os.File
	size int64
	// holders counts its upload and the builds that read it, under [Uploads.mu].
	holders int
}

// Offer returns the place for a plugin's upload of a name.
func (s *Uploads) Offer(plugin, name string) (abi.Upload, error) {
	k := key{plugin, name}
	if err := k.check(); err != nil {
		return abi.Upload{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey == nil {
		s.byKey, s.tickets = map[key]*upload{}, map[string]*upload{}
	}
	u := s.byKey[k]
	if u == nil && len(s.byKey) >= maxUploads {
		return abi.Upload{}, abi.Errorf(abi.CodeLimit, "there are %d uploads for builds, which is the limit; each goes an hour after its last use", maxUploads)
	} else if u == nil {
		u = &upload{key: k, ticket: rand.Text()}
		u.timer = time.AfterFunc(uploadLife, func() { s.expire(u) })
		s.byKey[k], s.tickets[u.ticket] = u, u
	}
	u.expires = time.Now().Add(uploadLife)
	return abi.Upload{Present: u.archive != nil, Path: UploadPath + u.ticket}, nil
}

func (s *Uploads) expire(u *upload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if left := time.Until(u.expires); left > 0 {
		u.timer.Reset(left)
		return
	}
	delete(s.byKey, u.key)
	delete(s.tickets, u.ticket)
	s.releaseLocked(u.archive)
}

var errNoTicket = abi.Errorf(abi.CodeNotFound, "this URL for an upload is wrong or has expired")

// Receive stores the archive that a ticket stands for, in dir. All archives together may have limit bytes.
func (s *Uploads) Receive(ticket string, body io.Reader, dir string, limit int64) error {
	s.mu.Lock()
	u := s.tickets[ticket]
	s.mu.Unlock()
	if u == nil {
		return errNoTicket
	}
	file, err := os.CreateTemp(dir, ".build-")
	if err != nil {
		return stored.Explain("storing the upload", err)
	}
	a := &archive{file: file, holders: 1}
	if err = os.Remove(file.Name()); err == nil {
		_, err = io.Copy(&meteredWriter{s, a, limit}, body)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.tickets[ticket] != u {
		err = errNoTicket
	} else if err == nil {
		u.archive, a = a, u.archive
	}
	s.releaseLocked(a)
	return stored.Explain("storing the upload", err)
}

// meteredWriter writes an archive, and counts its bytes towards the limit.
type meteredWriter struct {
	uploads *Uploads
	archive *archive
	limit   int64
}

func (w *meteredWriter) Write(p []byte) (int, error) {
	w.uploads.mu.Lock()
	w.uploads.bytes += int64(len(p))
	w.archive.size += int64(len(p))
	full := w.uploads.bytes > w.limit
	w.uploads.mu.Unlock()
	if full {
		return 0, abi.Errorf(abi.CodeLimit, "the last hour's uploads for builds take more than %s; raise images.max_size", humanize.IBytes(uint64(w.limit)))
	}
	return w.archive.file.Write(p)
}

// hold returns a plugin's archives by their names. The caller releases them.
func (s *Uploads) hold(plugin string, names []string) (map[string]*archive, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := map[string]*archive{}
	var missing error
	for _, name := range names {
		if u := s.byKey[key{plugin, name}]; u != nil && u.archive != nil {
			held[name] = u.archive
		} else {
			missing = errors.Join(missing, abi.Errorf(abi.CodeInvalid, "the files %.128q have not been uploaded", name))
		}
	}
	if missing != nil {
		return nil, missing
	}
	for _, a := range held {
		a.holders++
	}
	return held, nil
}

func (s *Uploads) release(held map[string]*archive) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range held {
		s.releaseLocked(a)
	}
}

// releaseLocked gives up a hold on an archive, which may be nil. s.mu must be held.
func (s *Uploads) releaseLocked(a *archive) {
	if a == nil {
		return
	}
	if a.holders--; a.holders == 0 {
		s.bytes -= a.size
		_ = a.file.Close() // its bytes are needed no more
	}
}
