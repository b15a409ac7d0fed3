// Package image owns a server's images: their layers, records and names on
// disk, and the pulls and imports that make them.
//
// A name holds an image, as does a sandbox, a snapshot or a cached step of a
// build. An image holds its layers. Whatever loses its last holder is removed.
// Records are written last and removed first, so a crash leaves each whole or absent.
//
// Locks are taken in this order: Store.writing, Store.mu. The first is held while
// a record is written. The second is never held through a job or a flush.
package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	// MaxLayers bounds the layers of one image, as Docker does.
	MaxLayers = 127
	// maxConfig bounds an image's variables, labels and the like, as JSON.
	maxConfig = 256 << 10
	// format is the version of the store's records.
	format   = 1
	idPrefix = "sha256:"
)

// The folders of the store.
const (
	layersDir  = "layers"
	recordsDir = "records"
	namesDir   = "names"
	cacheDir   = "cache"
)

// Image is a system that sandboxes can start from. It never changes.
type Image struct {
	// ID is the digest of the image's config file, as in Docker. An image
	// that was made here has no such file, and its id covers Config and Layers.
	ID     string    `json:"image"`
	Config v1.Config `json:"config"`
	// Layers are the ids of its layers, the bottom one first.
	Layers []string `json:"layers"`
}

// head begins every record. ID is the name of its file or folder.
type head struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
}

// imageRecord is what lasts of an image.
type imageRecord struct {
	head
	Image
	CreatedAt time.Time `json:"created_at"`
}

// imageEntry is a stored image.
type imageEntry struct {
	imageRecord
	// uses counts its holders, under [Store.mu].
	uses int
}

// Progress is one report of a pull, an import or a build.
type Progress struct {
	// Status says what is being done, such as "downloading".
	Status string `json:"status,omitempty"`
	// Layer is the short digest of the layer that Status is about, if any.
	Layer string `json:"layer,omitempty"`
	// Done and Total count bytes. Total is zero if it is not known.
	Done  int64 `json:"done,omitempty"`
	Total int64 `json:"total,omitempty"`
	// Text is output of a step of a build.
	Text string `json:"text,omitempty"`
}

// Options describes a [Store].
type Options struct {
	Log *slog.Logger
	// Dir holds the store, and nothing else.
	Dir    string
	Layers runtimes.Layers
	// Team has the images, or is "" for the operator. A team's pulls use none of the server's logins.
	Team string
	// OtherBytes returns what the team has outside the store, which counts towards its max_disk too.
	OtherBytes func() int64
	// Proxy checks and makes the connections of pulls.
	Proxy *egress.Proxy
	// Replica is this server's number in a cluster, or nil.
	Replica *int
	// Closing ends when the server shuts down. That cancels the jobs, and refuses new ones with its cause.
	Closing context.Context
}

// Store is the images of the operator, or of one team. It is safe for concurrent use.
type Store struct {
	opts   Options
	config atomic.Pointer[config.Config]
	// pullSlots has an element for each pull that is under way.
	pullSlots chan struct{}

	writing sync.Mutex

	mu     sync.Mutex
	images map[string]*imageEntry // by id
	layers map[string]*layerEntry // by id
	names  map[string]*tag
	cache  map[string]*tag  // by a step's key
	pulls  map[string]*pull // by name
	// unpacking has a channel for each layer that is being made, which is closed when that ends.
	unpacking map[string]chan struct{}
	space     space
	// jobs counts what [Store.Wait] waits for, and jobEnded is signalled as each ends.
	jobs     int
	jobEnded sync.Cond
}

// New returns an empty store. If its folder may exist, call [Store.Load] next.
func New(cfg *config.Config, opts Options) *Store {
	s := &Store{
		opts: opts, pullSlots: make(chan struct{}, maxPulls),
		images: map[string]*imageEntry{}, layers: map[string]*layerEntry{}, names: map[string]*tag{}, cache: map[string]*tag{},
		pulls: map[string]*pull{}, unpacking: map[string]chan struct{}{}, space: space{changed: make(chan struct{})},
	}
	s.jobEnded.L = &s.mu
	s.Configure(cfg)
	return s
}

// Load reads the records, and clears away what a crash has left unfinished. The
// caller then calls [Store.Retain] for each image that it needs, and [Store.Prune].
func (s *Store) Load() error {
	// Layers hold set-id programs, which no other user of the host may reach.
	if err := os.Chmod(s.opts.Dir, 0o700); errors.Is(err, fs.ErrNotExist) {
		return nil // the first job makes it, so that a server can start on a full disk
	} else if err != nil {
		return err
	}
	for _, load := range []func() error{s.loadLayers, s.loadImages, s.loadTags} {
		if err := load(); err != nil {
			return err
		}
	}
	return nil
}

