package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Team is a [teams.NAME] table. A quota that is nil is no limit, and a count of 0 allows nothing.
type Team struct {
	// MaxSandboxes counts the named ones. MaxRunning also counts its builds' steps. Neither counts its
	// default sandbox, which only a MaxRunning of 0 refuses.
	MaxSandboxes *int `toml:"max_sandboxes"`
	MaxRunning   *int `toml:"max_running"`
	MaxSnapshots *int `toml:"max_snapshots"`
	// MaxMemory bounds the sum of the memory limits of its running sandboxes, the default one among them.
	MaxMemory *Size `toml:"max_memory"`
	// MaxDisk bounds its sandboxes, snapshots and images together.
	MaxDisk *Size `toml:"max_disk"`
	// Templates are those that it may use. See [Team.AllowedTemplates].
	Templates []string `toml:"templates"`
}

// AllowedTemplates returns the templates that the team may use. The first is that
// of its default sandbox, and of a new sandbox that names none.
func (t Team) AllowedTemplates() []string {
	if t.Templates == nil {
		return []string{DefaultTemplate}
	}
	return t.Templates
}

// GivenTo lists the teams in whose sandboxes an MCP server, a service or a runtime may run. A sandbox can read
// the command and variables of what runs in it, and so a team gets none that the operator has not given it.
type GivenTo []string

// EveryTeam is the entry of a [GivenTo] that stands for all.
const EveryTeam = "*"

// Has reports whether a team is listed. The operator, whose team is "", always is.
func (g GivenTo) Has(team string) bool {
	return team == "" || slices.Contains(g, team) || slices.Contains(g, EveryTeam)
}

// GivenTo returns the teams that may use the runtime. Unless it lists them, that is all while it has no variables.
func (r Runtime) GivenTo() GivenTo {
	if r.Teams == nil && len(r.Env) == 0 {
		return GivenTo{EveryTeam}
	}
	return r.Teams
}

// TeamClaim returns the claim that names a JWT's team, on a server with teams.
func (a Auth) TeamClaim() string { return cmp.Or(a.JWTTeamClaim, "team") }

// HasTeam reports whether sandbox.toml has the team.
func (c *Config) HasTeam(name string) bool {
	_, ok := c.Teams[name]
	return ok
}

func (c *Config) checkTeams() (err error) {
	for _, name := range slices.Sorted(maps.Keys(c.Teams)) {
		t := c.Teams[name]
		err = errors.Join(err, c.firstBroken([]string{"teams", name},
			rule{"", CheckName(name)},
			rule{"max_sandboxes", unsetOrBetween(t.MaxSandboxes, 0, 1<<20)},
			rule{"max_running", unsetOrBetween(t.MaxRunning, 0, 1<<20)},
			rule{"max_snapshots", unsetOrBetween(t.MaxSnapshots, 0, 1<<20)},
			rule{"max_memory", unsetOrBetween(t.MaxMemory, 16<<20, 1<<50)},
			rule{"max_disk", unsetOrBetween(t.MaxDisk, 1<<20, 1<<50)},
			rule{"templates", c.checkTeamTemplates(t.AllowedTemplates())},
		))
	}
	return err
}

func (c *Config) checkTeamTemplates(names []string) error {
	if len(names) == 0 {
		return errors.New(`needs a template; without this key, the team has "default"`)
	}
	for _, name := range names {
		if _, ok := c.Templates[name]; !ok && name != DefaultTemplate {
			return fmt.Errorf("there is no [templates.%s]", name)
		}
	}
	return nil
}
