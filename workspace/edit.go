package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"
)

const (
	// MaxEdit is the size of the largest file that can be edited.
	MaxEdit = 16 << 20
	// maxPlaces bounds the lines that a [Revision] lists.
	maxPlaces = 20
	editTries = 5
)

var (
	// ErrChanged is returned for a file that changed while it was in use.
	ErrChanged = errors.New("the file changed meanwhile")
	// ErrArgument is returned for a pattern, line or the like that makes no sense.
	ErrArgument = errors.New("invalid argument")

	lf, crlf = []byte("\n"), []byte("\r\n")
)

// Revision is a file's content after an edit.
type Revision struct {
	Content []byte
	// Count is the number of places changed.
	Count int
	// Lines holds the lines, from 0, of the first few.
	Lines []int64
}

// Edit is [Writers.Edit] for a program that has no other writer of the file.
func Edit(fsys FS, name string, revise func([]byte) (Revision, error)) ([]byte, Revision, error) {
	return new(Writers).Edit(fsys, name, revise)
}

// Edit replaces a file by what revise makes of it, as [Writers.Replace] would,
// and returns both contents. Commands do not take the file's lock: bytes that they append
// during the edit follow the new content, and any other write restarts the edit.
func (w *Writers) Edit(fsys FS, name string, revise func([]byte) (Revision, error)) ([]byte, Revision, error) {
	defer w.Lock(name)()
	for range editTries {
		before, info, err := ReadAll(fsys, name, MaxEdit)
		if err != nil {
			return nil, Revision{}, err
		}
		after, err := revise(before)
		if err != nil || bytes.Equal(before, after.Content) {
			return before, after, err
		}
		if len(after.Content) > MaxEdit {
			return nil, Revision{}, errGrown()
		}
		if err := w.commitEdit(fsys, name, info, before, after.Content); !errors.Is(err, errStale) {
			return before, after, err
		}
	}
	return nil, Revision{}, fmt.Errorf("%s: %w, %d times over", name, ErrChanged, editTries)
}

// commitEdit changes a file's content from before to after. info describes the file as it was read.
func (w *Writers) commitEdit(fsys FS, name string, info fs.FileInfo, before, after []byte) error {
	inPlace := func() error { return editInPlace(fsys, name, before, after) }
	d, err := w.newDraft(fsys, name, info.Mode().Perm())
	if err == nil {
		defer d.discard()
		err = d.fill(bytes.NewReader(after))
	}
	if isNoRoom(err) && len(after) <= len(before) {
		return inPlace()
	} else if err != nil {
		return err
	}
	if done, err := d.renameIfUnshared(info); done || err != nil {
		return err
	}
	return d.copyInPlace(inPlace)
}

// renameIfUnshared renames an edit's draft over the file, if the file still
// matches info and has no hard link and no writer.
func (d *draft) renameIfUnshared(info fs.FileInfo) (done bool, _ error) {
	old, _, err := OpenRegular(d.fsys, d.name, os.O_RDONLY, 0)
	if err != nil {
		return false, err
	}
	defer old.Close()
	defer releaseLease(old)
	untouched := func() bool {
		if !excludeWriters(old) {
			return false
		}
		now, err := old.Stat()
		return err == nil && Unchanged(info, now) && AttributesOf(now).Links <= 1
	}
	drafted, err := d.fsys.Stat(d.temp)
	if err != nil || !untouched() {
		return false, err
	}
	if err := d.renameTo(d.name); err != nil || untouched() {
		return true, err
	}
	if !keepsLeases(old) {
		return true, d.insertLate(old, info.Size(), drafted.Size())
	}
	return true, d.carryOver(old, info.Size())
}

