package fleet

import (
	"context"

	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// TeamInfo describes a team, with what it uses.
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

// Teams describes the teams that a caller sees, by name, with their use of this server.
// One that was removed is listed while it has anything.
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

// AllTeams is [Fleet.Teams] with the sandboxes of the other replicas too, as the quotas count them.
func (f *Fleet) AllTeams(ctx context.Context, caller principal.Principal) []TeamInfo {
	infos := f.Teams(caller)
	if f.peers == nil {
		return infos
	}
	elsewhere := f.peers.Demands(ctx, caller.Team())
	for i := range infos {
		info, used := &infos[i], elsewhere[infos[i].Name].Used
		info.Sandboxes.Used += int64(used.Sandboxes)
		info.Running.Used += int64(used.Running)
		info.Memory.Used += used.Memory
	}
	return infos
}
