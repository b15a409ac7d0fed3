package meter

import (
	"errors"
	"io"
)

// reader decodes the binary format. After its first error it reads zeros.
type reader struct {
	data []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.data, r.err = nil, err
	}
}

func (r *reader) more() bool { return len(r.data) > 0 }

func (r *reader) bytes(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.fail(io.ErrUnexpectedEOF)
		return nil
	}
	p := r.data[:n:n]
	r.data = r.data[n:]
	return p
}

func (r *reader) byte() byte {
	if p := r.bytes(1); p != nil {
		return p[0]
	}
	return 0
}

// uint reads a LEB128 number. It also serves to skip a signed one.
func (r *reader) uint() (value uint64) {
	for shift := 0; shift < 70; shift += 7 {
		b := r.byte()
		if value |= uint64(b&0x7f) << shift; b < 0x80 {
			return value
		}
	}
	r.fail(errors.New("a number is too long"))
	return 0
}

// int reads a signed LEB128 number.
func (r *reader) int() int64 {
	before := len(r.data)
	value := r.uint()
	unused := max(0, 64-7*(before-len(r.data)))
	return int64(value) << unused >> unused
}

func appendInt(out []byte, n int64) []byte {
	for ; n < -0x40 || n >= 0x40; n >>= 7 {
		out = append(out, byte(n)|0x80)
	}
	return append(out, byte(n)&0x7f)
}

func (r *reader) name() string { return string(r.bytes(r.uint())) }

// limits reads those of a memory or table, and returns the minimum.
func (r *reader) limits() uint64 {
	hasMax := r.byte()&1 != 0
	minimum := r.uint()
	if hasMax {
		r.uint()
	}
	return minimum
}
