package layer

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
)

// maxExtents keeps the map of a sparse member within the 1 MiB that package tar reads.
const maxExtents = 30_000

// sparseMap returns a file's data extents. If there are too many, the smallest holes are treated as data.
func sparseMap(f *os.File, size int64) (all []extent, _ error) {
	smallestHole := int64(1)
	add := func(to []extent, data extent) []extent {
		if last := len(to) - 1; last >= 0 && data.start-to[last].end < smallestHole {
			to[last].end = data.end
			return to
		}
		return append(to, data)
	}
	for data, err := range extents(f, size) {
		if err != nil {
			return nil, err
		}
		for all = add(all, data); len(all) > maxExtents; {
			smallestHole = 2 * max(smallestHole, holeSize)
			joined := all[:0]
			for _, data := range all {
				joined = add(joined, data)
			}
			all = joined
		}
	}
	return all, nil
}

// addSparse writes a member in GNU's sparse format 1.0, which GNU tar, bsdtar,
// Python and Go read: PAX records, then a map of the data, then the data.
func (w *exporter) addSparse(h *tar.Header, f *os.File, data []extent) error {
	data = append(data, extent{h.Size, h.Size}) // GNU tar takes the size from the last entry
	listing, stored := fmt.Appendf(nil, "%d\n", len(data)), int64(0)
	for _, d := range data {
		listing, stored = fmt.Appendf(listing, "%d\n%d\n", d.start, d.end-d.start), stored+d.end-d.start
	}
	listing = append(listing, make([]byte, -len(listing)&(tarBlock-1))...)

	// Package tar drops these records, so they are written under a placeholder prefix of the same length.
	const prefix = "GNU.sparse"
	standIn := rand.Text()[:len(prefix)]
	for key, value := range map[string]string{".major": "1", ".minor": "0", ".name": h.Name, ".realsize": strconv.FormatInt(h.Size, 10)} {
		h.PAXRecords[standIn+key] = value
	}
	// The name is for a reader that does not know the format. It is short and plain, so it needs no record of its own.
	h.Name, h.Size = path.Join("GNUSparseFile.0", standIn[:len(standIn)-1]), int64(len(listing))+stored
	var head bytes.Buffer
	if err := tar.NewWriter(&head).WriteHeader(h); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if _, err := w.stream.Write(append(bytes.ReplaceAll(head.Bytes(), []byte(standIn), []byte(prefix)), listing...)); err != nil {
		return err
	}
	for _, d := range data {
		if _, err := io.CopyN(w.stream, io.NewSectionReader(f, d.start, d.end-d.start), d.end-d.start); err != nil {
			return err
		}
	}
	_, err := w.stream.Write(make([]byte, -stored&(tarBlock-1)))
	return err
}
