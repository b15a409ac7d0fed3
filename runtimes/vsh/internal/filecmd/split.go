package filecmd

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func splitTool() gnu.Tool {
	return gnu.Tool{
		Name: "split", Usage: "[OPTION]... [FILE [PREFIX]]", About: "Cut a file into pieces named PREFIXaa, PREFIXab and so on.", Run: split,
		Flags: "l|lines= b|bytes= C|line-bytes= n|number= a|suffix-length= d numeric-suffixes=? x hex-suffixes=? additional-suffix= e|elide-empty-files t|separator= verbose",
		Rewrite: func(args []string) []string {
			if len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && gnu.Span(args[0][1:], gnu.Digits) > 0 {
				args[0] = "-l" + args[0][1:]
			}
			return args
		},
	}
}

// splitter is an [io.Writer] that starts a piece when it has none.
type splitter struct {
	*gnu.Run
	prefix, alphabet string
	digits           []int
	// widens says that the suffix grows rather than run out.
	widens, started bool
	separator       byte

	input workspace.File
	piece workspace.File
	out   *bufio.Writer
}

func split(r *gnu.Run) error {
	how := cmp.Or(r.Last("l", "b", "C", "n"), "l")
	for _, other := range []string{"l", "b", "C", "n"} {
		if other != how && r.Has(other) {
			return errors.New("cannot split in more than one way")
		}
	}
	amount := r.Get(how, "1000")
	n, ok := gnu.ParseSize(amount[strings.LastIndexByte(amount, '/')+1:])
	separator := strings.Replace(r.Get("t", "\n"), `\0`, "\x00", 1)
	switch {
	case !ok || n == 0 || how != "n" && strings.Contains(amount, "/"):
		return fmt.Errorf("invalid number: ‘%s’", amount)
	case len(r.Operands) > 2:
		return fmt.Errorf("extra operand ‘%s’", r.Operands[2])
	case len(separator) != 1:
		return fmt.Errorf("the separator ‘%s’ is not one byte", separator)
	}
	s := &splitter{Run: r, prefix: "x", separator: separator[0], out: bufio.NewWriter(nil)}
	if err := s.chooseNames(how, n); err != nil {
		return err
	}
	name := r.OperandsOr("-")[0]
	in, err := r.Open(name)
	if err != nil {
		return gnu.Failed(err, "cannot open %s for reading", gnu.Quote(name))
	}
	defer in.Close()
	s.input, _ = in.(workspace.File)
	switch how {
	case "b":
		for copied := n; copied == n && err == nil; err = cmp.Or(err, s.finish()) {
			copied, err = r.Copy(s, io.LimitReader(in, n))
		}
	case "n":
		err = s.intoChunks(in, amount, n)
	default:
		err = s.byLines(in, how == "C", n)
	}
	return cmp.Or(err, s.finish())
}

func (s *splitter) chooseNames(how string, pieces int64) error {
	if len(s.Operands) > 1 {
		s.prefix = s.Operands[1]
	}
	s.alphabet = "abcdefghijklmnopqrstuvwxyz"
	if s.Has("x", "hex-suffixes") {
		s.alphabet = gnu.Digits + "abcdef"
	} else if s.Has("d", "numeric-suffixes") {
		s.alphabet = gnu.Digits
	}
	base, from := len(s.alphabet), s.Get("numeric-suffixes", s.Get("hex-suffixes", ""))
	length, err := strconv.ParseUint(s.Get("a", "2"), 10, 8)
	first, fromErr := strconv.ParseUint(cmp.Or(from, "0"), base, 62)
	if err != nil || fromErr != nil {
		return errors.New("invalid suffix length or start value")
	}
	if s.widens = how != "n" && !s.Has("a") && from == ""; how == "n" && !s.Has("a") {
		length = max(length, uint64(len(strconv.FormatInt(pieces-1, base))))
	}
	s.digits = make([]int, cmp.Or(length, 2))
	for i := len(s.digits) - 1; i >= 0; i-- {
		s.digits[i], first = int(first%uint64(base)), first/uint64(base)
	}
	if first > 0 {
		return errors.New("numerical suffix start value is too large for the suffix length")
	}
	return nil
}

