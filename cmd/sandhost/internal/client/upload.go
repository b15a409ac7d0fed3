package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime/multipart"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxPaths keeps one command's arguments under every system's limit.
const maxPaths = 100

func (c *Client) upload(ctx context.Context, from, to string, recursive bool) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	source := notFolder
	if info.IsDir() {
		source = folder
	}
	destination, err := c.remoteKind(ctx, to)
	if err != nil {
		return err
	}
	if to, err = target(from, source, to, destination, recursive); err != nil {
		return err
	}
	var p plan
	if err := planUpload(ctx, &p, from, ".", nil); err != nil {
		return err
	}
	for _, it := range p.items {
		if name := below(to, it.name); !utf8.ValidString(name) {
			return fmt.Errorf("the name %q is not UTF-8, which the API needs; pack it with tar", name)
		}
	}
	return c.uploadAll(ctx, p, from, to)
}

// planUpload adds name below from, and what is in it. Above are the folders that hold it.
func planUpload(ctx context.Context, p *plan, from, name string, above []fs.FileInfo) error {
	local := below(from, name)
	info, err := os.Stat(local)
	switch {
	case err != nil || ctx.Err() != nil:
		return errors.Join(err, ctx.Err())
	case !info.IsDir() && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file or a folder", local)
	case slices.ContainsFunc(above, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) }):
		return fmt.Errorf("%s links to a folder that holds it; pack it with tar", local)
	}
	if err := p.add(item{name: name, mode: info.Mode(), size: info.Size()}); err != nil || !info.IsDir() {
		return err
	}
	entries, err := os.ReadDir(local)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := planUpload(ctx, p, from, path.Join(name, e.Name()), append(above, info)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) uploadAll(ctx context.Context, p plan, from, to string) error {
	bar := newProgress(c.std.Err, p.bytes)
	defer bar.finish()
	// An upload makes a file's folders, but the API has no way to make an empty one or to set a mode.
	var empty, programs []string
	for i, it := range p.items {
		remote := below(to, it.name)
		if it.mode.IsDir() {
			if i+1 == len(p.items) || path.Dir(p.items[i+1].name) != it.name {
				empty = append(empty, remote)
			}
			continue
		}
		if err := c.put(ctx, below(from, it.name), remote, bar); err != nil {
			return err
		}
		if it.mode&0o100 != 0 {
			programs = append(programs, remote)
		}
	}
	return errors.Join(c.apply(ctx, "mkdir -p --", empty), c.apply(ctx, "chmod -- +x", programs))
}

func (c *Client) put(ctx context.Context, from, to string, bar *progress) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	// The form is written without the file, which then streams between its two halves.
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	_ = form.WriteField("path", to) // a buffer takes every write
	// With a usable name, a folder in the way would take the file in instead of refusing it.
	_, _ = form.CreateFormFile("file", ".")
	split := frame.Len()
	_ = form.Close()
	content := bar.watch(from, file)
	body := io.MultiReader(bytes.NewReader(frame.Bytes()[:split]), content, bytes.NewReader(frame.Bytes()[split:]))

	response, err := c.send(ctx, http.MethodPost, c.endpoint("/v1/file/upload", nil), form.FormDataContentType(), body)
	if err == nil {
		defer response.Body.Close()
		_, err = c.decode(response.Body, nil)
	} else if unreadable := content.failure(); unreadable != nil {
		return unreadable
	}
	if err == nil {
		return nil
	}
	if there, unknown := c.remoteKind(ctx, to); unknown == nil && there == folder {
		return fmt.Errorf("cannot copy the file %s over the folder %s", from, to)
	}
	return fmt.Errorf("copying to :%s: %w", to, err)
}

// apply runs a command in the sandbox with the paths as its last arguments.
func (c *Client) apply(ctx context.Context, command string, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	j, err := c.openJob(ctx)
	if err != nil {
		return fmt.Errorf("the files are copied, but %q could not run: %w", command, err)
	}
	for batch := range slices.Chunk(paths, maxPaths) {
		var result struct {
			ExitCode int    `json:"exit_code"`
			Stderr   string `json:"stderr"`
		}
		err = c.call(ctx, "/v1/bash/exec", struct {
			*job
			Command string `json:"command"`
		}{j, command + " " + Words(batch...)}, &result)
		if err == nil && result.ExitCode != 0 {
			err = fmt.Errorf("the files are copied, but %q failed: %.500s", command, strings.TrimSpace(result.Stderr))
		}
		if err != nil {
			break
		}
	}
	return errors.Join(err, j.close(ctx))
}
