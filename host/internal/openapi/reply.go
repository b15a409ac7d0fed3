package openapi

import (
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/host/internal/manifest"
)

const (
	jsonType      = "application/json"
	formType      = "multipart/form-data"
	componentsRef = "#/components/schemas/"
	envelopeName  = "Envelope"
)

func reference(name string) schema { return schema{"$ref": componentsRef + name} }

func envelope() schema {
	text := func(description string) schema { return schema{"type": "string", "description": description} }
	return schema{"type": "object", "required": []string{"success", "message"}, "properties": schema{
		"success": schema{"type": "boolean", "description": "Whether the request was handled; not whether a command succeeded."},
		"message": text("What happened, or what is wrong."),
		"data":    schema{"description": "The result."},
		"hint":    schema{"type": []string{"string", "null"}, "description": "Advice for the caller."},
		"detail": schema{"type": "array", "description": "The fields at fault in a 422.", "items": schema{"type": "object", "properties": schema{
			"loc": schema{"type": "array", "items": text("A step on the way to the field.")}, "msg": text("What is wrong."), "type": text("The kind of fault."),
		}}},
	}}
}

// addSchemas adds a plugin's shared schemas to the components, under its name, and returns the schema of its failures.
func (d *document) addSchemas(plugin string, m *manifest.Manifest) (failure schema) {
	for name, s := range m.Schemas {
		d.Components.Schemas[componentName(plugin, name)] = relocated(plugin, s)
	}
	if m.ErrorBody == "" {
		return reference(envelopeName)
	}
	name := componentName(plugin, "error-body")
	d.Components.Schemas[name] = schemaLike(m.ErrorBody.Fill(http.StatusBadRequest, ""))
	return reference(name)
}

// componentName replaces the "+" that a plugin's name may have and a component's may not.
func componentName(plugin, name string) string {
	return strings.ReplaceAll(plugin, "+", "_") + "." + name
}

// relocated returns a copy of a manifest's schema, whose references lead to the plugin's components.
func relocated(plugin string, value any) any {
	switch v := value.(type) {
	case []map[string]any: // how TOML gives [[tables]]
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = item
		}
		return relocated(plugin, items)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = relocated(plugin, item)
		}
		return items
	case schema:
		copied := schema{}
		for key, member := range v {
			target, _ := member.(string)
			if name, shared := strings.CutPrefix(target, manifest.SchemaRef); key == "$ref" && shared {
				member = componentsRef + componentName(plugin, name)
			}
			copied[key] = relocated(plugin, member)
		}
		return copied
	}
	return value
}

// responsesOf describes a route's replies by status. Failure is the schema of its errors.
func (d *document) responsesOf(group string, r *manifest.Route, failure schema) map[string]content {
	responses := map[string]content{}
	add := func(status string, bodies map[string]any) {
		code, _ := strconv.Atoi(status) // the manifest has been checked
		response, known := responses[status]
		if !known {
			response = content{Description: http.StatusText(code), Content: map[string]media{}}
		}
		if len(bodies) == 0 && code >= http.StatusBadRequest {
			response.Content[jsonType] = media{failure}
		}
		for kind, body := range bodies {
			response.Content[kind] = media{body}
		}
		responses[status] = response
	}
	wrapped := func(data any) map[string]any {
		return map[string]any{jsonType: schema{"allOf": []any{reference(envelopeName)}, "type": "object", "required": []string{"data"}, "properties": schema{"data": data}}}
	}
	for status, bodies := range r.Responses {
		add(status, relocated(group, bodies).(schema))
	}
	switch {
	case r.WebSocket:
		responses["101"] = content{Description: "The connection is now a WebSocket."}
	case r.Reply != nil:
		add("200", wrapped(relocated(group, schema(r.Reply))))
	case r.Data != nil:
		add("200", wrapped(orNull(reflect.TypeOf(r.Data), d.schemaOf(reflect.TypeOf(r.Data)))))
	case r.Whole != nil:
		add("200", map[string]any{jsonType: d.schemaOf(reflect.TypeOf(r.Whole))})
	case len(responses) == 0:
		responses["200"] = content{Description: "The reply is not described."}
	}
	responses["default"] = content{Description: "An error whose message names the cause.", Content: map[string]media{jsonType: {failure}}}
	return responses
}
