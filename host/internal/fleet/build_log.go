package fleet

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/sandhost/sandhost/host/internal/buildlog"
	"github.com/sandhost/sandhost/host/internal/principal"
)

func (f *Fleet) newBuildHistory(team string) *buildlog.History {
	return &buildlog.History{Dir: filepath.Join(filepath.Dir(f.imageOptions(team).Dir), "builds"), Team: team, Log: f.opts.Log}
}

// ListBuilds describes the latest builds that a caller sees, newest first.
func (f *Fleet) ListBuilds(caller principal.Principal) []buildlog.Build {
	builds := []buildlog.Build{}
	for _, t := range f.allTeams() {
		if caller.Sees(t.name) {
			builds = append(builds, t.buildHistory.List()...)
		}
	}
	slices.SortStableFunc(builds, func(a, b buildlog.Build) int { return b.StartedAt.Compare(a.StartedAt) })
	return builds
}

// GetBuild returns a build that a caller sees, with its output.
func (f *Fleet) GetBuild(caller principal.Principal, id string) (buildlog.Detail, error) {
	for _, t := range f.allTeams() {
		if caller.Sees(t.name) {
			if detail, err := t.buildHistory.Get(id); !errors.Is(err, buildlog.ErrNotFound) {
				return detail, err
			}
		}
	}
	return buildlog.Detail{}, buildlog.ErrNotFound
}
