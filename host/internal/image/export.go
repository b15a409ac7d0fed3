package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"

	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/workspace/layer"
)

// Export writes a listed image as a gzipped archive in the form of "docker save". The store keeps no layer's tar, so the
// archive has all files as one layer, and its image has a new id. Export calls open for the writer once nothing is left to refuse.
func (s *Store) Export(ctx context.Context, ref string, open func() io.Writer) error {
	img, found := s.useLocal(ref)
	if img == nil {
		return errNoImage(ref)
	}
	defer s.Release(img.ID)
	ctx, end, err := s.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	// The archive gives the layer's size before its content.
	files, err := s.newScratch(ctx)
	if err != nil {
		return stored.Explain("exporting the image", err)
	}
	defer files.close()
	hash := sha256.New()
	if err := s.flatten(ctx, img, io.MultiWriter(files, hash)); err != nil {
		return stored.Explain("exporting the image", err)
	}
	config, err := json.Marshal(v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: img.Config,
		RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{{Algorithm: "sha256", Hex: hex.EncodeToString(hash.Sum(nil))}}},
	})
	if err != nil {
		return err
	}
	// A name with a digest would be wrong for the new image.
	names := slices.DeleteFunc([]string{s.describe(*found).Name}, func(name string) bool { return name == "" || strings.Contains(name, "@") })
	return writeDockerArchive(open(), names, config, contextReader{ctx, files.written()}, files.size)
}

// flatten writes the files of an image as one tar.
func (s *Store) flatten(ctx context.Context, img *Image, to io.Writer) error {
	if len(img.Layers) == 0 {
		return tar.NewWriter(to).Close()
	}
	job := layer.Job{Kind: layer.Export}
	for _, name := range s.Folders(img) {
		fd, err := layer.Open(name)
		if err != nil {
			return err
		}
		defer syscall.Close(int(fd))
		job.Source.Layers = append(job.Source.Layers, fd)
	}
	packed, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	job.Target = layer.FD(pipe.Fd())
	done := make(chan error)
	go func() {
		_, err := s.opts.Layers.Run(ctx, &job)
		done <- cmp.Or(err, pipe.Close())
	}()
	err = copyWithoutManifest(to, packed)
	_ = packed.Close()
	failed := <-done
	if failed != nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
		return failed // which is why the stream is cut short
	}
	return cmp.Or(err, failed)
}

// copyWithoutManifest unzips what a [layer.Export] job writes, and leaves out its first member, which is empty.
func copyWithoutManifest(to io.Writer, packed io.Reader) error {
	plain, err := gzip.NewReader(packed)
	if err != nil {
		return err
	} else if _, err := tar.NewReader(plain).Next(); err != nil {
		return err
	}
	_, err = io.Copy(to, struct{ io.Reader }{plain}) // its WriteTo cannot follow a Read
	return err
}

func writeDockerArchive(to io.Writer, names []string, config []byte, layerTar io.Reader, layerSize int64) error {
	const layerName = "layer.tar"
	configName := sum(string(config)) + ".json"
	list, _ := json.Marshal([]map[string]any{{"Config": configName, "RepoTags": names, "Layers": []string{layerName}}}) // cannot fail
	packed, _ := gzip.NewWriterLevel(to, gzip.BestSpeed)                                                                // the level is valid
	w := tar.NewWriter(packed)
	for _, file := range []struct {
		name    string
		size    int64
		content io.Reader
	}{
		{"manifest.json", int64(len(list)), bytes.NewReader(list)},
		{configName, int64(len(config)), bytes.NewReader(config)},
		{layerName, layerSize, layerTar},
	} {
		if err := w.WriteHeader(&tar.Header{Name: file.name, Mode: 0o644, Size: file.size}); err != nil {
			return err
		} else if _, err := io.Copy(w, file.content); err != nil {
			return err
		}
	}
	return cmp.Or(w.Close(), packed.Close())
}
