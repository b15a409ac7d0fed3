package fleet

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/buildjob"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Every sandbox, snapshot and image belongs to a team, or to the operator, whose team has the name "".
// The fleet's other methods take any sandbox's id, and the operator's names. So for a
// caller, first turn what it has named into an id with [Fleet.Resolve].

// teamsDir has a folder for each team that has stored an image.
const teamsDir = "teams"

// team is what one team holds. It outlasts the team's entry in sandbox.toml.
type team struct {
	name string
	// images is a store of its own, so that no digest, layer or cached step of another team can be reached.
	images *image.Store
	// builds has an element for each build under way.
	builds    chan struct{}
	buildJobs buildjob.Jobs
	// makingDefault is held while its default sandbox is created, and admitting
	// while a new sandbox or snapshot is checked against max_disk. Both come before Fleet.mu.
	makingDefault, admitting sync.Mutex

	// The rest is under Fleet.mu. named, running and memory are what the quotas bound.
	members        map[*member]bool
	named, running int
	memory         int64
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
			name: name, members: map[*member]bool{}, builds: make(chan struct{}, maxBuilds), images: image.New(f.settings.Load().Config, f.imageOptions(name)),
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

func (f *Fleet) imageOptions(team string) image.Options {
	opts := image.Options{Log: f.opts.Log, Dir: filepath.Join(f.opts.Dir, "images"), Layers: f.layers(), Proxy: f.proxy, Replica: f.opts.Replica, Closing: f.closing}
	if team != "" {
		opts.Team, opts.Dir = team, filepath.Join(f.opts.Dir, teamsDir, team, "images")
		opts.OtherBytes = func() int64 { return f.fileBytes(f.team(team), watchInterval) }
	}
	return opts
}

// loadImages reads the images of the operator and of each team that has a folder.
func (f *Fleet) loadImages() error {
	folders, err := os.ReadDir(filepath.Join(f.opts.Dir, teamsDir))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	err = errors.Join(err, f.Images("").Load())
	for _, folder := range folders {
		if folder.IsDir() {
			err = errors.Join(err, f.Images(folder.Name()).Load())
		}
	}
	return err
}

// Images returns a team's images, or with "" the operator's.
func (f *Fleet) Images(team string) *image.Store { return f.team(team).images }

// ListImages describes the images that a caller sees, oldest first.
func (f *Fleet) ListImages(caller principal.Principal) []image.Info {
	infos := []image.Info{}
	for _, t := range f.allTeams() {
		if caller.Sees(t.name) {
			infos = append(infos, t.images.List()...)
		}
	}
	slices.SortStableFunc(infos, func(a, b image.Info) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return infos
}

// heldImages implements snapshot.Images.
type heldImages struct{ fleet *Fleet }

func (h heldImages) Retain(team, id string) error { return h.fleet.Images(team).Retain(id) }
func (h heldImages) Release(team, id string)      { h.fleet.Images(team).Release(id) }

// KnowsTeam reports whether sandbox.toml has a team, or had it and the server still holds its things.
func (f *Fleet) KnowsTeam(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return name != "" && (f.teams[name] != nil || f.settings.Load().HasTeam(name))
}

// TeamOf returns the team of the sandbox with this id. That is "" for the operator's, and if there is none.
func (f *Fleet) TeamOf(id string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.sandboxes[id]; m != nil {
		return m.Team
	}
	return ""
}

// Resolve returns the id of the sandbox that a caller means by an id or name. Names are those of the caller's own
// team, and another team's id is not found. It creates a team's default sandbox when the team first asks for that.
func (f *Fleet) Resolve(caller principal.Principal, name string) (id string, err error) {
	id, err = f.lookUp(caller, name)
	if _, confined := caller.SandboxID(); err == nil || confined || name != sandbox.DefaultID || caller.Team() == "" {
		return id, err
	}
	t := f.team(caller.Team())
	t.makingDefault.Lock()
	defer t.makingDefault.Unlock()
	if id, err := f.lookUp(caller, name); err == nil {
		return id, nil
	}
	info, err := f.createChecked(f.closing, Request{Team: t.name, Name: sandbox.DefaultID})
	if err != nil {
		return "", fmt.Errorf("making the team's default sandbox: %w", err)
	}
	return info.ID, nil
}

// lookUp is [Fleet.Resolve] for a sandbox that exists.
func (f *Fleet) lookUp(caller principal.Principal, name string) (id string, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range []*member{f.sandboxes[f.localID(name)], f.names[nameKey{caller.Team(), name}]} {
		if m != nil && m.listed && caller.Sees(m.Team) {
			return m.ID, nil
		}
	}
	return "", errNoSandbox(name)
}

// ResolveSnapshot is [Fleet.Resolve] for a snapshot.
func (f *Fleet) ResolveSnapshot(caller principal.Principal, name string) (id string, _ error) {
	info, err := f.snapshots.Get(caller.Team(), name)
	return info.ID, err
}

// isTeamDefault reports whether the record is of a team's default sandbox. No caller can give its name to another.
func (r *record) isTeamDefault() bool { return r.Name == sandbox.DefaultID }

// isNamed reports whether the sandbox is in lists and counts towards the limits on sandboxes, as no default one does.
func (r *record) isNamed() bool { return !r.builtin && !r.warming && !r.isTeamDefault() }

// usualTemplate returns the template of a team's sandbox that names none.
func (s *settings) usualTemplate(team string) string {
	if team == "" {
		return config.DefaultTemplate
	}
	return s.Teams[team].AllowedTemplates()[0]
}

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
	case !slices.Contains(s.Teams[r.Team].AllowedTemplates(), r.Template):
		return denied("the template %.64q is not among those of teams.%s.templates in sandbox.toml; the team's sandboxes of it can only be exported or deleted", r.Template, r.Team)
	}
	return nil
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
