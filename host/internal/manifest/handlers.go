package manifest

import (
	"cmp"
	"slices"
)

// HandlerUse is a handler that a manifest names.
type HandlerUse struct {
	Name string
	// Origin says where it is first named, such as "the route GET /v1/things".
	Origin string
	// Request says that its tasks have a request to reply to.
	Request bool
}

// Handlers lists the handlers that the module must have.
func (m *Manifest) Handlers() (uses []HandlerUse) {
	add := func(name, origin string, request bool) {
		if name != "" && !slices.ContainsFunc(uses, func(u HandlerUse) bool { return u.Name == name && u.Request == request }) {
			uses = append(uses, HandlerUse{name, origin, request})
		}
	}
	for _, route := range m.Routes {
		add(route.Handler, "the route "+route.Method+" "+route.Path, true)
	}
	for _, language := range m.Languages {
		add(language.Handler, "the language "+cmp.Or(language.Name, language.Family), true)
	}
	for _, tool := range m.Tools {
		add(tool.Handler, "the tool "+tool.Name, true)
	}
	if f := m.Filter; f != nil {
		add(f.Setup, "filter.setup", true)
		add(f.Before, "filter.before", true)
		add(f.After, "filter.after", true)
	}
	add(m.OnLoad, "on_load", false)
	add(m.OnStop, "on_stop", false)
	return uses
}
