package textcmd

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

func sortTool() tool {
	return tool{name: "sort", failureCode: 2, run: sortLines, flags: "b|ignore-leading-blanks d|dictionary-order f|ignore-case g|general-numeric-sort i|ignore-nonprinting " +
		"M|month-sort h|human-numeric-sort n|numeric-sort R|random-sort r|reverse V|version-sort sort= c check=? C k|key= m|merge o|output= s|stable " +
		"t|field-separator= u|unique zero-terminated|z S|buffer-size= T|temporary-directory= parallel=", help: `[OPTION]... [FILE]...
Sort the lines of all files, in the order of their bytes.
  -n, --numeric-sort   -g, --general-numeric-sort   -h, --human-numeric-sort
  -V, --version-sort   -M, --month-sort   -R, --random-sort   --sort=WORD
  -r, --reverse        -f, --ignore-case  -b, --ignore-leading-blanks
  -d, --dictionary-order   -i, --ignore-nonprinting
  -k, --key=F[.C][OPTS][,F[.C][OPTS]]  sort by these fields; OPTS are letters from above
  -t, --field-separator=CHAR
  -u, --unique           print the first of the lines with equal keys
  -s, --stable           keep lines with equal keys in their order
  -c, -C, --check        only check that the input is sorted
  -m, --merge            merge sorted files
  -o, --output=FILE      write to FILE, which may be an input
  -z, --zero-terminated  lines end in NUL
-S, -T and --parallel have no effect.
`}
}

// sorter turns the keys of each line into one string, whose bytes give the
// order. So fields and numbers are parsed once a line, and a radix sort does the rest.
type sorter struct {
	*job
	keys []sortKey
	// separator is the byte between fields, or -1 for blanks.
	separator int
	// stable leaves out the comparison of whole lines whose keys are equal.
	reverse, unique, stable bool
}

func sortLines(j *job) (err error) {
	s := &sorter{job: j, reverse: j.Has("r"), unique: j.Has("u"), stable: j.Has("u", "s")}
	if err := s.parseKeys(); err != nil {
		return err
	}
	if j.Has("c", "C", "check") {
		return s.check()
	}
	text, ends, err := s.read()
	if err != nil {
		return err
	}
	lines, err := s.split(text)
	if err != nil {
		return err
	}
	if j.Has("m") {
		lines, err = s.merge(text, lines, ends)
	} else {
		lines, err = s.sort(text, lines)
	}
	if err != nil {
		return err
	}
	if name, given := j.Value("o"); given {
		finish, failure := j.redirect(name)
		if failure != nil {
			return fmt.Errorf("open failed: %s", command.Describe(failure))
		}
		defer func() { err = finish(err) }()
	}
	for i := 0; i < len(lines) && j.out.err == nil; i++ {
		j.out.put(text[lines[i].start : lines[i].end+1])
	}
	return nil
}

var errTooMuch = errors.New("cannot sort more than 4 GiB")

// read joins the inputs, with every line terminated, and says where each ends.
func (s *sorter) read() (text []byte, ends []int, err error) {
	for _, name := range s.names() {
		in, err := s.open(name)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot read: %s", command.Describe(err))
		}
		text, err = in.slurp(text)
		if in.close(); err != nil {
			return nil, nil, err
		}
		if len(text) > 0 && text[len(text)-1] != s.eol {
			text = append(text, s.eol)
		}
		ends = append(ends, len(text))
	}
	if int64(len(text)) > math.MaxUint32 {
		return nil, nil, errTooMuch
	}
	return text, ends, nil
}

func (s *sorter) split(text []byte) ([]piece, error) {
	count := bytes.Count(text, []byte{s.eol})
	if err := s.Reserve(2 * pieceSize * int64(count)); err != nil { // sorting needs a second slice
		return nil, err
	}
	lines, at := make([]piece, count), 0
	for i := range lines {
		end := at + bytes.IndexByte(text[at:], s.eol)
		lines[i], at = piece{start: uint32(at), end: uint32(end)}, end+1
	}
	return lines, nil
}

