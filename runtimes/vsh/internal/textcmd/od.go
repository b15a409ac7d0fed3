package textcmd

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

func odTool() tool {
	return tool{name: "od", flags: "A|address-radix= j|skip-bytes= N|read-bytes= t|format= v|output-duplicates w|width=? endian= a b c d f h i l o s x", run: od, help: `[OPTION]... [FILE]...
Print bytes in octal or other formats.
  -A, --address-radix=d|o|x|n  how to print offsets
  -t, --format=TYPE     a, c, or d, o, u, x, f with a size; a final z adds the text
  -a -b -c -d -f -i -l -o -s -x  short for -t a, o1, c, u2, f4, d4, d8, o2, d2, x2
  -j, --skip-bytes=N    -N, --read-bytes=N
  -w[N], --width[=N]    bytes in a line
  -v, --output-duplicates  do not print * for repeated lines
      --endian=big|little
`}
}

// odFormat is one row of each line.
type odFormat struct {
	kind        byte
	size, width int
	withText    bool
}

func parseFormats(text string) (formats []odFormat, err error) {
	invalid := fmt.Errorf("invalid type string ‘%s’", text)
	for text != "" {
		f := odFormat{kind: text[0], size: 1, width: 3}
		if text = text[1:]; f.kind != 'a' && f.kind != 'c' {
			names, sizes, fallback := "CSIL", []int{1, 2, 4, 8}, 4
			if f.kind == 'f' {
				names, sizes, fallback = "FD", []int{4, 8}, 8
			}
			if text != "" && strings.Contains(names, text[:1]) {
				f.size, text = sizes[strings.Index(names, text[:1])], text[1:]
			} else if f.size, text = leadingNumber(text); f.size < 0 {
				f.size = fallback
			}
			widths := map[byte][]int{'d': {4, 6, 11, 20}, 'u': {3, 5, 10, 20}, 'o': {3, 6, 11, 22}, 'x': {2, 4, 8, 16}, 'f': {15, 24}}[f.kind]
			at := slices.Index(sizes, f.size)
			if widths == nil || at < 0 {
				return nil, invalid
			}
			f.width = widths[at]
		}
		text, f.withText = strings.CutPrefix(text, "z")
		formats = append(formats, f)
	}
	return formats, nil
}

// appendValue formats one field, whose bytes are in the low end of v.
func (f odFormat) appendValue(to []byte, v uint64) []byte {
	const controls = "nulsohstxetxeotenqackbel bs ht nl vt ff cr so sidledc1dc2dc3dc4naksynetbcan emsubesc fs gs rs us sp"
	switch b := byte(v); f.kind {
	case 'a':
		if b &= 0x7f; b <= ' ' {
			return append(to, controls[3*b:3*b+3]...)
		} else if b == 0x7f {
			return append(to, "del"...)
		}
		return append(to, b)
	case 'c':
		if isPrint(b) {
			return append(to, b)
		} else if at := strings.IndexByte("\x00\a\b\f\n\r\t\v", b); at >= 0 {
			return append(to, '\\', "0abfnrtv"[at])
		}
	case 'd':
		unused := 64 - 8*f.size
		return strconv.AppendInt(to, int64(v<<unused)>>unused, 10)
	case 'u':
		return strconv.AppendUint(to, v, 10)
	case 'f':
		if f.size == 4 {
			return appendShortest(to, float64(math.Float32frombits(uint32(v))), v>>31 == 1, 32)
		}
		return appendShortest(to, math.Float64frombits(v), v>>63 == 1, 64)
	case 'x':
		return appendDigits(to, v, 4, f.width)
	}
	return appendDigits(to, v, 3, f.width)
}

// appendDigits prints v in the base of so many bits, with zeros up to width.
func appendDigits(to []byte, v uint64, bits, width int) []byte {
	for v>>(bits*width) != 0 {
		width++
	}
	for shift := bits * (width - 1); shift >= 0; shift -= bits {
		to = append(to, "0123456789abcdef"[v>>shift&(1<<bits-1)])
	}
	return to
}

// appendShortest is C's %g, with as many digits as it takes to read the value back.
func appendShortest(to []byte, v float64, negative bool, bits int) []byte {
	if negative {
		to = append(to, '-')
	}
	digits, smallestNormal := 15, 0x1p-1022
	if bits == 32 {
		digits, smallestNormal = 6, 0x1p-126
	}
	switch v = math.Abs(v); {
	case math.IsNaN(v):
		return append(to, "nan"...)
	case math.IsInf(v, 0):
		return append(to, "inf"...)
	case v < smallestNormal:
		digits = 1
	}
	for ; ; digits++ {
		text := strconv.FormatFloat(v, 'g', digits, 64)
		if back, _ := strconv.ParseFloat(text, bits); back == v {
			return append(to, text...)
		}
	}
}

// byteCount returns an option's value, which may be in hex or octal, or have a suffix.
func (j *job) byteCount(name string, fallback int) (int, error) {
	value, given := j.Value(name)
	if !given {
		return fallback, nil
	}
	if n, err := strconv.ParseUint(value, 0, 60); err == nil {
		return int(n), nil
	} else if n, ok := parseSize(value); ok {
		return n, nil
	}
	return 0, fmt.Errorf("invalid -%s argument '%s'", name, value)
}

