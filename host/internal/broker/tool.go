package broker

import (
	"errors"
	"fmt"

	"github.com/sandhost/sandhost/host/internal/manifest"
)

// checkTools reports each MCP tool whose name is claimed twice.
func checkTools(plugins []Plugin) error {
	const host = "the server itself"
	owners := map[string]string{manifest.ToolContext: host, manifest.ToolPackages: host, manifest.ToolURL: host}
	var err error
	for _, p := range plugins {
		owner := fmt.Sprintf("plugin %q", p.Name)
		for _, tool := range p.Manifest.Tools {
			if first, taken := owners[tool.Name]; taken {
				err = errors.Join(err, fmt.Errorf("the tool %q is claimed by both %s and %s; rename one, or switch one plugin off", tool.Name, first, owner))
			} else {
				owners[tool.Name] = owner
			}
		}
	}
	return err
}