func (s *splitter) start() (err error) {
	if last := len(s.alphabet) - 1; s.started {
		i := len(s.digits) - 1
		for ; i >= 0 && s.digits[i] == last; i-- {
			s.digits[i] = 0
		}
		if i < 0 {
			return errors.New("output file suffixes exhausted")
		}
		if s.digits[i]++; s.widens && s.digits[0] == last {
			s.prefix, s.digits = s.prefix+s.alphabet[last:], make([]int, len(s.digits)+1)
		}
	}
	s.started = true
	name := s.prefix
	for _, digit := range s.digits {
		name += s.alphabet[digit : digit+1]
	}
	if name += s.Get("additional-suffix", ""); s.input != nil && sameEntry(s.Run, name, s.Operands[0]) {
		return fmt.Errorf("%s would overwrite input; aborting", gnu.Quote(name))
	}
	if s.Has("verbose") {
		s.Print("creating file ", gnu.Quote(name), "\n")
	}
	s.piece, err = s.Create(name)
	s.out.Reset(s.piece)
	return err
}

func (s *splitter) Write(p []byte) (int, error) {
	if s.piece == nil {
		if err := s.start(); err != nil {
			return 0, err
		}
	}
	return s.out.Write(p)
}

func (s *splitter) finish() error {
	piece := s.piece
	if s.piece = nil; piece == nil {
		return nil
	}
	return cmp.Or(s.out.Flush(), piece.Close(), s.Err())
}

// byLines fills each piece with n lines, or with as many as fit in n bytes.
func (s *splitter) byLines(in io.Reader, bySize bool, n int64) error {
	lines := s.Lines(in)
	defer lines.Close()
	lines.Separator = s.separator
	for used := int64(0); ; {
		line, ended, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if ended {
			line = append(line, s.separator)
		}
		for err == nil && len(line) > 0 {
			part, cost := line, int64(1)
			if bySize {
				part, cost = line[:min(int64(len(line)), n)], int64(len(line))
			}
			if used+cost > n {
				used, err = 0, s.finish()
			}
			if err == nil {
				_, err = s.Write(part)
			}
			used, line = used+min(cost, n), line[len(part):]
		}
		if err != nil {
			return err
		}
	}
}

// intoChunks serves N, K/N, and both after "l/" for whole lines or "r/" for lines in turn.
func (s *splitter) intoChunks(in io.Reader, amount string, n int64) error {
	parts := strings.Split(amount, "/")
	method, only := "", int64(0)
	if parts[0] == "l" || parts[0] == "r" {
		method, parts = parts[0], parts[1:]
	}
	if len(parts) > 1 {
		if only, _ = strconv.ParseInt(parts[0], 10, 64); only < 1 || only > n || len(parts) > 2 {
			return fmt.Errorf("invalid chunk number: ‘%s’", amount)
		}
	}
	data, err := s.ReadAll(in)
	size, at := int64(len(data)), int64(0)
	for k := int64(1); k <= n && err == nil; k++ {
		end := max(at, min(k*max(size/n, 1), size))
		if k == n {
			end = size
		} else if method == "l" && end > at {
			if i := bytes.IndexByte(data[end-1:], s.separator); i >= 0 {
				end += int64(i)
			} else {
				end = size
			}
		}
		chunk := data[at:end]
		if at = end; method == "r" {
			chunk = everyNth(data, s.separator, k-1, n)
		}
		if only == k {
			_, err = s.Out.Write(chunk)
		} else if only == 0 && (len(chunk) > 0 || !s.Has("e")) {
			_, err = s.Write(chunk)
		}
		err = cmp.Or(err, s.finish(), s.Err())
	}
	return err
}

func everyNth(data []byte, separator byte, first, n int64) (chosen []byte) {
	i := int64(0)
	for line := range bytes.SplitAfterSeq(data, []byte{separator}) {
		if i%n == first {
			chosen = append(chosen, line...)
		}
		i++
	}
	return chosen
}
