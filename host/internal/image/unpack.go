package image

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/therootcompany/xz"

	"github.com/sandhost/sandhost/workspace/layer"
)

// maxWindow bounds the memory that a zstd or xz stream can ask for.
const maxWindow = 128 << 20

// Decompress returns what a stream holds, be it plain, gzip, zstd, xz or bzip2.
func Decompress(stream io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(stream, 256<<10)
	magic, err := buffered.Peek(10)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b\x08")):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")), len(magic) > 4 && magic[0]&0xf0 == 0x50 && string(magic[1:4]) == "\x2a\x4d\x18":
		reader, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return reader.IOReadCloser(), nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		reader, err := xz.NewReader(buffered, maxWindow)
		return io.NopCloser(reader), err
	case bytes.HasPrefix(magic, []byte("BZh")) && bytes.HasSuffix(magic, []byte("1AY&SY")):
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	}
	return io.NopCloser(buffered), nil
}

// unpack makes a layer of an uncompressed tar, and returns its id with a hold. It reads the
// stream to its end. Unless diffID is empty, that must be the stream's digest.
func (s *Store) unpack(ctx context.Context, below []string, tar io.Reader, diffID string, estimate int64) (string, error) {
	return s.addLayer(ctx, below, estimate, func(dir string, limit int64) (string, int64, error) {
		hash := sha256.New()
		// Headers and padding take no space on disk, but they must end too.
		bounded := &boundedReader{tar, 2 * int64(s.settings().MaxSize), s.errTooLarge()}
		result, err := s.runUnpack(ctx, below, io.TeeReader(bounded, hash), dir, layer.Job{Kind: layer.Unpack, Limit: limit, Digested: diffID != ""})
		if result.LostOwners {
			s.opts.Log.Warn(`the files of an image's other users now belong to its root, as the server has one uid; see "sandhost doctor"`)
		}
		found := idPrefix + hex.EncodeToString(hash.Sum(nil))
		if err == nil && diffID != "" && found != diffID {
			err = badImage("a layer's tar has the digest %s, and the image's config says %s", found, diffID)
		}
		return chainID(below, found), result.Bytes, err
	})
}

// runUnpack feeds a tar to the job that unpacks it.
func (s *Store) runUnpack(ctx context.Context, below []string, tar io.Reader, dir string, job layer.Job) (layer.Result, error) {
	var folders []layer.FD
	for _, name := range append([]string{dir}, s.folders(below)...) {
		fd, err := layer.Open(name)
		if err != nil {
			return layer.Result{}, err
		}
		defer syscall.Close(int(fd))
		folders = append(folders, fd)
	}
	out, in, err := os.Pipe()
	if err != nil {
		return layer.Result{}, err
	}
	fed := make(chan error)
	go func() {
		_, err := io.Copy(in, contextReader{ctx, tar})
		_ = in.Close()
		fed <- err
	}()
	job.Target, job.Source.Layers, job.Stream = folders[0], folders[1:], layer.FD(out.Fd())
	result, err := s.opts.Layers.Run(ctx, &job)
	_ = out.Close()
	switch failed := <-fed; {
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	case failed != nil && !errors.Is(failed, syscall.EPIPE): // with EPIPE the job has stopped reading, and says why
		return result, unreadable(failed)
	case errors.Is(err, syscall.EINVAL):
		return result, badImage("%v", err)
	}
	return result, err
}
