package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sandhost/sandhost/abi/rules"
)

var schemaProperty = regexp.MustCompile(`/properties/([^/]+)`)

// checkerOf gives the validator one of the formats that Sandhost adds.
func checkerOf(format rules.Format) *jsonschema.Format {
	return &jsonschema.Format{Name: format.Name, Validate: func(v any) error {
		if s, ok := v.(string); ok && format.Refuses(s) {
			return errors.New(format.Complaint)
		}
		return nil
	}}
}

func compileInput(input map[string]any) (*rules.Schema, error) {
	if input == nil {
		return &rules.Schema{}, nil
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
	for _, format := range rules.Formats() {
		c.RegisterFormat(checkerOf(format))
	}
	var compiled *jsonschema.Schema
	const location = "manifest:///input"
	if err = c.AddResource(location, doc); err == nil {
		compiled, err = c.Compile(location)
	}
	if err != nil {
		return nil, fmt.Errorf("input is not a JSON Schema: %w", err)
	}
	s, err := rules.ReadSchema(input)
	if err != nil {
		return nil, err
	}
	s.Validate = func(input map[string]any) []FieldError { return validate(compiled, input) }
	return s, nil
}

// validate is [rules.Schema.Validate].
func validate(compiled *jsonschema.Schema, input map[string]any) (fields []FieldError) {
	failure, ok := errors.AsType[*jsonschema.ValidationError](compiled.Validate(input))
	if !ok {
		return nil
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
				fields = append(fields, rules.MissingField(append(slices.Clip(path), name)))
			}
		case *kind.AdditionalProperties:
			for _, name := range k.Properties {
				fields = append(fields, rules.UnknownField(append(slices.Clip(path), name)))
			}
		case *kind.Type:
			fields = append(fields, rules.WrongType(path, k.Want, k.Got))
		case *kind.Format:
			fields = append(fields, rules.WrongValue(path, k.Err.Error()))
		default:
			if len(e.Causes) == 0 {
				fields = append(fields, rules.WrongValue(path, k.LocalizedString(message.NewPrinter(language.English))))
			}
		}
	}
	walk(failure, nil)
	return fields
}
