package host

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// virtualTables returns the settings of each kind of virtual sandbox, by their table's name.
func virtualTables(cfg *config.Config) map[string]config.Template {
	tables := map[string]config.Template{"sandbox": cfg.DefaultSandbox()}
	for name := range cfg.Templates {
		tables["templates."+name], _ = cfg.Template(name)
	}
	maps.DeleteFunc(tables, func(_ string, t config.Template) bool { return t.Isolation != config.Virtual })
	return tables
}

// virtualWarnings tells of the settings that virtual sandboxes ignore.
func virtualWarnings(cfg *config.Config) (warnings []string) {
	for name, t := range virtualTables(cfg) {
		if *t.Limits.CPU > 0 {
			warnings = append(warnings, fmt.Sprintf("the cpu limit of [%s] is not enforced: %s", name, fleet.NoCPULimit))
		}
		if len(t.Mounts) > 0 {
			warnings = append(warnings, fmt.Sprintf(`the mounts of [%s] are not shown: isolation "virtual" sees no folder of the host but the workspace`, name))
		}
	}
	slices.Sort(warnings)
	return warnings
}

func examineVirtual(cfg *config.Config) (findings []catalog.Finding) {
	const fix = `use isolation = "namespace" where that matters`
	if cfg.Sandbox.Isolation == config.Virtual {
		findings = []catalog.Finding{
			{Name: "isolation", OK: true, Detail: "virtual: bash and its tools run inside the server; there is no real process, so no Jupyter or Node.js"},
			{Name: "memory, processes and disk limits", OK: true, Detail: "enforced by counting"},
			{Name: "cpu limit", OK: true, Detail: "not enforced: " + fleet.NoCPULimit, Fix: fix},
		}
	}
	for _, warning := range virtualWarnings(cfg) {
		findings = append(findings, catalog.Finding{Name: "virtual sandboxes", Detail: warning, Fix: fix})
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Virtual.Modules)) {
		m := cfg.Virtual.Modules[name]
		code, err := os.ReadFile(m.Path)
		if sum := sha256.Sum256(code); err == nil && !strings.EqualFold(hex.EncodeToString(sum[:]), m.SHA256) {
			err = fmt.Errorf("%s has the sha256 %x", m.Path, sum)
		}
		finding := catalog.Finding{Name: "module " + name, OK: err == nil, Detail: m.Path}
		if err != nil {
			finding.Detail, finding.Fix = err.Error(), fmt.Sprintf("put path and sha256 right in [virtual.modules.%s]", name)
		}
		findings = append(findings, finding)
	}
	return findings
}
