package image

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/host/config"
)

const (
	// maxManifest bounds a manifest or an index, and maxConfigFile a config with its history.
	maxManifest   = 1 << 20
	maxConfigFile = 4 << 20
	// maxNesting bounds the indexes that lead to a manifest.
	maxNesting = 4
	// maxTries bounds the downloads of one layer. The pause between them grows by retryPause.
	maxTries   = 3
	retryPause = 500 * time.Millisecond
)

// source is a registry's repository, or an archive. Nothing that it returns has been checked.
type source interface {
	manifest(context.Context, v1.Descriptor) ([]byte, error)
	blob(context.Context, v1.Descriptor) (io.ReadCloser, error)
}

// plan is an image that is still to be stored.
type plan struct {
	configFile []byte
	layers     []plannedLayer
}

// plannedLayer is a layer's tar, compressed or not.
type plannedLayer struct {
	size int64
	open func(context.Context) (io.ReadCloser, error)
}

// manifest is an image's manifest, or an index of them, in OCI's form or Docker's.
type manifest struct {
	SchemaVersion int
	Manifests     []v1.Descriptor
	Config        v1.Descriptor
	Layers        []v1.Descriptor
}

// errPlatform is in the chain of an error about an image for other machines.
var errPlatform = errors.New("wrong platform")

// platformError refuses an image that is only for these platforms.
type platformError struct{ error }

func (e platformError) Unwrap() []error { return []error{e.error, errPlatform} }

func wrongPlatform(platforms ...string) error {
	platforms = slices.Compact(slices.Sorted(slices.Values(platforms)))
	return platformError{badImage("the image is for %.300s, and this server runs linux/%s", strings.Join(platforms, ", "), runtime.GOARCH)}
}

func runsHere(p *v1.Platform) bool {
	return p == nil || cmp.Or(p.OS, "linux") == "linux" && cmp.Or(p.Architecture, runtime.GOARCH) == runtime.GOARCH
}

// choose returns the entry of an index that is for this machine. Of several variants it takes the oldest, which every CPU runs.
func choose(entries []v1.Descriptor) (v1.Descriptor, error) {
	var fitting []v1.Descriptor
	var others []string
	for _, d := range entries {
		if runsHere(d.Platform) {
			fitting = append(fitting, d)
		} else if d.Platform.OS != "unknown" { // that is how an attestation is listed
			others = append(others, d.Platform.String())
		}
	}
	if len(fitting) == 0 && len(others) == 0 {
		return v1.Descriptor{}, badImage("the index lists no image")
	} else if len(fitting) == 0 {
		return v1.Descriptor{}, wrongPlatform(others...)
	}
	rank := func(d v1.Descriptor) string {
		if d.Platform == nil {
			return "~" // after every variant
		}
		return d.Platform.Variant
	}
	return slices.MinFunc(fitting, func(a, b v1.Descriptor) int { return cmp.Compare(rank(a), rank(b)) }), nil
}

// resolve follows a manifest or an index to the image for this machine.
func resolve(ctx context.Context, from source, text []byte) (plan, error) {
	for range maxNesting {
		var m manifest
		if err := json.Unmarshal(text, &m); err != nil {
			return plan{}, badImage("the manifest is damaged: %.300v", err)
		} else if m.SchemaVersion != 2 {
			return plan{}, badImage("the manifest has schema %d, and only schema 2 is read; push the image again with a current tool", m.SchemaVersion)
		} else if m.Config.Digest.Hex != "" {
			return m.plan(ctx, from)
		}
		chosen, err := choose(m.Manifests)
		if err != nil {
			return plan{}, err
		}
		if text, err = readManifest(ctx, from, chosen); err != nil {
			return plan{}, err
		}
	}
	return plan{}, badImage("the image's indexes nest more than %d deep, which is the limit", maxNesting)
}

func readManifest(ctx context.Context, from source, d v1.Descriptor) ([]byte, error) {
	text, err := from.manifest(ctx, d)
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(io.Discard, verified(strings.NewReader(string(text)), d))
	return text, err
}

func (m manifest) plan(ctx context.Context, from source) (p plan, err error) {
	if kind := m.Config.MediaType; kind != "" && !kind.IsConfig() {
		return p, badImage("this is no image, but an artifact of the type %.200q", kind)
	}
	open := func(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error) {
		blob, err := from.blob(ctx, d)
		if err != nil {
			return nil, err
		}
		return readCloser{verified(blob, d), blob}, nil
	}
	for _, d := range m.Layers {
		if strings.HasSuffix(string(d.MediaType), "+encrypted") {
			return p, badImage("the image's layers are encrypted")
		}
		// A layer's own URLs are never followed: it must be where its manifest is.
		p.layers = append(p.layers, plannedLayer{d.Size, func(ctx context.Context) (io.ReadCloser, error) { return open(ctx, d) }})
	}
	blob, err := open(ctx, m.Config)
	if err != nil {
		return p, err
	}
	defer blob.Close()
	p.configFile, err = readAtMost(blob, maxConfigFile, "the image's config")
	return p, err
}

type readCloser struct {
	io.Reader
	io.Closer
}

func readAtMost(r io.Reader, limit int64, what string) ([]byte, error) {
	return io.ReadAll(&boundedReader{r, limit, badImage("%s is larger than %v, which is the limit", what, config.Size(limit))})
}

