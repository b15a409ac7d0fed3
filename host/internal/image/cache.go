package image

import (
	"maps"
	"slices"
)

// maxCached bounds the cached steps of builds. The oldest goes first.
const maxCached = 2000

// Cached returns the image that a step of a build gave before, which the caller releases, or else nil.
func (s *Store) Cached(key string) *Image {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.cache[key]
	if t == nil {
		return nil
	}
	e := s.images[t.Image]
	e.uses++
	return &e.Image
}

// Cache keeps an image that the caller holds, as the outcome of a step of a build.
func (s *Store) Cache(key string, img *Image) error {
	if err := s.setTag(cacheDir, tag{Name: key, Image: img.ID}); err != nil {
		return err
	}
	_, err := s.removeTags(cacheDir, func() []*tag {
		if len(s.cache) <= maxCached {
			return nil
		}
		byAge := slices.SortedFunc(maps.Values(s.cache), func(a, b *tag) int { return a.CreatedAt.Compare(b.CreatedAt) })
		return byAge[:len(byAge)-maxCached]
	})
	return err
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
		unlisted := map[string]bool{}
		for _, id := range layers {
			unlisted[id] = true
		}
		for _, t := range s.names {
			for _, id := range s.images[t.Image].Layers {
				delete(unlisted, id)
			}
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
