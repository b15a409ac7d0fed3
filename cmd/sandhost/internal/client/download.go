package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

func localKind(path string) kind {
	switch info, err := os.Stat(path); {
	case err != nil:
		return absent // whatever else is wrong, writing there will say
	case info.IsDir():
		return folder
	}
	return notFolder
}

func (c *Client) download(ctx context.Context, from, to string, recursive bool) error {
	source, err := c.remoteKind(ctx, from)
	if err != nil {
		return err
	}
	if source == absent {
		return fmt.Errorf("the sandbox has no %s", from)
	}
	if to, err = target(from, source, to, localKind(to), recursive); err != nil {
		return err
	}
	if source == folder {
		return c.downloadFolder(ctx, from, to)
	}
	return c.downloadFile(ctx, from, to)
}

func (c *Client) downloadFile(ctx context.Context, from, to string) error {
	// Only its folder's listing has a file's mode, and the copy is worth having without it.
	var file entry
	dir, name := path.Split(from)
	if siblings, err := c.list(ctx, dir+"."); err == nil {
		if i := slices.IndexFunc(siblings.Files, func(e entry) bool { return e.Name == name }); i >= 0 {
			file = siblings.Files[i]
		}
	}
	bar := newProgress(c.std.Err, file.Size)
	defer bar.finish()
	fill := func(w io.Writer) error { return c.fetch(ctx, from, w, bar) }

	// A device or pipe, such as /dev/stdout, is written to and not replaced.
	if info, err := os.Stat(to); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(to, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(device), device.Close())
	}
	// The user chose this name, so a link there is followed.
	if resolved, err := filepath.EvalSymlinks(to); err == nil {
		to = resolved
	}
	root, err := os.OpenRoot(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer root.Close()
	return replace(root, filepath.Base(to), file.mode().Perm(), fill)
}

func (c *Client) downloadFolder(ctx context.Context, from, to string) error {
	var p plan
	if err := c.planDownload(ctx, &p, from, ".", nil); err != nil {
		return err
	}
	if err := os.Mkdir(to, fs.ModePerm); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Through a root, not even a link that is there already leads out of the destination.
	root, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer root.Close()
	bar := newProgress(c.std.Err, p.bytes)
	defer bar.finish()
	for _, it := range p.items {
		if it.mode.IsDir() {
			err = root.MkdirAll(it.name, fs.ModePerm)
		} else {
			err = replace(root, it.name, it.mode, func(w io.Writer) error { return c.fetch(ctx, below(from, it.name), w, bar) })
		}
		if err != nil {
			return fmt.Errorf("copying to %s: %w", below(to, it.name), err)
		}
	}
	return nil
}

// planDownload adds what is in the folder dir below from. Above are the real paths of the folders that hold it.
func (c *Client) planDownload(ctx context.Context, p *plan, from, dir string, above []string) error {
	l, err := c.list(ctx, below(from, dir))
	switch {
	case err != nil:
		return err
	case l.Truncated:
		return fmt.Errorf("the server lists only part of %s; pack it with tar", below(from, dir))
	case slices.Contains(above, l.Path):
		return fmt.Errorf("%s links to a folder that holds it; pack it with tar", below(from, dir))
	}
	for _, e := range l.Files {
		if e.Name == "" || e.Name == "." || e.Name == ".." || strings.ContainsAny(e.Name, "/\x00") {
			return fmt.Errorf("the server lists %.200q in %s, which is not a file's name", e.Name, below(from, dir))
		}
		it := item{name: path.Join(dir, e.Name), mode: e.mode(), size: e.Size}
		if err = p.add(it); err == nil && e.IsDirectory {
			err = c.planDownload(ctx, p, from, it.name, append(above, l.Path))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) fetch(ctx context.Context, from string, to io.Writer, bar *progress) error {
	response, err := c.send(ctx, http.MethodGet, c.endpoint("/v1/file/download", url.Values{"path": {from}}), "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body := bar.watch(from, response.Body)
	if _, err = io.Copy(to, body); body.failure() != nil {
		return fmt.Errorf("the download of %s broke off: %w", from, err)
	}
	return err
}

// replace gives a file what fill writes, or on any failure leaves it as it was.
// An old file keeps its mode. Package renameio does not fit here: it would flush
// each file of a tree, and its temporary names overflow for names near 255 bytes.
func replace(root *os.Root, name string, mode fs.FileMode, fill func(io.Writer) error) error {
	old, err := root.Lstat(name)
	keepMode := err == nil && old.Mode().IsRegular()
	if keepMode {
		mode = old.Mode().Perm()
	}
	temp := path.Join(path.Dir(name), ".sandhost-cp-"+rand.Text())
	file, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", filepath.Join(root.Name(), path.Dir(name)), errors.Unwrap(err))
	}
	if err = fill(file); err == nil && keepMode {
		err = file.Chmod(mode) // the umask may have taken bits away
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp) // the first error is the one to tell
	}
	return err
}