// insertLate is [draft.carryOver] for a file where no lease holds a writer up. Later lines may be in
// the new file already, so what the old file has gained past oldSize goes before them, at newSize.
func (d *draft) insertLate(old File, oldSize, newSize int64) error {
	awaitWriters(old)
	late, err := io.ReadAll(io.NewSectionReader(old, oldSize, MaxEdit))
	if err != nil || len(late) == 0 {
		return err
	}
	f, _, err := OpenRegular(d.fsys, d.name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	edited := make([]byte, newSize)
	if err := errors.Join(readAt(f, edited, 0), f.Close()); err != nil {
		return err
	}
	return editInPlace(d.fsys, d.name, edited, append(bytes.Clone(edited), late...))
}

// awaitWriters gives those who have a file open for writing a moment to close it.
func awaitWriters(f File) {
	for deadline := time.Now().Add(leasePatience); !excludeWriters(f) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

// carryOver appends to the new file whatever the old file has gained past size. A
// command such as "echo >>log" may have opened the old file just before the rename.
func (d *draft) carryOver(old File, size int64) error {
	f, _, err := OpenRegular(d.fsys, d.name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	excludeAll(f) // so that the command's next line comes after this one
	releaseLease(old)
	awaitWriters(old)
	_, err = io.Copy(f, io.NewSectionReader(old, size, MaxEdit))
	releaseLease(f)
	return errors.Join(err, f.Close())
}

func errGrown() error { return tooLarge("the edited file would have", MaxEdit) }

// Which chooses among the occurrences of a text.
type Which int

// The choices. [Only] changes nothing if there are several, and lists their lines.
const (
	Only Which = iota
	First
	Last
	All
)

// Substitute replaces old by text. A "\n" in old also matches "\r\n", and text
// takes the content's line ends, unless old has a "\r" and so is about them.
func Substitute(content, old, text []byte, which Which) (Revision, error) {
	if len(old) == 0 {
		return Revision{}, fmt.Errorf("%w: the text to replace is empty", ErrArgument)
	}
	view, exact := content, bytes.ContainsRune(old, '\r')
	if !exact {
		view, text = bytes.ReplaceAll(content, crlf, lf), withLineEnds(text, content)
	}
	r := Revision{Content: content}
	first, last := bytes.Index(view, old), bytes.LastIndex(view, old)
	if which == Last {
		first = last
	}
	ambiguous, step := which == Only && first != last, len(old)
	if ambiguous {
		step = 1 // occurrences may overlap
	}
	// in and at are one place, in view and in content.
	var in, at, copied int
	advance := func(to int) int {
		for ; in < to; in, at = in+1, at+1 {
			if !exact && bytes.HasPrefix(content[at:], crlf) {
				at++
			}
		}
		return at
	}
	var out []byte
	for found := first; found >= 0; {
		if len(r.Lines) < maxPlaces {
			r.Lines = append(r.Lines, int64(bytes.Count(view[:found], lf)))
		}
		if !ambiguous {
			out = append(append(out, content[copied:advance(found)]...), text...)
			copied = advance(found + len(old))
			if r.Count++; len(out) > MaxEdit {
				return Revision{}, errGrown()
			}
		}
		next := bytes.Index(view[found+step:], old)
		if next < 0 || which == First || ambiguous && len(r.Lines) == maxPlaces {
			break
		}
		found += step + next
	}
	if r.Count > 0 {
		r.Content = slices.Concat(out, content[copied:])
	}
	return r, nil
}

// Insert adds text as whole lines after the content's first so many lines.
func Insert(content, text []byte, after int64) (Revision, error) {
	body := bytes.TrimPrefix(content, bom)
	at, lines := len(content)-len(body), int64(0)
	for line := range bytes.Lines(body) {
		if lines++; lines <= after {
			at += len(line)
		}
	}
	if after < 0 || after > lines {
		return Revision{}, fmt.Errorf("%w: the line to insert after must be from 0 to %d, not %d", ErrArgument, lines, after)
	}
	switch {
	case after > 0 && content[at-1] != '\n':
		text = slices.Concat(lf, text)
	case !bytes.HasSuffix(text, lf):
		text = slices.Concat(text, lf)
	}
	return Revision{Content: slices.Concat(content[:at], withLineEnds(text, content), content[at:]), Count: 1, Lines: []int64{after}}, nil
}

// withLineEnds gives text the line end that content mostly has, if it has any.
func withLineEnds(text, content []byte) []byte {
	ends := bytes.Count(content, lf)
	if ends == 0 {
		return text
	}
	if text = bytes.ReplaceAll(text, crlf, lf); 2*bytes.Count(content, crlf) > ends {
		return bytes.ReplaceAll(text, lf, crlf)
	}
	return text
}
