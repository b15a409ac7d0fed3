package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"regexp"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// SchemaRef and a name make the "$ref" of one of [Manifest.Schemas].
const SchemaRef = "#/schemas/"

var (
	statusPattern = regexp.MustCompile(`^[1-5]\d\d$`)
	// schemaNamePattern is what OpenAPI allows in the name of a component.
	schemaNamePattern = regexp.MustCompile(`^[\w.-]+$`)
)

// NoData is the [Route.Data] of a route whose data is null.
type NoData struct{}

// WithData returns a route of the host's that answers with a value of that type in the envelope.
func (r Route) WithData(data any) Route {
	r.Data = data
	return r
}

// WithWhole returns a route of the host's that answers with a value of that type as it is.
func (r Route) WithWhole(body any) Route {
	r.Whole = body
	return r
}

// WithMedia returns a route of the host's that answers, or also can, with something other than JSON.
func (r Route) WithMedia(mediaType string) Route {
	r.Responses = map[string]any{"200": map[string]any{mediaType: map[string]any{}}}
	return r
}

// CheckReplies checks what the manifest says of its replies. It is no part of [Parse],
// since only /openapi.json uses that, and a start need not pay for it with each bundled plugin.
func (m *Manifest) CheckReplies() error {
	// All schemas go into one document, where the references are as they were written.
	var labels []string
	var replies []any
	add := func(label string, schema any) { labels, replies = append(labels, label), append(replies, schema) }
	for name := range m.Schemas {
		if !schemaNamePattern.MatchString(name) {
			return fmt.Errorf(`schemas: the name %q must be letters, digits, ".", "-" and "_"`, name)
		}
		add("schemas."+name, map[string]any{"$ref": SchemaRef + name})
	}
	for _, r := range m.Routes {
		label := "route " + r.Method + " " + r.Path
		if r.Reply != nil {
			add(label+": reply", r.Reply)
		}
		for status, value := range r.Responses {
			bodies, ok := value.(map[string]any)
			if !ok || !statusPattern.MatchString(status) {
				return fmt.Errorf(`%s: responses must be like responses.200."image/png" = {}`, label)
			}
			for kind, schema := range bodies {
				_, isTable := schema.(map[string]any)
				if _, _, err := mime.ParseMediaType(kind); err != nil || !isTable {
					return fmt.Errorf(`%s: responses.%s.%q must be a media type with a schema, such as "image/png" = {}`, label, status, kind)
				}
				add(fmt.Sprintf("%s: responses.%s.%q", label, status, kind), schema)
			}
		}
	}
	text, err := json.Marshal(map[string]any{"schemas": m.Schemas, "replies": replies})
	if err != nil {
		return fmt.Errorf("replies: %w", err)
	}
	doc, _ := jsonschema.UnmarshalJSON(bytes.NewReader(text)) // it was just encoded
	const location = "manifest:///replies"
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // a $ref reads no file
	if err := c.AddResource(location, doc); err != nil {
		return err
	}
	for i, label := range labels {
		if _, err := c.Compile(location + "#/replies/" + strconv.Itoa(i)); err != nil {
			return fmt.Errorf("%s is not a JSON Schema: %w", label, err)
		}
	}
	return nil
}
