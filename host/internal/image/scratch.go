package image

import (
	"context"
	"errors"
	"io"
	"os"
)

// scratch is a temporary file that counts towards images.max_total_size as it grows.
type scratch struct {
	store *Store
	// ctx ends a write that waits for room.
	ctx  context.Context
	file *os.File
	size int64
}

// newScratch makes a file with no name. The caller closes it.
func (s *Store) newScratch(ctx context.Context) (*scratch, error) {
	// The next start removes a file with such a name, should a crash leave it.
	file, err := os.CreateTemp(s.path(recordsDir), ".archive-")
	if err != nil {
		return nil, err
	} else if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &scratch{store: s, ctx: ctx, file: file}, nil
}

func (f *scratch) Write(p []byte) (int, error) {
	if err := f.store.Take(f.ctx, int64(len(p))); err != nil {
		return 0, err
	}
	f.size += int64(len(p))
	return f.file.Write(p)
}

// written returns what has been written so far.
func (f *scratch) written() io.Reader { return io.NewSectionReader(f.file, 0, f.size) }

func (f *scratch) close() {
	_ = f.file.Close() // it has no name
	f.store.Freed(f.size)
}
