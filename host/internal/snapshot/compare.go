package snapshot

import (
	"cmp"
	"context"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/workspace/layer"
)

// Changes is how a sandbox's files differ from a snapshot's.
type Changes struct {
	// Since is the snapshot, unless it is not listed or there is none.
	Since     string         `json:"since,omitempty"`
	Changes   []layer.Change `json:"changes"`
	Truncated bool           `json:"truncated"`
}

// Comparison asks for a sandbox's [Changes].
type Comparison struct {
	// Sandbox is the record that a snapshot of the sandbox would have now.
	Sandbox Record
	// Since names the snapshot. By default that is the sandbox's latest, or else the one that it was made from.
	Since string
	// Limit bounds the changes that are listed.
	Limit int
	// RootFS, if set, is the open root filesystem below both.
	RootFS layer.FD
	// ImageLayers is the folders of the image below both, the top one first.
	ImageLayers []string
}

// Compare lists the changes to a sandbox's files.
func (s *Store) Compare(ctx context.Context, c Comparison, freeze Freeze) (Changes, error) {
	var before Record
	if c.Since == "" {
		before = s.useLatest(c.Sandbox.Source, true)
	} else {
		named, err := s.Use(c.Sandbox.Team, c.Since)
		if err != nil {
			return Changes{}, err
		}
		before = *named
	}
	defer s.Release(before.ID)
	base := c.Sandbox.Parent

	j := s.newJob(layer.Job{Kind: layer.Compare, OneUser: !c.Sandbox.Rooted, Limit: int64(c.Limit), Given: sandbox.OwnFolders(c.Sandbox.Workspace)})
	defer j.close()
	j.freezeSource(ctx, freeze)
	j.Source.Layers = append(j.Source.Layers, j.layers(base)...)
	j.Other.Layers, j.Other.Skip = j.layers(cmp.Or(before.ID, base)), j.Source.Skip
	if before.Source == c.Sandbox.Source {
		j.OtherIndex = j.index(before.ID)
	}
	j.Below = j.folders(c.ImageLayers...)
	if c.RootFS != 0 {
		j.Below = append(j.Below, c.RootFS)
	}
	result, err := j.run(ctx)
	changes := Changes{Since: cmp.Or(before.ID, s.Listed(c.Sandbox.Team, base)), Changes: append([]layer.Change{}, result.Changes...), Truncated: result.Truncated}
	return changes, stored.Explain("comparing the files", err)
}
