// Package savefile writes and reads the file that holds what plugins had in a saved sandbox:
//
//	"sandhost-handles 1\n"   the format's name and version
//	blobs                    the contents of logs
//	record                   JSON, which names blobs by their place in the file
//	trailer                  the record's offset (8 bytes), and a CRC-32C of all before the trailer (4 bytes)
//
// The file has what commands printed and were sent, so only the server's user may read it.
package savefile

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/sandhost/sandhost/abi"
)

const (
	// Name is that of the file in its folder.
	Name = "handles"
	// Version is that of the format.
	Version = 1
	// MaxRecord bounds all of the file but its blobs, which the limits on output bound.
	MaxRecord = 512 << 20

	headFormat  = "sandhost-handles %d\n"
	trailerSize = 12
)

// ErrDamaged is returned for a file that is not as it was written.
var ErrDamaged = errors.New("the file of its sessions is damaged")

// ErrTooLarge is returned for a record beyond [MaxRecord].
var ErrTooLarge = abi.Errorf(abi.CodeLimit, "the sandbox's sessions hold more than %d MiB beside their output, which is the most that can be saved; close some", MaxRecord>>20)

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// Blob is a range of the file.
type Blob struct{ Offset, Size int64 }

// Writer writes blobs, and at last the record.
type Writer struct {
	file      *os.File
	out       *bufio.Writer
	checksum  hash.Hash32
	size      int64
	committed bool
}

// Create begins the file in a folder that has none. The caller must call [Writer.Close].
func Create(dir string) (*Writer, error) {
	file, err := os.OpenFile(filepath.Join(dir, Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	w := &Writer{file: file, out: bufio.NewWriterSize(file, 64<<10), checksum: newChecksum()}
	_, _ = fmt.Fprintf(w, headFormat, Version) // it is buffered
	return w, nil
}

// Write appends bytes of a blob.
func (w *Writer) Write(p []byte) (int, error) {
	_, _ = w.checksum.Write(p) // never fails
	w.size += int64(len(p))
	return w.out.Write(p)
}

// Last returns the blob that the last size bytes make up.
func (w *Writer) Last(size int64) Blob { return Blob{w.size - size, size} }

// Commit completes the file. It is not synced: after a power cut the checksum tells whether it is whole.
func (w *Writer) Commit(record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	} else if len(data) > MaxRecord {
		return ErrTooLarge
	}
	trailer := binary.BigEndian.AppendUint64(nil, uint64(w.size))
	_, _ = w.Write(data) // the flush fails too
	_, _ = w.out.Write(binary.BigEndian.AppendUint32(trailer, w.checksum.Sum32()))
	if err = w.out.Flush(); err == nil {
		err = w.file.Close()
	}
	w.committed = err == nil
	return err
}

// Close removes the file, unless it is complete.
func (w *Writer) Close() {
	if !w.committed {
		_ = w.file.Close()
		_ = os.Remove(w.file.Name()) // what stays has no trailer
	}
}

// Reader reads a file that is whole.
type Reader struct {
	file   *os.File
	record Blob
}

// Open checks the version and the checksum of a folder's file. The caller must call [Reader.Close].
func Open(dir string) (*Reader, error) {
	file, err := os.Open(filepath.Join(dir, Name))
	if errors.Is(err, os.ErrNotExist) {
		return nil, errors.New("the file of its sessions is missing")
	} else if err != nil {
		return nil, err
	}
	r := &Reader{file: file}
	if err := r.check(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) check() error {
	const maxHead = 32
	var version int
	if _, err := fmt.Fscanf(r.Read(Blob{Size: maxHead}), headFormat, &version); err != nil {
		return ErrDamaged
	} else if version != Version {
		return fmt.Errorf("its sessions were saved in format %d, and this Sandhost reads format %d", version, Version)
	}
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	var trailer [trailerSize]byte
	end := info.Size() - trailerSize
	if _, err := r.file.ReadAt(trailer[:], end); err != nil {
		return err
	}
	r.record.Offset = int64(binary.BigEndian.Uint64(trailer[:]))
	r.record.Size = end - r.record.Offset
	checksum := newChecksum()
	if _, err := io.Copy(checksum, r.Read(Blob{Size: end})); err != nil {
		return err
	}
	if checksum.Sum32() != binary.BigEndian.Uint32(trailer[8:]) || r.record.Offset < 0 || r.record.Size < 0 || r.record.Size > MaxRecord {
		return ErrDamaged
	}
	return nil
}

// Decode reads the record.
func (r *Reader) Decode(record any) error {
	if err := json.NewDecoder(r.Read(r.record)).Decode(record); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}

// Read returns a reader of a blob.
func (r *Reader) Read(b Blob) io.Reader { return io.NewSectionReader(r.file, b.Offset, b.Size) }

// Close frees the file.
func (r *Reader) Close() { _ = r.file.Close() }
