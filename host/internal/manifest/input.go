package manifest

import (
	"net/url"
	"slices"

	"github.com/sandhost/sandhost/abi/rules"
)

// InputError lists what is wrong with a request.
type InputError = rules.InputError

// FieldError says what is wrong with one field.
type FieldError = rules.FieldError

// BadValue says what is wrong with a request's body, or with the field at a path in it.
func BadValue(message string, path ...string) error { return rules.BadValue(message, path...) }

// HasBody reports whether the route's method carries one.
func (r *Route) HasBody() bool { return r.Method != "GET" && r.Method != "DELETE" }

// RefusesUnknown reports whether a field that the schema does not list is an error.
func (r *Route) RefusesUnknown() bool { return r.schema.Closed }

// InQuery reports whether a field is read from the query. Where there is no
// list of properties none is, as the query could hold a credential.
func (r *Route) InQuery(name string) bool {
	_, declared := r.schema.Properties[name]
	return declared && !r.HasBody() || slices.Contains(r.Query, name)
}

// Only returns the schema of an input that has these properties, and refuses any other.
func Only(properties map[string]any) map[string]any {
	if properties == nil {
		properties = map[string]any{}
	}
	return map[string]any{"properties": properties, "additionalProperties": false}
}

// BuildInput is [rules.Schema.BuildInput] for a request to the route.
func (r *Route) BuildInput(body []byte, query url.Values, params map[string]string) ([]byte, error) {
	return r.schema.BuildInput(body, query, params, r.InQuery)
}

// CutBase64 is [rules.CutBase64] for the route's [Route.Base64] field.
func (r *Route) CutBase64(body []byte) (rest, data []byte, err error) {
	return rules.CutBase64(body, r.Base64)
}
