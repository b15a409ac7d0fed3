package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func ddTool() gnu.Tool {
	return gnu.Tool{Name: "dd", Usage: "[OPERAND]...", Run: dd, About: "Copy blocks. The operands are if, of, bs, ibs, obs, count, skip, seek,\n" +
		"conv=" + ddChoices()["conv"] + ",\niflag=" + ddChoices()["iflag"] + ", oflag=" + ddChoices()["oflag"] + " and status=" + ddChoices()["status"] + "."}
}

// ddChoices has the values of the operands that take a list. Those that only tune a disk have nothing to do here.
func ddChoices() map[string]string {
	return map[string]string{
		"conv": "notrunc,nocreat,excl,sync,ucase,lcase,fsync,fdatasync", "status": "none,noxfer,progress",
		"iflag": "fullblock,skip_bytes,count_bytes", "oflag": "append,seek_bytes,sync,dsync,direct",
	}
}

// blockCopy is one run of dd.
type blockCopy struct {
	*gnu.Run
	input, output string
	numbers       map[string]int64
	// chosen has entries such as "conv=sync".
	chosen map[string]bool
	// The counts of whole and of partial blocks, and of bytes.
	wholeIn, partialIn, written int64
}

func dd(r *gnu.Run) error {
	c := &blockCopy{Run: r, numbers: map[string]int64{"ibs": 512, "obs": 512, "count": -1}, chosen: map[string]bool{}}
	for _, operand := range r.Operands {
		if err := c.parse(operand); err != nil {
			return err
		}
	}
	if size, given := c.numbers["bs"]; given {
		c.numbers["ibs"], c.numbers["obs"] = size, size
	}
	if c.numbers["ibs"] == 0 || c.numbers["obs"] == 0 {
		return errors.New("invalid number: ‘0’")
	}
	if err := r.Reserve(c.numbers["ibs"]); err != nil {
		return err
	}
	in := r.Stdin
	if c.input != "" {
		f, err := r.OpenFile(c.input, os.O_RDONLY)
		if err != nil {
			return gnu.Failed(err, "failed to open %s", gnu.Quote(c.input))
		}
		defer f.Close()
		in = f
	}
	out, finish, err := c.openOutput()
	if err != nil {
		return err
	}
	began := time.Now()
	if err = c.skip(in); err == nil {
		err = c.copy(out, in)
	}
	if err = cmp.Or(err, finish(), r.Err()); err == nil {
		c.report(time.Since(began))
	}
	return err
}

func (c *blockCopy) parse(operand string) error {
	key, value, found := strings.Cut(operand, "=")
	switch {
	case found && key == "if":
		c.input = value
	case found && key == "of":
		c.output = value
	case found && ddChoices()[key] != "":
		for choice := range strings.SplitSeq(value, ",") {
			if !slices.Contains(strings.Split(ddChoices()[key], ","), choice) {
				return fmt.Errorf("%s=%s is not supported; see --help", key, choice)
			}
			c.chosen[key+"="+choice] = true
		}
	case found && slices.Contains([]string{"bs", "ibs", "obs", "count", "skip", "seek"}, key):
		product := int64(1)
		for factor := range strings.SplitSeq(value, "x") {
			n, ok := gnu.ParseSize(strings.TrimSuffix(factor, "c"))
			if !ok || n > 0 && product > math.MaxInt64/n {
				return fmt.Errorf("invalid number: ‘%s’", value)
			}
			product *= n
		}
		// As in "count=1KiB", a number that ends in B counts bytes.
		c.numbers[key], c.chosen[key+" in bytes"] = product, strings.HasSuffix(value, "B")
	default:
		return fmt.Errorf("the operand ‘%s’ is not supported; see --help", operand)
	}
	return nil
}

// bytesOf returns skip, seek or count in bytes.
func (c *blockCopy) bytesOf(key, flag, unit string) int64 {
	if c.chosen[flag] || c.chosen[key+" in bytes"] {
		return c.numbers[key]
	}
	return min(c.numbers[key], math.MaxInt64/c.numbers[unit]) * c.numbers[unit]
}

