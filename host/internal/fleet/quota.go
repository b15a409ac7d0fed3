package fleet

import (
	"cmp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
)

// A count is checked and raised under one hold of Fleet.mu, so concurrent requests cannot pass a quota together.
// A reload that lowers a quota ends nothing: it refuses more. quota_disk.go has max_disk,
// and quota_peers.go what a cluster adds.

// errServerFull tells a team of a limit of the whole server, without a count that is not its own.
func errServerFull(key string) error {
	return abi.Errorf(abi.CodeLimit, "the server has no room for another sandbox; its operator can raise %s", key)
}

// checkCountLocked refuses a new sandbox beyond its team's limit or the server's. f.mu must be held.
func (f *Fleet) checkCountLocked(m *member) error {
	cfg := f.settings.Load()
	switch full := f.teamLocked(m.Team).useLocked().checkCount(m.Team, cfg.Teams[m.Team]); {
	case !m.isNamed():
		return nil
	case full != nil:
		return full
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
	// A full team's default sandbox is still admitted: plugins' routes run there, also those that free the quota.
	if m.isNamed() || m.warming {
		if err := t.useLocked().checkRun(m.Team, cfg.Teams[m.Team], memory); err != nil && !m.resumesForHooks {
			return err
		} else if full := f.running >= cfg.Sandboxes.MaxRunning && !m.resumesForHooks; full && m.Team != "" {
			return errServerFull("sandboxes.max_running")
		} else if full {
			return f.errNoRoomLocked()
		}
		f.running, t.running = f.running+1, t.running+1
	} else if most := cfg.Teams[m.Team].MaxRunning; most != nil && *most == 0 {
		return abi.Errorf(abi.CodeLimit, "the team may run nothing, as teams.%s.max_running is 0", m.Team)
	}
	t.memory += memory
	m.counted, m.memory, m.disk.settled = true, memory, false
	return nil
}

// releaseRunLocked undoes [Fleet.admitRunLocked]. f.mu must be held.
func (f *Fleet) releaseRunLocked(m *member) {
	t := f.teamLocked(m.Team)
	t.memory -= m.memory
	if m.isNamed() || m.warming {
		f.running, t.running = f.running-1, t.running-1
	}
	m.counted = false
}

// Use is what a team has of the things that max_sandboxes, max_running and max_memory bound.
type Use struct {
	Sandboxes int   `json:"sandboxes,omitempty"`
	Running   int   `json:"running,omitempty"`
	Memory    int64 `json:"memory,omitempty"`
}

// Plus returns the sum.
func (u Use) Plus(other Use) Use {
	return Use{u.Sandboxes + other.Sandboxes, u.Running + other.Running, u.Memory + other.Memory}
}

// useLocked returns what the team has on this server. Fleet.mu must be held.
func (t *team) useLocked() Use { return Use{t.named, t.running, t.memory} }

// checkCount refuses one more sandbox beyond a team's quota.
func (u Use) checkCount(team string, quotas config.Team) error {
	if most := quotas.MaxSandboxes; most != nil && u.Sandboxes >= *most {
		return abi.Errorf(abi.CodeLimit, "the team has %d sandboxes, and may have %d; delete some, or raise teams.%s.max_sandboxes", u.Sandboxes, *most, team)
	}
	return nil
}

// checkRun refuses one more running sandbox beyond a team's quotas.
func (u Use) checkRun(team string, quotas config.Team, memory int64) error {
	switch most := quotas.MaxMemory; {
	case quotas.MaxRunning != nil && u.Running >= *quotas.MaxRunning:
		return abi.Errorf(abi.CodeLimit, "the team has %d sandboxes that run, are paused or build, and may have %d; stop some, or raise teams.%s.max_running",
			u.Running, *quotas.MaxRunning, team)
	case most == nil:
	case memory == 0:
		return abi.Errorf(abi.CodeLimit, "the sandbox has no limits.memory, which it needs under teams.%s.max_memory", team)
	case u.Memory+memory > int64(*most):
		return abi.Errorf(abi.CodeLimit, "the sandbox's limits.memory is %v, and the team's running sandboxes, with its default one, have %v of its %v; stop some, ask for less, or raise teams.%s.max_memory",
			config.Size(memory), config.Size(u.Memory), *most, team)
	}
	return nil
}

// withinQuotas lowers the disk limit with which a sandbox starts to what its team's quota can give. m.mu must be held.
func (f *Fleet) withinQuotas(m *member, quotas config.Team, limits config.Resources) config.Resources {
	if quotas.MaxDisk != nil {
		limits.Disk = atMost(limits.Disk, f.diskAllowance(m, *quotas.MaxDisk))
	}
	return limits
}

// atMost lowers a limit, of which 0 is none.
func atMost(limit *config.Size, most config.Size) *config.Size {
	return new(min(cmp.Or(*limit, most), most))
}

// leastMemory is the smallest limit that a sandbox can have.
const leastMemory = 16 << 20
