package wire

import (
	"encoding/binary"
	"fmt"
	"reflect"
)

// A message is its values one after another, with no names. A number or a length is a varint, a struct is its fields,
// and a pointer is a list of at most one. JSON would change names that are not UTF-8, and gob is not safe against a hostile peer.

// Encode returns a message that holds the values.
func Encode(values ...any) []byte {
	message := make([]byte, 0, 64)
	for _, value := range values {
		message = encode(message, reflect.ValueOf(value))
	}
	return message
}

func encode(to []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Bool:
		if v.Bool() {
			return append(to, 1)
		}
		return append(to, 0)
	case reflect.String:
		return append(binary.AppendUvarint(to, uint64(v.Len())), v.String()...)
	case reflect.Pointer:
		if v.IsNil() {
			return append(to, 0)
		}
		return encode(append(to, 1), v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			to = encode(to, v.Field(i))
		}
		return to
	case reflect.Slice:
		to = binary.AppendUvarint(to, uint64(v.Len()))
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return append(to, v.Bytes()...)
		}
		for i := range v.Len() {
			to = encode(to, v.Index(i))
		}
		return to
	default:
		if v.CanInt() {
			return binary.AppendUvarint(to, uint64(v.Int()))
		}
		return binary.AppendUvarint(to, v.Uint())
	}
}

// Decode fills what target points to from the start of a message, and returns the rest. Bytes are not copied.
func Decode(message []byte, target any) (rest []byte, err error) {
	rest, ok := decode(message, reflect.ValueOf(target).Elem())
	if !ok {
		return nil, fmt.Errorf("%w: a message does not hold a %T", ErrProtocol, target)
	}
	return rest, nil
}

func decode(from []byte, v reflect.Value) (rest []byte, ok bool) {
	if v.Kind() == reflect.Struct {
		ok = true
		for i := 0; ok && i < v.NumField(); i++ {
			from, ok = decode(from, v.Field(i))
		}
		return from, ok
	}
	number, size := binary.Uvarint(from)
	if size <= 0 {
		return nil, false
	}
	from = from[size:]
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		v.SetBool(number != 0)
	case v.CanInt():
		v.SetInt(int64(number))
	case v.CanUint():
		v.SetUint(number)
	case number == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decode(from, v.Elem())
	case number > uint64(len(from)):
		return nil, false
	case kind == reflect.String:
		v.SetString(string(from[:number]))
		return from[number:], true
	case v.Type().Elem().Kind() == reflect.Uint8:
		v.SetBytes(from[:number:number])
		return from[number:], true
	default: // it grows with what is really there, and not by what the length claims
		for i := range int(number) {
			v.Grow(1)
			v.SetLen(i + 1)
			if from, ok = decode(from, v.Index(i)); !ok {
				return nil, false
			}
		}
	}
	return from, true
}
