package textcmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

func xxdTool() tool {
	return tool{name: "xxd", flags: "a b C c= d e g= i l= n= o= p r s= u", run: xxd, modernise: xxdWords, help: `[OPTION]... [INPUT [OUTPUT]]
Print bytes in hex, or turn that back into bytes.
  -p      plain hex, without offsets or text    -r    from hex to bytes
  -c N    bytes in a line                       -g N  bytes in a group
  -s N    start here; -N counts from the end    -l N  stop after N bytes
  -u      upper case    -b  bits    -e  little-endian groups
  -d      decimal offsets    -o N  add N to offsets    -a  print * for lines of zeros
  -i      a C array; -n NAME names it, and -C puts that in capitals
`}
}

// xxdWords shortens the options that xxd spells out after a single dash.
func xxdWords(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		switch word := strings.TrimLeft(arg, "-"); {
		case word == arg:
		case word == "skip" || word == "seek":
			args[i] = "-s"
		case word == "capitalize":
			args[i] = "-C"
		case slices.Contains(strings.Fields("autoskip bits cols groupsize include len name offset ps plain postscript revert"), word):
			args[i] = "-" + word[:1]
		}
	}
	return args
}

// hexer holds the layout of a dump.
type hexer struct {
	*job
	columns, group, seek, length, shift int
	digits                              string
	bits, little, decimal               bool
}

func newHexer(j *job) (*hexer, error) {
	h := &hexer{job: j, columns: 16, group: 2, length: huge, digits: "0123456789abcdef", bits: j.Has("b"), little: j.Has("e"), decimal: j.Has("d")}
	switch j.Last("p", "i", "b", "e") {
	case "p":
		h.columns = 30
	case "i":
		h.columns = 12
	case "b":
		h.columns, h.group = 6, 1
	case "e":
		h.group = 4
	}
	if j.Has("u") {
		h.digits = strings.ToUpper(h.digits)
	}
	usual := h.columns
	for name, to := range map[string]*int{"c": &h.columns, "g": &h.group, "s": &h.seek, "l": &h.length, "o": &h.shift} {
		if value, given := j.Value(name); given {
			n, err := strconv.ParseInt(strings.TrimPrefix(value, "+"), 0, 61)
			if *to = int(n); err != nil || n < 0 && name != "s" {
				return nil, fmt.Errorf("invalid -%s argument '%s'", name, value)
			}
		}
	}
	if h.columns == 0 && j.Has("p") {
		h.columns = huge
	} else if h.columns = cmp.Or(h.columns, usual); h.columns > 256 && !j.Has("p", "i") {
		return nil, errors.New("invalid number of columns (max. 256)")
	}
	if h.group == 0 || h.group > h.columns {
		h.group = h.columns
	} else if h.little && h.group&(h.group-1) != 0 {
		return nil, errors.New("number of octets per group must be a power of 2 with -e")
	}
	return h, j.atMostOperands(2)
}

func xxd(j *job) (err error) {
	h, err := newHexer(j)
	if err != nil {
		return err
	}
	in, err := j.open(j.names()[0])
	if err != nil {
		j.Warnf("%s", command.Describe(err))
		return command.Exit(2)
	}
	defer in.close()
	toFile := len(j.Operands) == 2 && j.Operands[1] != "-"
	if j.Has("r") {
		if !toFile {
			return h.revert(in, nil)
		}
		// The file is patched, not replaced.
		f, err := j.OpenFile(j.Operands[1], os.O_WRONLY|os.O_CREATE)
		if err != nil {
			return err
		}
		j.out.to = f
		return cmp.Or(h.revert(in, f), j.out.flush(), f.Close())
	}
	if toFile {
		finish, failure := j.redirect(j.Operands[1])
		if failure != nil {
			return failure
		}
		defer func() { err = finish(err) }()
	}
	if h.seek < 0 {
		at, err := in.Seek(int64(h.seek), io.SeekEnd)
		if h.seek = int(at); err != nil {
			return errors.New("cannot seek")
		}
	} else if _, err := io.CopyN(io.Discard, in, int64(h.seek)); unlessEOF(err) != nil {
		return err
	}
	limited := &input{j, in.name, io.LimitReader(in.from, int64(h.length))}
	switch {
	case j.Has("p"):
		return h.plain(limited)
	case j.Has("i"):
		return h.include(limited)
	}
	return h.dump(limited)
}

func (h *hexer) plain(in *input) error {
	column := 0
	err := in.eachBlock(func(p []byte) error {
		for _, b := range p {
			h.out.buf = append(h.out.buf, h.digits[b>>4], h.digits[b&15])
			if column++; column == h.columns {
				h.out.buf, column = append(h.out.buf, '\n'), 0
			}
		}
		return nil
	})
	h.out.repeat('\n', min(column, 1))
	return err
}

