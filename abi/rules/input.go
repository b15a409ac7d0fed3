package rules

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// FieldError says what is wrong with one field, in the shape that AIO clients parse.
type FieldError struct {
	Loc  []string `json:"loc"`
	Msg  string   `json:"msg"`
	Type string   `json:"type"`
}

// InputError lists what is wrong with a request.
type InputError struct{ Fields []FieldError }

func (e *InputError) Error() string {
	parts := make([]string, len(e.Fields))
	for i, field := range e.Fields {
		parts[i] = strings.Join(field.Loc[min(1, len(field.Loc)-1):], ".") + ": " + field.Msg
	}
	return strings.Join(parts, "; ")
}

// BadValue says what is wrong with a request's body, or with the field at a path in it.
func BadValue(message string, path ...string) error {
	return &InputError{Fields: []FieldError{{Loc: append([]string{"body"}, path...), Msg: message, Type: "value_error"}}}
}

func bodyError(format string, args ...any) error {
	return &InputError{Fields: []FieldError{{Loc: []string{"body"}, Msg: fmt.Sprintf(format, args...), Type: "json_invalid"}}}
}

// credentialParameters may be in the query of any request.
var credentialParameters = []string{"ticket", "api_key"}

// maxFieldErrors bounds the list in one reply.
const maxFieldErrors = 20

// BuildInput merges a request's body, query and path parameters into the
// handler's input, and checks it. A bad request gives an [*InputError].
//
// Where the schema lists properties, no others are passed on, so a guest never
// sees a field that was not checked. With additionalProperties = false they are
// refused instead, in the query too. InQuery says which fields the route takes
// from the query.
func (s *Schema) BuildInput(body []byte, query url.Values, params map[string]string, inQuery func(name string) bool) ([]byte, error) {
	input, err := decodeObject(body)
	if err != nil {
		return nil, err
	}
	source := map[string]string{}
	for name, values := range query {
		if inQuery(name) {
			input[name], source[name] = values[len(values)-1], "query"
		} else if s.Closed && !slices.Contains(credentialParameters, name) {
			return nil, &InputError{Fields: []FieldError{{Loc: []string{"query", name}, Msg: "is not a query parameter of this route", Type: "extra_forbidden"}}}
		}
	}
	for name, value := range params {
		input[name], source[name] = value, "path"
	}
	for name, value := range input {
		property, declared := s.Properties[name]
		if !declared && s.Closed {
			continue // the schema refuses it
		}
		if value == nil || !declared && s.Properties != nil && source[name] == "" {
			delete(input, name)
		} else {
			input[name] = coerce(value, property.Type)
			coerceFields(value, property.Properties)
		}
	}
	for name, property := range s.Properties {
		if _, given := input[name]; !given && property.Default != nil {
			input[name] = property.Default
		}
	}
	if fields := s.faults(input, source); len(fields) > 0 {
		return nil, &InputError{Fields: fields}
	}
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(input); err != nil {
		return nil, bodyError("%v", err)
	}
	return out.Bytes(), nil
}

// faults lists what is wrong with input. Source says which fields came from the path or the query.
func (s *Schema) faults(input map[string]any, source map[string]string) []FieldError {
	if s.Validate == nil {
		return nil
	}
	fields := s.Validate(input)
	for i, field := range fields {
		place := "body"
		if len(field.Loc) > 0 {
			place = cmp.Or(source[field.Loc[0]], place)
		}
		fields[i].Loc = append([]string{place}, field.Loc...)
	}
	slices.SortStableFunc(fields, func(a, b FieldError) int { return slices.Compare(a.Loc, b.Loc) })
	return fields[:min(len(fields), maxFieldErrors)]
}

func decodeObject(body []byte) (map[string]any, error) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if len(body) == 0 {
		return map[string]any{}, nil
	}
	if !utf8.Valid(body) {
		return nil, bodyError("is not UTF-8; encode the JSON as UTF-8")
	}
	var value any
	dec := json.NewDecoder(bytes.NewReader(body))
	dec.UseNumber()
	if err := dec.Decode(&value); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, bodyError("is not valid JSON: %v at byte %d", err, syntax.Offset)
		}
		return nil, bodyError("is not valid JSON: it ends too soon")
	}
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return nil, bodyError("is not valid JSON: more follows the value that ends at byte %d", dec.InputOffset())
	}
	switch object := value.(type) {
	case nil:
		return map[string]any{}, nil
	case map[string]any:
		return object, nil
	}
	return nil, bodyError("must be a JSON object")
}

// coerceFields applies [coerce] to the fields of an object, at any depth that the schema describes.
func coerceFields(value any, properties map[string]any) {
	object, _ := value.(map[string]any)
	for name, schema := range properties {
		if field, given := object[name]; given {
			described, _ := schema.(map[string]any)
			inner, _ := described["properties"].(map[string]any)
			kind := described["type"]
			// Only at the top is a null dropped, so such a field often allows it.
			if kinds, _ := kind.([]any); len(kinds) == 2 && slices.Contains(kinds, "null") {
				kind = kinds[1-slices.Index(kinds, "null")]
			}
			object[name] = coerce(field, kind)
			coerceFields(field, inner)
		}
	}
}

// maxExact is the largest whole number that every JSON reader holds exactly.
const maxExact = 1 << 53

// coerce takes the loose forms that AIO's server takes, and that a query must
// use: "30" and 30.0 for 30, and "true" for true. Anything else is left for
// the schema to refuse.
func coerce(value, kind any) any {
	var text string
	switch v := value.(type) {
	case string:
		text = strings.TrimSpace(v)
	case json.Number:
		text = string(v)
	default:
		return value
	}
	switch kind {
	case "boolean":
		if b, err := strconv.ParseBool(text); err == nil {
			return b
		}
	case "integer", "number":
		n, err := strconv.ParseFloat(text, 64)
		switch {
		case err != nil || math.IsNaN(n) || math.IsInf(n, 0):
			return text
		case kind == "integer":
			// Beyond this nothing is counted in earnest, and a guest's integers would overflow.
			return json.Number(strconv.FormatFloat(max(-maxExact, min(n, maxExact)), 'f', -1, 64))
		}
		return json.Number(strconv.FormatFloat(n, 'g', -1, 64))
	}
	return value
}
