package fleet

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// templateNames returns the templates that a team may use, sorted.
func (s *settings) templateNames(team string) []string {
	names := append(slices.Collect(maps.Keys(s.Templates)), config.DefaultTemplate)
	if team != "" {
		names = slices.Clone(s.Teams[team].AllowedTemplates())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// offers reports whether a template exists, and a team may use it.
func (s *settings) offers(team, template string) bool {
	return slices.Contains(s.templateNames(team), template)
}

// checkTeam refuses to run a sandbox whose team has left sandbox.toml, or has lost the sandbox's template.
func (s *settings) checkTeam(r *record) error {
	switch {
	case r.Team == "":
		return nil
	case !s.HasTeam(r.Team):
		return abi.Errorf(abi.CodeConflict, "the team %q is no longer in sandbox.toml; put it back, or export or delete what it has", r.Team)
	case slices.Contains(s.Teams[r.Team].AllowedTemplates(), r.Template):
		return nil
	case r.isTeamDefault():
		return denied("the team's default sandbox has the template %.64q, which is no longer among teams.%s.templates in sandbox.toml; "+
			"export what you need of it, and DELETE /v1/sandboxes/default to get a new one", r.Template, r.Team)
	}
	return denied("the template %.64q is not among those of teams.%s.templates in sandbox.toml; the team's sandboxes of it can only be exported or deleted", r.Template, r.Team)
}

// OutdatedDefaults has a warning for each team whose default sandbox is not of its first template.
func (f *Fleet) OutdatedDefaults() (warnings []string) {
	cfg := f.settings.Load()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, team := range slices.Sorted(maps.Keys(cfg.Teams)) {
		if m, first := f.names[nameKey{team, sandbox.DefaultID}], cfg.defaultTemplate(team); m != nil && m.Template != first {
			warnings = append(warnings, fmt.Sprintf(`the default sandbox of the team %q has the template %q, and gets %q only once it is deleted, with its files: DELETE /v1/sandboxes/%s`,
				team, m.Template, first, m.ID))
		}
	}
	return warnings
}

var causeTeam = stopCause{key: "team", sentence: "the sandbox was stopped when its team, or the team's use of its template, was taken out of sandbox.toml"}

// stopDisallowed begins to stop the running sandboxes that [settings.checkTeam] refuses.
func (f *Fleet) stopDisallowed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.sandboxes {
		if f.closed || !m.counted || f.settings.Load().checkTeam(&m.record) == nil {
			continue
		}
		f.watchers.Go(func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			if f.settings.Load().checkTeam(&m.record) != nil {
				f.stopLocked(m, causeTeam)
			}
		})
	}
}
