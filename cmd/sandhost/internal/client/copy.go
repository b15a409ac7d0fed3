package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/signal"
	"path"
	"strings"
)

// The limits of one copy, which is planned whole before any of it is done.
const (
	maxItems = 500_000
	maxDepth = 128
)

// item is a file or folder to copy.
type item struct {
	// name is below the source, which is itself ".".
	name string
	mode fs.FileMode
	size int64
}

// plan lists what to copy, each folder ahead of what is in it.
type plan struct {
	items []item
	bytes int64
}

func (p *plan) add(it item) error {
	switch {
	case len(p.items) == maxItems:
		return fmt.Errorf("there are more than %d files and folders to copy; pack them with tar", maxItems)
	case strings.Count(it.name, "/") >= maxDepth:
		return fmt.Errorf("%.200s… is more than %d folders deep; does a link lead back to its own folder?", it.name, maxDepth)
	case !it.mode.IsDir():
		p.bytes += it.size
	}
	p.items = append(p.items, it)
	return nil
}

// Copy copies as cp does. Of from and to, the one in the sandbox starts with a colon.
func (c *Client) Copy(ctx context.Context, from, to string, recursive bool) error {
	// Ending by a signal's default action would leave a partial file behind.
	ctx, stop := signal.NotifyContext(ctx, stopSignals()...)
	defer stop()
	context.AfterFunc(ctx, stop)

	from, download := strings.CutPrefix(from, ":")
	to, upload := strings.CutPrefix(to, ":")
	var err error
	switch {
	case download == upload:
		return errors.New(`exactly one path must start with ":", which marks the sandbox, as in: sandhost cp data.csv :input/`)
	case download:
		err = c.download(ctx, cmp.Or(from, "."), to, recursive)
	default:
		err = c.upload(ctx, from, cmp.Or(to, "."), recursive)
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// kind is what is at a path.
type kind int

const (
	absent kind = iota
	folder
	notFolder
)

// target returns the path that the source itself will have, by cp's rules.
func target(from string, source kind, to string, destination kind, recursive bool) (string, error) {
	switch base := path.Base(from); {
	case source == folder && !recursive:
		return "", fmt.Errorf("%s is a folder; add -r to copy it", from)
	case source == folder && destination == notFolder:
		return "", fmt.Errorf("cannot copy the folder %s over the file %s", from, to)
	case source != folder && destination != folder && strings.HasSuffix(to, "/"):
		return "", fmt.Errorf("there is no folder %s", to)
	case destination != folder, base == "..", base == "/":
		return to, nil
	default:
		return below(to, base), nil
	}
}

// below joins paths without cleaning them, as ".." after a link is not the folder before it.
func below(dir, name string) string {
	if name == "." {
		return dir
	}
	return strings.TrimSuffix(dir, "/") + "/" + name
}
