package buildjob

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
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
	// maxTickets bounds the unused tickets of one upload. The oldest are dropped.
	maxTickets = 64
	// uploadLife is how long an upload and its tickets last after an offer or a build.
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
	tickets []string // the latest ones, oldest first
	expires time.Time
	timer   *time.Timer
	archive *archive // nil until one has arrived
	// used says that a build has taken the archive since the last offer, so no client counts on it.
	used bool
}

// archive is a file with no name, so a crash leaves nothing.
type archive struct {
	file *os.File
	size int64
	// holders counts its upload and the builds that read it, under [Uploads.mu].
	holders int
}

// Offer returns the place for a plugin's upload of a name. Its ticket is new, and admits one PUT, as URLs end up in logs.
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
	if u == nil && len(s.byKey) >= maxUploads && !s.dropUsedLocked() {
		return abi.Upload{}, abi.Errorf(abi.CodeLimit, "there are %d uploads for builds, which is the limit; each goes an hour after its last use", maxUploads)
	} else if u == nil {
		u = &upload{key: k}
		u.timer = time.AfterFunc(uploadLife, func() { s.expire(u) })
		s.byKey[k] = u
	}
	if len(u.tickets) == maxTickets {
		delete(s.tickets, u.tickets[0])
		u.tickets = slices.Delete(u.tickets, 0, 1)
	}
	ticket := rand.Text()
	u.tickets, s.tickets[ticket] = append(u.tickets, ticket), u
	u.expires, u.used = time.Now().Add(uploadLife), false
	return abi.Upload{Present: u.archive != nil, Path: UploadPath + ticket}, nil
}

func (s *Uploads) expire(u *upload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey[u.key] != u { // it was dropped as its timer fired
		return
	} else if left := time.Until(u.expires); left > 0 {
		u.timer.Reset(left)
		return
	}
	s.dropLocked(u)
}

// dropLocked forgets an upload. s.mu must be held.
func (s *Uploads) dropLocked(u *upload) {
	u.timer.Stop()
	delete(s.byKey, u.key)
	for _, ticket := range u.tickets {
		delete(s.tickets, ticket)
	}
	s.releaseLocked(u.archive)
}

// dropUsedLocked makes room: it drops the oldest upload that builds have finished reading, and reports whether there was one. s.mu must be held.
func (s *Uploads) dropUsedLocked() bool {
	var oldest *upload
	for _, u := range s.byKey {
		if u.used && u.archive.holders == 1 && (oldest == nil || u.expires.Before(oldest.expires)) {
			oldest = u
		}
	}
	if oldest != nil {
		s.dropLocked(oldest)
	}
	return oldest != nil
}

var errNoTicket = abi.Errorf(abi.CodeNotFound, "this URL for an upload is wrong, has been used or has expired")

// Expects reports whether a ticket is one of these uploads', and unused.
func (s *Uploads) Expects(ticket string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tickets[ticket] != nil
}

// Limit is how much all archives together may take, and the key of sandbox.toml that says so.
type Limit struct {
	Bytes int64
	Key   string
}

// Receive stores the archive that a ticket stands for, in dir.
func (s *Uploads) Receive(ticket string, body io.Reader, dir string, limit Limit) error {
	s.mu.Lock()
	u := s.tickets[ticket]
	delete(s.tickets, ticket)
	if u != nil {
		u.used = false
	}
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
	if err == nil && s.byKey[u.key] != u {
		err = errNoTicket
	} else if err == nil {
		u.archive, a, u.used = a, u.archive, false
	}
	s.releaseLocked(a)
	return stored.Explain("storing the upload", err)
}

// meteredWriter writes an archive, and counts its bytes towards the limit.
type meteredWriter struct {
	uploads *Uploads
	archive *archive
	limit   Limit
}

func (w *meteredWriter) Write(p []byte) (int, error) {
	w.uploads.mu.Lock()
	w.uploads.bytes += int64(len(p))
	w.archive.size += int64(len(p))
	full := w.uploads.bytes > w.limit.Bytes
	for full && w.uploads.dropUsedLocked() {
		full = w.uploads.bytes > w.limit.Bytes
	}
	w.uploads.mu.Unlock()
	if full {
		return 0, abi.Errorf(abi.CodeLimit, "the uploads that wait for their builds take more than %s; raise %s", humanize.IBytes(uint64(w.limit.Bytes)), w.limit.Key)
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
	for name, a := range held {
		a.holders++
		u := s.byKey[key{plugin, name}]
		u.expires, u.used = time.Now().Add(uploadLife), true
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
