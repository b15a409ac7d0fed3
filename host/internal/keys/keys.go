// Package keys keeps the teams' API keys, as hashes, in one document that replicas can share.
//
// A server trusts its copy of the document for a short lease, and reads it again after that.
// A revocation waits for one lease before it returns, so by then no server admits the key.
package keys

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
)

const (
	// Pattern matches a key, as it is or in hex.
	Pattern = prefix + `[A-Z2-7]{26}|73686b5f[0-9a-f]{52}`
	// Max is the most keys that a document holds. So many fit in a Kubernetes Secret.
	Max = 2500

	prefix = "shk_"
	format = 1
	// maxDocument is the size limit of a Secret.
	maxDocument = 1 << 20
	// readGap spaces the reads that wrong keys cause.
	readGap = 50 * time.Millisecond
	// timeout bounds one read or change of the document.
	timeout = 10 * time.Second
)

var keyForm = regexp.MustCompile(`^` + prefix + `[A-Z2-7]{26}$`)

// IsKey reports whether text has the form of a key.
func IsKey(text string) bool { return keyForm.MatchString(text) }

// Info describes a key, and does not reveal it.
type Info struct {
	ID        string    `json:"id"`
	Team      string    `json:"team"`
	Name      string    `json:"name,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

// record is a key as it is stored. A key has 130 random bits, so a fast hash without salt is enough.
type record struct {
	Info
	SHA256 string `json:"sha256"`
}

type document struct {
	Format int      `json:"format"`
	Keys   []record `json:"keys"`
}

// Backend holds the document. One that does not exist yet is empty.
type Backend interface {
	fmt.Stringer
	read(ctx context.Context) ([]byte, error)
	// update replaces the document with what change makes of it, and loses no other writer's change.
	update(ctx context.Context, change func([]byte) ([]byte, error)) error
	// lease is how long a copy of the document is trusted.
	lease() time.Duration
}

// view is the outcome of one read.
type view struct {
	began        time.Time
	text         []byte
	records      []record
	byHash, byID map[string]Info
	err          error
}

// Store is the keys in a [Backend].
type Store struct {
	backend Backend
	log     *slog.Logger
	latest  atomic.Pointer[view]
	// reading is held during a read, whose outcome serves all who have waited for it.
	reading sync.Mutex
}

// New returns a store. It reads nothing yet.
func New(backend Backend, log *slog.Logger) *Store {
	s := &Store{backend: backend, log: log}
	s.latest.Store(&view{})
	return s
}

func hash(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }

func (s *Store) decode(text []byte) (doc document, err error) {
	if len(text) == 0 {
		return document{Format: format}, nil
	}
	err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &doc)
	switch {
	case doc.Format > format:
		return doc, fmt.Errorf("it has format %d, and this Sandhost reads format %d; upgrade it", doc.Format, format)
	case err != nil:
		return doc, fmt.Errorf("it is damaged: %w", err)
	case doc.Format != format:
		return doc, fmt.Errorf(`it is not a list of keys, which has "format": %d`, format)
	}
	return doc, nil
}

// viewSince returns the outcome of a read that began after a time.
func (s *Store) viewSince(since time.Time) *view {
	if v := s.latest.Load(); v.began.After(since) {
		return v
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	last := s.latest.Load()
	if last.began.After(since) {
		return last
	}
	time.Sleep(time.Until(last.began.Add(readGap)))
	v := s.read(last)
	if v.err != nil && last.err == nil {
		s.log.Error("no key is admitted until the keys can be read again", "error", v.err)
	}
	s.latest.Store(v)
	return v
}

func (s *Store) read(last *view) *view {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	v := &view{began: time.Now()}
	var doc document
	if v.text, v.err = s.backend.read(ctx); v.err == nil && last.err == nil && bytes.Equal(v.text, last.text) {
		v.records, v.byHash, v.byID = last.records, last.byHash, last.byID
		return v
	} else if v.err == nil {
		doc, v.err = s.decode(v.text)
	}
	if v.err != nil {
		v.err = abi.Errorf(abi.CodeUnavailable, "reading the keys in %v: %v", s.backend, v.err)
		return v
	}
	v.records, v.byHash, v.byID = doc.Keys, map[string]Info{}, map[string]Info{}
	for _, r := range doc.Keys {
		v.byHash[r.SHA256], v.byID[r.ID] = r.Info, r.Info
	}
	return v
}

// find looks in the leased copy, and then in a new one, as another server may have just made the key.
func (s *Store) find(index func(*view) map[string]Info, name string) (Info, bool, error) {
	now := time.Now()
	if info, found := index(s.viewSince(now.Add(-s.backend.lease())))[name]; found {
		return info, true, nil
	}
	v := s.viewSince(now)
	info, found := index(v)[name]
	return info, found, v.err
}

// Check looks a key up. It fails only if the keys cannot be read.
func (s *Store) Check(key string) (info Info, found bool, err error) {
	return s.find(func(v *view) map[string]Info { return v.byHash }, hash(key))
}

// Has reports whether the key with an id is still in force.
func (s *Store) Has(id string) (bool, error) {
	_, found, err := s.find(func(v *view) map[string]Info { return v.byID }, id)
	return found, err
}

// List returns the keys, oldest first.
func (s *Store) List() ([]Info, error) {
	v := s.viewSince(time.Now())
	list := make([]Info, len(v.records))
	for i, r := range v.records {
		list[i] = r.Info
	}
	return list, v.err
}

func (s *Store) change(ctx context.Context, edit func(*document) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := s.backend.update(ctx, func(text []byte) ([]byte, error) {
		doc, err := s.decode(text)
		if err != nil {
			return nil, err
		}
		if err := edit(&doc); err != nil {
			return nil, err
		}
		return json.Marshal(doc)
	})
	if err != nil && abi.CodeOf(err) == "" {
		return abi.Errorf(abi.CodeUnavailable, "changing the keys in %v: %v", s.backend, err)
	}
	return err
}

// Create makes a key, which cannot be had again.
func (s *Store) Create(ctx context.Context, team, name string) (key string, _ Info, _ error) {
	key = prefix + rand.Text()
	info := Info{ID: "key-" + strings.ToLower(rand.Text()[:16]), Team: team, Name: name, CreatedAt: time.Now().UTC().Truncate(time.Second)}
	err := s.change(ctx, func(doc *document) error {
		if len(doc.Keys) >= Max {
			return abi.Errorf(abi.CodeLimit, "there are %d keys, which is the limit; revoke some", Max)
		}
		doc.Keys = append(doc.Keys, record{info, hash(key)})
		return nil
	})
	if err != nil {
		return "", Info{}, err
	}
	return key, info, nil
}

// Revoke deletes a key by its id, and returns when no server admits it any more.
func (s *Store) Revoke(ctx context.Context, id string) (info Info, err error) {
	err = s.change(ctx, func(doc *document) error {
		i := slices.IndexFunc(doc.Keys, func(r record) bool { return r.ID == id })
		if i < 0 {
			return abi.Errorf(abi.CodeNotFound, `no key has that id; "sandhost key list" shows the ids`)
		}
		info = doc.Keys[i].Info
		doc.Keys = slices.Delete(doc.Keys, i, i+1)
		return nil
	})
	if err == nil {
		time.Sleep(s.backend.lease())
	}
	return info, err
}
