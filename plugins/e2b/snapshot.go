package main

import (
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// snapshotLabel has the NAME:TAG that a client gave a snapshot. Many may have the same, which then stands for the newest.
const snapshotLabel = "e2b.name"

// withDefaultTag completes a snapshot's name.
func withDefaultTag(text string) string {
	if _, tag := splitTag(text); tag != "" {
		return text
	}
	return strings.TrimSuffix(text, ":") + ":" + defaultTag
}

// clientNamed reports whether a client of this API gave a snapshot that NAME or NAME:TAG.
func clientNamed(s abi.Snapshot, text string) bool {
	label := s.Labels[snapshotLabel]
	return label != "" && imageName(splitTag(label)) == imageName(splitTag(text))
}

// snapshotsNamed returns the snapshot with that id, or those with that name, oldest first.
func snapshotsNamed(t *pdk.Task, name string) ([]abi.Snapshot, error) {
	all, err := t.ListSnapshots("")
	plain := strings.TrimSuffix(name, ":default")
	return slices.DeleteFunc(all, func(s abi.Snapshot) bool {
		return plain == "" || s.ID != plain && s.Name != plain && !clientNamed(s, name)
	}), err
}

func viewSnapshot(s abi.Snapshot) map[string]any {
	names := slices.DeleteFunc([]string{s.Labels[snapshotLabel], s.Name}, func(name string) bool { return name == "" })
	return map[string]any{"snapshotID": s.ID, "names": names}
}

func createSnapshot(t *pdk.Task, in struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Memory *bool  `json:"memory"`
},
) (any, error) {
	b, err := findSandbox(t, in.ID)
	if err != nil {
		return nil, err
	} else if in.Memory != nil && *in.Memory && !b.SavesMemory {
		return nil, badRequest(`a snapshot holds memory only with isolation "gvisor"; ask for the mode "filesystem" or for none, or pause the sandbox`)
	}
	args := abi.NewSnapshot{Sandbox: b.ID, KeepEnv: true, Memory: in.Memory}
	if in.Name != "" {
		if err := checkSnapshotName(t, in.Name); err != nil {
			return nil, err
		}
		args.Labels = map[string]string{snapshotLabel: withDefaultTag(in.Name)}
	}
	made, err := t.CreateSnapshot(args)
	return viewSnapshot(made), err
}

func listSnapshots(t *pdk.Task, in struct {
	pageInput
	Sandbox string `json:"sandboxID"`
	Name    string `json:"name"`
},
) (any, error) {
	all, err := t.ListSnapshots("")
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(s abi.Snapshot) bool {
		name, _ := splitTag(s.Labels[snapshotLabel])
		named := in.Name == "" || in.Name == s.ID || in.Name == s.Name || strings.EqualFold(in.Name, name) || clientNamed(s, in.Name)
		return !named || in.Sandbox != "" && s.Sandbox != in.Sandbox
	})
	return nil, replyPage(t, in.pageInput, all, func(s abi.Snapshot) string { return pageKey(s.CreatedAt, s.ID) }, viewSnapshot)
}

// deleteSnapshot removes the snapshot with that id, or all that clients gave that name.
// The SDKs ask for it as for a template's deletion.
func deleteSnapshot(t *pdk.Task, name string) (found bool, _ error) {
	snapshots, err := snapshotsNamed(t, name)
	snapshots = slices.DeleteFunc(snapshots, func(s abi.Snapshot) bool {
		return s.ID != strings.TrimSuffix(name, ":"+defaultTag) && !clientNamed(s, name)
	})
	for _, s := range snapshots {
		if err == nil {
			err = t.DeleteSnapshot(s.ID)
		}
	}
	return len(snapshots) > 0, err
}
