package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/term"
)

// standardStream is the file name that means stdin or stdout.
const standardStream = "-"

// Export saves a snapshot's archive.
func (f Fleet) Export(ctx context.Context, name, file string) error {
	path, err := route("snapshots", name, "/export")
	if err != nil {
		return err
	}
	return f.saveArchive(file, func() (*http.Response, error) { return f.send(ctx, http.MethodGet, f.endpoint(path, nil), "", nil) })
}

// saveArchive saves the reply to a request. A file is replaced only once all of it has arrived.
func (f Fleet) saveArchive(file string, request func() (*http.Response, error)) error {
	if file == standardStream {
		if term.IsTerminal(int(f.std.Out.Fd())) {
			return errors.New("an archive is not for a terminal; name a file, or redirect stdout")
		}
		return f.receiveArchive(request, f.std.Out)
	}
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one, or - for stdout", file)
	}
	// It holds all of a sandbox's files, so it keeps TempFile's mode 0600.
	partial, err := renameio.TempFile(filepath.Dir(file), file)
	if err != nil {
		return fmt.Errorf("writing %s: %w", file, errors.Unwrap(err))
	}
	defer func() { _ = partial.Cleanup() }() // the first error says more
	if err := f.receiveArchive(request, partial); err != nil {
		return err
	}
	return partial.CloseAtomicallyReplace()
}

func (f Fleet) receiveArchive(request func() (*http.Response, error), to io.Writer) error {
	response, err := request()
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.Header.Get("Content-Type") != "application/gzip" {
		return fmt.Errorf("%s does not answer as Sandhost does: its reply is not an archive", f.base)
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		return fmt.Errorf("the archive did not arrive whole: %w", err)
	}
	return nil
}

// openArchive opens a file to send, or returns stdin, which closeFile then leaves open.
func (f Fleet) openArchive(file string) (from *os.File, closeFile func(), err error) {
	if file == standardStream {
		return f.std.In, func() {}, nil
	}
	from, err = os.Open(file)
	return from, func() { _ = from.Close() }, err
}

// Import makes a snapshot of an archive. An image takes the place of the archive's own.
func (f Fleet) Import(ctx context.Context, file, name, image string) error {
	from, closeFile, err := f.openArchive(file)
	if err != nil {
		return err
	}
	defer closeFile()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	query := url.Values{}
	if name != "" {
		query.Set("name", name)
	}
	if image != "" {
		query.Set("image", image)
	}
	bar := newProgress(f.std.Err, info.Size())
	body := bar.watch(file, from)
	response, err := f.send(ctx, http.MethodPost, f.endpoint("/v1/snapshots/import", query), "application/gzip", body)
	if bar.finish(); err != nil {
		if failed, ok := errors.AsType[*apiError](err); ok {
			failed.message = strings.TrimPrefix(failed.message, "body: ") // the user has named a file
		}
		return cmp.Or(body.failure(), err)
	}
	defer response.Body.Close()
	var data json.RawMessage
	if _, err := f.decode(response.Body, &data); err != nil {
		return err
	}
	return f.print(data, &snapshotInfo{})
}