type dumper struct {
	*job
	formats []odFormat
	radix   string
	// width is the bytes of a line, and cells what their widest row takes.
	width, cells int
	bigEndian    bool
}

func newDumper(j *job) (*dumper, error) {
	d := &dumper{job: j, radix: j.valueOr("A", "o"), width: 16, bigEndian: j.valueOr("endian", "") == "big"}
	short := map[string]string{"a": "a", "b": "o1", "c": "c", "d": "u2", "f": "f4", "h": "x2", "i": "d4", "l": "d8", "o": "o2", "s": "d2", "x": "x2"}
	for _, flag := range j.List {
		text := short[flag.Name]
		if flag.Name == "t" {
			text = flag.Value
		}
		formats, err := parseFormats(text)
		if err != nil {
			return nil, err
		}
		d.formats = append(d.formats, formats...)
	}
	if len(d.formats) == 0 {
		d.formats, _ = parseFormats("o2")
	}
	if d.radix = d.radix[:min(len(d.radix), 1)]; !strings.ContainsAny(d.radix, "doxn") {
		return nil, errors.New("invalid output address radix; it must be one character from [doxn]")
	}
	if value, given := j.Value("w"); given {
		const widest = 1 << 24
		var ok bool
		if d.width, ok = parseSize(cmp.Or(value, "32")); !ok || d.width > widest {
			return nil, fmt.Errorf("invalid -w argument '%s'; the most is %d", value, widest)
		}
	}
	if unit := slices.MaxFunc(d.formats, func(a, b odFormat) int { return a.size - b.size }).size; d.width == 0 || d.width%unit != 0 {
		j.Warnf("warning: invalid width %d; using %d instead", d.width, unit)
		d.width = unit
	}
	for _, f := range d.formats {
		d.cells = max(d.cells, (f.width+1)*(d.width/f.size))
	}
	return d, j.Reserve(2 * int64(d.width))
}

func (d *dumper) appendAddress(to []byte, offset int) []byte {
	switch d.radix {
	case "d":
		return fmt.Appendf(to, "%07d", offset)
	case "o":
		return appendDigits(to, uint64(offset), 3, 7)
	case "x":
		return appendDigits(to, uint64(offset), 4, 6)
	}
	return to
}

func (d *dumper) printLine(offset int, data []byte) {
	var room [32]byte
	for row, f := range d.formats {
		if row == 0 {
			d.out.buf = d.appendAddress(d.out.buf, offset)
		} else {
			d.out.repeat(' ', len(d.appendAddress(room[:0], 0)))
		}
		// The cells that a narrow row has to spare are spread among its fields.
		fields, used := d.width/f.size, 0
		spare := d.cells - fields*f.width
		for i := 0; i*f.size < len(data); i++ {
			var field [8]byte
			if copy(field[:f.size], data[i*f.size:]); d.bigEndian {
				slices.Reverse(field[:f.size])
			}
			text := f.appendValue(room[:0], binary.LittleEndian.Uint64(field[:]))
			end := (i+1)*f.width + spare - spare*(fields-i-1)/fields
			d.out.repeat(' ', end-used-len(text))
			d.out.buf, used = append(d.out.buf, text...), end
		}
		if f.withText {
			blank := (d.width - len(data)) / f.size
			d.out.repeat(' ', blank*f.width+spare*blank/fields+2)
			d.out.char('>')
			d.out.printable(data)
			d.out.char('<')
		}
		d.out.char('\n')
	}
}

// printable prints a dot for each byte that is not printable ASCII.
func (o *output) printable(data []byte) {
	for _, b := range data {
		if !isPrint(b) {
			b = '.'
		}
		o.char(b)
	}
}

func od(j *job) error {
	d, err := newDumper(j)
	skip, err1 := j.byteCount("j", 0)
	left, err2 := j.byteCount("N", huge)
	if err := cmp.Or(err, err1, err2); err != nil {
		return err
	}
	var line, previous []byte
	offset, opened, starred, all := skip, false, false, j.Has("v")
	emit := func() {
		same := !all && bytes.Equal(line, previous)
		if !same {
			d.printLine(offset, line)
		} else if !starred {
			j.out.text("*\n")
		}
		offset, starred, line, previous = offset+len(line), same, previous[:0], line
	}
	err = j.eachInput(func(in *input) error {
		opened = true
		limited := input{j, in.name, io.LimitReader(in.from, int64(skip+left))}
		return limited.eachBlock(func(p []byte) error {
			skipped := min(skip, len(p))
			p, skip = p[skipped:], skip-skipped
			for left -= len(p); len(p) > 0; {
				n := min(len(p), d.width-len(line))
				if line, p = append(line, p[:n]...), p[n:]; len(line) == d.width {
					emit()
				}
			}
			return nil
		})
	})
	if err != nil || !opened {
		return err
	} else if skip > 0 {
		return errors.New("cannot skip past end of combined input")
	}
	if len(line) > 0 {
		emit()
	}
	if d.radix != "n" {
		j.out.line(d.appendAddress(nil, offset), '\n')
	}
	return nil
}
