package openapi

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/internal/manifest"
)

// formatPatterns says in standard terms what the manifests' own formats allow.
var formatPatterns = map[string]string{
	"argument": `^[^\x00]*$`,
	"variable": `^[^=\x00]+$`,
	"id":       `^[^/\x00-\x1f\x7f-\x9f]{0,256}$`,
}

// standardise rewrites those formats in a schema, at any depth.
func standardise(value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			standardise(item)
		}
	case schema:
		if format, _ := v["format"].(string); formatPatterns[format] != "" {
			if delete(v, "format"); v["pattern"] == nil {
				v["pattern"] = formatPatterns[format]
			}
		}
		for _, member := range v {
			standardise(member)
		}
	}
}

// inputOf splits a route's one input schema into its parameters and its body.
func inputOf(r *manifest.Route) (parameters []parameter, body *content) {
	input := schema{"type": "object"}
	if text, err := json.Marshal(r.Input); err == nil && r.Input != nil {
		_ = json.Unmarshal(text, &input) // a deep copy of what was just encoded
	}
	standardise(input)
	properties, _ := input["properties"].(schema)
	required, _ := input["required"].([]any)
	take := func(name, in string) {
		p := parameter{Name: name, In: in, Required: in == "path" || slices.Contains(required, any(name)), Schema: schema{"type": "string"}}
		if property, ok := properties[name].(schema); ok {
			p.Schema = property
		}
		delete(properties, name)
		parameters, required = append(parameters, p), slices.DeleteFunc(required, func(other any) bool { return other == name })
	}
	for segment := range strings.SplitSeq(r.Path, "/") {
		if strings.HasPrefix(segment, "{") {
			take(strings.Trim(segment, "{}"), "path")
		}
	}
	inQuery := r.Query
	if !r.HasBody() {
		inQuery = slices.Sorted(maps.Keys(properties))
	}
	for _, name := range inQuery {
		take(name, "query")
	}
	if r.Body == manifest.BodyRaw {
		return parameters, &content{Content: map[string]media{"application/octet-stream": {schema{"type": "string", "format": "binary"}}}}
	}
	if !r.HasBody() || properties != nil && len(properties) == 0 && input["additionalProperties"] == nil {
		return parameters, nil
	}
	if delete(input, "required"); len(required) > 0 {
		input["required"] = required
	}
	kind := jsonType
	if r.Body == manifest.BodyMultipart {
		kind = formType
	}
	return parameters, &content{Required: len(required) > 0, Content: map[string]media{kind: {input}}}
}
