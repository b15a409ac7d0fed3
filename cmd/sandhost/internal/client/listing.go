package client

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
)

// listing is a folder in the sandbox. A link in it is described by its target.
type listing struct {
	Path      string  `json:"path"`
	Files     []entry `json:"files"`
	Truncated bool    `json:"truncated"`
}

type entry struct {
	Name        string `json:"name"`
	IsDirectory bool   `json:"is_directory"`
	Size        int64  `json:"size"`
	Permissions string `json:"permissions"`
}

// mode never has more than permissions, whatever the server says.
func (e entry) mode() fs.FileMode {
	if e.IsDirectory {
		return fs.ModeDir | fs.ModePerm
	}
	if bits, err := strconv.ParseUint(e.Permissions, 8, 32); err == nil {
		return fs.FileMode(bits).Perm()
	}
	return 0o666
}

func (c *Client) list(ctx context.Context, dir string) (listing, error) {
	var l listing
	err := c.call(ctx, "/v1/file/list", struct {
		Path        string `json:"path"`
		Hidden      bool   `json:"show_hidden"`
		Permissions bool   `json:"include_permissions"`
	}{dir, true, true}, &l)
	return l, err
}

// remoteKind tells what is at a path by how a listing of it fails, as the API has no stat.
func (c *Client) remoteKind(ctx context.Context, path string) (kind, error) {
	_, err := c.list(ctx, path)
	refusal, ok := errors.AsType[*apiError](err)
	switch {
	case ok && refusal.errno == "ENOENT":
		return absent, nil
	case ok && refusal.errno == "ENOTDIR":
		return notFolder, nil
	}
	return folder, err
}
