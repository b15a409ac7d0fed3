package textcmd

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func hexdumpTool() tool {
	return tool{name: "hexdump", flags: "C|canonical b c d o x e|format= n|length= s|skip= v|no-squeezing", run: hexdump, help: `[OPTION]... [FILE]...
Show bytes as numbers.
  -C, --canonical     in hexadecimal and as text
  -b, -c, -d, -o, -x  octal bytes, characters, or pairs of bytes in decimal, octal or hexadecimal
  -e, --format=TEXT   units of the form COUNT/SIZE "TEXT", with %d %i %o %u %x %X %c %_c %_p %_ax and %_Ax
  -n, --length=N      only N bytes; -s, --skip=N starts after N
  -v, --no-squeezing  show repeated lines too
`}
}

// dumpFormats gives an option's formats, in the language of -e.
func dumpFormats(flag command.Flag) []string {
	const length, offset = `"%07_Ax\n"`, `"%07_ax " `
	return map[string][]string{
		"":  {length, offset + `8/2 "%04x " "\n"`},
		"b": {length, offset + `16/1 "%03o " "\n"`},
		"c": {length, offset + `16/1 "%3_c " "\n"`},
		"d": {length, offset + `8/2 "  %05u " "\n"`},
		"o": {length, offset + `8/2 " %06o " "\n"`},
		"x": {length, offset + `8/2 "   %04x " "\n"`},
		"C": {`"%08_Ax\n"`, `"%08_ax  " 8/1 "%02x " "  " 8/1 "%02x "`, `"  |" 16/1 "%_p" "|\n"`},
		"e": {flag.Value},
	}[flag.Name]
}

// dumpUnit is a text that is printed count times for each block.
type dumpUnit struct {
	count   int
	counted bool // the format gives the count
	fields  []dumpField
	tail    string
	// final is for a unit with %_A, which is printed only at the end.
	final bool
}

// dumpField is a conversion, with the text before it.
type dumpField struct {
	before, flags, verb string
	width, size         int
}

func (u dumpUnit) size() (n int) {
	for _, field := range u.fields {
		n += field.size
	}
	return n
}

