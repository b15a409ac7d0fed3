package host

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/ops"
	"github.com/sandhost/sandhost/host/internal/httpapi"
)

// Check finds, without a server, all that would make a start or a reload fail.
// It compiles and starts every plugin, and returns the warnings.
func Check(opts Options) (warnings []string, err error) {
	cfg := opts.Config
	if err := errors.Join(checkStart(cfg), checkDriverSettings(cfg)); err != nil {
		return nil, err
	}
	plugins, err := resolvePlugins(cfg, opts.Bundled)
	if err != nil {
		return nil, err
	}
	b := broker.New(broker.Options{Operations: ops.Table(), Log: opts.Log, CacheDir: moduleCache(cfg)})
	defer b.Close()
	if _, err := loadCertificate(cfg); err != nil {
		return nil, err
	}
	set, err := preparePlugins(b, cfg, plugins, Runtimes(cfg), httpapi.Describe(ownRoutes()))
	if err != nil {
		return nil, err
	}
	defer set.Release()
	if warnings = slices.Concat(runtimeProblems(cfg, set.Catalog), idleSettings(cfg, set), ignoredVariables(cfg, plugins)); cfg.CheckReplica() != nil {
		warnings = append(warnings, fmt.Sprintf("with this environment a server would not start: %v", cfg.CheckReplica()))
	}
	return warnings, set.Load(func(broker.Plugin) bool { return true })
}
