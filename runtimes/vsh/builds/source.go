package builds

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

const (
	// maxBytes bounds a source, and what it unpacks to. maxFiles bounds its entries.
	maxBytes, maxFiles = 1 << 30, 100_000
	downloadTime       = 30 * time.Minute
	wasmMagic          = "\x00asm"
)

// Redact returns a source without its password, for a message.
func Redact(source string) string {
	if u, err := url.Parse(source); err == nil && IsURL(source) {
		return u.Redacted()
	}
	return source
}

// open returns the source as a tree of files, which it unpacks into work, and its hash. A folder has no hash.
func (c Copy) open(ctx context.Context, work string) (_ fs.FS, sum string, _ error) {
	if info, err := os.Stat(c.Source); err == nil && info.IsDir() {
		return os.DirFS(c.Source), "", nil
	}
	body, err := read(ctx, c.From())
	if err != nil {
		return nil, "", err
	}
	defer body.Close()
	name := filepath.Join(work, "source")
	if sum, err = save(name, body); err != nil {
		return nil, "", err
	}
	into := &unpacker{dir: filepath.Join(work, "unpacked"), room: maxBytes}
	if err := os.Mkdir(into.dir, 0o755); err != nil {
		return nil, "", err
	}
	return os.DirFS(into.dir), sum, into.unpack(name)
}

func read(ctx context.Context, from string) (io.ReadCloser, error) {
	if !IsURL(from) {
		f, err := os.Open(from)
		if err != nil {
			return nil, errors.Unwrap(err) // the caller names the file
		}
		return f, nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, from, nil)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	response, err := (&http.Client{Timeout: downloadTime}).Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("the server answered %s", response.Status)
	}
	return response.Body, nil
}

var errTooLarge = fmt.Errorf("it has more than %d MiB or %d files", maxBytes>>20, maxFiles)

// save writes a new file, and returns its hash.
func save(name string, content io.Reader) (sum string, _ error) {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	n, err := io.Copy(io.MultiWriter(f, hash), io.LimitReader(content, maxBytes+1))
	if n > maxBytes {
		err = errTooLarge
	}
	return hex.EncodeToString(hash.Sum(nil)), errors.Join(err, f.Close())
}

// unpacker writes an archive's regular files into a folder.
type unpacker struct {
	dir   string
	room  int64
	files int
}

// unpack leaves the folder empty for a file that is neither a module nor an archive.
func (u *unpacker) unpack(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	content := bufio.NewReader(f)
	switch head, _ := content.Peek(len(wasmMagic)); { // a shorter file matches nothing
	case string(head) == wasmMagic:
		return os.Rename(name, filepath.Join(u.dir, moduleFile))
	case bytes.HasPrefix(head, []byte("PK")):
		return u.unzip(name)
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return u.untar(content)
	}
	return nil
}

func (u *unpacker) unzip(name string) error {
	archive, err := zip.OpenReader(name)
	if err != nil {
		return err
	}
	defer archive.Close()
	for _, entry := range archive.File {
		content, err := entry.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(u.add(entry.Name, entry.FileInfo(), content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) untar(compressed io.Reader) error {
	plain, err := gzip.NewReader(compressed)
	if err != nil {
		return err
	}
	for archive := tar.NewReader(plain); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := u.add(entry.Name, entry.FileInfo(), archive); err != nil {
			return err
		}
	}
}

func (u *unpacker) add(name string, info fs.FileInfo, content io.Reader) error {
	u.files, u.room = u.files+1, u.room-info.Size()
	switch {
	case u.files > maxFiles || u.room < 0 || info.Size() < 0:
		return errTooLarge
	case !info.Mode().IsRegular():
		return nil
	case !filepath.IsLocal(name):
		return fmt.Errorf("its entry %q leads out of the archive", name)
	}
	name = filepath.Join(u.dir, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	_, err := save(name, content)
	return err
}