// verified returns a reader that fails, at its end at the latest, unless it has the size and digest of d.
func verified(r io.Reader, d v1.Descriptor) io.Reader {
	mismatch := badImage("the content of %s does not match its digest and size", d.Digest)
	hash, err := v1.Hasher(d.Digest.Algorithm)
	if err != nil {
		return &boundedReader{left: -1, exceeded: badImage("the manifest has an entry without a digest")}
	}
	return &verifier{boundedReader{r, d.Size, mismatch}, hash, d.Digest.Hex}
}

type verifier struct {
	boundedReader
	hash hash.Hash
	want string
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.boundedReader.Read(p)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && (v.left != 0 || hex.EncodeToString(v.hash.Sum(nil)) != v.want) {
		v.left, err = -1, v.exceeded
	}
	return n, err
}

// configFile is what is read of an image's config.
type configFile struct {
	v1.Platform
	Config v1.Config
	RootFS v1.RootFS
}

func (p plan) parse() (file configFile, err error) {
	switch err := json.Unmarshal(p.configFile, &file); {
	case err != nil:
		return file, badImage("the image's config is damaged: %.300v", err)
	case !runsHere(&file.Platform):
		return file, wrongPlatform(cmp.Or(file.OS, "linux") + "/" + file.Architecture)
	case len(p.layers) > MaxLayers:
		return file, errTooManyLayers
	case len(p.layers) != len(file.RootFS.DiffIDs):
		return file, badImage("the image has %d layers, and its config lists %d", len(p.layers), len(file.RootFS.DiffIDs))
	}
	return file, nil
}

// store stores a planned image, which the caller releases. Verb is the status of a layer that is being read.
func (s *Store) store(ctx context.Context, p plan, verb string, report func(Progress)) (*Image, error) {
	file, err := p.parse()
	if err != nil {
		return nil, err
	}
	var layers []string
	defer func() { s.releaseLayers(layers) }()
	for i, planned := range p.layers {
		diffID := file.RootFS.DiffIDs[i]
		if diffID.Algorithm != "sha256" {
			return nil, badImage("the image's config gives a layer a digest that is not SHA-256")
		}
		id, progress := chainID(layers, diffID.String()), Progress{Status: "already stored", Layer: diffID.Hex[:12]}
		err := s.ensureLayer(ctx, id, func() error {
			progress.Status, progress.Done, progress.Total = "stored", planned.size, planned.size
			return s.fetchWithRetries(ctx, layers, planned, diffID.String(), Progress{Status: verb, Layer: progress.Layer, Total: planned.size}, report)
		})
		if err != nil {
			return nil, err
		}
		layers = append(layers, id)
		report(progress)
	}
	return s.put(idPrefix+sum(string(p.configFile)), file.Config, layers)
}

// fetchWithRetries fetches a layer, and starts it again if the registry fails or falls silent.
func (s *Store) fetchWithRetries(ctx context.Context, below []string, planned plannedLayer, diffID string, start Progress, report func(Progress)) error {
	watch := func(blob io.Reader) io.Reader { return &progressReader{Reader: blob, progress: start, report: report} }
	// Few layers unpack to more, so a slow download does not keep all the free room from other jobs.
	estimate := 10*planned.size + 256<<20
	for tries := 1; ; tries++ {
		err := s.fetchLayer(ctx, below, planned, diffID, estimate, watch)
		if errors.Is(err, errOverEstimate) {
			estimate = 0
			err = s.fetchLayer(ctx, below, planned, diffID, estimate, watch)
		}
		known, ok := errors.AsType[*Error](err)
		if !ok || tries == maxTries || known.status != http.StatusBadGateway && known.status != http.StatusGatewayTimeout {
			return err
		}
		report(Progress{Status: "trying again", Layer: start.Layer})
		select {
		case <-time.After(time.Duration(tries) * retryPause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// fetchLayer unpacks a layer as it arrives. The layer gets its record only once both of its digests have been checked.
func (s *Store) fetchLayer(ctx context.Context, below []string, planned plannedLayer, diffID string, estimate int64, watch func(io.Reader) io.Reader) error {
	if planned.size > int64(s.settings().MaxSize) {
		return s.errTooLarge()
	}
	// The stream is opened at its first read, as the job may have to wait for room.
	tar := &lazyReader{open: func() (io.ReadCloser, error) {
		blob, err := planned.open(ctx)
		if err != nil {
			return nil, err
		}
		plain, err := Decompress(watch(blob))
		if err != nil {
			_ = blob.Close()
			return nil, err
		}
		return layerStream{plain, blob}, nil
	}}
	defer tar.close()
	_, err := s.unpack(ctx, below, tar, diffID, estimate)
	return err
}

// layerStream is the tar in a blob.
type layerStream struct{ tar, blob io.ReadCloser }

func (l layerStream) Read(p []byte) (int, error) {
	n, err := l.tar.Read(p)
	if err != nil { // the blob's digest is checked at its end, and a mismatch explains any damage
		if _, failed := io.Copy(io.Discard, l.blob); failed != nil {
			return n, failed
		}
	}
	return n, err
}

func (l layerStream) Close() error { return errors.Join(l.tar.Close(), l.blob.Close()) }

// lazyReader opens a stream when it is first read.
type lazyReader struct {
	open   func() (io.ReadCloser, error)
	stream io.ReadCloser
}

func (r *lazyReader) Read(p []byte) (_ int, err error) {
	if r.stream == nil {
		if r.stream, err = r.open(); err != nil {
			return 0, err
		}
	}
	return r.stream.Read(p)
}

func (r *lazyReader) close() {
	if r.stream != nil {
		_ = r.stream.Close() // it was only read
	}
}
