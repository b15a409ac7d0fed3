package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/workspace/layer"
)

// archiveManifest is the first member of an archive. A plain tar has none.
type archiveManifest struct {
	Format    int    `json:"format"`
	Workspace string `json:"workspace"`
	Rooted    bool   `json:"rooted,omitempty"`
}

func badArchive(format string, args ...any) error {
	return manifest.BadValue(fmt.Sprintf(format, args...))
}

// Export writes a snapshot's files as a gzipped tar. It calls open for the writer once nothing is left to refuse.
func (s *Store) Export(ctx context.Context, name string, open func(id string) io.Writer) error {
	r, err := s.Use(name)
	if err != nil {
		return err
	}
	defer s.Release(r.ID)
	return s.Pack(ctx, r, open(r.ID))
}

// Pack writes the files of a snapshot that is in use as a gzipped tar.
func (s *Store) Pack(ctx context.Context, r *Record, to io.Writer) error {
	head, _ := json.Marshal(archiveManifest{stored.Format, r.Workspace, r.Rooted}) // cannot fail
	j := s.newJob(layer.Job{Kind: layer.Export, Manifest: string(head) + "\n", Marks: r.Rooted, OneUser: !r.Rooted})
	defer j.close()
	packed, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	j.Source.Layers, j.Target = j.layers(r.ID), layer.FD(pipe.Fd())
	sent := make(chan error)
	go func() {
		_, err := io.Copy(to, packed)
		sent <- errors.Join(err, packed.Close())
	}()
	_, err = j.run(ctx)
	return cmp.Or(pipe.Close(), <-sent, err)
}

// Import makes a snapshot of an archive: an export, or a tar, gzipped or not,
// of a project or with the paths of a sandbox.
func (s *Store) Import(ctx context.Context, archive io.Reader, request Request) (Info, error) {
	if err := request.Check(); err != nil {
		return Info{}, err
	}
	made, err := s.build(Record{}, &request, func(r *Record) error {
		result, err := s.unpack(ctx, archive, s.files(r.ID))
		if err == nil && result.Manifest == "" {
			err = s.placePlainArchive(ctx, r.ID)
		}
		if err != nil {
			return err
		}
		head := archiveManifest{Format: stored.Format, Workspace: sandbox.UsualWorkspace}
		if err := json.Unmarshal([]byte(cmp.Or(result.Manifest, "{}")), &head); err != nil {
			return badArchive("the archive's manifest is damaged: %v", err)
		} else if head.Format != stored.Format {
			return badArchive("the archive has format %d, and this Sandhost reads format %d; upgrade it", head.Format, stored.Format)
		} else if err := sandbox.CheckWorkspace(head.Workspace); err != nil {
			return badArchive("the archive's workspace %v", err)
		}
		r.Workspace, r.Rooted, r.Bytes, r.Copied = head.Workspace, head.Rooted, result.Bytes, result.Copied
		r.HasLinks = result.HasLinks
		return layer.Flush(s.path(r.ID))
	})
	if err != nil {
		return Info{}, stored.Explain("importing the archive", err)
	}
	defer s.Release(made.ID)
	return s.Describe(made), nil
}

func (s *Store) unpack(ctx context.Context, archive io.Reader, into string) (layer.Result, error) {
	limit := s.config.Load().Limits.Upload
	j := s.newJob(layer.Job{Kind: layer.Import, OneUser: true, Limit: int64(limit)})
	defer j.close()
	pipe, packed, err := os.Pipe()
	if err != nil {
		return layer.Result{}, err
	}
	j.Target, j.Stream = j.folder(into), layer.FD(pipe.Fd())
	received := make(chan error)
	go func() {
		_, err := io.Copy(packed, archive)
		if _ = packed.Close(); errors.Is(err, syscall.EPIPE) {
			err = nil // the job has stopped reading, and says why
		}
		received <- err
	}()
	result, err := j.run(ctx)
	switch failed := errors.Join(pipe.Close(), <-received); {
	case failed != nil:
		return result, fmt.Errorf("reading it: %w", failed)
	case errors.Is(err, syscall.EFBIG):
		return result, badArchive("the archive unpacks to more than %v, which is limits.upload", limit)
	case errors.Is(err, syscall.EINVAL):
		return result, badArchive("%v", err)
	}
	return result, err
}
