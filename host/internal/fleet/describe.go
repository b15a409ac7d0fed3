package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/runtimes"
)

// Info describes a sandbox to its clients. It holds no secret but a new one's token.
type Info struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Team is the owner, and empty for the operator.
	Team string `json:"team,omitempty"`
	// Replica is the server of a cluster that has it.
	Replica *int `json:"replica,omitempty"`
	// Status is "running", "paused" or "stopped".
	Status string `json:"status"`
	// Stopping says that its stop hooks run, or that its processes are being ended.
	Stopping bool `json:"stopping,omitempty"`
	// Hint says why it lacks memory that it would have had, until it is next stopped or paused.
	Hint string `json:"hint,omitempty"`
	// BaseURL is for the caller to fill in.
	BaseURL   string `json:"base_url"`
	Token     string `json:"token,omitempty"`
	Template  string `json:"template,omitempty"`
	Isolation string `json:"isolation"`
	// SavesMemory says that its level pauses to disk, and gives its processes to forks and snapshots.
	SavesMemory bool `json:"saves_memory,omitempty"`
	// Image is the name by which its image was asked for, and ImageID what that name meant then.
	Image     string `json:"image,omitempty"`
	ImageID   string `json:"image_id,omitempty"`
	Workspace string `json:"workspace"`
	// User and Lacks are known while it runs. Lacks says what does not work as on a machine of its own.
	User  string   `json:"user,omitempty"`
	Lacks []string `json:"lacks,omitempty"`
	// Snapshot is the id of the base snapshot, or "" once that snapshot is deleted.
	Snapshot string          `json:"snapshot,omitempty"`
	Limits   runtimes.Limits `json:"limits"`
	// Unenforced says, for each limit that is set and that the machine does not enforce, why.
	Unenforced map[string]string `json:"unenforced"`
	DiskUsed   int64             `json:"disk_used,omitempty"`
	// MemoryBytes is the size of its saved memory while it is paused on disk. DiskUsed includes it.
	MemoryBytes int64             `json:"memory_bytes,omitempty"`
	Network     config.Network    `json:"network"`
	Labels      map[string]string `json:"labels"`
	IdleStop    config.Duration   `json:"idle_stop"`
	CreatedAt   time.Time         `json:"created_at"`
	StartedAt   time.Time         `json:"started_at,omitzero"`
	UsedAt      time.Time         `json:"last_used_at,omitzero"`
	ExpiresAt   time.Time         `json:"expires_at,omitzero"`
	OnExpiry    string            `json:"on_expiry,omitempty"`
	// SuspendedAt is set while the Suspension is in force. Only a plugin gives a sandbox one.
	SuspendedAt time.Time   `json:"suspended_at,omitzero"`
	Suspension  *Suspension `json:"suspension,omitempty"`
}

// compare puts the oldest first.
func (i Info) compare(other Info) int {
	return cmp.Or(i.CreatedAt.Compare(other.CreatedAt), cmp.Compare(i.ID, other.ID))
}

func (f *Fleet) describe(m *member) Info {
	f.mu.Lock()
	r, running, saved, hint, usedAt := m.record, m.run, m.saved, m.hint, m.usedAt
	f.mu.Unlock()
	cfg := f.settings.Load()
	t, _ := cfg.template(&r) // starting it reports a template that is gone
	info := Info{
		ID: r.ID, Name: r.Name, Team: r.Team, Replica: f.opts.Replica, Status: "stopped", Template: r.Template, Isolation: r.Isolation, Workspace: r.Workspace, Snapshot: f.snapshots.Listed(r.Team, r.Base),
		Image: r.ImageName, ImageID: r.Image, Limits: t.MachineLimits(), Network: t.Network, Labels: map[string]string{}, IdleStop: *t.IdleStop,
		CreatedAt: r.CreatedAt, UsedAt: usedAt.UTC().Truncate(time.Microsecond), ExpiresAt: r.ExpiresAt, OnExpiry: r.OnExpiry,
		SuspendedAt: r.SuspendedAt, Suspension: r.Suspension, Hint: hint, Stopping: m.stopping.Load(), SavesMemory: cfg.levelOf(&r).Memory,
	}
	maps.Copy(info.Labels, r.Labels)
	if running != nil {
		info.Status, info.Limits, info.StartedAt, info.DiskUsed = f.runStatus(m), running.limits, running.startedAt, running.Machine.DiskUsed()
		info.User, info.Lacks = running.User, running.Machine.View().Lacks
		if running.gate == nil {
			info.Network = config.Network{Mode: config.HostNetwork}
		} else if info.Network.Mode == config.HostNetwork {
			info.Network.Mode = egress.None
		}
	} else if saved != nil {
		info.Status, info.StartedAt, info.MemoryBytes, info.DiskUsed = StatusPaused, saved.StartedAt, saved.Bytes, saved.FileBytes+saved.Bytes
	}
	info.Network = withoutSecretValues(info.Network)
	info.Unenforced = cfg.levelOf(&r).Ignored(info.Limits)
	return info
}

func withoutSecretValues(n config.Network) config.Network {
	n.Secrets = slices.Clone(n.Secrets)
	for i := range n.Secrets {
		n.Secrets[i].Value = ""
	}
	return n
}

// Get describes a sandbox, and does not wake it.
func (f *Fleet) Get(name string) (Info, error) {
	m, err := f.find(name)
	if err != nil {
		return Info{}, err
	}
	return f.describe(m), nil
}

// List describes the named sandboxes of the operator and of all teams, oldest first.
func (f *Fleet) List() []Info {
	f.mu.Lock()
	members := slices.DeleteFunc(slices.Collect(maps.Values(f.sandboxes)), func(m *member) bool { return !m.listed || !m.isNamed() })
	f.mu.Unlock()
	infos := make([]Info, len(members))
	for i, m := range members {
		infos[i] = f.describe(m)
	}
	slices.SortFunc(infos, Info.compare)
	return infos
}
