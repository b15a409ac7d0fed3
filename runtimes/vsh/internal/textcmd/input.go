package textcmd

import (
	"errors"
	"fmt"
	"io"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// input is an open operand. Reading it first flushes the output, so that every
// command streams, and stops once its reader has gone.
type input struct {
	job  *job
	name string
	from io.Reader
}

// readError is a failure of one operand, after which the others are still read.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

func (in *input) Read(p []byte) (int, error) {
	if err := in.job.out.flush(); err != nil {
		return 0, err
	}
	n, err := in.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = readError{fmt.Errorf("%s: %s", in.name, command.Reason(err))}
	}
	return n, err
}

func (in *input) Seek(offset int64, whence int) (int64, error) {
	if seeker, ok := in.from.(io.Seeker); ok {
		return seeker.Seek(offset, whence)
	}
	return 0, errors.ErrUnsupported
}

func (in *input) close() {
	if closer, ok := in.from.(io.Closer); ok && in.name != "-" {
		_ = closer.Close() // it was only read
	}
}

// regularSize returns the size of what r reads, if that is a regular file.
func regularSize(r io.Reader) (int64, bool) {
	if info := gnu.RegularFile(r); info != nil {
		return info.Size(), true
	}
	return 0, false
}

func (j *job) open(name string) (*input, error) {
	if name == "-" {
		return &input{j, name, j.Stdin}, nil
	}
	f, err := j.Open(name)
	return &input{j, name, f}, err
}

func (j *job) names() []string {
	if len(j.Operands) == 0 {
		return []string{"-"}
	}
	return j.Operands
}

// fail is Failf, after the output so far.
func (j *job) fail(format string, args ...any) {
	if j.out.flush() == nil {
		j.Failf(format, args...)
	}
}

// eachInput visits the operands, or stdin. One that cannot be read is reported and left out.
func (j *job) eachInput(visit func(*input) error) error {
	return j.eachInputSaying("%s: %s", visit)
}

// eachInputSaying takes the wording for a file that does not open.
func (j *job) eachInputSaying(format string, visit func(*input) error) error {
	for _, name := range j.names() {
		in, err := j.open(name)
		if err != nil {
			j.fail(format, name, command.Reason(err))
			continue
		}
		err = visit(in)
		if in.close(); errors.As(err, new(readError)) {
			j.fail("%s", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (in *input) lines() *command.Lines {
	lines := in.job.Lines(in)
	lines.Separator = in.job.eol
	return lines
}

func (in *input) eachLine(visit func(line []byte, terminated bool) error) error {
	lines := in.lines()
	defer lines.Close()
	for {
		line, terminated, err := lines.Next()
		if err == nil {
			err = visit(line, terminated)
		}
		if err != nil {
			return unlessEOF(err)
		}
	}
}

// eachBlock visits the bytes as they come. The visitor may return [io.EOF] to stop.
func (in *input) eachBlock(visit func([]byte) error) error {
	// The operands share one buffer, and a visitor that reads too gets its own.
	buf := in.job.block
	if in.job.block = nil; buf == nil {
		buf = make([]byte, 2<<10)
	}
	defer func() { in.job.block = buf }()
	for {
		n, err := in.Read(buf)
		if n > 0 {
			if err := visit(buf[:n]); err != nil {
				return unlessEOF(err)
			}
		}
		if err != nil {
			return unlessEOF(err)
		}
		if n == len(buf) && n < blockSize {
			buf = make([]byte, min(4*n, blockSize))
		}
	}
}

func (j *job) eachLine(visit func(line []byte, terminated bool) error) error {
	return j.eachInput(func(in *input) error { return in.eachLine(visit) })
}

func (j *job) eachBlock(visit func([]byte) error) error {
	return j.eachInput(func(in *input) error { return in.eachBlock(visit) })
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// grow makes room for n more elements of the given size in s, within the memory limit.
func grow[T any](j *job, s []T, n, size int) ([]T, error) {
	if len(s)+n <= cap(s) {
		return s, nil
	}
	room := max(len(s)+n, cap(s)+cap(s)/2, 64)
	if err := j.Reserve(int64(room-cap(s)) * int64(size)); err != nil {
		return nil, err
	}
	return append(make([]T, 0, room), s...), nil
}

// keep copies p over the contents of s, within the memory limit.
func (j *job) keep(s, p []byte) ([]byte, error) {
	s, err := grow(j, s[:0], len(p), 1)
	if err != nil {
		return nil, err
	}
	return append(s, p...), nil
}

// slurp appends all of an input to data.
func (in *input) slurp(data []byte) ([]byte, error) {
	size, _ := regularSize(in.from)
	for room := int(size) + 1; ; room = 1 {
		grown, err := grow(in.job, data, max(room, 2<<10), 1)
		if err != nil {
			return data, err
		}
		n, err := in.Read(grown[len(grown):cap(grown)])
		if data = grown[:len(grown)+n]; err != nil {
			return data, unlessEOF(err)
		}
	}
}
