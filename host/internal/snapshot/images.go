package snapshot

import "errors"

// Images keeps the images that snapshots lie on.
type Images interface {
	// Retain keeps an image until it is released. It fails if there is no image with that id.
	Retain(id string) error
	Release(id string)
}

// ImageRef is an image that the caller holds, and the name that it was asked for by.
type ImageRef struct{ ID, Name string }

// retainImage ignores the id "".
func (s *Store) retainImage(id string) error {
	if id == "" {
		return nil
	} else if s.opts.Images == nil {
		return errors.New("this server keeps no images")
	}
	return s.opts.Images.Retain(id)
}

// releaseImage ignores the id "".
func (s *Store) releaseImage(id string) {
	if id != "" && s.opts.Images != nil {
		s.opts.Images.Release(id)
	}
}
