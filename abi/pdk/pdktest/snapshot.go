package pdktest

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
)

type snapshot struct {
	abi.Snapshot
	files fileTree
	image string
}

func (s *server) findSnapshot(name string) (*snapshot, error) {
	for _, taken := range s.snapshots {
		if name != "" && (taken.ID == name || taken.Name == name) {
			return taken, nil
		}
	}
	return nil, abi.Errorf(abi.CodeNotFound, "there is no snapshot %.128q", name)
}

// restoreSnapshot is [abi.SandboxChange.Restore].
func (h *Host) restoreSnapshot(name string) error {
	if h.info.Running {
		return abi.Errorf(abi.CodeConflict, "the sandbox %s is running; stop it first", h.info.ID)
	}
	if name == "" {
		h.discard()
		return nil
	}
	from, err := h.findSnapshot(name)
	if err != nil {
		return err
	}
	h.origin, h.info.Snapshot = from.files, from.ID
	h.restore(h.origin)
	return nil
}

func snapshotCreate(c *call, args abi.NewSnapshot) (abi.Snapshot, error) {
	h, err := c.reachSandbox(rules.ManageSandboxes, args.Sandbox)
	namesake, _ := c.host.findSnapshot(args.Name)
	if err := cmp.Or(err, checkName(args.Name, namesake != nil)); err != nil {
		return abi.Snapshot{}, err
	}
	h.counter++
	info := abi.Snapshot{
		ID: fmt.Sprintf("snap-%d", h.counter), Name: args.Name, Sandbox: h.info.ID, Workspace: h.info.Workspace, Labels: args.Labels, CreatedAt: h.now,
	}
	for name, f := range h.files {
		if !bytes.Equal(f.data, h.origin[name].data) {
			info.Size += f.Size
		}
	}
	taken := &snapshot{info, maps.Clone(h.files), h.info.Image}
	if h.snapshots = append(h.snapshots, taken); args.Lifetime > 0 {
		taken.ExpiresAt = h.deadline(args.Lifetime)
		h.at(taken.ExpiresAt, func() bool { return slices.Contains(h.snapshots, taken) }, func() { h.deleteSnapshot(taken) })
	}
	return taken.Snapshot, nil
}

func snapshotGet(c *call, args abi.SnapshotArgs) (abi.Snapshot, error) {
	taken, err := c.host.findSnapshot(args.Snapshot)
	if err := cmp.Or(c.needs(rules.ReadSandboxes), err); err != nil {
		return abi.Snapshot{}, err
	}
	return taken.Snapshot, nil
}

func snapshotList(c *call, args abi.LabelArgs) (abi.Snapshots, error) {
	list := []abi.Snapshot{}
	for _, taken := range c.host.snapshots {
		if !lacksLabel(taken.Labels, args) {
			list = append(list, taken.Snapshot)
		}
	}
	return abi.Snapshots{Snapshots: list}, c.needs(rules.ReadSandboxes)
}

func snapshotDelete(c *call, args abi.SnapshotArgs) (abi.None, error) {
	taken, err := c.host.findSnapshot(args.Snapshot)
	if err := cmp.Or(c.needs(rules.ManageSandboxes), err); err != nil {
		return abi.None{}, err
	}
	c.host.deleteSnapshot(taken)
	return abi.None{}, nil
}

func (s *server) deleteSnapshot(taken *snapshot) {
	s.snapshots = slices.DeleteFunc(s.snapshots, func(other *snapshot) bool { return other == taken })
	for _, h := range s.sandboxes {
		if h.info.Snapshot == taken.ID {
			h.info.Snapshot = ""
		}
	}
}
