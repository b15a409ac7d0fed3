package config

import (
	"slices"
	"strings"

	"github.com/sandhost/sandhost/workspace"
)

// GrantList is one of the lists of [Grants].
type GrantList struct {
	Key     string
	Entries *[]string
	// Covers reports whether one entry allows all that another does.
	Covers func(wide, narrow string) bool
}

// GrantLists returns every list of g, always in the same order.
func GrantLists(g *Grants) []GrantList {
	name := func(wide, narrow string) bool { return wide == "*" || wide == narrow }
	return []GrantList{
		{"spawn", &g.Spawn, func(wide, narrow string) bool { return name(wide, narrow) || strings.HasPrefix(narrow, wide+":") }},
		{"read", &g.Read, workspace.Contains},
		{"write", &g.Write, workspace.Contains},
		{"call", &g.Call, name},
		{"sandboxes", &g.Sandboxes, name},
	}
}

// Allows reports whether an entry of the list covers this one.
func (l GrantList) Allows(entry string) bool {
	return slices.ContainsFunc(*l.Entries, func(wide string) bool { return l.Covers(wide, entry) })
}
