package ops

import (
	"bytes"
	"context"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/principal"
)

func registerImages(t broker.Table) {
	broker.Register(t, abi.ImageGet, imageGet)
	broker.Register(t, abi.ImageList, imageList)
	broker.Register(t, abi.ImageName, imageName)
	broker.Register(t, abi.ImageDelete, imageDelete)
	broker.Register(t, abi.UploadOffer, uploadOffer)
	broker.Register(t, abi.BuildStart, buildStart)
	broker.Register(t, abi.BuildGet, buildGet)
}

func describeImage(info image.Info, err error) (abi.Image, error) {
	return abi.Image{
		ID: info.ID, Names: info.Names, Size: info.Bytes, User: info.User, Workdir: info.Workdir, Labels: info.Labels, CreatedAt: info.CreatedAt.UnixMilli(),
	}, err
}

func imageGet(c *broker.Call, args abi.ImageArgs) (abi.Image, error) {
	return readFleet(c, principal.Manage(), func(f *fleet.Fleet) (abi.Image, error) {
		return describeImage(f.Images(c.Caller.Team()).Describe(args.Image))
	})
}

func imageList(c *broker.Call, args abi.LabelArgs) (abi.Images, error) {
	return readFleet(c, principal.Manage(), func(f *fleet.Fleet) (abi.Images, error) {
		list := []abi.Image{}
		for _, info := range f.Images(c.Caller.Team()).List() {
			if _, has := info.Labels[args.Label]; has || args.Label == "" {
				described, _ := describeImage(info, nil)
				list = append(list, described)
			}
		}
		return abi.Images{Images: list}, nil
	})
}

func imageName(c *broker.Call, args abi.ImageNameArgs) (abi.Image, error) {
	return changeFleet(c, "image.name", &args.Name, func(f *fleet.Fleet) (abi.Image, error) {
		images := f.Images(c.Caller.Team())
		info, err := images.Describe(args.Image)
		if err != nil {
			return abi.Image{}, err
		}
		img, err := images.Use(c.Context(), info.ID, nil) // an id is never pulled
		if err != nil {
			return abi.Image{}, err
		}
		defer images.Release(img.ID)
		return describeImage(images.Name(img, args.Name))
	})
}

func imageDelete(c *broker.Call, args abi.ImageArgs) (abi.None, error) {
	return changeFleet(c, "image.delete", &args.Image, func(f *fleet.Fleet) (abi.None, error) {
		f.BuildJobs(c.Caller.Team()).Withdraw(c.Plugin.Name, args.Image) // or a running build would bring the name back
		return abi.None{}, f.Images(c.Caller.Team()).Delete(args.Image)
	})
}

func uploadOffer(c *broker.Call, args abi.UploadArgs) (abi.Upload, error) {
	return changeFleet(c, "upload.offer", &args.Name, func(f *fleet.Fleet) (abi.Upload, error) {
		if err := f.CheckBuildJobs(); err != nil {
			return abi.Upload{}, err
		}
		return f.BuildJobs(c.Caller.Team()).Uploads.Offer(c.Plugin.Name, args.Name)
	})
}

func buildStart(c *broker.Call, args abi.NewBuild) (abi.None, error) {
	target, text := strings.Join(args.Names, ","), bytes.Clone(c.Payload)
	var admit fleet.Admit
	// The build outlasts the task, so admit must not refer to the call.
	if b, caller, origin := c.Broker, c.Caller, c.Origin(); !origin.MarksItsText() {
		admit = func(ctx context.Context, template string, commands [][]string) error {
			return b.ScreenBuild(principal.NewContext(ctx, caller), template, origin.Name(), commands)
		}
	}
	return changeFleet(c, "build.start", &target, func(f *fleet.Fleet) (abi.None, error) {
		return abi.None{}, f.StartBuild(c.Caller.Team(), c.Plugin.Name, args, text, admit, c.Broker.TemplateMasks)
	})
}

func buildGet(c *broker.Call, args abi.BuildArgs) (abi.Build, error) {
	return readFleet(c, principal.Manage(), func(f *fleet.Fleet) (abi.Build, error) {
		return f.BuildJobs(c.Caller.Team()).Get(c.Plugin.Name, args)
	})
}
