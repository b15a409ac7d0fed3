package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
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
	// Owners says that the members' owners, set-id bits and capabilities count. The job that imports reads it too.
	Owners bool `json:"owners,omitempty"`
	// Image is the id of the image that the files lie on, and ImageName a reference to it.
	Image     string `json:"image,omitempty"`
	ImageName string `json:"image_name,omitempty"`
}

// readManifest reads and checks the text of an archive's manifest, which may be "".
func readManifest(text string) (archiveManifest, error) {
	const maxReference = 1024
	head := archiveManifest{Format: stored.Format, Workspace: sandbox.UsualWorkspace}
	if err := json.Unmarshal([]byte(cmp.Or(text, "{}")), &head); err != nil {
		return head, badArchive("the archive's manifest is damaged: %v", err)
	} else if err := stored.CheckFormat(head.Format, stored.OwnersFormat); err != nil {
		return head, badArchive("the archive %v", err)
	}
	checkWorkspace := sandbox.CheckWorkspace
	if head.Rooted {
		checkWorkspace = sandbox.CheckImageWorkspace
	}
	switch err := checkWorkspace(head.Workspace); {
	case err != nil:
		return head, badArchive("the archive's workspace %v", err)
	case (head.Owners || head.Image != "") && (!head.Rooted || head.Format < stored.OwnersFormat):
		return head, badArchive(`the archive's manifest has "owners" or "image", which need "rooted": true and "format": %d`, stored.OwnersFormat)
	case head.Image == "" && head.ImageName != "", len(head.Image) > maxReference, len(head.ImageName) > maxReference:
		return head, badArchive(`the archive's manifest needs an image's id as "image", and up to %d bytes as "image_name"`, maxReference)
	}
	return head, nil
}

func badArchive(format string, args ...any) error {
	return manifest.BadValue(fmt.Sprintf(format, args...))
}

// Export writes a snapshot's files as a gzipped tar. It calls open for the writer once nothing is left to refuse.
func (s *Store) Export(ctx context.Context, name string, open func(id string) io.Writer) error {
	r, err := s.Use("", name)
	if err != nil {
		return err
	}
	defer s.Release(r.ID)
	return s.Pack(ctx, r, open(r.ID))
}

// Pack writes the files of a snapshot that is in use as a gzipped tar.
func (s *Store) Pack(ctx context.Context, r *Record, to io.Writer) error {
	head, _ := json.Marshal(archiveManifest{ // cannot fail
		Format: r.archiveFormat(), Workspace: r.Workspace, Rooted: r.Rooted, Owners: r.HasOwners, Image: r.Image, ImageName: r.ImageName,
	})
	j := s.newJob(layer.Job{Kind: layer.Export, Manifest: string(head) + "\n", Marks: r.Rooted, OneUser: !r.HasOwners})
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

// Destination says for whom an archive is imported. The zero value is the operator.
type Destination struct {
	Team string
	// Over, unless it is zero, takes the place of the archive's image.
	Over ImageRef
	// Given has the ids of the operator's images that the team's templates give it.
	Given []string
	// Full, unless it is nil, is the error for an archive that unpacks to more than Room bytes.
	Room int64
	Full error
}

// Import makes a snapshot of an archive: an export, or a tar, gzipped or not, of a project or with the paths of a sandbox.
func (s *Store) Import(ctx context.Context, archive io.Reader, request Request, to Destination) (Info, error) {
	if err := request.Check(); err != nil {
		return Info{}, err
	}
	made, err := s.build(Record{Team: to.Team}, &request, func(r *Record) error {
		result, err := s.unpack(ctx, archive, s.files(r.ID), to)
		if err == nil && result.Manifest == "" {
			err = s.placePlainArchive(ctx, r.ID)
		}
		if err != nil {
			return err
		}
		head, err := readManifest(result.Manifest)
		if err != nil {
			return err
		}
		if !slices.Contains(to.Given, head.Image) && head.Image != "" {
			r.ImageTeam = to.Team
		}
		if to.Over.ID != "" {
			if head.Image == "" {
				return badArchive("the archive's files lie on no image, so there is none to replace; import it without one, and name the image when you create a sandbox")
			}
			head.Image, head.ImageName, r.ImageTeam = to.Over.ID, to.Over.Name, to.Over.Team
		}
		if err := s.checkImport(head, r.ImageTeam, result); err != nil {
			return err
		}
		r.Workspace, r.Rooted, r.Bytes, r.Copied = head.Workspace, head.Rooted, result.Bytes, result.Copied
		r.HasLinks, r.HasOwners, r.Image, r.ImageName = result.HasLinks, result.HasOwners, head.Image, head.ImageName
		return layer.Flush(s.path(r.ID))
	})
	if err != nil {
		return Info{}, stored.Explain("importing the archive", err)
	}
	defer s.Release(made.ID)
	return s.Describe(made), nil
}

// checkImport refuses an unpacked archive of which this server cannot make the same sandbox.
func (s *Store) checkImport(head archiveManifest, imageTeam string, unpacked layer.Result) error {
	if unpacked.Device != "" {
		return badArchive("the archive's member %.200q is a device", unpacked.Device)
	} else if head.Owners && unpacked.LostOwners {
		return badArchive(`the archive has files of several users, and this server's sandboxes have only one; "sandhost doctor" says what they lack`)
	} else if err := s.retainImage(imageTeam, head.Image); err != nil {
		return badArchive("the archive's files lie on the image %.200q, with the id %.100q, which this server does not have; "+
			`get it with "sandhost image pull" or "sandhost image import", or name an image to lay the files over, such as a rebuild of it, with --image NAME (?image=NAME)`, head.ImageName, head.Image)
	}
	s.releaseImage(imageTeam, head.Image)
	return nil
}

func (s *Store) unpack(ctx context.Context, archive io.Reader, into string, to Destination) (layer.Result, error) {
	upload := s.config.Load().Limits.Upload
	limit, tooLarge := int64(upload), badArchive("the archive unpacks to more than %v, which is limits.upload", upload)
	if to.Full != nil && to.Room < limit {
		limit, tooLarge = max(to.Room, 1), to.Full
	}
	j := s.newJob(layer.Job{Kind: layer.Import, Limit: limit})
	defer j.close()
	pipe, packed, err := os.Pipe()
	if err != nil {
		return layer.Result{}, err
	}
	j.Target, j.Stream = j.folder(into), layer.FD(pipe.Fd())
	received := make(chan error)
	go func() {
		_, err := io.Copy(packed, archive)
		_ = packed.Close()
		if errors.Is(err, syscall.EPIPE) {
			err = nil // the job has stopped reading, and says why
		}
		received <- err
	}()
	result, err := j.run(ctx)
	switch failed := errors.Join(pipe.Close(), <-received); {
	case failed != nil:
		return result, fmt.Errorf("reading it: %w", failed)
	case errors.Is(err, syscall.EFBIG):
		return result, tooLarge
	case errors.Is(err, syscall.EINVAL):
		return result, badArchive("%v", err)
	}
	return result, err
}
