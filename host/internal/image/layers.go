package image

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

const layerFile = "layer.json"

// layerRecord is what lasts of a layer, beside its files. Its folder has a random name,
// so that a layer can be made again while its last copy is still being removed.
type layerRecord struct {
	head
	// Layer is the layer's id: see [chainID].
	Layer string `json:"layer"`
	Bytes int64  `json:"bytes"`
}

// layerEntry is a stored layer.
type layerEntry struct {
	layerRecord
	// uses counts the images and jobs that hold it, under [Store.mu].
	uses int
}

// chainID returns the id of a layer, from the digest of its tar. What a tar unpacks
// to depends on the layers below it, so the id covers those too, as OCI's chain id does.
func chainID(below []string, diffID string) string {
	if len(below) == 0 {
		return diffID
	}
	return idPrefix + sum(below[len(below)-1]+" "+diffID)
}

func (s *Store) loadLayers() error {
	folders, err := s.list(layersDir)
	for _, folder := range folders {
		e := &layerEntry{}
		switch failed := stored.Read(s.path(layersDir, folder, layerFile), folder, &e.layerRecord); {
		case errors.Is(failed, fs.ErrNotExist), failed == nil && s.layers[e.Layer] != nil:
			s.discard(folder)
		case failed != nil:
			err = errors.Join(err, failed)
		default:
			s.layers[e.Layer] = e
			s.space.used += e.Bytes
		}
	}
	return err
}

// discard removes a layer's folder. It logs a failure, and the next start tries again.
func (s *Store) discard(folder string) {
	stored.Discard(s.opts.Log, s.opts.Layers, s.path(layersDir, folder))
}

// holdLayersLocked adds a hold on each of the layers that is stored. s.mu must be held.
func (s *Store) holdLayersLocked(ids []string) {
	for _, id := range ids {
		if e := s.layers[id]; e != nil {
			e.uses++
		}
	}
}

// holdLayer adds a hold on a layer, and reports whether it is stored.
func (s *Store) holdLayer(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holdLayersLocked([]string{id})
	return s.layers[id] != nil
}

// releaseLayers gives up a hold on each layer, and removes those that have no other.
func (s *Store) releaseLayers(ids []string) {
	var unused []*layerEntry
	s.mu.Lock()
	for _, id := range slices.Backward(ids) {
		if e := s.layers[id]; e != nil {
			e.uses--
			if e.uses == 0 && s.removeRecord(s.path(layersDir, e.ID, layerFile)) {
				delete(s.layers, id)
				unused = append(unused, e)
			}
		}
	}
	s.mu.Unlock()
	for _, e := range unused {
		// After a power cut, a record must not come back without its files.
		if folder, err := os.Open(s.path(layersDir, e.ID)); err == nil {
			_ = folder.Sync()
			_ = folder.Close()
		}
		s.discard(e.ID)
		s.Freed(e.Bytes)
	}
}

// Folders returns the layers of an image that the caller holds, the top one first.
func (s *Store) Folders(img *Image) []string { return s.folders(layersOf(img)) }

func (s *Store) folders(ids []string) (folders []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Backward(ids) {
		folders = append(folders, s.path(layersDir, s.layers[id].ID, runtimes.FilesDir))
	}
	return folders
}

// sizeLocked adds up layers that are held. s.mu must be held.
func (s *Store) sizeLocked(ids []string) (bytes int64) {
	for _, id := range ids {
		bytes += s.layers[id].Bytes
	}
	return bytes
}

// fillFunc writes a layer's files into an empty folder. It fails with EFBIG where they
// would take more than limit bytes. It returns the layer's id, and the space that it takes.
type fillFunc func(dir string, limit int64) (id string, bytes int64, err error)

// addLayer makes a layer over those that the caller holds, and returns its id with a hold. See [Store.reserve] for the estimate.
func (s *Store) addLayer(ctx context.Context, below []string, estimate int64, fill fillFunc) (string, error) {
	if len(below) >= MaxLayers {
		return "", errTooManyLayers
	}
	s.mu.Lock()
	has := s.sizeLocked(below)
	s.mu.Unlock()
	room, err := s.reserve(ctx, has, estimate)
	if err != nil {
		return "", err
	}
	e := &layerEntry{uses: 1, layerRecord: layerRecord{head: head{format, strings.ToLower(rand.Text()[:16])}}}
	kept := false
	if err = s.fillLayer(e, room, fill); err == nil {
		kept, err = s.commitLayer(e)
	}
	if !kept {
		s.discard(e.ID)
		s.settle(room, 0)
		return e.Layer, err
	}
	s.settle(room, e.Bytes)
	return e.Layer, nil
}

var errTooManyLayers = badImage("the image has more than %d layers, which is the limit", MaxLayers)

// fillLayer makes a new layer's folder, has it filled, and flushes it.
func (s *Store) fillLayer(e *layerEntry, room grant, fill fillFunc) (err error) {
	folder, files := s.path(layersDir, e.ID), s.path(layersDir, e.ID, runtimes.FilesDir)
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	} else if err := stored.MakeLayer(s.opts.Layers, files); err != nil {
		return err
	}
	e.Layer, e.Bytes, err = fill(files, room.bytes)
	if errors.Is(err, syscall.EFBIG) || err == nil && e.Bytes > room.bytes {
		return room.exceeded
	} else if err != nil {
		return err
	} else if err := s.checkTeamRoom(e.Bytes); err != nil {
		return err
	}
	return layer.Flush(folder)
}

// commitLayer writes a layer's record. If the same layer is stored already, it holds that one instead.
func (s *Store) commitLayer(e *layerEntry) (kept bool, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.holdLayer(e.Layer) {
		return false, nil
	} else if err := stored.Write(s.path(layersDir, e.ID, layerFile), e.layerRecord); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.layers[e.Layer] = e
	return true, nil
}

// ensureLayer holds a layer, and calls add for it unless it is stored. Of several
// callers for one layer, one adds it. If that fails, the next one tries.
func (s *Store) ensureLayer(ctx context.Context, id string, add func() error) error {
	for {
		s.mu.Lock()
		if e := s.layers[id]; e != nil {
			e.uses++
			s.mu.Unlock()
			return nil
		}
		done, busy := s.unpacking[id]
		if !busy {
			done = make(chan struct{})
			s.unpacking[id] = done
		}
		s.mu.Unlock()
		if !busy {
			err := add()
			s.mu.Lock()
			delete(s.unpacking, id)
			s.mu.Unlock()
			close(done)
			return err
		}
		select {
		case <-done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