// list returns the names in one of the store's folders.
func (s *Store) list(dir string) (names []string, err error) {
	entries, err := os.ReadDir(s.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// readRecords reads the records in a folder, and removes the drafts of others.
func readRecords[T any](s *Store, dir string) (records []*T, err error) {
	names, err := s.list(dir)
	for _, name := range names {
		if strings.HasPrefix(name, ".") {
			_ = os.Remove(s.path(dir, name)) // the next start tries again
			continue
		}
		record := new(T)
		err = errors.Join(err, stored.Read(s.path(dir, name), strings.TrimSuffix(name, ".json"), record))
		records = append(records, record)
	}
	return records, err
}

func (s *Store) loadImages() error {
	records, err := readRecords[imageRecord](s, recordsDir)
	for _, r := range records {
		s.images[r.Image.ID] = &imageEntry{imageRecord: *r}
		s.holdLayersLocked(r.Layers)
	}
	return err
}

// Prune removes the images and layers that nothing holds.
func (s *Store) Prune() {
	s.mu.Lock()
	images, layers := slices.Collect(maps.Keys(s.images)), slices.Collect(maps.Keys(s.layers))
	for _, e := range s.images {
		e.uses++
	}
	s.holdLayersLocked(layers)
	s.mu.Unlock()
	for _, id := range images {
		s.Release(id)
	}
	s.releaseLayers(layers)
}

// Configure puts new settings in force.
func (s *Store) Configure(cfg *config.Config) { s.config.Store(cfg) }

func (s *Store) settings() config.Images { return s.config.Load().Images }

// Check says why this server can have no images, if so.
func (s *Store) Check() error {
	cfg := s.config.Load()
	if cfg.Level().Images {
		return nil
	}
	able := cfg.Levels().Where(func(l runtimes.Level) bool { return l.Images })
	if len(able) == 0 {
		return abi.Errorf(abi.CodeUnsupported, "images need a server on Linux")
	}
	return abi.Errorf(abi.CodeUnsupported, "images need isolation %s, and this server has %q; start it with --isolation %s", able.AnyOf(), cfg.Sandbox.Isolation, able[0].Name)
}

// Replica returns this server's number in a cluster, or nil.
func (s *Store) Replica() *int { return s.opts.Replica }

// MaxSize returns the most bytes that one image may unpack to.
func (s *Store) MaxSize() config.Size { return s.settings().MaxSize }

// begin starts a job that writes to the store. Its context also ends when the server shuts down.
func (s *Store) begin(ctx context.Context) (_ context.Context, end func(), err error) {
	for _, dir := range []string{layersDir, recordsDir, namesDir, cacheDir} {
		if err := os.MkdirAll(s.path(dir), 0o700); err != nil {
			return nil, nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.opts.Closing); err != nil {
		return nil, nil, err
	}
	s.jobs++
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.opts.Closing, func() { cancel(context.Cause(s.opts.Closing)) })
	return ctx, func() {
		stop()
		cancel(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.jobs--
		s.jobEnded.Broadcast()
	}, nil
}

// Wait returns when no job runs. [Options.Closing] must have ended.
func (s *Store) Wait() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.jobs > 0 {
		s.jobEnded.Wait()
	}
}

func (s *Store) path(below ...string) string {
	return filepath.Join(append([]string{s.opts.Dir}, below...)...)
}

func (s *Store) recordPath(dir string, h head) string { return s.path(dir, h.ID+".json") }

func sum(text string) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:])
}

// Retain adds a hold on an image, with or without a name. It ignores the id "".
func (s *Store) Retain(id string) error {
	if id == "" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.retainLocked(id)
}

// retainLocked is [Store.Retain]. s.mu must be held.
func (s *Store) retainLocked(id string) error {
	e := s.images[id]
	if e == nil {
		return abi.Errorf(abi.CodeNotFound, "the image %.80s is missing from %s", id, s.opts.Dir)
	}
	for _, layerID := range e.Layers {
		if s.layers[layerID] == nil {
			return fmt.Errorf("the layer %s of the image %s is missing from %s; restore it", layerID, id, s.path(layersDir))
		}
	}
	e.uses++
	return nil
}

// Release gives up a hold on an image, and removes what is then needed no more. It ignores the id "".
func (s *Store) Release(id string) { s.releaseLayers(s.dropImage(id)) }

// dropImage returns the image's layers if it has lost its last holder, and so its record.
func (s *Store) dropImage(id string) (layers []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.images[id]
	if e == nil {
		return nil
	}
	e.uses--
	if e.uses > 0 || !s.removeRecord(s.recordPath(recordsDir, e.head)) {
		return nil
	}
	delete(s.images, id)
	return e.Layers
}

// removeRecord reports whether the record has gone. If not, the next start tries again.
func (s *Store) removeRecord(name string) bool {
	err := os.Remove(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.opts.Log.Warn("a record that is no longer needed could not be removed", "error", err)
		return false
	}
	return true
}

// Get returns an image that the caller holds. The caller must not change it.
func (s *Store) Get(id string) (*Image, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.images[id]; e != nil {
		return &e.Image, nil
	}
	return nil, errNoImage(id)
}

func errNoImage(ref string) error {
	return abi.Errorf(abi.CodeNotFound, "there is no image %.300q", ref)
}

// put stores an image of layers that the caller holds, unless it is stored already. The
// caller releases it. An empty id is made from the rest.
func (s *Store) put(id string, settings v1.Config, layers []string) (*Image, error) {
	text, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	} else if len(text) > maxConfig {
		return nil, badImage("the image's variables, labels and other settings take more than %v, which is the limit", config.Size(maxConfig))
	}
	if id == "" {
		id = idPrefix + sum(fmt.Sprintf("sandhost %q %s", layers, text)) // not JSON, so no config file has this digest
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.Retain(id) == nil {
		return s.Get(id)
	}
	e := &imageEntry{uses: 1, imageRecord: imageRecord{
		head: head{format, strings.TrimPrefix(id, idPrefix)}, Image: Image{ID: id, Layers: slices.Clone(layers)}, CreatedAt: stored.Now(),
	}}
	// Decoding makes a copy, which the caller cannot change.
	if err := json.Unmarshal(text, &e.Config); err != nil {
		return nil, err
	} else if err := stored.Write(s.recordPath(recordsDir, e.head), e.imageRecord); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.images[id] = e
	s.holdLayersLocked(layers)
	return &e.Image, nil
}
