package fleet

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/buildjob"
	"github.com/sandhost/sandhost/host/internal/buildlog"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Every sandbox, snapshot and image belongs to a team, or to the operator, whose team has the name "".
// The fleet's other methods take any sandbox's id, and the operator's names. So for a
// caller, first turn what it has named into an id with [Fleet.Resolve].

// team is what one team holds. It outlasts the team's entry in sandbox.toml.
type team struct {
	name string
	// images is a store of its own, so that no digest, layer or cached step of another team can be reached.
	images *image.Store
	// builds has an element for each build under way.
	builds       chan struct{}
	buildJobs    buildjob.Jobs
	buildHistory *buildlog.History
	// makingDefault is held while its default sandbox is created, and admitting
	// while a new sandbox or snapshot is checked against max_disk. Both come before Fleet.mu.
	makingDefault, admitting sync.Mutex

	// askingPeers is held while the other replicas are asked about room for a new sandbox. It too comes before Fleet.mu.
	askingPeers sync.Mutex
	// importing has an element while an import is under way that max_disk bounds.
	importing chan struct{}
	// watchingDisk is set during a round of [Fleet.watchDisks] for the team, and the pause after it.
	watchingDisk atomic.Bool

	// The rest is under Fleet.mu. named, running and memory are what the quotas bound.
	members        map[*member]bool
	named, running int
	memory         int64
	// wanted is the sandbox about which the other replicas are being asked. promised has the
	// memory limit of each that has been found room for and is being created, by its id.
	wanted   Use
	promised map[string]int64
}

// nameKey is a sandbox's name, which is its own only within its team.
type nameKey struct{ team, name string }

// team returns the holdings of a team.
func (f *Fleet) team(name string) *team {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.teamLocked(name)
}

// teamLocked is [Fleet.team]. f.mu must be held.
func (f *Fleet) teamLocked(name string) *team {
	if f.teams[name] == nil {
		f.teams[name] = &team{
			name: name, members: map[*member]bool{}, promised: map[string]int64{}, importing: make(chan struct{}, 1),
			builds: make(chan struct{}, maxBuilds), images: image.New(f.settings.Load().Config, f.imageOptions(name)),
			buildHistory: f.newBuildHistory(name),
		}
	}
	return f.teams[name]
}

// allTeams returns the teams by name, and so the operator first.
func (f *Fleet) allTeams() (teams []*team) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range f.settings.Load().Teams {
		f.teamLocked(name)
	}
	for _, name := range slices.Sorted(maps.Keys(f.teams)) {
		teams = append(teams, f.teams[name])
	}
	return teams
}

// KnowsTeam reports whether sandbox.toml has a team, or had it and the server still holds its things.
func (f *Fleet) KnowsTeam(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return name != "" && (f.teams[name] != nil || f.settings.Load().HasTeam(name))
}

// isTeamDefault reports whether the record is of a team's default sandbox. No caller can give its name to another.
func (r *record) isTeamDefault() bool { return r.Name == sandbox.DefaultID }

// isNamed reports whether the sandbox is in lists and counts towards the limits on sandboxes, as no default one does.
func (r *record) isNamed() bool { return !r.builtin && !r.warming && !r.isTeamDefault() }

// defaultTemplate returns the template of a team's sandbox that names none.
func (s *settings) defaultTemplate(team string) string {
	if team == "" {
		return config.DefaultTemplate
	}
	return s.Teams[team].AllowedTemplates()[0]
}
