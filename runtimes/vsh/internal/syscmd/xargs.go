package syscmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

const (
	// maxCommandLine is GNU's default, in bytes.
	maxCommandLine = 128 << 10
	maxParallel    = 64
	// parallelCost is counted as memory for each slot, which bounds xargs -P within itself.
	parallelCost = 256 << 10
	someFailed   = 123
)

var errLineTooLong = errors.New("argument line too long")

func xargsTool() gnu.Tool {
	return gnu.Tool{
		Name: "xargs", Usage: "[OPTION]... [COMMAND [ARG]...]", About: "Run a command with arguments from stdin.", Run: xargs,
		Flags: "+ 0|null d|delimiter= a|arg-file= E= e|eof=? I= i|replace=? L= l|max-lines=? n|max-args= s|max-chars= P|max-procs= r|no-run-if-empty t|verbose x|exit",
	}
}

// itemScanner cuts input at a delimiter, or else at blanks, minding quotes and backslashes.
type itemScanner struct {
	in *bufio.Reader
	// delimiter is -1 for blanks.
	delimiter int
	// wholeLines keeps the blanks within a line.
	wholeLines bool
	item       []byte
}

func newItemScanner(in io.Reader) *itemScanner {
	return &itemScanner{in: bufio.NewReader(in), delimiter: -1}
}

func (s *itemScanner) next() (item string, endsLine bool, err error) {
	s.item = s.item[:0]
	var quote byte
	for started, escaped := false, false; len(s.item) < maxCommandLine; {
		b, err := s.in.ReadByte()
		blank := b == ' ' || b == '\t'
		switch {
		case quote != 0 && (err != nil || b == '\n'):
			return "", false, fmt.Errorf("unmatched %c quote; by default quotes are special to xargs unless you use the -0 option", quote)
		case err != nil && (len(s.item) == 0 || !errors.Is(err, io.EOF)):
			return "", false, err
		case err != nil || int(b) == s.delimiter:
			return string(s.item), true, nil
		case s.delimiter >= 0 || escaped || quote != 0 && b != quote:
			s.item, escaped = append(s.item, b), false
		case quote != 0:
			quote = 0
		case !started && (blank || b == '\n' || b == '\r' || b == '\f' || b == '\v'):
			continue
		case b == '\n' || blank && !s.wholeLines:
			return string(s.item), b == '\n', nil
		case b == '\'' || b == '"':
			quote = b
		case b == '\\':
			escaped = true
		default:
			s.item = append(s.item, b)
		}
		started = true
	}
	return "", false, errLineTooLong
}

type batcher struct {
	*gnu.Run
	words                       []string
	placeholder                 string
	maxArgs, maxLines, maxBytes int

	batch       []string
	size, lines int
	ran         bool

	// slots has room for as many commands as may run at once.
	slots   chan struct{}
	running sync.WaitGroup
	mu      sync.Mutex
	// status is the exit code so far. One above someFailed stops further commands.
	status int
}

