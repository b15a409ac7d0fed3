package catalog

import (
	"fmt"
	"slices"
)

// jsonRequests is the [Runtime.REPL] of a process that reads a line of JSON for each cell.
const jsonRequests = "{request}"

// interpreters returns the custom runtimes that the sandbox's level provides. No other sandbox has them.
func (s ownSystem) interpreters() (found []Runtime) {
	if s.Interpreters == nil {
		return nil
	}
	for _, in := range s.Interpreters() {
		found = append(found, Runtime{
			Name: "virtual-" + in.Language, Family: Custom, StandsFor: Family(in.Family), Language: in.Language, Aliases: in.Aliases, Version: in.Version,
			Description: in.Description, Command: in.Command, Extension: in.Extension, REPL: jsonRequests, Problem: in.Problem,
		}.clone())
	}
	return found
}

func (s ownSystem) provides(family Family) bool {
	return slices.ContainsFunc(s.interpreters(), func(r Runtime) bool { return r.StandsFor == family })
}

// otherWay is a sentence, to follow another, on how an emulated sandbox runs the language of a family.
func (s ownSystem) otherWay(family Family) string {
	language := "python"
	if family == Node {
		language = "javascript"
	}
	if s.provides(family) {
		return fmt.Sprintf(". /v1/code/execute runs %s here", language)
	}
	return fmt.Sprintf(". With %[1]s = true in [virtual], /v1/code/execute runs %[1]s here", language)
}
