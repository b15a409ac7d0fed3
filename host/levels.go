package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes"
)

// sandboxKinds returns the settings of each kind of sandbox, by their table's name.
func sandboxKinds(cfg *config.Config) map[string]config.Template {
	kinds := map[string]config.Template{"sandbox": cfg.DefaultSandbox()}
	for name := range cfg.Templates {
		kinds["templates."+name], _ = cfg.Template(name)
	}
	return kinds
}

// ignoredSettings finds the limits and mounts that a confined level does not apply.
func ignoredSettings(cfg *config.Config) (findings []runtimes.Finding) {
	for table, t := range sandboxKinds(cfg) {
		level, _ := cfg.Levels().Find(t.Isolation) // checked with the configuration
		if level.Unconfined {
			continue // the configuration refuses its limits, and it sees every mount
		}
		add := func(format string, args ...any) {
			findings = append(findings, runtimes.Finding{
				Name: level.Name + " sandboxes", Detail: fmt.Sprintf(format, args...), Fix: fmt.Sprintf("use isolation = %q where that matters", level.Alternative),
			})
		}
		for limit, reason := range level.Ignored(t.MachineLimits()) {
			add("the %s limit of [%s] is not enforced: %s", limit, table, reason)
		}
		if len(t.Mounts) > 0 && !level.Mounts {
			add("the mounts of [%s] are not shown: isolation %q sees no folder of the host but the workspace", table, level.Name)
		}
	}
	slices.SortFunc(findings, func(a, b runtimes.Finding) int { return cmp.Compare(a.Detail, b.Detail) })
	return findings
}

// levelWarnings is [ignoredSettings] for the log.
func levelWarnings(cfg *config.Config) (warnings []string) {
	for _, finding := range ignoredSettings(cfg) {
		warnings = append(warnings, finding.Detail)
	}
	return warnings
}

// offlineSettings are a driver's settings where no server runs.
func offlineSettings(cfg *config.Config) runtimes.Settings {
	return cfg.DriverSettings(slog.New(slog.DiscardHandler), cfg.Server.DataDir)
}

// examineDriverSettings has each level examine its own part of the configuration.
func examineDriverSettings(ctx context.Context, cfg *config.Config) (findings []runtimes.Finding) {
	for _, level := range cfg.UsableLevels() {
		if level.CheckSettings != nil {
			findings = append(findings, level.CheckSettings(ctx, offlineSettings(cfg))...)
		}
	}
	return findings
}

// checkDriverSettings returns the failures of [examineDriverSettings], each with its line in the file.
func checkDriverSettings(cfg *config.Config) (err error) {
	for _, finding := range examineDriverSettings(context.Background(), cfg) {
		if !finding.OK {
			err = errors.Join(err, cfg.Errorf(finding.Key, "%s", finding.Detail))
		}
	}
	return err
}

// checkOwnPrograms says why a level with programs of its own cannot run a runtime.
func checkOwnPrograms(cfg *config.Config, level runtimes.Level, r config.Runtime) error {
	for _, argv := range [][]string{r.Compile, r.Command} {
		// A path names one of the sandbox's own files.
		if len(argv) == 0 || strings.ContainsAny(argv[0], "/{") {
			continue
		} else if err := level.CheckProgram(offlineSettings(cfg), argv[0]); err != nil {
			return err
		}
	}
	return nil
}

// runsOnOwnPrograms reports whether some kind of sandbox can run a runtime without the host's programs.
func runsOnOwnPrograms(cfg *config.Config, r config.Runtime) bool {
	for _, t := range sandboxKinds(cfg) {
		level, _ := cfg.Levels().Find(t.Isolation) // checked with the configuration
		if level.CheckProgram != nil && !filepath.IsAbs(r.Command[0]) && checkOwnPrograms(cfg, level, r) == nil {
			return true
		}
	}
	return false
}
