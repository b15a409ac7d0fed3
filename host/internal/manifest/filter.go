package manifest

import (
	"errors"
	"slices"
)

// Filter is the [filter] table, which names the handlers that stand around other plugins' handlers.
type Filter struct {
	// Setup replies with an [abi.FilterSetup]. Before and After reply with an [abi.Verdict].
	Setup  string `toml:"setup"`
	Before string `toml:"before"`
	After  string `toml:"after"`
}

func (m *Manifest) checkFilter() error {
	if m.Filter == nil {
		return nil
	}
	if *m.Filter == (Filter{}) {
		return errors.New("needs setup, before or after")
	}
	for _, handler := range []string{m.Filter.Setup, m.Filter.Before, m.Filter.After} {
		if _, served := m.Serves(handler); served || slices.ContainsFunc(m.Tools, func(t *Tool) bool { return t.Handler == handler }) {
			return errors.New("its handlers cannot also serve a route, a tool or a language")
		}
	}
	return nil
}

// ForOperators reports whether any route of a handler is for operators only.
// A tool or a plugin's call that leads to that handler then is too.
func (m *Manifest) ForOperators(handler string) bool {
	return slices.ContainsFunc(m.Routes, func(r *Route) bool { return r.Handler == handler && r.Operator })
}
