package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/runtimes/vsh"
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
			{Name: "cpu limit", OK: true, Absent: true, Detail: "not enforced: " + fleet.NoCPULimit, Fix: fix},
		}
	}
	for _, warning := range virtualWarnings(cfg) {
		findings = append(findings, catalog.Finding{Name: "virtual sandboxes", Detail: warning, Fix: fix})
	}
	failures := loadModules(cfg)
	for _, name := range slices.Sorted(maps.Keys(cfg.Virtual.Modules)) {
		finding := catalog.Finding{Name: "module " + name, OK: failures[name] == nil, Detail: cfg.Virtual.Modules[name].Path}
		if !finding.OK {
			finding.Detail, finding.Fix = failures[name].Error(), fmt.Sprintf("put path, sha256 and folders right in [virtual.modules.%s]", name)
		}
		findings = append(findings, finding)
	}
	return findings
}

// loadModules checks and compiles each WASI module as its first use would, and returns the failures by name.
func loadModules(cfg *config.Config) map[string]error {
	failures := map[string]error{}
	for _, module := range cfg.VirtualOptions().Modules {
		if err := errors.Join(module.Load(context.Background()), module.Close()); err != nil {
			failures[module.Name] = err
		}
	}
	return failures
}

func checkModules(cfg *config.Config) (err error) {
	failures := loadModules(cfg)
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		err = errors.Join(err, cfg.Errorf([]string{"virtual", "modules", name}, "%w", failures[name]))
	}
	return err
}

// missingVirtualProgram returns a program of a runtime that the virtual shell lacks, or "".
func missingVirtualProgram(cfg *config.Config, r config.Runtime) string {
	shell, err := vsh.New(cfg.VirtualOptions())
	for _, argv := range [][]string{r.Compile, r.Command} {
		// A path names one of the sandbox's own files.
		if len(argv) == 0 || strings.ContainsAny(argv[0], "/{") {
			continue
		} else if err != nil {
			return argv[0]
		} else if _, err := shell.View().Stat("/usr/bin/" + argv[0]); err != nil {
			return argv[0]
		}
	}
	return ""
}