func (h *hexer) include(in *input) error {
	name, suffix, prefix := []byte(h.valueOr("n", in.name)), "_len", "0x"
	named := string(name) != "-" && len(name) > 0
	for i, b := range name {
		if !isAlpha(b) && !isDigit(b) {
			name[i] = '_'
		}
	}
	if named && isDigit(name[0]) {
		name = append([]byte("__"), name...)
	}
	if h.Has("C") {
		name, suffix = bytes.ToUpper(name), "_LEN"
	}
	if h.Has("u") {
		prefix = "0X"
	}
	if named {
		h.out.printf("unsigned char %s[] = {\n", name)
	}
	count := 0
	err := in.eachBlock(func(p []byte) error {
		for _, b := range p {
			if h.out.repeat(',', min(count, 1)); count%h.columns == 0 {
				h.out.repeat('\n', min(count, 1))
				h.out.char(' ')
			}
			h.out.buf = append(h.out.buf, ' ', prefix[0], prefix[1], h.digits[b>>4], h.digits[b&15])
			count++
		}
		return nil
	})
	if h.out.repeat('\n', min(count, 1)); named {
		h.out.printf("};\nunsigned int %s%s = %d;\n", name, suffix, count)
	}
	return err
}

func (h *hexer) printLine(offset int, data []byte) {
	if h.decimal {
		h.out.printf("%08d", offset)
	} else {
		h.out.buf = appendDigits(h.out.buf, uint64(offset), 4, 8)
	}
	perByte := 2
	if h.out.text(": "); h.bits {
		perByte = 8
	}
	place := func(i int) int { return i*perByte + i/h.group }
	start, size := len(h.out.buf), place(h.columns-1)+perByte+2
	if h.little {
		size = max(size, place((h.columns-1)|(h.group-1))+perByte)
	}
	for range size {
		h.out.buf = append(h.out.buf, ' ')
	}
	for i, b := range data {
		if h.little && h.group < h.columns {
			i ^= h.group - 1
		} else if h.little {
			i = h.columns - 1 - i
		}
		if cell := h.out.buf[start+place(i):]; h.bits {
			appendDigits(cell[:0], uint64(b), 1, 8)
		} else {
			cell[0], cell[1] = h.digits[b>>4], h.digits[b&15]
		}
	}
	h.out.printable(data)
	h.out.char('\n')
}

func (h *hexer) dump(in *input) error {
	var line []byte
	offset, zeros, skipping, blank := h.seek+h.shift, 0, h.Has("a"), make([]byte, h.columns)
	// The first of a run of lines of zeros is printed at once. A star stands for two or more others.
	endRun := func(hidden, end int) {
		if hidden == 1 {
			h.printLine(end-h.columns, blank)
		} else if hidden > 1 {
			h.out.text("*\n")
		}
	}
	emit := func() {
		if skipping && bytes.Equal(line, blank) {
			zeros++
		} else {
			endRun(zeros-1, offset)
			zeros = 0
		}
		if zeros < 2 {
			h.printLine(offset, line)
		}
		offset, line = offset+len(line), line[:0]
	}
	err := in.eachBlock(func(p []byte) error {
		for len(p) > 0 {
			n := min(len(p), h.columns-len(line))
			if line, p = append(line, p[:n]...), p[n:]; len(line) == h.columns {
				emit()
			}
		}
		return nil
	})
	if len(line) > 0 {
		emit()
	} else if zeros > 1 {
		endRun(zeros-2, offset-h.columns)
		h.printLine(offset-h.columns, blank)
	}
	return err
}

func hexValue(b byte) int {
	if isDigit(b) {
		return int(b - '0')
	} else if b |= 0x20; b-'a' < 6 {
		return int(b-'a') + 10
	}
	return -1
}

// revert turns a dump into bytes. Without a file to seek in, a gap is filled with zeros.
func (h *hexer) revert(in *input, file io.Seeker) error {
	written, high, plain := 0, -1, h.Has("p")
	return in.eachLine(func(line []byte, _ bool) error {
		if !plain {
			address, rest, found := bytes.Cut(line, []byte(":"))
			at, err := strconv.ParseUint(string(bytes.TrimSpace(address)), 16, 60)
			if !found || err != nil {
				return nil
			}
			if wanted := int(at) + h.seek; wanted != written && file != nil {
				_ = h.out.flush()
				if _, err := file.Seek(int64(wanted), io.SeekStart); err != nil {
					return err
				}
			} else if h.out.repeat(0, wanted-written); wanted < written {
				return errors.New("cannot seek backwards")
			}
			line, _, _ = bytes.Cut(bytes.TrimLeft(rest, " "), []byte("  "))
			written, high = int(at)+h.seek, -1
		}
		for start := written; len(line) > 0 && (plain || written-start < h.columns); line = line[1:] {
			switch digit := hexValue(line[0]); {
			case digit >= 0 && high >= 0:
				h.out.char(byte(high<<4 | digit))
				written, high = written+1, -1
			case !plain || !isBlank(line[0]) && line[0] != '\r':
				high = digit
			}
		}
		return nil
	})
}
