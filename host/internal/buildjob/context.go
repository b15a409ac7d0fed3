package buildjob

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
)

// dockerfileName cannot be the name of an upload.
const dockerfileName = "build.Dockerfile"

// writeContext writes a build's context as a tar: the Dockerfile, and a folder for each archive.
func writeContext(w io.Writer, dockerfile []byte, archives map[string]*archive) error {
	out := tar.NewWriter(w)
	if err := out.WriteHeader(&tar.Header{Name: dockerfileName, Mode: 0o644, Size: int64(len(dockerfile))}); err != nil {
		return err
	} else if _, err := out.Write(dockerfile); err != nil {
		return err
	}
	for name, a := range archives {
		if err := a.copyTo(out, name); err != nil {
			return fmt.Errorf("the upload %s: %w", name, err)
		}
	}
	return out.Close()
}

// copyTo adds the archive's members below a folder.
func (a *archive) copyTo(out *tar.Writer, folder string) error {
	var plain io.Reader = io.NewSectionReader(a.file, 0, a.size)
	if inflated, err := gzip.NewReader(io.NewSectionReader(a.file, 0, a.size)); err == nil {
		plain = inflated
	}
	if err := out.WriteHeader(&tar.Header{Name: folder, Typeflag: tar.TypeDir, Mode: 0o755}); err != nil {
		return err
	}
	for in := tar.NewReader(plain); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if h.Name, h.Format = folder+path.Join("/", h.Name), tar.FormatPAX; h.Typeflag == tar.TypeLink {
			h.Linkname = folder + path.Join("/", h.Linkname)
		}
		if err := out.WriteHeader(h); err != nil {
			return err
		} else if _, err := io.Copy(out, in); err != nil { //nolint:gosec // the builder bounds its context
			return err
		}
	}
}
