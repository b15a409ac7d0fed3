package textcmd

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func joinTool() tool {
	return tool{name: "join", flags: "1= 2= j= a= v= e= o= t= i|ignore-case header check-order nocheck-order zero-terminated|z", run: join, help: `[OPTION]... FILE1 FILE2
Join the lines of two sorted files that have the same first field.
  -1 N, -2 N, -j N   join on this field of the first file, the second, or both
  -a 1|2             also print that file's lines without a partner
  -v 1|2             print only those
  -t CHAR            what separates fields, in place of blanks
  -o LIST|auto       the fields to print, such as 0,1.2,2.3
  -e TEXT            what to print for a missing field
  -i, --ignore-case  --header  --check-order  --nocheck-order  -z, --zero-terminated
`}
}

// record is a line in fields. A nil one is the missing partner of another.
type record struct {
	fields [][]byte
	size   int64
}

func (r *record) field(i int) []byte {
	if r == nil || i >= len(r.fields) {
		return nil
	}
	return r.fields[i]
}

// fieldRef is an entry of -o. A side of -1 is the join field.
type fieldRef struct{ side, field int }

type joiner struct {
	*pair
	on            [2]int
	separator     []byte
	between, none []byte
	format        []fieldRef
	// widths is the number of fields that "-o auto" prints of each side, or -1.
	widths  [2]int
	compare func(a, b []byte) int
	current [2]*record
	numbers [2]int
}

func (jn *joiner) parseOptions() error {
	both, err := jn.intOr("j", 1, 1, "field number")
	first, err1 := jn.intOr("1", both, 1, "field number")
	second, err2 := jn.intOr("2", both, 1, "field number")
	jn.on, jn.between, jn.none = [2]int{first - 1, second - 1}, []byte(" "), []byte(jn.valueOr("e", ""))
	if jn.compare = bytes.Compare; jn.Has("i") {
		jn.compare = compareFolded
	}
	if tab, given := jn.Value("t"); given {
		if jn.separator = []byte(strings.Replace(cmp.Or(tab, "\n"), `\0`, "\x00", 1)); len(jn.separator) > 1 {
			return fmt.Errorf("multi-character tab ‘%s’", tab)
		}
		jn.between = jn.separator
	}
	for _, side := range slices.Concat(jn.Values("a"), jn.Values("v")) {
		if side != "1" && side != "2" {
			return fmt.Errorf("invalid field number: ‘%s’", side)
		}
	}
	for _, item := range strings.Fields(strings.ReplaceAll(strings.Join(jn.Values("o"), ","), ",", " ")) {
		side, number, _ := strings.Cut(item, ".")
		switch field, rest := leadingNumber(number); {
		case item == "auto":
		case item == "0":
			jn.format = append(jn.format, fieldRef{side: -1})
		case side != "1" && side != "2" || field < 1 || rest != "":
			return fmt.Errorf("invalid field specifier: ‘%s’", item)
		default:
			jn.format = append(jn.format, fieldRef{int(side[0] - '1'), field - 1})
		}
	}
	return cmp.Or(err, err1, err2)
}

func (jn *joiner) split(line []byte) (fields [][]byte) {
	if jn.separator != nil && len(line) > 0 {
		return bytes.Split(line, jn.separator)
	}
	for at := skipBlanks(line, 0); at < len(line); {
		end := skipField(line, at)
		fields = append(fields, line[at:end])
		if at = skipBlanks(line, end); at == len(line) && at > end {
			fields = append(fields, nil)
		}
	}
	return fields
}

func (jn *joiner) key(side int) []byte { return jn.current[side].field(jn.on[side]) }

// advance reads the next record of a side. The caller gives back the size of the one before.
func (jn *joiner) advance(side int) error {
	before := jn.key(side)
	line, _, err := jn.lines[side].Next()
	if jn.current[side] = nil; err != nil {
		return unlessEOF(err)
	}
	const perField = 24
	if err := jn.Budget.Fits(perField * int64(len(line))); err != nil {
		return err
	}
	r := &record{fields: jn.split(bytes.Clone(line))}
	r.size = int64(len(line) + perField*(cap(r.fields)+2))
	jn.current[side] = r
	if jn.numbers[side]++; jn.checks(side) && jn.compare(before, jn.key(side)) > 0 {
		err = jn.disorder(side, "%s:%d: is not sorted: %s", jn.Operands[side], jn.numbers[side], line)
	}
	return cmp.Or(err, jn.Reserve(r.size))
}

func (jn *joiner) print(records [2]*record) {
	count := 0
	put := func(field []byte) {
		if count++; count > 1 {
			jn.out.put(jn.between)
		}
		if len(field) == 0 {
			field = jn.none
		}
		jn.out.put(field)
	}
	key := records[0].field(jn.on[0])
	if records[0] == nil {
		key = records[1].field(jn.on[1])
	}
	for _, ref := range jn.format {
		if ref.side < 0 {
			put(key)
		} else {
			put(records[ref.side].field(ref.field))
		}
	}
	if jn.format == nil {
		put(key)
		for side, r := range records {
			width := jn.widths[side]
			if width < 0 && r != nil {
				width = len(r.fields)
			}
			for i := range width {
				if i != jn.on[side] {
					put(r.field(i))
				}
			}
		}
	}
	jn.out.char(jn.eol)
}

// pairUp reads the records of both sides that have the current key, and prints each pair of them.
func (jn *joiner) pairUp(printing bool) error {
	var groups [2][]*record
	key, size := jn.key(0), int64(0)
	for side := range groups {
		for jn.current[side] != nil && jn.compare(jn.key(side), key) == 0 {
			groups[side], size = append(groups[side], jn.current[side]), size+jn.current[side].size
			if err := jn.advance(side); err != nil {
				return err
			}
		}
	}
	for i := 0; printing && i < len(groups[0]) && jn.out.err == nil; i++ {
		for _, right := range groups[1] {
			jn.print([2]*record{groups[0][i], right})
		}
	}
	jn.Release(size)
	return jn.out.err
}

func join(j *job) error {
	p, err := j.openPair()
	if err != nil {
		return err
	}
	defer p.close()
	jn := &joiner{pair: p, widths: [2]int{-1, -1}}
	if err := cmp.Or(jn.parseOptions(), jn.advance(0), jn.advance(1)); err != nil {
		return err
	}
	var lonely [2]bool
	for side, r := range jn.current {
		lonely[side] = slices.Contains(slices.Concat(j.Values("a"), j.Values("v")), "12"[side:side+1])
		if j.valueOr("o", "") == "auto" {
			jn.widths[side] = len(cmp.Or(r, &record{}).fields)
		}
	}
	if j.Has("header") && jn.current != [2]*record{} {
		jn.print(jn.current)
		jn.current = [2]*record{}
		err = cmp.Or(jn.advance(0), jn.advance(1))
	}
	for printPairs := !j.Has("v"); err == nil && jn.current != [2]*record{}; {
		side, both := 0, jn.current[0] != nil && jn.current[1] != nil
		if order := jn.compare(jn.key(0), jn.key(1)); both && order == 0 {
			err = jn.pairUp(printPairs)
			continue
		} else if jn.current[0] == nil || both && order > 0 {
			side = 1
		}
		var alone [2]*record
		if alone[side] = jn.current[side]; lonely[side] {
			jn.print(alone)
		}
		j.Release(alone[side].size)
		err = jn.advance(side)
		p.unpaired = p.unpaired || both
	}
	return cmp.Or(err, p.verdict())
}
