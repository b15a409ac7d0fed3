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
	// Replica is the server of a cluster that has it.
	Replica *int `json:"replica,omitempty"`
	// Status is "running" or "stopped".
	Status string `json:"status"`
	// BaseURL is for the caller to fill in.
	BaseURL   string `json:"base_url"`
	Token     string `json:"token,omitempty"`
	Template  string `json:"template,omitempty"`
	Isolation string `json:"isolation"`
	Workspace string `json:"workspace"`
	// Snapshot is the one that it was made from, while that is listed.
	Snapshot string          `json:"snapshot,omitempty"`
	Limits   runtimes.Limits `json:"limits"`
	// Unenforced says, for each limit that is set and that the machine does not enforce, why.
	Unenforced map[string]string `json:"unenforced"`
	DiskUsed   int64             `json:"disk_used,omitempty"`
	Network    config.Network    `json:"network"`
	Labels     map[string]string `json:"labels"`
	IdleStop   config.Duration   `json:"idle_stop"`
	CreatedAt  time.Time         `json:"created_at"`
	StartedAt  time.Time         `json:"started_at,omitzero"`
	UsedAt     time.Time         `json:"last_used_at,omitzero"`
	ExpiresAt  time.Time         `json:"expires_at,omitzero"`
	OnExpiry   string            `json:"on_expiry,omitempty"`
}

// compare puts the oldest first.
func (i Info) compare(other Info) int {
	return cmp.Or(i.CreatedAt.Compare(other.CreatedAt), cmp.Compare(i.ID, other.ID))
}

func (f *Fleet) describe(m *member) Info {
	f.mu.Lock()
	r, running, usedAt := m.record, m.run, m.usedAt
	base := f.snapshots[r.Base]
	if base == nil || !base.listed {
		r.Base = ""
	}
	f.mu.Unlock()
	cfg := f.settings.Load()
	t, _ := cfg.template(&r) // starting it reports a template that is gone
	info := Info{
		ID: r.ID, Name: r.Name, Replica: f.opts.Replica, Status: "stopped", Template: r.Template, Isolation: r.Isolation, Workspace: r.Workspace, Snapshot: r.Base,
		Limits: t.MachineLimits(), Network: t.Network, Labels: map[string]string{}, IdleStop: *t.IdleStop,
		CreatedAt: r.CreatedAt, UsedAt: usedAt.UTC().Truncate(time.Microsecond), ExpiresAt: r.ExpiresAt, OnExpiry: r.OnExpiry,
	}
	maps.Copy(info.Labels, r.Labels)
	if running != nil {
		info.Status, info.Limits, info.StartedAt, info.DiskUsed = "running", running.limits, running.startedAt, running.Machine.DiskUsed()
		if running.gate == nil {
			info.Network = config.Network{Mode: config.HostNetwork}
		} else if info.Network.Mode == config.HostNetwork {
			info.Network.Mode = egress.None
		}
	}
	info.Network.Secrets = slices.Clone(info.Network.Secrets)
	for i := range info.Network.Secrets {
		info.Network.Secrets[i].Value = ""
	}
	info.Unenforced = cfg.levelOf(&r).Ignored(info.Limits)
	return info
}

// Get describes a sandbox, and does not wake it.
func (f *Fleet) Get(name string) (Info, error) {
	f.mu.Lock()
	m, err := f.find(name)
	f.mu.Unlock()
	if err != nil {
		return Info{}, err
	}
	return f.describe(m), nil
}

// List describes the named sandboxes, oldest first.
func (f *Fleet) List() []Info {
	f.mu.Lock()
	members := slices.DeleteFunc(slices.Collect(maps.Values(f.sandboxes)), func(m *member) bool { return !m.listed || m.builtin })
	f.mu.Unlock()
	infos := make([]Info, len(members))
	for i, m := range members {
		infos[i] = f.describe(m)
	}
	slices.SortFunc(infos, Info.compare)
	return infos
}

// SnapshotInfo describes a snapshot to its clients.
type SnapshotInfo struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Replica is the server of a cluster that has it.
	Replica *int `json:"replica,omitempty"`
	// Sandbox is the one that it was taken of.
	Sandbox   string `json:"sandbox,omitempty"`
	Template  string `json:"template,omitempty"`
	Workspace string `json:"workspace"`
	// Bytes is the size of the files that it has beyond the snapshot that its
	// sandbox was made from, and Copied how much of that had to be copied.
	Bytes     int64             `json:"bytes"`
	Copied    int64             `json:"copied_bytes"`
	Labels    map[string]string `json:"labels"`
	CreatedAt time.Time         `json:"created_at"`
}

// compare puts the oldest first.
func (s SnapshotInfo) compare(other SnapshotInfo) int {
	return cmp.Or(s.CreatedAt.Compare(other.CreatedAt), cmp.Compare(s.ID, other.ID))
}

func (f *Fleet) describeSnapshot(s *snapshot) SnapshotInfo {
	info := SnapshotInfo{ID: s.ID, Name: s.Name, Replica: f.opts.Replica, Sandbox: s.Source, Template: s.Template, Workspace: s.Workspace, Bytes: s.Bytes, Copied: s.Copied, Labels: map[string]string{}, CreatedAt: s.CreatedAt}
	maps.Copy(info.Labels, s.Labels)
	return info
}

// GetSnapshot describes a snapshot.
func (f *Fleet) GetSnapshot(name string) (SnapshotInfo, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s, err := f.findSnapshot(name)
	if err != nil {
		return SnapshotInfo{}, err
	}
	return f.describeSnapshot(s), nil
}

// ListSnapshots describes the snapshots, oldest first.
func (f *Fleet) ListSnapshots() []SnapshotInfo {
	f.mu.Lock()
	defer f.mu.Unlock()
	infos := []SnapshotInfo{}
	for _, s := range f.snapshots {
		if s.listed {
			infos = append(infos, f.describeSnapshot(s))
		}
	}
	slices.SortFunc(infos, SnapshotInfo.compare)
	return infos
}
