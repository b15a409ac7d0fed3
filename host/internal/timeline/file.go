package timeline

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The file has a header, and then a line of JSON for each record. A later record of an event
// replaces the earlier ones. It is not synced, so a line that a crash has damaged is skipped.
const (
	format = 1
	// The file is rewritten within the limits once it has so many bytes, or this run has added so many lines.
	rewriteBytes = 2 * MaxBytes
	rewriteLines = 2 * MaxEvents
)

type header struct {
	Format int `json:"format"`
	// Dropped is [History.Dropped].
	Dropped bool `json:"dropped,omitempty"`
}

// file adds to a timeline's file. It keeps no descriptor open, as thousands of sandboxes may run.
type file struct {
	name string
	// lines counts those added since the last rewrite. It is 0 until the header has been checked.
	lines int
}

func parseHeader(name string, line []byte) (head header, _ error) {
	if json.Unmarshal(line, &head) != nil || head.Format == 0 { // damaged, or not written yet
		return header{}, nil
	} else if head.Format != format {
		return head, fmt.Errorf("the file %s has format %d, and this Sandhost reads format %d; upgrade Sandhost", filepath.Base(name), head.Format, format)
	}
	return head, nil
}

// readFile returns the records of a file, which may be missing.
func readFile(name string) (records []*Event, dropped bool, _ error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	first, rest, _ := bytes.Cut(data, []byte{'\n'})
	head, err := parseHeader(name, first)
	if err != nil {
		return nil, false, err
	}
	for line := range bytes.Lines(rest) {
		if e := new(Event); json.Unmarshal(line, e) == nil && e.Seq != 0 {
			records = append(records, e)
		}
	}
	return records, head.Dropped, nil
}

// add appends records. Dropped says that some before them were left out.
func (f *file) add(records []*Event, dropped bool) error {
	if f.lines == 0 {
		if err := os.MkdirAll(filepath.Dir(f.name), 0o700); err != nil {
			return err
		}
	}
	out, err := os.OpenFile(f.name, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer out.Close()
	info, err := out.Stat()
	if err != nil {
		return err
	}
	if dropped || f.lines+len(records) > rewriteLines {
		return f.rewrite(records, dropped)
	}
	text := []byte{'\n'} // ends a line that a crash or a full disk has cut short
	if info.Size() == 0 {
		text = encode(nil, header{Format: format})
	} else if f.lines == 0 {
		first, _ := bufio.NewReader(out).ReadSlice('\n') // one that is too long is damaged
		if head, err := parseHeader(f.name, first); err != nil || head.Format == 0 {
			return f.rewrite(records, dropped)
		}
	}
	for _, e := range records {
		text = encode(text, e)
	}
	if info.Size()+int64(len(text)) > rewriteBytes {
		return f.rewrite(records, dropped)
	}
	f.lines += len(records)
	_, err = out.Write(text)
	return err
}

// rewrite replaces the file with the latest of its own records and some more. It leaves a file of a newer format alone.
func (f *file) rewrite(more []*Event, dropped bool) error {
	records, droppedBefore, err := readFile(f.name)
	if err != nil {
		return err
	}
	records, droppedNow := latest(append(records, more...))
	text := encode(nil, header{Format: format, Dropped: dropped || droppedBefore || droppedNow})
	for _, e := range records {
		text = encode(text, e)
	}
	draft := f.name + ".new"
	if err := os.WriteFile(draft, text, 0o600); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	f.lines = len(records)
	return os.Rename(draft, f.name)
}

// encode appends a value's line to text.
func encode(text []byte, value any) []byte {
	out := bytes.NewBuffer(text)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it has only strings and numbers
	return out.Bytes()
}