func parseDumpFormat(format string) (units []dumpUnit, err error) {
	unitSyntax := regexp.MustCompile(`^\s*(\d{0,4})\s*/?\s*([1248]?)\s*"([^"]*)"\s*`)
	fieldSyntax := regexp.MustCompile(`%([-+ #0]*(\d{0,3})(?:\.\d{1,3})?)(_[aA][dox]|_[cp]|[diouxXc])`)
	escapes := strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\r`, "\r", `\0`, "\x00", `\\`, `\`, `\`, "")
	for rest := format; rest != ""; {
		parts := unitSyntax.FindStringSubmatch(rest)
		if parts == nil {
			return nil, fmt.Errorf("bad format {%s}", format)
		}
		rest = rest[len(parts[0]):]
		unit := dumpUnit{counted: parts[1] != "", tail: escapes.Replace(parts[3])}
		unit.count, _ = strconv.Atoi(cmp.Or(parts[1], "1"))
		for found := fieldSyntax.FindStringSubmatch(unit.tail); found != nil; found = fieldSyntax.FindStringSubmatch(unit.tail) {
			field := dumpField{flags: found[1], verb: found[3]}
			field.before, unit.tail, _ = strings.Cut(unit.tail, found[0])
			field.width, _ = strconv.Atoi(found[2]) // none is 0
			switch len(field.verb) {
			case len("_ax"):
				unit.final = unit.final || field.verb[1] == 'A'
			case len("_c"):
				field.size = 1
			default:
				field.size, _ = strconv.Atoi(cmp.Or(map[string]string{"c": "1"}[field.verb], parts[2], "4"))
			}
			unit.fields = append(unit.fields, field)
		}
		if strings.Count(parts[3], "%") != len(unit.fields) {
			return nil, fmt.Errorf("a conversion in {%s} is not supported; see --help", format)
		}
		units = append(units, unit)
	}
	return units, nil
}

// hexDumper prints each block of its input in each format.
type hexDumper struct {
	*job
	formats   [][]dumpUnit
	blockSize int
}

func newHexDumper(j *job) (*hexDumper, error) {
	d := &hexDumper{job: j}
	var texts []string
	for _, flag := range j.List {
		texts = append(texts, dumpFormats(flag)...)
	}
	if texts == nil {
		texts = dumpFormats(command.Flag{})
	}
	sizes := make([]int, len(texts))
	for i, text := range texts {
		units, err := parseDumpFormat(text)
		if err != nil {
			return nil, err
		}
		for _, unit := range units {
			sizes[i] += unit.count * unit.size()
		}
		d.formats, d.blockSize = append(d.formats, units), max(d.blockSize, sizes[i])
	}
	if d.blockSize == 0 {
		return nil, errors.New("the format reads no bytes")
	}
	// A format that is too short for the block repeats its last unit.
	for i, units := range d.formats {
		if last := len(units) - 1; last >= 0 && !units[last].counted && units[last].size() > 0 {
			units[last].count += (d.blockSize - sizes[i]) / units[last].size()
		}
	}
	return d, j.Reserve(2 * int64(d.blockSize))
}

func hexdump(j *job) error {
	d, err := newHexDumper(j)
	if err != nil {
		return err
	}
	limits := map[string]int64{"s": 0, "n": huge}
	for name := range limits {
		if text, given := j.Value(name); given {
			n, err := strconv.ParseInt(text, 0, 64)
			if size, ok := gnu.ParseSize(text); err != nil && ok {
				n = size
			} else if err != nil || n < 0 {
				return fmt.Errorf("invalid number: ‘%s’", text)
			}
			limits[name] = n
		}
	}
	var readers []io.Reader
	for _, name := range j.names() {
		in, err := j.open(name)
		if err != nil {
			j.fail("%s", command.Describe(err))
			continue
		}
		defer in.close()
		readers = append(readers, in)
	}
	all := io.MultiReader(readers...)
	skipped, err := io.CopyN(io.Discard, all, limits["s"])
	if unlessEOF(err) != nil {
		return err
	}
	return d.dump(bufio.NewReader(io.LimitReader(all, limits["n"])), int(skipped))
}

func (d *hexDumper) dump(in io.Reader, offset int) error {
	block, previous, starred := make([]byte, d.blockSize), []byte(nil), false
	for d.out.err == nil {
		n, err := io.ReadFull(in, block)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		repeated := !d.Has("v") && bytes.Equal(block[:n], previous)
		if repeated && !starred {
			d.out.text("*\n")
		} else if !repeated {
			for _, units := range d.formats {
				d.printUnits(units, block[:n], offset)
			}
		}
		previous, starred, offset = append(previous[:0], block[:n]...), repeated, offset+n
	}
	var final dumpUnit
	for _, unit := range slices.Concat(d.formats...) {
		if unit.final && offset > 0 {
			final = unit
		}
	}
	for _, field := range final.fields {
		d.out.text(field.before + field.format(nil, offset))
	}
	d.out.text(final.tail)
	return nil
}

func (d *hexDumper) printUnits(units []dumpUnit, block []byte, offset int) {
	at := 0
	for _, unit := range units {
		for i := 0; i < unit.count && !unit.final; i++ {
			for _, field := range unit.fields {
				d.out.text(field.before)
				if at >= len(block) {
					d.out.repeat(' ', field.width)
				} else {
					d.out.text(field.format(block[at:min(at+field.size, len(block))], offset+at))
				}
				at += field.size
			}
			// The last of several rounds leaves out a final blank.
			if tail := unit.tail; i > 0 && i == unit.count-1 && tail != strings.TrimRight(tail, " \t\n") {
				d.out.text(tail[:len(tail)-1])
			} else {
				d.out.text(tail)
			}
		}
	}
}

func (f dumpField) format(data []byte, offset int) string {
	var padded [8]byte
	copy(padded[:], data)
	value := binary.LittleEndian.Uint64(padded[:])
	text, printable := string(data), value >= ' ' && value <= '~'
	switch f.verb {
	case "d", "i":
		unused := 64 - 8*f.size
		return fmt.Sprintf("%"+f.flags+"d", int64(value)<<unused>>unused)
	case "u", "o", "x", "X":
		return fmt.Sprintf("%"+f.flags+strings.Replace(f.verb, "u", "d", 1), value)
	case "c":
	case "_p":
		if !printable {
			text = "."
		}
	case "_c":
		if i := strings.IndexByte("\x00\a\b\f\n\r\t\v", padded[0]); i >= 0 {
			text = `\` + "0abfnrtv"[i:i+1]
		} else if !printable {
			text = fmt.Sprintf("%03o", value)
		}
	default:
		return fmt.Sprintf("%"+f.flags+f.verb[2:], offset)
	}
	return fmt.Sprintf("%"+f.flags+"s", text)
}
