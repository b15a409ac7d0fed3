package fleet

import (
	"context"
	"io"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/buildjob"
	"github.com/sandhost/sandhost/host/internal/dockerfile"
	"github.com/sandhost/sandhost/host/internal/image"
)

// backgroundLifetime bounds a build that no client waits for, unless the settings give a lifetime.
const backgroundLifetime = time.Hour

// BuildJobs returns the builds that run in the background, and their uploads.
func (f *Fleet) BuildJobs() *buildjob.Jobs { return &f.buildJobs }

// CheckBuildJobs says why this server builds nothing in the background, if so.
func (f *Fleet) CheckBuildJobs() error {
	if f.images.Replica() != nil {
		return abi.Errorf(abi.CodeUnsupported, "in a cluster only one replica would have the image; build it elsewhere, and push it to a registry")
	}
	return f.images.Check()
}

// ReceiveUpload stores the archive that a ticket stands for.
func (f *Fleet) ReceiveUpload(ticket string, body io.Reader) error {
	return f.buildJobs.Uploads.Receive(ticket, body, string(f.paths), int64(f.images.MaxSize()))
}

// StartBuild begins a plugin's build of a Dockerfile, in the background.
func (f *Fleet) StartBuild(plugin string, args abi.NewBuild, text []byte) error {
	if err := f.CheckBuildJobs(); err != nil {
		return err
	}
	return f.buildJobs.Start(plugin, args, text, f.images, func(ctx context.Context, opts dockerfile.Options) (*image.Image, error) {
		return f.Build(ctx, BuildRequest{Options: opts, DefaultLifetime: backgroundLifetime})
	})
}