func (b *batcher) configure(scanner *itemScanner) error {
	for _, flag := range b.List {
		n, err := strconv.Atoi(cmp.Or(flag.Value, "1"))
		if gnu.Span(flag.Name, "nLlsP") > 0 && (err != nil || n < 0 || n == 0 && flag.Name != "P") {
			return fmt.Errorf("invalid number %q for -%s option", flag.Value, flag.Name)
		}
		switch flag.Name {
		case "n":
			if n > 1 || b.placeholder == "" {
				b.placeholder, b.maxArgs, b.maxLines = "", n, 0
			}
		case "L", "l":
			b.placeholder, b.maxArgs, b.maxLines = "", 0, n
		case "I", "i":
			b.placeholder, b.maxArgs, b.maxLines = cmp.Or(flag.Value, "{}"), 1, 0
		case "P":
			b.slots = make(chan struct{}, min(cmp.Or(n, maxParallel), maxParallel))
		case "s":
			b.maxBytes = min(n, 16*maxCommandLine)
		case "0":
			scanner.delimiter = 0
		case "d":
			if len(flag.Value) == 1 {
				scanner.delimiter = int(flag.Value[0])
			} else if c, size := gnu.Unescape(strings.TrimPrefix(flag.Value, `\`)); size > 0 && size == len(flag.Value)-1 {
				scanner.delimiter = int(c)
			} else {
				return fmt.Errorf("invalid input delimiter %q: it must be one byte or an escape", flag.Value)
			}
		}
	}
	scanner.wholeLines = b.placeholder != ""
	for _, word := range b.words {
		b.maxBytes -= len(word) + 1
	}
	return b.Reserve(int64(cap(b.slots)) * parallelCost)
}

func xargs(r *gnu.Run) error {
	in, err := r.Open(r.Get("a", "-"))
	if err != nil {
		return err
	}
	defer in.Close()
	b, scanner := &batcher{Run: r, words: r.OperandsOr("echo"), maxBytes: maxCommandLine}, newItemScanner(r.Meter(in))
	if err := b.configure(scanner); err != nil {
		return err
	}
	err = b.feed(scanner)
	if b.running.Wait(); b.status == 0 {
		return err
	}
	if _, exit := errors.AsType[command.Exit](err); !exit {
		r.Report(err)
	}
	return command.Exit(b.status)
}

func (b *batcher) feed(scanner *itemScanner) error {
	for end := b.Get(b.Last("E", "e"), ""); ; {
		item, endsLine, err := scanner.next()
		switch {
		case errors.Is(err, io.EOF) || err == nil && end != "" && item == end && scanner.delimiter < 0:
			if !b.ran && len(b.batch) == 0 && !b.Has("r") && b.placeholder == "" {
				return b.start(slices.Clone(b.words))
			}
			return b.flush()
		case err != nil && b.maxLines > 0:
			return err
		case err != nil:
			return cmp.Or(b.flush(), err)
		}
		if err := b.add(item, endsLine); err != nil {
			return err
		}
	}
}

func (b *batcher) add(item string, endsLine bool) error {
	if b.size+len(item)+1 > b.maxBytes {
		if b.maxLines > 0 || b.Has("x") && b.maxArgs > 0 {
			return errLineTooLong
		}
		if err := b.flush(); err != nil || len(item)+1 > b.maxBytes {
			return cmp.Or(err, errLineTooLong)
		}
	}
	if b.batch, b.size = append(b.batch, item), b.size+len(item)+1; endsLine {
		b.lines++
	}
	if len(b.batch) == b.maxArgs || b.maxLines > 0 && b.lines == b.maxLines {
		return b.flush()
	}
	return nil
}

func (b *batcher) flush() error {
	batch := b.batch
	if b.batch, b.size, b.lines = batch[:0], 0, 0; len(batch) == 0 {
		return nil
	} else if b.placeholder == "" {
		return b.start(slices.Concat(b.words, batch))
	}
	args, size := slices.Clone(b.words), 0
	for i := 1; i < len(args); i++ {
		if size += strings.Count(args[i], b.placeholder) * len(batch[0]); size > b.maxBytes {
			return errLineTooLong
		}
		args[i] = strings.ReplaceAll(args[i], b.placeholder, batch[0])
	}
	return b.start(args)
}

func (b *batcher) start(args []string) error {
	for i, arg := range args {
		args[i], _, _ = strings.Cut(arg, "\x00") // which no argument can hold
	}
	parallel := cap(b.slots) > 1
	if parallel {
		b.slots <- struct{}{}
	}
	if err := cmp.Or(b.Err(), b.note(0)); err != nil {
		return err
	}
	if b.ran = true; b.Has("t") {
		quoted := make([]string, len(args))
		for i, arg := range args {
			quoted[i] = gnu.QuoteIfNeeded(arg)
		}
		_, _ = fmt.Fprintln(b.Stderr, strings.Join(quoted, " "))
	}
	if !parallel {
		return b.note(b.execute(args))
	}
	b.running.Go(func() {
		_ = b.note(b.execute(args)) // the next start sees it
		<-b.slots
	})
	return nil
}

// note keeps the worst status, and returns it if that ends xargs.
func (b *batcher) note(status int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.status = max(b.status, status); b.status > someFailed {
		return command.Exit(b.status)
	}
	return nil
}

// execute returns what a command makes of the status of xargs.
func (b *batcher) execute(args []string) int {
	child := command.Child{Args: args}
	if b.Get("a", "-") == "-" {
		child.Stdin = strings.NewReader("")
	}
	switch code, ran := execute(b.Run, child); {
	case !ran:
		return code
	case code == 255:
		b.Warnf("%s: exited with status 255; aborting", args[0])
		return 124
	case code == signalled+int(syscall.SIGPIPE):
		b.Warnf("%s: terminated by signal 13", args[0])
		return 125
	case code != 0:
		return someFailed
	}
	return 0
}
