package mask

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// ErrStars refuses a file that was read with its masks, and is now being written back.
var ErrStars = errors.New("the file holds a masked string, and the new content has stars in its place; writing it would destroy that string, so edit the file with a replace or a command")

// CheckOverwrite returns content, which is to replace old. Its last read fails with
// [ErrStars] if old has a masked string that content lacks, and content has a run of exactly as many stars.
func (s *Set) CheckOverwrite(old, content io.Reader) (io.Reader, error) {
	before := &scan{missing: slices.Clone(s.needles), margin: s.longest - 1}
	if _, err := io.Copy(before, old); err != nil || len(before.found) == 0 {
		return content, err
	}
	return &overwrite{content, scan{missing: before.found, margin: s.longest - 1, runs: map[int]bool{}}}, nil
}

// scan is a writer that notes which needles pass, and if runs is not nil the lengths of the runs of stars.
type scan struct {
	missing, found [][]byte
	margin         int
	tail           []byte
	runs           map[int]bool
	run            int
}

func (s *scan) Write(p []byte) (int, error) {
	data := slices.Concat(s.tail, p)
	s.missing = slices.DeleteFunc(s.missing, func(needle []byte) bool {
		has := bytes.Contains(data, needle)
		if has {
			s.found = append(s.found, needle)
		}
		return has
	})
	s.tail = data[max(0, len(data)-s.margin):]
	for i := 0; s.runs != nil && i < len(p); i++ {
		if p[i] == star {
			s.run++
		} else if s.run > 0 {
			s.runs[s.run], s.run = true, 0
		}
	}
	return len(p), nil
}

type overwrite struct {
	content io.Reader
	seen    scan
}

func (o *overwrite) Read(p []byte) (int, error) {
	n, err := o.content.Read(p)
	_, _ = o.seen.Write(p[:n]) // never fails
	starred := func(needle []byte) bool { return o.seen.runs[len(needle)] || o.seen.run == len(needle) }
	if errors.Is(err, io.EOF) && slices.ContainsFunc(o.seen.missing, starred) {
		return n, ErrStars
	}
	return n, err
}
