package image

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// maxCached bounds the cached steps of builds.
const maxCached = 2000

// Cached returns the image that a step of a build gave before, which the caller releases, or else nil.
func (s *Store) Cached(key string) *Image {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.cache[key]
	if t == nil {
		return nil
	}
	t.usedAt = time.Now()
	e := s.images[t.Image]
	e.uses++
	return &e.Image
}

// Cache keeps an image that the caller holds, as the outcome of a step of a build.
func (s *Store) Cache(key string, img *Image) error {
	if err := s.setTag(cacheDir, tag{Name: key, Image: img.ID}); err != nil {
		return err
	}
	return s.TrimCache()
}

// TrimCache brings the cache within its limits. A build calls it once it has released its steps.
func (s *Store) TrimCache() error {
	_, err := s.removeTags(cacheDir, s.excessStepsLocked)
	return err
}

// excessStepsLocked returns the steps that do not fit into the cache beside those used since. s.mu must be held.
func (s *Store) excessStepsLocked() (excess []*tag) {
	lastUse := func(t *tag) time.Time { return cmp.Or(t.usedAt, t.CreatedAt) }
	steps := slices.SortedFunc(maps.Values(s.cache), func(a, b *tag) int { return lastUse(b).Compare(lastUse(a)) })
	// Most of a small store is left to the images themselves.
	room, counted := int64(min(s.settings().MaxCacheSize, s.settings().MaxTotalSize/4)), s.neededLayersLocked()
	for i, t := range steps {
		added := slices.DeleteFunc(slices.Clone(s.images[t.Image].Layers), func(id string) bool { return counted[id] })
		bytes := s.sizeLocked(added)
		if bytes > room || i-len(excess) == maxCached {
			excess = append(excess, t)
			continue
		}
		room -= bytes
		for _, id := range added {
			counted[id] = true
		}
	}
	return excess
}

// neededLayersLocked returns the layers that would stay without the cache: those
// of a name, a sandbox, a snapshot or a running build. s.mu must be held.
func (s *Store) neededLayersLocked() map[string]bool {
	cacheHolds, needed := map[string]int{}, map[string]bool{}
	for _, t := range s.cache {
		cacheHolds[t.Image]++
	}
	for id, e := range s.images {
		if e.uses > cacheHolds[id] {
			for _, layerID := range e.Layers {
				needed[layerID] = true
			}
		}
	}
	return needed
}

// listedLayersLocked returns the layers of the images that have a name. s.mu must be held.
func (s *Store) listedLayersLocked() map[string]bool {
	listed := map[string]bool{}
	for _, t := range s.names {
		for _, id := range s.images[t.Image].Layers {
			listed[id] = true
		}
	}
	return listed
}

// ClearCache forgets every cached step, and returns how many there were.
func (s *Store) ClearCache() (int, error) {
	removed, err := s.removeTags(cacheDir, func() []*tag { return slices.Collect(maps.Values(s.cache)) })
	return len(removed), err
}

// uncacheLayers forgets the steps that hold one of the layers, unless a listed
// image has that layer. So the cache does not keep what the operator has removed.
func (s *Store) uncacheLayers(layers []string) error {
	_, err := s.removeTags(cacheDir, func() (steps []*tag) {
		listed, unlisted := s.listedLayersLocked(), map[string]bool{}
		for _, id := range layers {
			unlisted[id] = !listed[id]
		}
		for _, t := range s.cache {
			if slices.ContainsFunc(s.images[t.Image].Layers, func(id string) bool { return unlisted[id] }) {
				steps = append(steps, t)
			}
		}
		return steps
	})
	return err
}
