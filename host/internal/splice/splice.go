// Package splice writes a plugin's payload with log ranges put in place of its
// marks, in flat memory however long the ranges are.
package splice

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

// maxField bounds a range that is parsed for one of its members.
const maxField = 32 << 20

// Body is a payload that is ready to write. It keeps its logs until released.
type Body struct {
	values  []value
	rest    []byte
	objects objectCache
	masks   *mask.Set
}

// value is a splice, and the literal bytes before it.
type value struct {
	before   []byte
	as       abi.Encoding
	maxChars int
	parts    []part
	masks    *mask.Set
}

type part struct {
	abi.Part
	log *bytelog.Log
	// objects is shared by the parts of a body.
	objects *objectCache
}

// New finds the marks in payload. Open returns a log with a reference for the Body.
func New(payload []byte, splices []abi.Splice, open func(abi.Handle) (*bytelog.Log, error)) (*Body, error) {
	b := &Body{rest: payload}
	for _, s := range splices {
		if err := b.add(s, open); err != nil {
			b.Release()
			return nil, err
		}
	}
	return b, nil
}

// CheckEncoding fails for an encoding that this host does not have.
func CheckEncoding(as abi.Encoding) error {
	switch as {
	case "", abi.AsText, abi.AsPlain, abi.AsBase64, abi.AsRaw:
		return nil
	}
	return abi.Errorf(abi.CodeUnsupported, "there is no encoding %q", as)
}

func (b *Body) add(s abi.Splice, open func(abi.Handle) (*bytelog.Log, error)) error {
	if err := CheckEncoding(s.As); err != nil {
		return err
	}
	before, after, found := bytes.Cut(b.rest, []byte(`"`+s.Mark+`"`))
	if !found || s.Mark == "" {
		return abi.Errorf(abi.CodeInvalid, "the mark %q is not in the payload, in quotes, after the marks before it", s.Mark)
	}
	b.values, b.rest = append(b.values, value{before: before, as: s.As, maxChars: s.MaxChars}), after
	v := &b.values[len(b.values)-1]
	for _, p := range s.Parts {
		var log *bytelog.Log
		if p.Log != "" {
			if p.From < 0 || p.To < p.From || p.Field != "" && p.To-p.From > maxField {
				return abi.Errorf(abi.CodeInvalid, "[%d, %d) is not a range that can be spliced", p.From, p.To)
			}
			var err error
			if log, err = open(p.Log); err != nil {
				return err
			}
		}
		v.parts = append(v.parts, part{Part: p, log: log, objects: &b.objects})
	}
	return nil
}

// Release lets go of the logs.
func (b *Body) Release() {
	for _, v := range b.values {
		for _, p := range v.parts {
			if p.log != nil {
				p.log.Release()
			}
		}
	}
	b.values, b.objects = nil, objectCache{}
}

// Render writes the body. It makes many small writes, so w should be buffered.
func (b *Body) Render(w io.Writer) error {
	out := &stickyWriter{to: w}
	for _, v := range b.values {
		out.put(v.before)
		v.render(out)
	}
	out.put(b.rest)
	return out.err
}

// render leaves errors in out, where they also end the reading of logs.
func (v value) render(out *stickyWriter) {
	if v.as == abi.AsRaw {
		for _, p := range v.parts {
			p.copyRaw(out, v.masks)
		}
		return
	}
	out.put([]byte{'"'})
	if v.as == abi.AsBase64 {
		enc := base64.NewEncoder(base64.StdEncoding, out)
		w, flush := v.masked(enc)
		for _, p := range v.parts {
			p.copyBytes(w, false)
		}
		flush()
		_ = enc.Close()
	} else {
		v.renderText(out)
	}
	out.put([]byte{'"'})
}

func (v value) renderText(out *stickyWriter) {
	var w io.Writer = &jsonEscaper{to: out}
	if v.maxChars > 0 && v.maxChars <= termtext.MaxCut {
		cutter := termtext.NewCutter(w, v.maxChars)
		defer func() { _ = cutter.Flush() }()
		w = cutter
	}
	valid := &validUTF8{to: w}
	defer valid.flush()
	w, flush := v.masked(valid)
	defer flush()
	if v.as == abi.AsPlain {
		plain := termtext.NewPlain(w)
		defer func() { _ = plain.Flush() }()
		w = plain
	}
	for _, p := range v.parts {
		if p.log == nil || p.Field != "" {
			p.copyBytes(w, false)
		} else {
			p.copyText(w)
		}
	}
}

func (p part) copyBytes(w io.Writer, raw bool) {
	switch {
	case p.log == nil:
		_, _ = io.WriteString(w, p.Text)
	case p.Field != "":
		_, _ = w.Write(p.member(raw))
	default:
		p.log.Each(p.From, p.To, func(piece []byte, _ int64) bool {
			_, err := w.Write(piece)
			return err == nil
		})
	}
}

func (p part) member(raw bool) []byte {
	member := p.objects.members(p.log, p.From, p.To)[p.Field]
	if !raw {
		var text string
		_ = json.Unmarshal(member, &text) // what is no string has no text
		return []byte(text)
	}
	if member == nil {
		return []byte("null")
	}
	if member = withoutLoneSurrogates(member); utf8.Valid(member) {
		return member // without the copy
	}
	return bytes.ToValidUTF8(member, []byte(replacement))
}

func (p part) copyText(w io.Writer) {
	next := charStart(p.log, p.From)
	p.log.Each(next, charStart(p.log, p.To), func(piece []byte, at int64) bool {
		end := at + int64(len(piece))
		if at > next {
			for n := 1; n < utf8.UTFMax && len(piece) > 0 && !utf8.RuneStart(piece[0]); n++ {
				piece, at = piece[1:], at+1
			}
			_, _ = fmt.Fprintf(w, "[... %d bytes dropped: %s ...]\n", at-next, p.log.DropCause())
		}
		next = end
		_, err := w.Write(piece)
		return err == nil
	})
}

// charStart moves an offset that is inside a character back to its start.
func charStart(log *bytelog.Log, offset int64) int64 {
	if offset == 0 {
		return 0
	}
	around, from := log.Read(offset-(utf8.UTFMax-1), offset+1)
	if i := offset - from; i > 0 && i < int64(len(around)) && !utf8.RuneStart(around[i]) {
		return offset - int64(termtext.Partial(around[:i]))
	}
	return offset
}
