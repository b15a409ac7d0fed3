package fleet

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/buildjob"
	"github.com/sandhost/sandhost/host/internal/dockerfile"
	"github.com/sandhost/sandhost/host/internal/image"
)

// backgroundLifetime bounds a build that no client waits for, unless the settings give a lifetime.
const backgroundLifetime = time.Hour

// BuildJobs returns a team's builds that run in the background, and their uploads.
func (f *Fleet) BuildJobs(team string) *buildjob.Jobs { return &f.team(team).buildJobs }

// CheckBuildJobs says why this server builds nothing in the background, if so.
func (f *Fleet) CheckBuildJobs() error {
	if f.opts.Replica != nil {
		return abi.Errorf(abi.CodeUnsupported, "in a cluster only one replica would have the image; build it elsewhere, and push it to a registry")
	}
	return f.Images("").Check()
}

// ReceiveUpload stores the archive that a ticket stands for.
func (f *Fleet) ReceiveUpload(ticket string, body io.Reader) error {
	teams := f.allTeams()
	// The operator's uploads refuse a ticket that no team has.
	t := teams[max(0, slices.IndexFunc(teams, func(t *team) bool { return t.buildJobs.Uploads.Expects(ticket) }))]
	limit, key := t.images.MaxSize(), "images.max_size"
	if quota := f.settings.Load().Teams[t.name].MaxDisk; quota != nil && *quota < limit {
		limit, key = *quota, "teams."+t.name+".max_disk"
	}
	return t.buildJobs.Uploads.Receive(ticket, body, string(f.paths), buildjob.Limit{Bytes: int64(limit), Key: key})
}

// StartBuild begins a plugin's build of a Dockerfile for a team, in the background. Admit and masks are as in [BuildRequest].
func (f *Fleet) StartBuild(team, plugin string, args abi.NewBuild, text []byte, admit Admit, masks Masks) error {
	if err := f.CheckBuildJobs(); err != nil {
		return err
	}
	return f.BuildJobs(team).Start(plugin, args, text, f.Images(team), func(ctx context.Context, opts dockerfile.Options) (*image.Image, error) {
		return f.Build(ctx, BuildRequest{Options: opts, Team: team, Name: strings.Join(args.Names, ","), Masks: masks, Admit: admit, DefaultLifetime: backgroundLifetime})
	})
}
