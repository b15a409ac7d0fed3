package host

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
)

// grantsBeyond lists each thing that a plugin may do and another may not, such as `spawn "bash"`. To be a filter counts as one.
func grantsBeyond(p, other broker.Plugin) (beyond []string) {
	others := config.GrantLists(&other.Grants)
	for i, list := range config.GrantLists(&p.Grants) {
		for _, entry := range *list.Entries {
			if !others[i].Allows(entry) {
				beyond = append(beyond, fmt.Sprintf("%s %q", list.Key, entry))
			}
		}
	}
	if isFilter(p) && !isFilter(other) {
		beyond = append(beyond, "the filtering of other plugins' requests")
	}
	return beyond
}

func isFilter(p broker.Plugin) bool { return p.Manifest != nil && p.Manifest.Filter != nil }

// grantChanges says what a plugin gains and loses, and what it keeps of a grant that is narrowed. It returns "" for no change.
func grantChanges(before, after broker.Plugin) string {
	gains, loses := grantsBeyond(after, before), grantsBeyond(before, after)
	var keeps []string
	if len(loses) > 0 {
		known := append(grantsBeyond(before, broker.Plugin{}), gains...)
		keeps = slices.DeleteFunc(grantsBeyond(after, broker.Plugin{}), func(grant string) bool { return slices.Contains(known, grant) })
	}
	var parts []string
	add := func(verb string, grants []string) {
		if len(grants) > 0 {
			parts = append(parts, verb+" "+strings.Join(grants, ", "))
		}
	}
	add("gains", gains)
	add("loses", loses)
	add("keeps", keeps)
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
