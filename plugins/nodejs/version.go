package main

import (
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// findNode returns the name of the runtime that a request's version means. An
// empty version is the default Node.
func findNode(t *pdk.Task, version string) (string, error) {
	node, err := pdk.Do(t, abi.RuntimeFind, abi.RuntimeArgs{Family: abi.FamilyNode, Runtime: version})
	if version == "" || abi.CodeOf(err) != abi.CodeUnavailable {
		return node.Name, err
	}
	all, listErr := pdk.Do(t, abi.RuntimeList, abi.RuntimeArgs{Family: abi.FamilyNode})
	if listErr != nil {
		return "", listErr
	}
	// A configured [runtimes.node22] has no aliases unless the operator lists them.
	named := func(r abi.Runtime) bool {
		return strings.EqualFold(r.Name, version) || r.Name == "node"+strings.TrimPrefix(version, "v")
	}
	if i := slices.IndexFunc(all.Runtimes, named); i >= 0 {
		node, err = pdk.Do(t, abi.RuntimeFind, abi.RuntimeArgs{Family: abi.FamilyNode, Runtime: all.Runtimes[i].Name})
		return node.Name, err
	}
	present := usableNames(all)
	if len(present) == 0 {
		return findNode(t, "") // its error says how to get one
	}
	return "", pdk.Invalid("version", "there is no Node.js %.64q; those present are: %s", version, strings.Join(present, ", "))
}

// narrowTo is [findNode] for a version that narrows a choice: empty stays empty.
func narrowTo(t *pdk.Task, version string) (string, error) {
	if version == "" {
		return "", nil
	}
	return findNode(t, version)
}

func usableNames(all abi.Runtimes) []string {
	names := []string{}
	for _, r := range all.Runtimes {
		if r.Problem == "" {
			names = append(names, r.Name)
		}
	}
	return names
}
