package quickjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"unicode/utf8"
	"unsafe"
)

// Unmarshal decodes into a zero *v, or one whose pointers lead to zero values,
// as [json.Unmarshal] would. It is quick for
// compact JSON without unknown fields. The data must be valid JSON:
// some faults would go unnoticed.
func Unmarshal(data []byte, v any) error {
	if cap(data) <= maxShared {
		data = bytes.Clone(data)
	}
	return Take(data, v)
}

// maxShared is the capacity up to which strings are parts of the data and not
// copies, and so the most that a short one keeps from being freed.
const maxShared = 1 << 10

// Take is [Unmarshal] for data that nothing will change or use again, as *v may share it.
func Take(data []byte, v any) error {
	if rest, ok := TakeFirst(data, v, ""); ok && (len(rest) == 0 || string(rest) == "\n") {
		return nil
	}
	reflect.ValueOf(v).Elem().SetZero()
	return json.Unmarshal(data, v)
}

// TakeLine is [Take] for the first line of data, and returns the rest.
func TakeLine(data []byte, v any) (rest []byte, err error) {
	if rest, ok := TakeFirst(data, v, "\n"); ok {
		return rest, nil
	}
	reflect.ValueOf(v).Elem().SetZero()
	line, rest, _ := bytes.Cut(data, []byte{'\n'})
	return rest, json.Unmarshal(line, v)
}

// TakeFirst is the quick part of [Take], for a value that ending follows. It
// returns what comes after that. If it gives up, *v may be half filled.
func TakeFirst(data []byte, v any, ending string) (rest []byte, ok bool) {
	p, at := target(v)
	end := p.decode(data, 0, at)
	if end == giveUp || end+len(ending) > len(data) || string(data[end:end+len(ending)]) != ending {
		return nil, false
	}
	return data[end+len(ending):], true
}

// giveUp is returned in place of a position.
const giveUp = -1

// decode reads the value at position i, and returns the position after it.
func (p *plan) decode(data []byte, i int, at unsafe.Pointer) int {
	if i >= len(data) {
		return giveUp
	}
	switch first := data[i]; {
	case p.kind == text && first == '"':
		end := afterPlain(data, i+1)
		if end < len(data) && data[end] == '"' {
			if cap(data) <= maxShared {
				*(*string)(at) = unsafe.String(&data[i+1], end-i-1)
			} else {
				*(*string)(at) = string(data[i+1 : end])
			}
			return end + 1
		}
		if end = afterString(data, i); end != giveUp && utf8.Valid(data[i:end]) {
			*(*string)(at) = unquote(data[i+1 : end-1])
			return end
		}
	case p.kind == boolean && first == 't':
		*(*bool)(at) = true
		return i + len("true")
	case p.kind == boolean && first == 'f':
		*(*bool)(at) = false
		return i + len("false")
	case (p.kind == integer || p.kind == unsigned) && first >= '0' && first <= '9':
		const safeDigits = 18
		var n uint64
		end := i
		for ; end < len(data) && end < i+safeDigits && data[end]-'0' <= 9; end++ {
			n = n*10 + uint64(data[end]-'0')
		}
		*(*uint64)(at) = n
		return end // if the number goes on, the caller finds no delimiter
	case p.kind == raw:
		end := skip(data, i)
		if end != giveUp && cap(data) <= maxShared {
			*(*json.RawMessage)(at) = data[i:end:end]
		} else if end != giveUp {
			*(*json.RawMessage)(at) = bytes.Clone(data[i:end])
		}
		return end
	case p.kind == pointer && first != 'n' && first > ' ':
		target := (*unsafe.Pointer)(at)
		if *target == nil {
			*target = reflect.New(p.elem.typ).UnsafePointer()
		}
		return p.elem.decode(data, i, *target)
	case p.kind == slice && first == '[' && (*sliceHeader)(at).data == nil:
		return p.decodeSlice(data, i+1, at)
	case p.kind == object && first == '{':
		return p.decodeObject(data, i+1, at)
	}
	end := skip(data, i)
	if end == giveUp || json.Unmarshal(data[i:end], reflect.NewAt(p.typ, at).Interface()) != nil {
		return giveUp
	}
	return end
}

// unquote takes what [afterString] has passed.
func unquote(quoted []byte) string {
	out, n := make([]byte, len(quoted)), 0
	for i := 0; i < len(quoted); i, n = i+1, n+1 {
		if out[n] = quoted[i]; quoted[i] == '\\' {
			i++
			out[n] = unescape(quoted[i])
		}
	}
	return unsafe.String(unsafe.SliceData(out), n)
}

func (p *plan) decodeSlice(data []byte, i int, at unsafe.Pointer) int {
	value, s := reflect.NewAt(p.typ, at).Elem(), (*sliceHeader)(at)
	if i < len(data) && data[i] == ']' {
		value.Set(reflect.MakeSlice(p.typ, 0, 0))
		return i + 1
	}
	for ; ; i++ {
		if s.len == s.cap {
			value.Grow(4)
		}
		s.len++
		if i = p.elem.decode(data, i, unsafe.Add(s.data, uintptr(s.len-1)*p.elem.size)); i == giveUp || i >= len(data) {
			return giveUp
		}
		if data[i] == ']' {
			return i + 1
		} else if data[i] != ',' {
			return giveUp
		}
	}
}

func (p *plan) decodeObject(data []byte, i int, at unsafe.Pointer) int {
	if i < len(data) && data[i] == '}' {
		return i + 1
	}
	// Fields mostly come in the struct's order, so the search starts after the last.
	for next := 0; ; i++ {
		var f *field
		for range p.fields {
			if next == len(p.fields) {
				next = 0
			}
			candidate := &p.fields[next]
			next++
			if end := i + len(candidate.key); end <= len(data) && data[end-1] == ':' && string(data[i:end]) == candidate.key {
				f = candidate
				break
			}
		}
		if f == nil {
			return giveUp
		}
		if i = f.plan.decode(data, i+len(f.key), unsafe.Add(at, f.offset)); i == giveUp || i >= len(data) {
			return giveUp
		}
		if data[i] == '}' {
			return i + 1
		} else if data[i] != ',' {
			return giveUp
		}
	}
}

// skip returns the position after the compact value at i.
func skip(data []byte, i int) int {
	for start, depth := i, 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			for i = afterPlain(data, i+1); i < len(data) && data[i] != '"'; i = afterPlain(data, i+1) {
				if data[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']', ',':
			if depth == 0 && i > start {
				return i
			} else if data[i] != ',' {
				depth--
			}
		case ' ', '\t', '\r', '\n':
			if depth == 0 {
				return giveUp
			}
		}
	}
	return giveUp
}
