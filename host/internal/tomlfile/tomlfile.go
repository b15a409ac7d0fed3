// Package tomlfile reads TOML strictly, with errors that give the file and line.
package tomlfile

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// File is a decoded file that can still say where its keys are.
type File struct {
	name string
	text string
}

// typeError matches the library's message for a value of the wrong type.
var typeError = regexp.MustCompile(`^toml: (?:line (\d+) )?\(last key "(.*?)"\): (.*)$`)

// Decode decodes data into the struct at v. A key that v has no field for is
// an error. Name is what errors call the file.
func Decode(name string, data []byte, v any) (*File, error) {
	// Windows PowerShell writes UTF-16, and Notepad may put a mark before UTF-8.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save it as UTF-8", name, err)
	}
	f := &File{name: name, text: string(data)}
	meta, err := toml.Decode(f.text, v)
	if parse, ok := errors.AsType[toml.ParseError](err); ok {
		if parse.LastKey != "" {
			parse.Message = parse.LastKey + ": " + parse.Message
		}
		return nil, fmt.Errorf("%s:%d: %s", name, parse.Position.Line, parse.Message+f.hint(parse.Position))
	} else if err != nil {
		if m := typeError.FindStringSubmatch(err.Error()); m != nil && m[1] != "" {
			return nil, fmt.Errorf("%s:%s: %s: %s", name, m[1], m[2], plainTypes(m[3]))
		}
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for _, key := range meta.Undecoded() {
		if known := keysAt(reflect.TypeOf(v), key); known != nil {
			return nil, f.Errorf(key, "unknown key; the keys here are %s", strings.Join(known, ", "))
		}
	}
	return f, nil
}

// keysAt lists the keys of the deepest struct on the way to key. It returns nil
// inside a [Table], where the library counts the keys of a list's tables as undecoded.
func keysAt(t reflect.Type, key []string) []string {
	var names []string
	for _, part := range key {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t == reflect.TypeFor[Table]() {
			return nil
		}
		if t.Kind() == reflect.Map {
			t = t.Elem()
			continue
		}
		if t.Kind() != reflect.Struct {
			break
		}
		names = nil
		var next reflect.Type
		for _, field := range reflect.VisibleFields(t) {
			if name := field.Tag.Get("toml"); name != "" && name != "-" {
				if names = append(names, name); name == part {
					next = field.Type
				}
			}
		}
		if t = next; t == nil {
			break
		}
	}
	slices.Sort(names)
	return names
}

// Errorf returns an error about a key, with its line if the file has it. A nil
// File stands for settings that came from no file.
func (f *File) Errorf(key []string, format string, args ...any) error {
	err := fmt.Errorf("%s: %w", toml.Key(key), fmt.Errorf(format, args...))
	if f == nil {
		return err
	}
	for n := len(key); n > 0; n-- {
		if line := f.line(key[:n]); line > 0 {
			return fmt.Errorf("%s:%d: %w", f.name, line, err)
		}
	}
	return fmt.Errorf("%s: %w", f.name, err)
}

// ErrorAt gives err the first line that has a value, if the file has it.
func (f *File) ErrorAt(value string, err error) error {
	if f == nil {
		return err
	}
	quoted := regexp.MustCompile(`(?m)^[^#\n]*["']` + regexp.QuoteMeta(value) + `["']`)
	if at := quoted.FindStringIndex(f.text); at != nil {
		return fmt.Errorf("%s:%d: %w", f.name, 1+strings.Count(f.text[:at[0]], "\n"), err)
	}
	return err
}

// Keys returns the keys of a top-level table, in the order in which the file first has them.
func (f *File) Keys(table string) (keys []string) {
	if f == nil {
		return nil
	}
	meta, _ := toml.Decode(f.text, &struct{}{}) // it has been decoded before
	for _, key := range meta.Keys() {
		if len(key) > 1 && strings.EqualFold(key[0], table) && !slices.Contains(keys, key[1]) { // the library too ignores a table's letter case
			keys = append(keys, key[1])
		}
	}
	return keys
}

// refusal fails to decode, since only an error makes the library tell a position.
type refusal struct{}

func (*refusal) UnmarshalTOML(any) error { return errors.ErrUnsupported }

func (f *File) line(key []string) int {
	var top map[string]toml.Primitive
	meta, err := toml.Decode(f.text, &top)
	if err != nil {
		return 0
	}
	tables := []map[string]toml.Primitive{top}
	for i, part := range key {
		at := slices.IndexFunc(tables, func(table map[string]toml.Primitive) bool { _, ok := table[part]; return ok })
		if at < 0 {
			return 0
		}
		value := tables[at][part]
		if i == len(key)-1 {
			parse, _ := errors.AsType[toml.ParseError](meta.PrimitiveDecode(value, &refusal{}))
			return parse.Position.Line
		}
		if tables = nil; meta.PrimitiveDecode(value, &tables) != nil {
			tables = make([]map[string]toml.Primitive, 1)
			if meta.PrimitiveDecode(value, &tables[0]) != nil {
				return 0
			}
		}
	}
	return 0
}

// Table is a TOML table whose keys are free.
type Table map[string]any

// UnmarshalTOML implements [toml.Unmarshaler].
func (t *Table) UnmarshalTOML(value any) error {
	table, ok := value.(map[string]any)
	if !ok {
		return errors.New("must be a table")
	}
	*t = table
	return nil
}
