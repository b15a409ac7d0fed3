package quickjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
	"unicode/utf8"
	"unsafe"
)

// maxDepth stops at a value that contains itself.
const maxDepth = 1000

// Append appends *v as [json.Marshal] would, but with no escaping for HTML.
func Append(out []byte, v any) ([]byte, error) {
	p, at := target(v)
	return p.encode(out, at, 0)
}

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func (p *plan) encode(out []byte, at unsafe.Pointer, depth int) (_ []byte, err error) {
	if depth++; depth > maxDepth {
		return nil, errors.New("json: a value is nested too deeply, or contains itself")
	}
	switch p.kind {
	case text:
		return appendString(out, *(*string)(at)), nil
	case boolean:
		return strconv.AppendBool(out, *(*bool)(at)), nil
	case integer:
		return strconv.AppendInt(out, *(*int64)(at), 10), nil
	case unsigned:
		return strconv.AppendUint(out, *(*uint64)(at), 10), nil
	case appender:
		value := p.sample
		(*words)(unsafe.Pointer(&value)).data = at
		return value.AppendJSON(out), nil
	case pointer:
		if target := *(*unsafe.Pointer)(at); target != nil {
			return p.elem.encode(out, target, depth)
		}
	case dynamic:
		if value := *(*any)(at); value != nil {
			held := planFor(reflect.TypeOf(value))
			if held.size > unsafe.Sizeof(at) { // so the interface points to it
				return held.encode(out, (*words)(at).data, depth)
			}
			addressable := reflect.New(held.typ)
			addressable.Elem().Set(reflect.ValueOf(value))
			return held.encode(out, addressable.UnsafePointer(), depth)
		}
	case slice:
		if s := (*sliceHeader)(at); s.data != nil {
			out = append(out, '[')
			for i := 0; i < s.len && err == nil; i++ {
				if i > 0 {
					out = append(out, ',')
				}
				out, err = p.elem.encode(out, unsafe.Add(s.data, uintptr(i)*p.elem.size), depth)
			}
			return append(out, ']'), err
		}
	case object:
		out = append(out, '{')
		for i, opened := 0, len(out); i < len(p.fields) && err == nil; i++ {
			f := &p.fields[i]
			if f.omitEmpty && f.plan.empty(unsafe.Add(at, f.offset)) {
				continue
			}
			if len(out) > opened {
				out = append(out, ',')
			}
			out, err = f.plan.encode(append(out, f.key...), unsafe.Add(at, f.offset), depth)
		}
		return append(out, '}'), err
	default:
		if p.kind == raw && compact(*(*[]byte)(at)) {
			return append(out, *(*[]byte)(at)...), nil
		}
		buf := bytes.NewBuffer(out)
		enc := json.NewEncoder(buf)
		enc.SetEscapeHTML(false)
		if err := enc.Encode(reflect.NewAt(p.typ, at).Interface()); err != nil {
			return nil, err
		}
		return buf.Bytes()[:buf.Len()-1], nil // less its newline
	}
	return append(out, "null"...), nil
}

func (p *plan) empty(at unsafe.Pointer) bool {
	switch p.kind {
	case text:
		return *(*string)(at) == ""
	case boolean:
		return !*(*bool)(at)
	case integer, unsigned:
		return *(*uint64)(at) == 0
	case pointer:
		return *(*unsafe.Pointer)(at) == nil
	case slice, raw:
		return (*sliceHeader)(at).len == 0
	case dynamic:
		return *(*any)(at) == nil
	case object:
		return false
	}
	if p.isMap && *(*unsafe.Pointer)(at) == nil {
		return true
	}
	switch v := reflect.NewAt(p.typ, at).Elem(); v.Kind() {
	case reflect.Array, reflect.Map, reflect.Slice, reflect.String:
		return v.Len() == 0
	default:
		return v.Kind() != reflect.Struct && v.IsZero()
	}
}

func appendString(out []byte, s string) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	clean := 0
	data := unsafe.Slice(unsafe.StringData(s), len(s))
	for i := afterPlain(data, 0); i < len(s); i = afterPlain(data, i) {
		b := s[i]
		r, size := utf8.DecodeRuneInString(s[i:])
		if size > 1 {
			i += size
			continue
		}
		out = append(out, s[clean:i]...)
		switch r {
		case '"', '\\':
			out = append(out, '\\', b)
		case '\n':
			out = append(out, `\n`...)
		case '\t':
			out = append(out, `\t`...)
		case utf8.RuneError:
			out = append(out, `\ufffd`...)
		default:
			out = append(out, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		}
		i++
		clean = i
	}
	return append(append(out, s[clean:]...), '"')
}