func (c *blockCopy) openOutput() (out io.Writer, finish func() error, err error) {
	offset := c.bytesOf("seek", "oflag=seek_bytes", "obs")
	if c.output == "" {
		if seeker, ok := c.Stdout.(io.Seeker); ok && offset > 0 {
			_, err = seeker.Seek(offset, io.SeekCurrent)
		} else if offset > 0 {
			err = errors.New("it is not a file")
		}
		return c.Direct(), func() error { return nil }, gnu.Failed(err, "cannot seek in standard output")
	}
	flag := os.O_WRONLY | os.O_CREATE
	for choice, bit := range map[string]int{"conv=nocreat": os.O_CREATE, "conv=excl": os.O_EXCL, "oflag=append": os.O_APPEND} {
		if c.chosen[choice] {
			flag ^= bit
		}
	}
	f, err := c.OpenFile(c.output, flag)
	if err != nil {
		return nil, nil, gnu.Failed(err, "failed to open %s", gnu.Quote(c.output))
	}
	if !c.chosen["conv=notrunc"] && gnu.RegularFile(f) != nil {
		err = f.Truncate(offset)
	}
	if err == nil && offset > 0 {
		_, err = f.Seek(offset, io.SeekStart)
	}
	if err != nil {
		return nil, nil, gnu.Cannot("seek in", c.output, cmp.Or(err, f.Close()))
	}
	return f, f.Close, nil
}

func (c *blockCopy) skip(in io.Reader) error {
	n := c.bytesOf("skip", "iflag=skip_bytes", "ibs")
	if seeker, ok := in.(io.Seeker); ok && gnu.RegularFile(in) != nil {
		_, err := seeker.Seek(n, io.SeekCurrent)
		return err
	}
	_, err := c.Copy(io.Discard, io.LimitReader(in, n))
	return err
}

// copy always fills a block, as under iflag=fullblock, since the sizes of a real pipe's reads are a matter of chance.
func (c *blockCopy) copy(out io.Writer, in io.Reader) error {
	if c.numbers["count"] >= 0 {
		in = io.LimitReader(in, c.bytesOf("count", "iflag=count_bytes", "ibs"))
	}
	in = c.Meter(in)
	for buffer := make([]byte, c.numbers["ibs"]); ; {
		n, err := io.ReadFull(in, buffer)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			c.partialIn++
		case err != nil:
			return gnu.Failed(err, "error reading %s", gnu.Quote(cmp.Or(c.input, "standard input")))
		default:
			c.wholeIn++
		}
		if c.chosen["conv=sync"] {
			clear(buffer[n:])
			n = len(buffer)
		}
		c.changeCase(buffer[:n])
		if _, err := out.Write(buffer[:n]); err != nil {
			return gnu.Failed(err, "error writing %s", gnu.Quote(cmp.Or(c.output, "standard output")))
		}
		c.written += int64(n)
	}
}

func (c *blockCopy) changeCase(block []byte) {
	for choice, first := range map[string]byte{"conv=ucase": 'a', "conv=lcase": 'A'} {
		if !c.chosen[choice] {
			continue
		}
		for i, b := range block {
			if b-first < 26 {
				block[i] ^= 'a' - 'A'
			}
		}
	}
}

func (c *blockCopy) report(took time.Duration) {
	if c.chosen["status=none"] {
		return
	}
	size := c.numbers["obs"]
	text := fmt.Sprintf("%d+%d records in\n%d+%d records out\n", c.wholeIn, c.partialIn, c.written/size, min(c.written%size, 1))
	if !c.chosen["status=noxfer"] {
		text += fmt.Sprintf("%s copied, %g s\n", counted(int(c.written), "byte", "bytes"), took.Seconds())
	}
	_, _ = io.WriteString(c.Stderr, text) // there is nowhere else to say it
}
