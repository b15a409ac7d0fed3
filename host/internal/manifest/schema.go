package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// maxFieldErrors bounds the list in one reply.
const maxFieldErrors = 20

const unknownField = "is not a known field; /openapi.json lists those of each route"

var schemaProperty = regexp.MustCompile(`/properties/([^/]+)`)

// inputSchema is a route's compiled schema, and what building an input needs of it.
type inputSchema struct {
	compiled   *jsonschema.Schema
	properties map[string]property
	// closed says that a field which is not among the properties is an error.
	closed bool
}

type property struct {
	Type    any `json:"type"`
	Default any `json:"default"`
	Format  any `json:"format"`
	// Properties has the schemas of an object's own fields.
	Properties map[string]any `json:"properties"`
}

// stringFormat makes a JSON Schema format out of a check of strings.
func stringFormat(name, complaint string, bad func(string) bool) *jsonschema.Format {
	return &jsonschema.Format{Name: name, Validate: func(v any) error {
		if s, ok := v.(string); ok && bad(s) {
			return errors.New(complaint)
		}
		return nil
	}}
}

func compileInput(input map[string]any) (*inputSchema, error) {
	s := &inputSchema{}
	if input == nil {
		return s, nil
	}
	text, err := json.Marshal(input)
	if err != nil {
		return nil, fmt.Errorf("input: %w", err)
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("input: %w", err)
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // a $ref reads no file
	c.AssertFormat()
	c.RegisterFormat(stringFormat("argument", "must not contain a NUL character", func(s string) bool {
		return strings.Contains(s, "\x00")
	}))
	c.RegisterFormat(stringFormat("variable", `must be a variable's name, without "=" or NUL`, func(s string) bool {
		return s == "" || strings.ContainsAny(s, "=\x00")
	}))
	c.RegisterFormat(stringFormat("id", `must be at most 256 bytes, without "/" or control characters`, func(s string) bool {
		return len(s) > 256 || s == "." || s == ".." || strings.ContainsFunc(s, func(r rune) bool { return r == '/' || unicode.IsControl(r) })
	}))
	const location = "manifest:///input"
	if err = c.AddResource(location, doc); err == nil {
		s.compiled, err = c.Compile(location)
	}
	if err != nil {
		return nil, fmt.Errorf("input is not a JSON Schema: %w", err)
	}
	var top struct {
		Properties map[string]property `json:"properties"`
	}
	if err := json.Unmarshal(text, &top); err != nil {
		return nil, fmt.Errorf("input: each property must be a table: %w", err)
	}
	s.properties, s.closed = top.Properties, input["additionalProperties"] == false
	return s, nil
}

// validate lists the faults of input. Source says which fields came from the
// path or the query.
func (s *inputSchema) validate(input map[string]any, source map[string]string) []FieldError {
	if s.compiled == nil {
		return nil
	}
	failure, ok := errors.AsType[*jsonschema.ValidationError](s.compiled.Validate(input))
	if !ok {
		return nil
	}
	var fields []FieldError
	add := func(path []string, msg, kind string) {
		place := "body"
		if len(path) > 0 {
			place = cmp.Or(source[path[0]], place)
		}
		fields = append(fields, FieldError{Loc: append([]string{place}, path...), Msg: msg, Type: kind})
	}
	var walk func(*jsonschema.ValidationError, []string)
	walk = func(e *jsonschema.ValidationError, path []string) {
		if bad, ok := e.ErrorKind.(*kind.PropertyNames); ok {
			// The library reuses the memory of this kind's InstanceLocation.
			path = nil
			for _, m := range schemaProperty.FindAllStringSubmatch(e.SchemaURL, -1) {
				path = append(path, m[1])
			}
			path = append(path, bad.Property)
		} else if len(e.InstanceLocation) > 0 {
			path = e.InstanceLocation
		}
		for _, cause := range e.Causes {
			walk(cause, path)
		}
		switch k := e.ErrorKind.(type) {
		case *kind.Required:
			for _, name := range k.Missing {
				add(append(slices.Clip(path), name), "is required", "missing")
			}
		case *kind.AdditionalProperties:
			for _, name := range k.Properties {
				add(append(slices.Clip(path), name), unknownField, "extra_forbidden")
			}
		case *kind.Type:
			add(path, fmt.Sprintf("must be of type %s, not %s", strings.Join(k.Want, " or "), k.Got), "type_error")
		case *kind.Format:
			add(path, k.Err.Error(), "value_error")
		default:
			if len(e.Causes) == 0 {
				add(path, k.LocalizedString(message.NewPrinter(language.English)), "value_error")
			}
		}
	}
	walk(failure, nil)
	slices.SortStableFunc(fields, func(a, b FieldError) int { return slices.Compare(a.Loc, b.Loc) })
	return fields[:min(len(fields), maxFieldErrors)]
}
