package openapi

import (
	"bytes"
	"cmp"
	_ "embed" // for the page
	"encoding/json"
	"fmt"
	"html/template"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/host/internal/httpapi"
)

//go:embed docs.html
var pageText string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("docs").Parse(pageText)) })

// maxDepth bounds how far the page follows fields within fields, as a schema may contain itself.
const maxDepth = 5

// These are the document as the page shows it.
type (
	page struct {
		Version string
		Groups  []pageGroup
	}
	pageGroup struct {
		tag
		Operations []pageOperation
	}
	pageOperation struct {
		ID, Method, Path, Summary, Example string
		Tables                             []pageTable
	}
	pageTable struct {
		Title string
		Rows  []pageRow
	}
	pageRow struct {
		Name, Type, Description string
		Required                bool
	}
)

// serveDocs answers with the document as a page that has no script and loads nothing.
func (api API) serveDocs(c *httpapi.Call) error {
	// Through JSON, every schema has the same few Go types, whoever made it.
	var doc document
	text, err := json.Marshal(api.document(c))
	if err = cmp.Or(err, json.Unmarshal(text, &doc)); err != nil {
		return err
	}
	shown := page{Version: api.Version}
	// The first tag is the server's own. The plugins' routes, which most readers come for, go before it.
	for _, group := range slices.Concat(doc.Tags[1:], doc.Tags[:1]) {
		g := pageGroup{tag: group}
		for _, path := range slices.Sorted(maps.Keys(doc.Paths)) {
			for _, method := range slices.Sorted(maps.Keys(doc.Paths[path])) {
				if op := doc.Paths[path][method]; op.Tags[0] == group.Name {
					g.Operations = append(g.Operations, doc.show(strings.ToUpper(method), path, op, c))
				}
			}
		}
		shown.Groups = append(shown.Groups, g)
	}
	var html bytes.Buffer
	if err := pageTemplate().Execute(&html, shown); err != nil {
		return err
	}
	c.W.Header().Set("Content-Type", "text/html; charset=utf-8")
	c.W.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'")
	c.W.Header().Set("Referrer-Policy", "no-referrer") // its address may have a token
	_, _ = html.WriteTo(c.W)                           // the client has gone
	return nil
}

func (d *document) show(method, path string, op *operation, c *httpapi.Call) pageOperation {
	shown := pageOperation{ID: op.ID, Method: method, Path: path, Summary: op.Summary, Example: d.example(method, path, op, c)}
	if len(op.Parameters) > 0 {
		table := pageTable{Title: "Path and query"}
		for _, p := range op.Parameters {
			table.Rows = append(table.Rows, d.rows(p.Name, p.Schema, p.Required, 0)...)
		}
		shown.Tables = append(shown.Tables, table)
	}
	addBodies := func(title string, body content) {
		for _, kind := range slices.Sorted(maps.Keys(body.Content)) {
			shown.Tables = append(shown.Tables, pageTable{Title: title + ": " + kind, Rows: d.rows("", body.Content[kind].Schema, false, 0)})
		}
		if len(body.Content) == 0 {
			shown.Tables = append(shown.Tables, pageTable{Title: title + ": " + body.Description})
		}
	}
	if op.Body != nil {
		addBodies("Body", *op.Body)
	}
	for _, status := range slices.Sorted(maps.Keys(op.Responses)) {
		if status != "default" {
			addBodies("Reply "+status, op.Responses[status])
		}
	}
	return shown
}

// resolve returns a schema, or the one that it refers to.
func (d *document) resolve(value any) schema {
	s, _ := value.(schema)
	if target, ok := s["$ref"].(string); ok {
		s, _ = d.Components.Schemas[strings.TrimPrefix(target, componentsRef)].(schema)
	}
	return s
}

