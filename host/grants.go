package host

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/internal/broker"
)

// powers lists each thing that a plugin may do, such as `spawn "bash"`. To be a filter counts as one.
func powers(p broker.Plugin) (list []string) {
	g, kinds := p.Grants, []string{"spawn", "read", "write", "call", "sandboxes"}
	for i, entries := range [][]string{g.Spawn, g.Read, g.Write, g.Call, g.Sandboxes} {
		for _, entry := range entries {
			list = append(list, fmt.Sprintf("%s %q", kinds[i], entry))
		}
	}
	if p.Manifest != nil && p.Manifest.Filter != nil {
		list = append(list, "the filtering of other plugins' requests")
	}
	return list
}

// grantChanges says what a plugin gains and loses, or returns "".
func grantChanges(before, after broker.Plugin) string {
	var parts []string
	add := func(verb string, list, except []string) {
		if list = slices.DeleteFunc(list, func(power string) bool { return slices.Contains(except, power) }); len(list) > 0 {
			parts = append(parts, verb+" "+strings.Join(list, ", "))
		}
	}
	add("gains", powers(after), powers(before))
	add("loses", powers(before), powers(after))
	return strings.Join(parts, " and ")
}

// compareGrants has an entry for each plugin that is added with grants, or whose grants change.
func compareGrants(before, after map[string]broker.Plugin) (entries []string) {
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if change := grantChanges(before[name], after[name]); change != "" {
			entries = append(entries, fmt.Sprintf("plugin %q %s", name, change))
		}
	}
	return entries
}
