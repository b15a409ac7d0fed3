package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Team is a [teams.NAME] table. A quota that is nil is no limit, and 0 allows nothing.
type Team struct {
	// MaxSandboxes counts the named ones. MaxRunning also counts the team's default sandbox, and its builds' steps.
	MaxSandboxes *int `toml:"max_sandboxes"`
	MaxRunning   *int `toml:"max_running"`
	MaxSnapshots *int `toml:"max_snapshots"`
	// MaxMemory bounds the sum of the memory limits of its running sandboxes.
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

// GivenTo lists the teams in whose sandboxes an MCP server or a service may run. A sandbox can read
// the command and variables of what runs in it, and so a team gets none that the operator has not given it.
type GivenTo []string

// everyTeam is the entry of a [GivenTo] that stands for all.
const everyTeam = "*"

// Has reports whether a team is listed. The operator, whose team is "", always is.
func (g GivenTo) Has(team string) bool {
	return team == "" || slices.Contains(g, team) || slices.Contains(g, everyTeam)
}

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
