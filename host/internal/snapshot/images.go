package snapshot

import "errors"

// Images keeps the images that snapshots lie on.
type Images interface {
	// Retain keeps a team's image until it is released. It fails if the team has no image with that id.
	Retain(team, id string) error
	Release(team, id string)
}

// ImageRef is an image that the caller holds, the name that it was asked for by, and the team that has it.
type ImageRef struct{ ID, Name, Team string }

// retainImage ignores the id "".
func (s *Store) retainImage(team, id string) error {
	if id == "" {
		return nil
	} else if s.opts.Images == nil {
		return errors.New("this server keeps no images")
	}
	return s.opts.Images.Retain(team, id)
}

// releaseImage ignores the id "".
func (s *Store) releaseImage(team, id string) {
	if id != "" && s.opts.Images != nil {
		s.opts.Images.Release(team, id)
	}
}
