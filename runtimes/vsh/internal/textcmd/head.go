package textcmd

import (
	"bytes"
	"fmt"
	"io"
	"strings"
)

const cannotOpen = "cannot open '%s' for reading: %s"

func headTool() tool {
	return tool{name: "head", flags: "n|lines= c|bytes= q|quiet|silent v|verbose zero-terminated|z", run: head, modernise: oldCount("-"), help: `[OPTION]... [FILE]...
Print the first 10 lines of each file.
  -n, --lines=[-]N       the first N lines, or all but the last N
  -c, --bytes=[-]N       the same in bytes; N may end in K, M, G, KB, MB...
  -q, --quiet            never print file names
  -v, --verbose          always print file names
  -z, --zero-terminated  lines end in NUL
`}
}

// oldCount rewrites a first argument such as -5 or -5c, which starts with one of signs.
func oldCount(signs string) func([]string) []string {
	return func(args []string) []string {
		if len(args) == 0 || len(args[0]) < 2 || strings.IndexByte(signs, args[0][0]) < 0 || !isDigit(args[0][1]) {
			return args
		}
		_, letters := leadingNumber(args[0][1:])
		count := strings.TrimPrefix(strings.TrimSuffix(args[0], letters), "-")
		modern := []string{"-n", count}
		for _, letter := range letters {
			switch letter {
			case 'c':
				modern[0] = "-c"
			case 'b', 'k', 'm':
				modern[0], modern[1] = "-c", count+string(letter)
			case 'l':
			default:
				modern = append(modern, "-"+string(letter))
			}
		}
		return append(modern, args[1:]...)
	}
}

// amount is a number of lines or bytes.
type amount struct {
	n     int
	sign  byte
	bytes bool
	eol   byte
}

func (j *job) amount() (amount, error) {
	a, value, unit := amount{eol: j.eol}, j.valueOr("n", "10"), "lines"
	if j.Last("n", "c") == "c" {
		a.bytes, value, unit = true, j.valueOr("c", ""), "bytes"
	}
	if value != "" && (value[0] == '+' || value[0] == '-') {
		a.sign, value = value[0], value[1:]
	}
	var ok bool
	if a.n, ok = parseSize(value); !ok {
		return a, fmt.Errorf("invalid number of %s: ‘%s’", unit, value)
	}
	return a, nil
}

// takeFirst counts down over the start of p, and returns how much of it that covers.
func (a *amount) takeFirst(p []byte) (length int) {
	if a.bytes {
		length = min(a.n, len(p))
		a.n -= length
		return length
	}
	if a.n > 64 {
		if lines := bytes.Count(p, []byte{a.eol}); lines < a.n {
			a.n -= lines
			return len(p)
		}
	}
	for ; a.n > 0; a.n-- {
		i := bytes.IndexByte(p[length:], a.eol)
		if i < 0 {
			return len(p)
		}
		length += i + 1
	}
	return length
}

// startOfLast returns where the last lines or bytes of p begin.
func (a *amount) startOfLast(p []byte) int {
	if a.bytes || a.n == 0 {
		return max(len(p)-a.n, 0)
	}
	at := len(p) - 1
	for n := 0; n < a.n && at >= 0; n++ {
		at = bytes.LastIndexByte(p[:at], a.eol)
	}
	return at + 1
}

// holdLast reads all of an input and returns its end. What comes before goes to passed.
func (a *amount) holdLast(in *input, passed func([]byte)) (held []byte, err error) {
	trim := func() {
		start := a.startOfLast(held)
		passed(held[:start])
		held = held[:copy(held, held[start:])]
	}
	kept := 0
	err = in.eachBlock(func(p []byte) (err error) {
		if held, err = grow(in.job, held, len(p), 1); err != nil {
			return err
		}
		// Waiting until it has doubled keeps the work linear.
		if held = append(held, p...); len(held) > 2*kept {
			trim()
			kept = len(held)
		}
		return nil
	})
	trim()
	return held, err
}

// titles returns a function that prints a file's name, if the options ask for names.
func (j *job) titles() func(name string) {
	mode, gap := j.Last("q", "v"), ""
	return func(name string) {
		if name == "-" {
			name = "standard input"
		}
		if mode == "v" || mode == "" && len(j.Operands) > 1 {
			j.out.printf("%s==> %s <==\n", gap, name)
			gap = "\n"
		}
	}
}

func head(j *job) error {
	asked, err := j.amount()
	if err != nil {
		return err
	}
	title := j.titles()
	return j.eachInputSaying(cannotOpen, func(in *input) error {
		title(in.name)
		giveBack := func(n int) { _, _ = in.Seek(int64(-n), io.SeekCurrent) } // a pipe cannot
		left := asked
		if left.sign == '-' {
			held, err := left.holdLast(in, j.out.put)
			giveBack(len(held))
			j.Release(int64(cap(held)))
			return err
		}
		// Bytes are read exactly, so that the next command finds the rest even in a pipe.
		for buf := make([]byte, 8<<10); left.n > 0; {
			if left.bytes {
				buf = buf[:min(len(buf), left.n)]
			}
			n, err := in.Read(buf)
			used := left.takeFirst(buf[:n])
			if j.out.put(buf[:used]); used < n {
				giveBack(n - used)
			}
			if err != nil {
				return unlessEOF(err)
			}
			if n == len(buf) && n < blockSize && left.n > 1000 {
				buf = make([]byte, blockSize)
			}
		}
		return nil
	})
}
