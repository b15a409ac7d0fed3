package imageapi

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"

	"github.com/sandhost/sandhost/host/internal/buildlog"
	"github.com/sandhost/sandhost/host/internal/dockerfile"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/mask"
)

// build builds the Dockerfile in the body's context. Its parameters are spelled as those of Docker's API.
func build(c call) (any, error) {
	var in struct {
		Name, Dockerfile, Target, BuildArgs, Labels, Template, NetworkMode, Platform string
		NoCache, Pull                                                                bool
	}
	if err := json.Unmarshal(c.Input, &in); err != nil {
		return nil, err
	}
	names := strings.Split(in.Name, ",")
	for _, name := range names {
		if name == "" && len(names) > 1 {
			return nil, manifest.BadValue("has an empty name between its commas", "name")
		} else if err := image.CheckName(name); err != nil {
			return nil, err
		}
	}
	request := fleet.BuildRequest{Name: in.Name, Masks: c.broker.TemplateMasks, Team: c.Caller().Team(), Template: in.Template, Offline: in.NetworkMode == "none", Options: dockerfile.Options{
		Context: c.R.Body, Dockerfile: cmp.Or(in.Dockerfile, "Dockerfile"), Target: in.Target, Platform: in.Platform, NoCache: in.NoCache, Pull: in.Pull,
	}}
	if err := cmp.Or(decodeMap("buildargs", in.BuildArgs, &request.BuildArgs), decodeMap("labels", in.Labels, &request.Labels)); err != nil {
		return nil, err
	}
	var masks atomic.Pointer[mask.Set]
	request.Admit = func(ctx context.Context, template string, commands [][]string) error {
		masks.Store(c.broker.TemplateMasks(template))
		return c.broker.ScreenBuild(ctx, template, c.R.Method+" "+c.Route.Path, commands)
	}
	request.Report = func(p image.Progress) {
		p.Status, p.Text = masks.Load().String(p.Status), masks.Load().String(p.Text)
		c.report(p)
	}
	img, err := c.fleet.Build(c.ctx, request)
	if err != nil {
		return nil, err
	}
	defer c.images.Release(img.ID)
	var info image.Info
	for _, name := range names {
		if info, err = c.images.Name(img, name); err != nil {
			return nil, err
		}
	}
	return info, nil
}

func decodeMap(parameter, text string, into *map[string]string) error {
	if text != "" && json.Unmarshal([]byte(text), into) != nil {
		return manifest.BadValue(`must be a JSON object of strings, such as {"NAME": "value"}`, parameter)
	}
	return nil
}

type buildList struct {
	Builds []buildlog.Build `json:"builds"`
}

func listBuilds(c call) (any, error) {
	return buildList{c.fleet.ListBuilds(c.Caller())}, nil
}

func getBuild(c call) (any, error) { return c.fleet.GetBuild(c.Caller(), c.target()) }