func (s *sorter) sort(text []byte, lines []piece) ([]piece, error) {
	r := radix{call: s.Call, spare: make([]piece, len(lines))}
	if len(s.keys) == 0 {
		if err := r.sort(text, lines); err != nil {
			return nil, err
		}
		if s.unique {
			lines = slices.CompactFunc(lines, func(a, b piece) bool { return bytes.Equal(a.of(text), b.of(text)) })
		}
		if s.reverse {
			slices.Reverse(lines)
		}
		return lines, nil
	}
	// The pieces now become keys, each followed by the place of its line.
	var keys []byte
	for i, line := range lines {
		start := len(keys)
		var err error
		if keys, err = s.appendKeys(keys, line.of(text)); err != nil {
			return nil, err
		}
		lines[i] = piece{start: uint32(start), end: uint32(len(keys))}
		keys = binary.LittleEndian.AppendUint64(keys, uint64(line.start)<<32|uint64(line.end))
	}
	if int64(len(keys)) > math.MaxUint32 {
		return nil, errTooMuch
	}
	if err := r.sort(keys, lines); err != nil {
		return nil, err
	}
	kept := 0
	for at := 0; at < len(lines); {
		key, first := lines[at].of(keys), kept
		for ; at < len(lines) && bytes.Equal(lines[at].of(keys), key); at++ {
			if place := binary.LittleEndian.Uint64(keys[lines[at].end:]); !s.unique || kept == first {
				lines[kept] = piece{start: uint32(place >> 32), end: uint32(place)}
				kept++
			}
		}
		if ties := lines[first:kept]; len(ties) > 1 && !s.stable {
			if err := r.sort(text, ties); err != nil {
				return nil, err
			}
			if s.reverse {
				slices.Reverse(ties)
			}
		}
	}
	return lines[:kept], nil
}

// keyed is a line with its keys, for the modes that compare lines in pairs.
type keyed struct{ line, key []byte }

func (s *sorter) load(k *keyed, line []byte) (err error) {
	if k.line, err = s.keep(k.line, line); err == nil {
		k.key, err = s.appendKeys(k.key[:0], line)
	}
	return err
}

func (s *sorter) compare(a, b *keyed) int {
	if order := bytes.Compare(a.key, b.key); order != 0 || s.stable && len(s.keys) > 0 {
		return order
	}
	if s.reverse {
		a, b = b, a
	}
	return bytes.Compare(a.line, b.line)
}

func (s *sorter) check() error {
	in, err := s.open(s.names()[0])
	if err != nil {
		return fmt.Errorf("open failed: %s", command.Describe(err))
	}
	defer in.close()
	var previous, current keyed
	number := 0
	return cmp.Or(s.atMostOperands(1), in.eachLine(func(line []byte, _ bool) error {
		previous, current = current, previous
		if err := s.load(&current, line); err != nil {
			return err
		}
		number++
		if order := s.compare(&previous, &current); number == 1 || order < 0 || order == 0 && !s.unique {
			return nil
		}
		if mode := s.valueOr("check", ""); !s.Has("C") && mode != "quiet" && mode != "silent" {
			s.Warnf("%s:%d: disorder: %s", in.name, number, line)
		}
		return command.Exit(1)
	}))
}

// merge interleaves the lines of the files that end at ends.
func (s *sorter) merge(text []byte, lines []piece, ends []int) ([]piece, error) {
	type source struct {
		keyed
		lines []piece
	}
	merged := make([]piece, 0, len(lines))
	var sources []*source
	for _, end := range ends {
		n, _ := slices.BinarySearchFunc(lines, end, func(p piece, end int) int { return int(p.start) - end })
		if n > 0 {
			next := &source{lines: lines[:n]}
			if err := s.load(&next.keyed, lines[0].of(text)); err != nil {
				return nil, err
			}
			sources, lines = append(sources, next), lines[n:]
		}
	}
	for last := (keyed{}); len(sources) > 0; {
		least := slices.MinFunc(sources, func(a, b *source) int { return s.compare(&a.keyed, &b.keyed) })
		if !s.unique || len(merged) == 0 || s.compare(&last, &least.keyed) != 0 {
			merged, last, least.keyed = append(merged, least.lines[0]), least.keyed, last
		}
		if least.lines = least.lines[1:]; len(least.lines) == 0 {
			sources = slices.DeleteFunc(sources, func(other *source) bool { return other == least })
		} else if err := cmp.Or(s.Err(), s.load(&least.keyed, least.lines[0].of(text))); err != nil {
			return nil, err
		}
	}
	return merged, nil
}
