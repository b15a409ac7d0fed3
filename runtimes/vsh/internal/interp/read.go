package interp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/stream"
)

// readThrough appends at most limit bytes to b, and takes none from f that lie
// past the delimiter. Traps run while it waits.
func (sh *Shell) readThrough(ctx context.Context, f *file, b []byte, delimiter, limit int) ([]byte, error) {
	if f == nil {
		return b, syscall.EBADF
	}
	b = slices.Grow(b, min(limit, max(len(b), 128)))
	into := b[len(b):min(cap(b), len(b)+limit, len(b)+max(len(b), 128))]
	if seeker := f.seeker(); seeker != nil {
		if _, err := seeker.Seek(0, io.SeekCurrent); err == nil {
			n, err := f.read(ctx, into)
			if i := bytes.IndexByte(into[:n], byte(delimiter)); i >= 0 && delimiter >= 0 && i+1 < n {
				_, err = seeker.Seek(int64(i+1-n), io.SeekCurrent)
				n = i + 1
			}
			return b[:len(b)+n], err
		}
	}
	for {
		wait, cancel := ctx, func() {}
		if len(sh.traps.m) > 0 {
			wait, cancel = sh.proc.Wakeable(ctx)
		}
		var n int
		var err error
		if pipe, ok := f.in.(*stream.Pipe); ok {
			n, err = pipe.ReadThrough(wait, into, delimiter)
		} else {
			n, err = f.read(wait, into[:1])
		}
		if cancel(); n > 0 || ctx.Err() != nil || !errors.Is(err, context.Canceled) {
			return b[:len(b)+n], err
		}
		if sh.runTraps(); sh.halted() {
			return b, syscall.EINTR
		}
	}
}

// readRecord appends up to and including the delimiter. The error is [io.EOF] if none came.
func (sh *Shell) readRecord(ctx context.Context, f *file, b []byte, delimiter byte) (record []byte, err error) {
	for start := len(b); err == nil; {
		if b, err = sh.readThrough(ctx, f, b, int(delimiter), stream.Capacity); len(b) > start && b[len(b)-1] == delimiter {
			return b, nil
		} else if len(b) > chargeStep && !sh.fits(2*int64(len(b))) { // it is copied as it grows, and into a variable
			return b, syscall.EINTR
		}
	}
	return b, err
}

// reading is one run of read.
type reading struct {
	*Shell
	flags     flags
	ctx       context.Context
	from      *file
	delimiter byte
	// text is what has been read, and escaped says which of it followed a backslash.
	text    []byte
	escaped map[int]bool
}

func (sh *Shell) inputOf(builtin string, f flags) (from *file, delimiter byte) {
	fd, ok := int64(0), true
	if f.has('u') {
		fd, ok = parseInt(f.value('u'))
	}
	if from = sh.fds.get(int(fd)); !ok || from == nil {
		sh.errorf("%s: %s: invalid file descriptor", builtin, f.value('u'))
		return nil, 0
	} else if f.has('d') {
		return from, (f.value('d') + "\x00")[0]
	}
	return from, '\n'
}

func (sh *Shell) read(args []string) int {
	f, names, ok := sh.flags(args, "ersa:d:i:n:N:p:t:u:")
	if !ok {
		return 2
	}
	r := reading{Shell: sh, flags: f, ctx: sh.ctx, text: sh.scratch[:0]}
	count, countText := int64(-1), f.value('n')
	if f.has('N') {
		countText = f.value('N')
	}
	if f.has('n') || f.has('N') {
		if count, ok = parseInt(countText); !ok || count < 0 {
			return sh.failf(1, "read: %s: invalid number", countText)
		}
	}
	if r.from, r.delimiter = sh.inputOf("read", f); r.from == nil {
		return 1
	}
	var seconds float64
	var err error
	if f.has('t') {
		seconds, err = strconv.ParseFloat(f.value('t'), 64)
	} else if limit := sh.get("TMOUT"); limit != "" {
		seconds, err = strconv.ParseFloat(limit, 64)
	}
	if f.has('t') || seconds > 0 {
		if err != nil || !(seconds >= 0) {
			return sh.failf(1, "read: %s: invalid timeout specification", f.value('t'))
		} else if seconds == 0 {
			pipe, ok := r.from.in.(interface{ Ready() bool })
			return statusOf(ok && pipe.Ready() || !ok && !r.from.terminal)
		}
		var cancel context.CancelFunc
		r.ctx, cancel = context.WithTimeout(sh.ctx, time.Duration(min(seconds, 1e9)*float64(time.Second)))
		defer cancel()
	}
	if len(names) > 0 {
		if _, _, ok := splitReference(names[0]); !ok {
			return sh.failf(1, "read: `%s': not a valid identifier", names[0])
		}
	}
	if lines := count < 0 && r.delimiter == '\n'; r.from.terminal {
		if mode := sh.origin.terminal.SetMode; mode != nil && (f.has('s') || !lines) {
			defer mode(!f.has('s'), lines)()
		}
		sh.warn(f.value('p'))
	}
	sh.scratch = nil // a trap may print meanwhile
	if count < 0 {
		err = r.line()
	} else {
		err = r.characters(count)
	}
	text, status := string(r.text), statusOf(err == nil)
	sh.output(r.text[:0])
	switch {
	case sh.halted():
		return 1
	case errors.Is(err, context.DeadlineExceeded):
		status = 128 + int(syscall.SIGALRM)
	case err != nil && !errors.Is(err, io.EOF):
		return sh.failf(1, "read: read error: %s", command.Reason(err))
	}
	return max(status, statusOf(r.distribute(text, names)))
}