// rows lists a field, unless it is a whole object or has no schema, and then the fields within it.
func (d *document) rows(name string, value any, required bool, depth int) (rows []pageRow) {
	s := d.resolve(value)
	if name != "" || len(s) > 0 && s["properties"] == nil {
		description, _ := s["description"].(string)
		if fallback, ok := s["default"]; ok {
			description += " Default: " + jsonText(fallback) + "."
		}
		rows = []pageRow{{Name: name, Type: d.typeOf(s, 0), Description: description, Required: required}}
	}
	return append(rows, d.rowsWithin(name, s, depth+1)...)
}

func (d *document) rowsWithin(name string, s schema, depth int) (rows []pageRow) {
	if depth > maxDepth || s == nil {
		return nil
	}
	properties, _ := s["properties"].(schema)
	required, _ := s["required"].([]any)
	for _, field := range slices.Sorted(maps.Keys(properties)) {
		rows = append(rows, d.rows(strings.TrimPrefix(name+"."+field, "."), properties[field], slices.Contains(required, any(field)), depth)...)
	}
	for i, choice := range choicesOf(s) {
		within := d.rowsWithin(name, d.resolve(choice), depth+1)
		if i > 0 && len(within) > 0 && len(rows) > 0 {
			rows = append(rows, pageRow{Description: "Or else:"})
		}
		rows = append(rows, within...)
	}
	return slices.Concat(rows, d.rowsWithin(name+"[]", d.resolve(s["items"]), depth+1), d.rowsWithin(name+".*", d.resolve(s["additionalProperties"]), depth+1))
}

func choicesOf(s schema) []any {
	anyOf, _ := s["anyOf"].([]any)
	oneOf, _ := s["oneOf"].([]any)
	return slices.Concat(anyOf, oneOf)
}

// typeOf words a schema's type, such as "array of string or null".
func (d *document) typeOf(s schema, depth int) string {
	var words []string
	values, _ := s["enum"].([]any)
	for _, value := range values {
		words = append(words, jsonText(value))
	}
	kinds, several := s["type"].([]any)
	if !several && s["type"] != nil {
		kinds = []any{s["type"]}
	}
	if len(words) > 0 || depth > maxDepth {
		return strings.Join(words, " or ")
	}
	for _, kind := range kinds {
		if items := d.resolve(s["items"]); kind == "array" && items != nil {
			kind = "array of " + d.typeOf(items, depth+1)
		}
		words = append(words, fmt.Sprint(kind))
	}
	for _, choice := range choicesOf(s) {
		words = append(words, d.typeOf(d.resolve(choice), depth+1))
	}
	return cmp.Or(strings.Join(slices.Compact(words), " or "), "any")
}

func jsonText(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}

// example returns a curl command with a place for each field that is required.
func (d *document) example(method, path string, op *operation, c *httpapi.Call) string {
	if _, upgrades := op.Responses["101"]; upgrades {
		return ""
	}
	address, query := c.BaseURL+c.SandboxPrefix+path, url.Values{}
	if slices.ContainsFunc(c.HostRoutes, func(r *httpapi.BoundRoute) bool { return r.Path == path && r.Server }) {
		address = c.BaseURL + path
	}
	for _, p := range op.Parameters {
		if p.In == "query" && p.Required {
			query.Set(p.Name, strings.ToUpper(p.Name))
		}
	}
	if len(query) > 0 {
		address += "?" + query.Encode()
	}
	command := "curl -X " + method + " " + quote(address)
	if d.Security != nil && op.Security == nil {
		command += ` -H "Authorization: Bearer $AUTH_TOKEN"`
	}
	if op.Body == nil {
		return command
	} else if _, isForm := op.Body.Content[formType]; isForm {
		return command + " -F file=@FILE"
	} else if _, isJSON := op.Body.Content[jsonType]; !isJSON {
		return command + " --data-binary @FILE"
	}
	fields := schema{}
	required, _ := d.resolve(op.Body.Content[jsonType].Schema)["required"].([]any)
	for _, name := range required {
		fields[fmt.Sprint(name)] = strings.ToUpper(fmt.Sprint(name))
	}
	return command + " -d " + quote(jsonText(fields))
}

// quote returns text as one word of a shell's command line.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
