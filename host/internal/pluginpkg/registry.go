package pluginpkg

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/image"
)

// In a registry, a plugin is an OCI artifact whose one layer is the package file.
const (
	configType types.MediaType = "application/vnd.sandhost.plugin.config.v1+json"
	layerType  types.MediaType = "application/vnd.sandhost.plugin.v1.tar"
)

const (
	// scheme may come before a reference, as it does in Helm's.
	scheme = "oci://"
	// transferTime bounds one push or pull.
	transferTime = 15 * time.Minute
)

// IsReference reports whether text begins with a registry's host. There is no default
// registry, so that a misspelt file name never installs a stranger's plugin.
func IsReference(text string) bool {
	host, _, hasPath := strings.Cut(strings.TrimPrefix(text, scheme), "/")
	return hasPath && !strings.HasPrefix(host, ".") && (strings.ContainsAny(host, ".:") || host == "localhost")
}

func connect(ctx context.Context, cfg *config.Config, text string) (*image.Remote, error) {
	if !IsReference(text) {
		return nil, fmt.Errorf(`%.300q does not begin with a registry, as "registry.example.com/team/hello:1.0" does`, text)
	}
	return image.NewRemote(ctx, cfg, strings.TrimPrefix(text, scheme))
}

// explain words the failure of a request to a registry.
func explain(r *image.Remote, err error) error {
	host := r.Reference.Context().RegistryStr()
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		switch answer.StatusCode {
		case http.StatusNotFound:
			return fmt.Errorf("%s does not have %s", host, r.Reference)
		case http.StatusUnauthorized, http.StatusForbidden:
			return fmt.Errorf(`%s refuses access to %s; run "docker login %[1]s". %[3]s`, host, r.Reference, r.Login)
		}
	}
	return fmt.Errorf("%s: %.1000q", r.Reference, err.Error())
}

// rawManifest implements [remote.Taggable].
type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)      { return m, nil }
func (rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

// Push stores a package under a reference, and returns the reference by digest.
func Push(ctx context.Context, cfg *config.Config, p Package, reference string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	r, err := connect(ctx, cfg, reference)
	if err != nil {
		return "", err
	}
	var blobs []v1.Descriptor
	for _, blob := range []v1.Layer{static.NewLayer([]byte("{}"), configType), static.NewLayer(p.Bytes(), layerType)} {
		described, err := partial.Descriptor(blob)
		if err == nil {
			err = remote.WriteLayer(r.Reference.Context(), blob, r.Options...)
		}
		if err != nil {
			return "", explain(r, err)
		}
		blobs = append(blobs, *described)
	}
	text, err := json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: blobs[0], Layers: blobs[1:]})
	if err != nil {
		return "", err
	}
	if err := remote.Put(r.Reference, rawManifest(text), r.Options...); err != nil {
		return "", explain(r, err)
	}
	digest, _, err := v1.SHA256(bytes.NewReader(text))
	return r.Reference.Context().Digest(digest.String()).String(), err
}

// Pull fetches the package that a reference names. The library checks each digest.
func Pull(ctx context.Context, cfg *config.Config, reference string) (p Package, err error) {
	ctx, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	r, err := connect(ctx, cfg, reference)
	if err != nil {
		return p, err
	}
	found, err := remote.Get(r.Reference, r.Options...)
	if err != nil {
		return p, explain(r, err)
	}
	m, err := v1.ParseManifest(bytes.NewReader(found.Manifest))
	if err != nil || len(m.Layers) != 1 || m.Layers[0].MediaType != layerType {
		return p, fmt.Errorf(`%s is not a plugin that "sandhost plugin push" has stored; it may be an image`, r.Reference)
	}
	layer, err := remote.Layer(r.Reference.Context().Digest(m.Layers[0].Digest.String()), r.Options...)
	if err != nil {
		return p, explain(r, err)
	}
	body, err := layer.Compressed()
	if err != nil {
		return p, explain(r, err)
	}
	defer body.Close()
	// The digest is checked only at the end, so all is read first.
	file, err := io.ReadAll(io.LimitReader(body, maxPackage+1))
	if err != nil {
		return p, explain(r, err)
	} else if len(file) > maxPackage {
		return p, fmt.Errorf("%s is larger than %v", r.Reference, config.Size(maxPackage))
	}
	if p, err = Decode(bytes.NewReader(file)); err != nil {
		return p, fmt.Errorf("%s: %w", r.Reference, err)
	}
	return p, nil
}
