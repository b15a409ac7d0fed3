package rules

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
)

// Schema is the JSON Schema of a handler's input, as [Schema.BuildInput] needs it.
type Schema struct {
	Properties map[string]Property `json:"properties"`
	// Closed says that a field which is not among the properties is an error.
	Closed bool `json:"-"`
	// Validate lists the faults of an input, each with the path to its field as
	// Loc. If it is nil, every input is valid.
	Validate func(input map[string]any) []FieldError `json:"-"`
}

// Property is the schema of one field of an input.
type Property struct {
	Type    any `json:"type"`
	Default any `json:"default"`
	Format  any `json:"format"`
	// Properties has the schemas of an object's own fields.
	Properties map[string]any `json:"properties"`
}

// ReadSchema reads the input table of a route or tool. The caller supplies [Schema.Validate].
func ReadSchema(input map[string]any) (*Schema, error) {
	s := &Schema{Closed: input["additionalProperties"] == false}
	text, err := json.Marshal(input)
	if err != nil {
		return nil, fmt.Errorf("input: %w", err)
	}
	if err := json.Unmarshal(text, s); err != nil {
		return nil, fmt.Errorf("input: each property must be a table: %w", err)
	}
	return s, nil
}

// Format is a format of strings that Sandhost adds to those of JSON Schema.
type Format struct {
	Name      string
	Complaint string
	Refuses   func(text string) bool
}

// Formats lists the added formats.
func Formats() []Format {
	return []Format{
		{"argument", "must not contain a NUL character", func(s string) bool { return strings.Contains(s, "\x00") }},
		{"variable", `must be a variable's name, without "=" or NUL`, func(s string) bool { return s == "" || strings.ContainsAny(s, "=\x00") }},
		{"id", `must be at most 256 bytes, without "/" or control characters`, func(s string) bool {
			return len(s) > 256 || s == "." || s == ".." || strings.ContainsFunc(s, func(r rune) bool { return r == '/' || unicode.IsControl(r) })
		}},
	}
}

// MissingField is the fault of a required field that is absent.
func MissingField(path []string) FieldError {
	return FieldError{Loc: path, Msg: "is required", Type: "missing"}
}

// UnknownField is the fault of a field that the schema forbids.
func UnknownField(path []string) FieldError {
	return FieldError{Loc: path, Msg: "is not a known field; /openapi.json lists those of each route", Type: "extra_forbidden"}
}

// WrongType is the fault of a field that has none of the wanted JSON types.
func WrongType(path, want []string, got string) FieldError {
	return FieldError{Loc: path, Msg: fmt.Sprintf("must be of type %s, not %s", strings.Join(want, " or "), got), Type: "type_error"}
}

// WrongValue is any other fault of a field.
func WrongValue(path []string, message string) FieldError {
	return FieldError{Loc: path, Msg: message, Type: "value_error"}
}
