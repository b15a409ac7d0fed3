package manifest

import (
	"errors"
	"slices"
)

// The values of [Route.Body].
const (
	// BodyRaw streams the whole body. The input has only the path and query parameters.
	BodyRaw = "raw"
	// BodyMultipart streams the form field whose format is "binary". The input
	// has the other fields, and in that one the file's name.
	BodyMultipart = "multipart"
	// BodyPrefixed is length-prefixed messages. The first is the JSON input, and the rest are streamed.
	BodyPrefixed = "prefixed"
)

func (r *Route) checkBody() error {
	switch {
	case r.Body == "":
	case r.Body != BodyRaw && r.Body != BodyMultipart && r.Body != BodyPrefixed:
		return errors.New(`body must be "raw", "multipart" or "prefixed", or left out for JSON`)
	case !r.HasBody():
		return errors.New("a route with a streamed body must be POST, PUT or PATCH")
	case r.Body == BodyMultipart && r.FileField() == "":
		return errors.New(`a multipart route needs exactly one input property with format = "binary"`)
	}
	return nil
}

// FileField returns the one property whose format is "binary", or "".
func (r *Route) FileField() (field string) {
	for name, p := range r.schema.Properties {
		if p.Format == "binary" {
			if field != "" {
				return ""
			}
			field = name
		}
	}
	return field
}

// FileIsOptional reports whether a form may come without its file, which it may if that property has a default.
func (r *Route) FileIsOptional() bool { return r.schema.Properties[r.FileField()].Default != nil }

// HasAllFields reports whether a form has given every property that a form can.
func (r *Route) HasAllFields(fields map[string]string) bool {
	for name := range r.schema.Properties {
		if _, given := fields[name]; !given && !slices.Contains(r.Query, name) {
			return false
		}
	}
	return true
}
