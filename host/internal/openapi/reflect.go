package openapi

import (
	"encoding"
	"encoding/json"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/host/internal/manifest"
)

// schemaOf describes what package json makes of a Go type. A struct with a name becomes one of the document's components.
func (d *document) schemaOf(t reflect.Type) schema {
	writesItself := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]())
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[manifest.NoData]():
		return schema{"type": "null"}
	case t == reflect.TypeFor[time.Time]():
		return schema{"type": "string", "format": "date-time"}
	case kind == reflect.Pointer:
		return d.schemaOf(t.Elem())
	case kind == reflect.Interface, writesItself && (kind == reflect.Struct || kind == reflect.Slice || kind == reflect.Map):
		return schema{}
	case writesItself: // as a duration does, in seconds
		text, _ := json.Marshal(reflect.New(t).Interface()) // without any, it may be anything
		return schemaLike(text)
	case kind == reflect.Bool:
		return schema{"type": "boolean"}
	case kind == reflect.String, kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return schema{"type": "string"}
	case kind == reflect.Float32, kind == reflect.Float64:
		return schema{"type": "number"}
	case kind == reflect.Slice, kind == reflect.Array:
		return schema{"type": "array", "items": d.schemaOf(t.Elem())}
	case kind == reflect.Map:
		return schema{"type": "object", "additionalProperties": orNull(t.Elem(), d.schemaOf(t.Elem()))}
	case kind != reflect.Struct:
		return schema{"type": "integer"}
	}
	object := schema{"type": "object", "properties": schema{}, "required": []string{}}
	if t.Name() == "" {
		return d.withFields(object, t, true)
	}
	name := path.Base(t.PkgPath()) + "." + strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	name, _, _ = strings.Cut(ownTag+"."+name, "[")
	if d.Components.Schemas[name] == nil {
		d.Components.Schemas[name] = object // first, as a field may have this type again
		d.withFields(object, t, true)
	}
	return reference(name)
}

// withFields adds a struct's fields to the schema of an object. Without always, the struct itself may be absent.
func (d *document) withFields(object schema, t reflect.Type, always bool) schema {
	properties := object["properties"].(schema)
	var embedded []reflect.Type
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			embedded = append(embedded, field.Type)
			continue
		} else if name == "" {
			name = field.Name
		}
		if _, hidden := properties[name]; hidden || name == "-" || !field.IsExported() {
			continue
		}
		if properties[name] = d.schemaOf(field.Type); strings.Contains(options, "omit") {
			continue
		}
		if properties[name] = orNull(field.Type, properties[name].(schema)); always {
			object["required"] = append(object["required"].([]string), name)
		}
	}
	for _, inner := range embedded { // last, as an outer field hides an inner one
		if inner.Kind() == reflect.Pointer {
			d.withFields(object, inner.Elem(), false)
		} else {
			d.withFields(object, inner, always)
		}
	}
	return object
}

// orNull lets a schema admit null, if its type can be nil.
func orNull(t reflect.Type, s schema) schema {
	switch kind, typed := s["type"]; {
	case len(s) == 0 || !slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, t.Kind()):
		return s
	case typed:
		s["type"] = []any{kind, "null"}
		return s
	}
	return schema{"anyOf": []any{s, schema{"type": "null"}}}
}

// schemaLike describes the JSON that has the form of an example.
func schemaLike(example []byte) schema {
	var value any
	_ = json.Unmarshal(example, &value) // what is not JSON says nothing
	switch v := value.(type) {
	case string:
		return schema{"type": "string"}
	case float64:
		return schema{"type": "number"}
	case bool:
		return schema{"type": "boolean"}
	case map[string]any:
		properties := schema{}
		for name, member := range v {
			text, _ := json.Marshal(member) // it came from JSON
			properties[name] = schemaLike(text)
		}
		return schema{"type": "object", "properties": properties}
	}
	return schema{}
}
