package diffcmd

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

const cmpHelp = `Usage: cmp [OPTION]... FILE1 [FILE2 [SKIP1 [SKIP2]]]
Compare two files byte by byte. The exit code is 0 if they are the same, 1 if not, 2 for trouble.
  -s, --quiet, --silent   print nothing
  -l, --verbose           list every difference
  -b, --print-bytes       show the bytes that differ
  -n, --bytes=N           compare at most N
  -i, --ignore-initial=SKIP[:SKIP2]
`

func parseBytes(text string) (int64, error) {
	digits, unit := text, int64(1)
	for i, letter := range "KMG" {
		for suffix, base := range map[string]float64{"": 1024, "iB": 1024, "B": 1000} {
			if rest, found := strings.CutSuffix(strings.Replace(text, "k", "K", 1), string(letter)+suffix); found {
				digits, unit = rest, int64(math.Pow(base, float64(i+1)))
			}
		}
	}
	n, err := strconv.ParseInt(digits, 0, 64)
	if err != nil || n < 0 || n > math.MaxInt64/unit {
		return 0, fmt.Errorf("invalid number of bytes '%s'", text)
	}
	return n * unit, nil
}

// visible writes a byte as cat -v does.
func visible(b byte) string {
	switch {
	case b >= 0x80:
		return "M-" + visible(b-0x80)
	case b < ' ' || b == 0x7f:
		return "^" + string(rune(b^0x40))
	}
	return string(rune(b))
}

func runCmp(c *command.Call) error {
	flags, err := command.ParseFlags("s|quiet|silent l|verbose b|c|print-bytes n|bytes= i|ignore-initial=", c.Args[1:])
	switch {
	case err != nil:
		return err
	case len(flags.Operands) == 0:
		return errors.New("missing operand")
	case len(flags.Operands) > 4:
		return fmt.Errorf("extra operand '%s'", flags.Operands[4])
	case flags.Has("s") && flags.Has("l"):
		return errors.New("options -l and -s are incompatible")
	}
	initial, _ := flags.Value("i")
	first, second, _ := strings.Cut(cmp.Or(initial, "0"), ":")
	operands := []string{"", "-", first, cmp.Or(second, first)}
	copy(operands, flags.Operands)
	limit := int64(math.MaxInt64)
	if value, given := flags.Value("n"); given {
		if limit, err = parseBytes(value); err != nil {
			return err
		}
	}
	var readers [2]*bufio.Reader
	longest := limit
	for side, name := range operands[:2] {
		skip, err := parseBytes(operands[2+side])
		if err != nil {
			return err
		}
		f, err := c.Open(name)
		if err != nil && flags.Has("s") {
			return command.Exit(2)
		} else if err != nil {
			return err
		}
		defer f.Close()
		if info, err := c.FS.Stat(c.Path(name)); err == nil && info.Mode().IsRegular() {
			longest = min(longest, max(info.Size()-skip, 0))
		}
		for ; skip > 0 && err == nil; skip -= 1 << 20 {
			_, err = io.CopyN(io.Discard, f, min(skip, 1<<20))
			err = cmp.Or(err, c.Err())
		}
		readers[side] = bufio.NewReaderSize(io.LimitReader(f, limit), 32<<10)
	}
	if operands[0] == operands[1] && operands[2] == operands[3] {
		return nil
	}
	out := printer{bufio.NewWriter(c.Stdout)}
	err = compareBytes(c, flags, out, [2]string(operands), readers, len(strconv.FormatInt(longest, 10)))
	return cmp.Or(out.Flush(), err)
}

// compareBytes prints offsets, under -l, at the given width.
func compareBytes(c *command.Call, flags command.Flags, out printer, names [2]string, readers [2]*bufio.Reader, width int) (verdict error) {
	listing, showing, quiet := flags.Has("l"), flags.Has("b"), flags.Has("s")
	offset, line, last := 0, 1, byte('\n')
	for {
		var blocks [2][]byte
		for side, r := range readers {
			if _, err := r.Peek(1); err != nil && !errors.Is(err, io.EOF) {
				return fmt.Errorf("%s: %s", names[side], command.Reason(err))
			}
			blocks[side], _ = r.Peek(r.Buffered())
		}
		if err := cmp.Or(c.Err(), out.Flush()); err != nil {
			return err
		}
		n := min(len(blocks[0]), len(blocks[1]))
		if n == 0 {
			if len(blocks[0]) == len(blocks[1]) {
				return verdict
			}
			switch shorter := names[min(len(blocks[0]), 1)]; {
			case quiet:
			case offset == 0:
				c.Warnf("EOF on %s which is empty", shorter)
			case listing:
				c.Warnf("EOF on %s after byte %d", shorter, offset)
			case last == '\n':
				c.Warnf("EOF on %s after byte %d, line %d", shorter, offset, line-1)
			default:
				c.Warnf("EOF on %s after byte %d, in line %d", shorter, offset, line)
			}
			return command.Exit(1)
		}
		for i, same := 0, bytes.Equal(blocks[0][:n], blocks[1][:n]); i < n && !same; i++ {
			a, b := blocks[0][i], blocks[1][i]
			if a == b {
				continue
			}
			switch verdict = command.Exit(1); {
			case quiet:
				return verdict
			case listing && showing:
				out.printf("%*d %3o %-4s %3o %s\n", width, offset+i+1, a, visible(a), b, visible(b))
			case listing:
				out.printf("%*d %3o %3o\n", width, offset+i+1, a, b)
			default:
				out.printf("%s %s differ: byte %d, line %d", names[0], names[1], offset+i+1, line+bytes.Count(blocks[0][:i], []byte("\n")))
				if showing {
					out.printf(" is %3o %s %3o %s", a, visible(a), b, visible(b))
				}
				out.text("\n")
				return verdict
			}
		}
		offset, line, last = offset+n, line+bytes.Count(blocks[0][:n], []byte("\n")), blocks[0][n-1]
		for _, r := range readers {
			_, _ = r.Discard(n) // they are buffered
		}
	}
}
