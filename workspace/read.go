package workspace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"syscall"
)

var bom = []byte("\ufeff")

// tooLarge is an error that matches [syscall.EFBIG].
func tooLarge(what string, limit int64) error {
	return fmt.Errorf("%w: %s more than the limit of %d MiB", syscall.EFBIG, what, limit>>20)
}

// ReadAll returns a whole regular file, or fails with [syscall.EFBIG].
func ReadAll(fsys FS, name string, limit int64) ([]byte, fs.FileInfo, error) {
	f, info, err := OpenRegular(fsys, name, os.O_RDONLY, 0)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	var data bytes.Buffer
	if info.Size() <= limit {
		data.Grow(int(info.Size()) + bytes.MinRead)
		_, err = data.ReadFrom(io.NewSectionReader(f, 0, limit+1))
	}
	if max(info.Size(), int64(data.Len())) > limit {
		return nil, nil, tooLarge(name+" has", limit)
	}
	return data.Bytes(), info, err
}

// Unchanged reports whether two descriptions are of one file, with no write between them.
func Unchanged(a, b fs.FileInfo) bool {
	return Inode(a) == Inode(b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// Inode returns a file's number, or 0 on a filesystem that has none.
func Inode(info fs.FileInfo) uint64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ino
	}
	return 0
}

// LineRange names the lines in [From, To). They count from 0, or if negative from the end.
type LineRange struct {
	From, To int64
	// Numbered gives them as "cat -n" does, without a BOM or carriage returns.
	Numbered bool
}

// ReadLines returns up to limit bytes of lines from a file of any size, and
// counts the lines that it passed.
func ReadLines(ctx context.Context, fsys FS, name string, r LineRange, limit int64) (text []byte, seen int64, err error) {
	f, _, err := OpenRegular(fsys, name, os.O_RDONLY, 0)
	if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	if r.From < 0 || r.To < 0 {
		total, err := scanLines(ctx, f, math.MaxInt64, func(int64, []byte, bool) error { return nil })
		if err != nil {
			return nil, 0, err
		}
		for _, bound := range []*int64{&r.From, &r.To} {
			if *bound < 0 {
				*bound = max(0, total+*bound)
			}
		}
	}
	seen, err = scanLines(ctx, f, r.To, func(line int64, piece []byte, starts bool) error {
		if line < r.From {
			return nil
		}
		if r.Numbered && starts {
			if text = fmt.Appendf(text, "%6d\t", line+1); line == 0 {
				piece = bytes.TrimPrefix(piece, bom)
			}
		}
		if text = append(text, piece...); r.Numbered && bytes.HasSuffix(text, crlf) {
			text = append(text[:len(text)-len(crlf)], '\n')
		}
		if int64(len(text)) > limit {
			return fmt.Errorf("%w; ask for fewer lines", tooLarge("those lines of "+name+" have", limit))
		}
		return nil
	})
	return text, seen, err
}

// scanLines visits the first lines of a file, a long one in several pieces.
func scanLines(ctx context.Context, f io.ReaderAt, count int64, visit func(line int64, piece []byte, starts bool) error) (seen int64, _ error) {
	r := bufio.NewReaderSize(stoppable{ctx, io.NewSectionReader(f, 0, math.MaxInt64)}, 64<<10)
	for starts := true; !starts || seen < count; {
		piece, err := r.ReadSlice('\n')
		if len(piece) > 0 {
			if starts {
				seen++
			}
			if err := visit(seen-1, piece, starts); err != nil {
				return seen, err
			}
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if starts = err == nil; !starts && !errors.Is(err, bufio.ErrBufferFull) {
			return seen, err
		}
	}
	return seen, nil
}

// stoppable is a reader that fails once its context has ended.
type stoppable struct {
	ctx context.Context
	r   io.Reader
}

func (s stoppable) Read(p []byte) (int, error) {
	if err := context.Cause(s.ctx); err != nil {
		return 0, err
	}
	return s.r.Read(p)
}