func (r *reading) escape(at int) {
	if r.escaped == nil {
		r.escaped = map[int]bool{}
	}
	r.escaped[at] = true
}

func (r *reading) line() error {
	for {
		start := len(r.text)
		raw, err := r.readRecord(r.ctx, r.from, r.text, r.delimiter)
		ended := err == nil
		r.text = raw[:start]
		for i := start; i < len(raw); i++ {
			c, last := raw[i], err == nil && i == len(raw)-1
			if c == '\\' && !r.flags.has('r') && !last {
				if i++; i == len(raw) {
					break
				}
				if ended = ended && i < len(raw)-1; raw[i] == '\n' {
					continue
				}
				r.escape(len(r.text))
				c, last = raw[i], false
			}
			if c != 0 && !last {
				r.text = append(r.text, c)
			}
		}
		if ended || err != nil || !r.fits(int64(2*len(r.text)+len(r.escaped)*2*stringCost)) {
			return err
		}
	}
}

func (r *reading) characters(count int64) (err error) {
	wide := !r.byteLocale()
	for escaped := false; count > 0 && r.fits(2*int64(len(r.text))); {
		start := len(r.text)
		for err == nil && (len(r.text) == start || wide && !utf8.FullRune(r.text[start:])) {
			r.text, err = r.readThrough(r.ctx, r.from, r.text, -1, 1)
		}
		if len(r.text) == start {
			return err
		}
		switch c := r.text[start]; {
		case escaped && c == '\n':
			r.text, escaped = r.text[:start], false
		case escaped:
			r.escape(start)
			escaped = false
			count--
		case c == '\\' && !r.flags.has('r'):
			r.text, escaped = r.text[:start], true
		case c == r.delimiter && !r.flags.has('N'):
			r.text = r.text[:start]
			return nil
		case c == 0:
			r.text = r.text[:start]
		default:
			count--
		}
	}
	return nil
}

// distribute splits the text among the variables.
func (r *reading) distribute(text string, names []string) bool {
	if len(names) == 0 && !r.flags.has('a') {
		return r.assign("REPLY", text)
	}
	ifs, at := r.ifs(), 0
	if r.flags.has('N') {
		ifs = ""
	}
	blank := func(i int) bool { return isSpace(text[i]) && strings.IndexByte(ifs, text[i]) >= 0 && !r.escaped[i] }
	skipBlanks := func() {
		for at < len(text) && blank(at) {
			at++
		}
	}
	field := func() string {
		start := at
		for {
			n, size := separator(text[at:], ifs)
			if at += n; size == 0 || !r.escaped[at] {
				break
			}
			at += size
		}
		end := at
		if skipBlanks(); at < len(text) && !r.escaped[at] {
			if n, size := separator(text[at:min(at+utf8.UTFMax, len(text))], ifs); n == 0 {
				at += size
				skipBlanks()
			}
		}
		return detach(text[start:end], text)
	}
	if skipBlanks(); r.flags.has('a') {
		var fields []string
		for at < len(text) && r.fits(int64(len(fields))*4*stringCost) {
			fields = append(fields, field())
		}
		name := r.flags.value('a')
		if !script.IsName(name) {
			r.errorf("read: `%s': not a valid identifier", name)
			return false
		}
		return r.assignArray(name, fields)
	}
	for i, name := range names {
		start := at
		value := field()
		if end := len(text); i == len(names)-1 && at < end {
			for blank(end - 1) {
				end--
			}
			value = detach(text[start:end], text)
		}
		if !r.assignText("read", name, value) {
			return false
		}
	}
	return true
}
