package textcmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

func cutTool() tool {
	return tool{name: "cut", flags: "b|bytes= c|characters= f|fields= d|delimiter= s|only-delimited n complement output-delimiter= zero-terminated|z", run: cut, help: `OPTION... [FILE]...
Print parts of each line. A LIST is like 1,3-5,7-.
  -b, -c, --bytes=LIST, --characters=LIST  these bytes
  -f, --fields=LIST         these fields
  -d, --delimiter=CHAR      what separates fields, in place of a tab
  -s, --only-delimited      leave out lines with no delimiter
      --complement          all that the list does not name
      --output-delimiter=S  what to print between the parts
  -z, --zero-terminated     lines end in NUL
`}
}

// span is a half-open range that counts from 0.
type span struct{ from, to int }

// parseList returns sorted spans that do not overlap.
func parseList(list, unit string, complement bool) ([]span, error) {
	var spans []span
	for item := range strings.SplitSeq(strings.NewReplacer(" ", ",", "\t", ",").Replace(list), ",") {
		from, rest := leadingNumber(item)
		to := from
		if after, ranged := strings.CutPrefix(rest, "-"); ranged && item != "-" {
			if to, rest = leadingNumber(after); to < 0 {
				to = huge
			} else if from < 0 {
				from = 1
			}
		}
		switch {
		case rest != "":
			return nil, fmt.Errorf("invalid %s value ‘%s’", unit, item)
		case from < 1:
			return nil, fmt.Errorf("%ss are numbered from 1", unit)
		case to < from:
			return nil, errors.New("invalid decreasing range")
		}
		spans = append(spans, span{from - 1, to})
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	merged := spans[:1]
	for _, s := range spans[1:] {
		if last := &merged[len(merged)-1]; s.from < last.to {
			last.to = max(last.to, s.to)
		} else {
			merged = append(merged, s)
		}
	}
	if !complement {
		return merged, nil
	}
	var gaps []span
	at := 0
	for _, s := range append(merged, span{huge, huge}) {
		if s.from > at {
			gaps = append(gaps, span{at, s.from})
		}
		at = s.to
	}
	return gaps, nil
}

func cut(j *job) error {
	lists := slices.Concat(j.Values("b"), j.Values("c"), j.Values("f"))
	unit, delimiter, onlyDelimited := "field", j.valueOr("d", "\t"), j.Has("s")
	switch {
	case len(lists) == 0:
		return errors.New("you must specify a list of bytes, characters, or fields")
	case len(lists) > 1:
		return errors.New("only one list may be specified")
	case len(delimiter) > 1:
		return errors.New("the delimiter must be a single character")
	case !j.Has("f") && j.Has("d", "s"):
		return errors.New("-d and -s make sense only when operating on fields")
	case !j.Has("f"):
		unit = "byte/character position"
	}
	spans, err := parseList(lists[0], unit, j.Has("complement"))
	if err != nil {
		return err
	}
	var between []byte
	if value, given := j.Value("output-delimiter"); given {
		between = []byte(cmp.Or(value, "\x00"))
	}
	if !j.Has("f") {
		return j.eachLine(func(line []byte, _ bool) error {
			for i, s := range spans {
				if s.from >= len(line) {
					break
				}
				if i > 0 {
					j.out.put(between)
				}
				j.out.put(line[s.from:min(s.to, len(line))])
			}
			j.out.char(j.eol)
			return nil
		})
	}
	separator := (delimiter + "\x00")[0]
	if between == nil {
		between = []byte{separator}
	}
	if separator == j.eol {
		return j.eachInput(func(in *input) error {
			all, err := in.slurp(nil)
			if len(all) > 0 && err == nil {
				j.cutFields(bytes.TrimSuffix(all, []byte{j.eol}), spans, separator, between, onlyDelimited)
			}
			return err
		})
	}
	return j.eachLine(func(line []byte, _ bool) error {
		j.cutFields(line, spans, separator, between, onlyDelimited)
		return nil
	})
}

func (j *job) cutFields(line []byte, spans []span, separator byte, between []byte, onlyDelimited bool) {
	end := bytes.IndexByte(line, separator)
	if end < 0 {
		if !onlyDelimited {
			j.out.line(line, j.eol)
		}
		return
	}
	for field, printed := 0, false; len(spans) > 0; field++ {
		if field >= spans[0].from {
			if printed {
				j.out.put(between)
			}
			j.out.put(line[:end])
			if printed = true; field+1 == spans[0].to {
				spans = spans[1:]
			}
		}
		if end == len(line) {
			break
		}
		line = line[end+1:]
		if end = bytes.IndexByte(line, separator); end < 0 {
			end = len(line)
		}
	}
	j.out.char(j.eol)
}
