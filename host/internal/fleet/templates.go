package fleet

import (
	"maps"
	"slices"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes"
)

// TemplateInfo describes a template, with all that it inherits. It has no secret and no path of the host.
type TemplateInfo struct {
	Name      string `json:"name"`
	Isolation string `json:"isolation"`
	Image     string `json:"image,omitempty"`
	// RootFS says that its system is a folder of the host.
	RootFS   bool   `json:"rootfs,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
	// Warm says that its sandboxes start from the memory that a command has left.
	Warm bool `json:"warm,omitempty"`
	// Env has only the names of the variables.
	Env      []string        `json:"env"`
	Limits   runtimes.Limits `json:"limits"`
	Network  config.Network  `json:"network"`
	Lifetime config.Duration `json:"lifetime"`
	IdleStop config.Duration `json:"idle_stop"`
}

// Templates describes the templates that a team may use, by name. The operator, whose team is "", has them all.
func (f *Fleet) Templates(team string) []TemplateInfo {
	cfg := f.settings.Load()
	var infos []TemplateInfo
	for _, name := range cfg.templateNames(team) {
		t, _ := cfg.Template(name)
		infos = append(infos, TemplateInfo{
			Name: name, Isolation: t.Isolation, Image: t.Image, RootFS: t.RootFS != "", Snapshot: t.Snapshot, Warm: t.Warm != "",
			Env: append([]string{}, slices.Sorted(maps.Keys(t.Env))...), Limits: t.MachineLimits(), Network: withoutSecretValues(t.Network),
			Lifetime: t.Lifetime, IdleStop: *t.IdleStop,
		})
	}
	return infos
}
