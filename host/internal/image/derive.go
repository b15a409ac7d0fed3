package image

import (
	"context"
	"crypto/rand"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/host/internal/stored"
)

// These functions make one image from another, which the caller holds. A nil
// base has no layers. The new image has no name, and the caller releases it.

func layersOf(base *Image) []string {
	if base == nil {
		return nil
	}
	return base.Layers
}

// WithConfig returns the image of base's layers with another config.
func (s *Store) WithConfig(base *Image, config v1.Config) (*Image, error) {
	return s.derive(context.Background(), base, config, nil)
}

// WithTar returns the image that has one more layer, from an uncompressed tar.
func (s *Store) WithTar(ctx context.Context, base *Image, config v1.Config, tar io.Reader) (*Image, error) {
	return s.derive(ctx, base, config, func(ctx context.Context) (string, error) { return s.unpack(ctx, layersOf(base), tar, "", 0) })
}

// WithFolder returns the image that has one more layer, which fill writes into an empty folder of the
// sandboxes' user. It returns the space that the files take, and may fail with EFBIG if that passes limit.
func (s *Store) WithFolder(ctx context.Context, base *Image, config v1.Config, fill func(dir string, limit int64) (bytes int64, err error)) (*Image, error) {
	return s.derive(ctx, base, config, func(ctx context.Context) (string, error) {
		return s.addLayer(ctx, layersOf(base), 0, func(dir string, limit int64) (string, int64, error) {
			bytes, err := fill(dir, limit)
			return idPrefix + sum(rand.Text()), bytes, err
		})
	})
}

// derive stores an image with the layer that add makes, if there is an add.
func (s *Store) derive(ctx context.Context, base *Image, config v1.Config, add func(context.Context) (string, error)) (_ *Image, err error) {
	defer func() { err = stored.Explain("storing the image", err) }()
	ctx, end, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer end()
	layers := slices.Clone(layersOf(base))
	if add != nil {
		id, err := add(ctx)
		if err != nil {
			return nil, err
		}
		defer s.releaseLayers([]string{id})
		layers = append(layers, id)
	}
	return s.put("", config, layers)
}
