package fleet

import (
	"cmp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// A count is checked and raised under one hold of Fleet.mu, so concurrent requests cannot pass a quota together.
// A reload that lowers a quota ends nothing: it refuses more. quota_disk.go has max_disk.

// errServerFull tells a team of a limit of the whole server, without a count that is not its own.
func errServerFull(key string) error {
	return abi.Errorf(abi.CodeLimit, "the server has no room for another sandbox; its operator can raise %s", key)
}

// checkCountLocked refuses a new sandbox beyond its team's limit or the server's. f.mu must be held.
func (f *Fleet) checkCountLocked(m *member) error {
	cfg, t := f.settings.Load(), f.teamLocked(m.Team)
	switch quota := cfg.Teams[m.Team].MaxSandboxes; {
	case !m.isNamed():
		return nil
	case quota != nil && t.named >= *quota:
		return abi.Errorf(abi.CodeLimit, "the team has %d sandboxes, and may have %d; delete some, or raise teams.%s.max_sandboxes", t.named, *quota, t.name)
	case f.named < cfg.Sandboxes.Max:
		return nil
	case m.Team != "":
		return errServerFull("sandboxes.max")
	}
	return abi.Errorf(abi.CodeLimit, "there are %d sandboxes, which is the limit; delete some, or raise sandboxes.max", cfg.Sandboxes.Max)
}

// admitRunLocked counts a sandbox that is about to start with a limit on its memory, or refuses it. f.mu must be held.
func (f *Fleet) admitRunLocked(m *member, memory int64) error {
	cfg, t := f.settings.Load(), f.teamLocked(m.Team)
	if f.closed {
		return errClosed
	} else if err := cfg.checkTeam(&m.record); err != nil { // again, as a reload may have come
		return err
	}
	// A team's default sandbox is always admitted: plugins' routes run there, also those that free the quota.
	if m.isNamed() {
		if err := t.checkRunLocked(cfg.Teams[m.Team], memory); err != nil {
			return err
		} else if full := f.running >= cfg.Sandboxes.MaxRunning; full && m.Team != "" {
			return errServerFull("sandboxes.max_running")
		} else if full {
			return f.errNoRoomLocked()
		}
		f.running, t.running, t.memory = f.running+1, t.running+1, t.memory+memory
	}
	m.counted, m.memory, m.disk.settled = true, memory, false
	return nil
}

// releaseRunLocked undoes [Fleet.admitRunLocked]. f.mu must be held.
func (f *Fleet) releaseRunLocked(m *member) {
	if t := f.teamLocked(m.Team); m.isNamed() {
		f.running, t.running, t.memory = f.running-1, t.running-1, t.memory-m.memory
	}
	m.counted = false
}

// checkRunLocked refuses one more running sandbox beyond the team's quotas. Fleet.mu must be held.
func (t *team) checkRunLocked(quotas config.Team, memory int64) error {
	switch most := quotas.MaxMemory; {
	case quotas.MaxRunning != nil && t.running >= *quotas.MaxRunning:
		return abi.Errorf(abi.CodeLimit, "the team has %d sandboxes that run, are paused or build, and may have %d; stop some, or raise teams.%s.max_running",
			t.running, *quotas.MaxRunning, t.name)
	case most == nil:
	case memory == 0:
		return abi.Errorf(abi.CodeLimit, "the sandbox has no limits.memory, which it needs under teams.%s.max_memory", t.name)
	case t.memory+memory > int64(*most):
		return abi.Errorf(abi.CodeLimit, "the sandbox's limits.memory is %v, and the team's running sandboxes have %v of its %v; stop some, ask for less, or raise teams.%s.max_memory",
			config.Size(memory), config.Size(t.memory), *most, t.name)
	}
	return nil
}

// withinQuotas lowers the limits with which a sandbox starts to what its team's quotas can give. m.mu must be held.
func (f *Fleet) withinQuotas(m *member, quotas config.Team, limits config.Resources) config.Resources {
	atMost := func(limit *config.Size, most config.Size) *config.Size { return new(min(cmp.Or(*limit, most), most)) }
	if quotas.MaxMemory != nil && m.isTeamDefault() {
		limits.Memory = atMost(limits.Memory, max(*quotas.MaxMemory, leastMemory))
	}
	if quotas.MaxDisk != nil {
		limits.Disk = atMost(limits.Disk, f.diskAllowance(m, *quotas.MaxDisk))
	}
	return limits
}

// leastMemory is the smallest limit that a sandbox can have.
const leastMemory = 16 << 20

// TeamInfo describes a team, with what it uses on this server.
type TeamInfo struct {
	Name string `json:"name"`
	// Removed says that sandbox.toml no longer has the team.
	Removed   bool     `json:"removed,omitempty"`
	Templates []string `json:"templates"`
	// DefaultSandbox is the id of its default sandbox, once that has been used.
	DefaultSandbox string `json:"default_sandbox,omitempty"`
	Sandboxes      Quota  `json:"sandboxes"`
	Running        Quota  `json:"running"`
	Snapshots      Quota  `json:"snapshots"`
	Memory         Quota  `json:"memory"`
	Disk           Quota  `json:"disk"`
}

// Quota is how much of something a team uses, and may use. Max is nil if there is no limit.
type Quota struct {
	Used int64  `json:"used"`
	Max  *int64 `json:"max"`
}

func quotaOf[T ~int | ~int64](used int64, most *T) Quota {
	if most == nil {
		return Quota{Used: used}
	}
	return Quota{used, new(int64(*most))}
}

// Teams describes the teams that a caller sees, by name. One that was removed is listed while it has anything.
func (f *Fleet) Teams(caller principal.Principal) []TeamInfo {
	cfg, infos := f.settings.Load(), []TeamInfo{}
	for _, t := range f.allTeams() {
		if t.name == "" || !caller.Sees(t.name) {
			continue
		}
		quotas := cfg.Teams[t.name]
		info := TeamInfo{
			Name: t.name, Removed: !cfg.HasTeam(t.name), Templates: []string{},
			Snapshots: quotaOf(int64(f.snapshots.CountOf(t.name)), quotas.MaxSnapshots), Disk: quotaOf(f.diskBytes(t), quotas.MaxDisk),
		}
		f.mu.Lock()
		info.Sandboxes, info.Running, info.Memory = quotaOf(int64(t.named), quotas.MaxSandboxes), quotaOf(int64(t.running), quotas.MaxRunning), quotaOf(t.memory, quotas.MaxMemory)
		if m := f.names[nameKey{t.name, sandbox.DefaultID}]; m != nil && m.listed {
			info.DefaultSandbox = m.ID
		}
		hasSandboxes := len(t.members) > 0
		f.mu.Unlock()
		if !info.Removed {
			info.Templates = quotas.AllowedTemplates()
		}
		if !info.Removed || hasSandboxes || info.Snapshots.Used+info.Disk.Used > 0 {
			infos = append(infos, info)
		}
	}
	return infos
}
