package harness

import (
	"bytes"
	"cmp"
	"fmt"
	"mime"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// descriptions has a *description for the URL of each server whose replies are checked.
var descriptions sync.Map

// description is a server's own /openapi.json.
type description struct {
	paths J

	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

// CheckReplies has each later reply of the server checked against what its /openapi.json says now.
func (s *Server) CheckReplies(t testing.TB) {
	t.Helper()
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(s.Get(t, "/openapi.json").Body))
	d := &description{compiler: jsonschema.NewCompiler()}
	if err = cmp.Or(err, d.compiler.AddResource("described:///", doc)); err != nil {
		t.Fatal(err)
	}
	d.paths, _ = doc.(J)["paths"].(J)
	descriptions.Store(s.URL, d)
	t.Cleanup(func() { descriptions.Delete(s.URL) })
}

var sandboxPrefix = regexp.MustCompile(`^/sandboxes/[^/]+`)

// find returns the path of a request's operation, or "". A literal segment beats a {field}.
func (d *description) find(method, path string) (found string) {
	segments := strings.Split(sandboxPrefix.ReplaceAllString(path, ""), "/")
	matches := func(template, segment string) bool { return template == segment || strings.HasPrefix(template, "{") }
	for template, methods := range d.paths {
		if methods.(J)[method] != nil && slices.EqualFunc(strings.Split(template, "/"), segments, matches) && (found == "" || template < found) {
			found = template // "{" sorts after every letter
		}
	}
	return found
}

// checkDescribed checks a reply's status, type and JSON, if [Server.CheckReplies] has asked for that.
func (s *Server) checkDescribed(method, path string, reply Reply) error {
	stored, checked := descriptions.Load(s.URL)
	if !checked {
		return nil
	}
	d, method := stored.(*description), strings.ToLower(method)
	template := d.find(method, path)
	if template == "" {
		return nil
	}
	responses, status := d.paths[template].(J)[method].(J)["responses"].(J), strconv.Itoa(reply.Status)
	kind, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type")) // a reply without a body has none
	switch {
	case responses[status] == nil && reply.Status >= 400 && kind == "application/json":
		status = "default"
	case reply.Status >= 300 && responses[status] == nil, reply.Status == 206: // HTTP's own, as for a Range
		return nil
	case responses[status] == nil:
		return fmt.Errorf("/openapi.json does not have the status %s for %s", status, template)
	}
	if content, _ := responses[status].(J)["content"].(J); len(reply.Body) > 0 && content[kind] == nil {
		return fmt.Errorf("/openapi.json does not have the type %q for %s", kind, template)
	} else if reply.json == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	schema, err := d.compiler.Compile(fmt.Sprintf("described:///#/paths/%s/%s/responses/%s/content/application~1json/schema", pointer.Replace(template), method, status))
	if err == nil {
		err = schema.Validate(reply.json)
	}
	if err != nil {
		return fmt.Errorf("the reply is not as /openapi.json says: %w", err)
	}
	return nil
}
