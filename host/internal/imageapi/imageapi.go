// Package imageapi serves the routes that manage images.
package imageapi

import (
	"context"
	_ "embed" // for the routes
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/buildlog"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

//go:embed routes.toml
var routesText string

const (
	// imagePath is the path of one image.
	imagePath = "/v1/images/{id}"
	// maxSlashes bounds the slashes of a name that a path has as they are. Any number can be written as %2F.
	maxSlashes = 7
	// replicaHeader names the replica that is to serve a request.
	replicaHeader = "Sandhost-Replica"
)

// API is what the routes are served from.
type API struct {
	// Broker has the filters that see the commands of builds.
	Broker *broker.Broker
	Fleet  *fleet.Fleet
	// Audit, unless it is nil, records the requests that change something.
	Audit *slog.Logger
}

// call is a request to one of the routes.
type call struct {
	*httpapi.Call
	fleet  *fleet.Fleet
	broker *broker.Broker
	// images are those of the caller's team.
	images *image.Store
	ctx    context.Context
	// report tells the client of progress, if it has asked for that. It is safe for concurrent use.
	report func(image.Progress)
}

// Routes returns the routes.
func Routes() (routes []*httpapi.Route[API]) {
	var file struct{ Routes []manifest.Route }
	if _, err := toml.Decode(routesText, &file); err != nil {
		panic(err) // the file is part of the program
	}
	// Each has a value of the type that it returns, for /openapi.json.
	handlers := map[string]struct {
		serve func(call) (any, error)
		data  any
	}{
		"list":        {list, imageList{}},
		"get":         {get, image.Info{}},
		"delete":      {remove, manifest.NoData{}},
		"pull":        {pull, image.Info{}},
		"import":      {importArchive, imported{}},
		"build":       {build, image.Info{}},
		"prune":       {prune, pruned{}},
		"export":      {export, nil},
		"list_builds": {listBuilds, buildList{}},
		"get_build":   {getBuild, buildlog.Detail{}},
	}
	for _, described := range file.Routes {
		described.Input["additionalProperties"] = false
		name := described.Handler
		described.Handler, described.Data = "", handlers[name].data
		switch name {
		case "export":
			described = described.WithMedia("application/gzip")
		case "pull", "import", "build":
			described = described.WithMedia(streamType)
		}
		serve := func(api API, c *httpapi.Call) error { return api.serve(c, name, handlers[name].serve) }
		routes = append(routes, &httpapi.Route[API]{Route: described, Server: true, ForTeams: true, Upload: described.Body != "", Serve: serve})
		// A name with slashes takes several segments. Having no summary, these routes stay out of /openapi.json.
		for i, path := 0, described.Path; described.Path == imagePath && i < maxSlashes; i++ {
			path += fmt.Sprintf("/{part%d}", i)
			routes = append(routes, &httpapi.Route[API]{Route: manifest.Route{Method: described.Method, Path: path}, Server: true, ForTeams: true, Serve: serve})
		}
	}
	return append(routes, uploadRoute())
}

func (api API) serve(c *httpapi.Call, action string, handle func(call) (any, error)) error {
	out := newReply(c)
	in := call{c, api.Fleet, api.Broker, api.Fleet.Images(c.Caller().Team()), c.R.Context(), out.report}
	var data any
	err := in.checkReplica()
	if err == nil {
		data, err = handle(in)
	}
	if c.R.Method != http.MethodGet {
		c.Audit(api.Audit, "", action+"_image", in.target(), err, describeResult(data)...)
	}
	if _, sent := data.(sentArchive); sent && err != nil {
		panic(http.ErrAbortHandler) // the status has gone out, so only a broken connection can tell the client
	} else if sent {
		return nil
	}
	return out.finish(data, httpapi.ExplainUpload(err))
}

// checkReplica keeps an upload from going to whichever replica a load balancer picks.
// The others would take its name for that of a registry's image.
func (c call) checkReplica() error {
	if c.Route.Upload && c.images.Replica() != nil && c.R.Header.Get(replicaHeader) == "" {
		return httpapi.Failure(http.StatusConflict, "only one replica would have the image, and any replica may get a create; "+
			"push the image to a registry, or send it to each replica in turn with the header %s", replicaHeader)
	}
	return nil
}

// describeResult returns, for the audit log, the id of what a handler has made.
func describeResult(data any) []any {
	switch made := data.(type) {
	case image.Info:
		return []any{"image", made.ID}
	case imported:
		return []any{"image", made.ID}
	}
	return nil
}

// target returns the name that the request has in its path, query or body.
func (c call) target() string {
	if id := c.R.PathValue("id"); id != "" {
		parts := []string{id}
		for i := range maxSlashes {
			if part := c.R.PathValue(fmt.Sprintf("part%d", i)); part != "" {
				parts = append(parts, part)
			}
		}
		return strings.Join(parts, "/")
	}
	var in struct{ Image, Name string }
	_ = json.Unmarshal(c.Input, &in) // it has been checked, and a route has at most one of these
	return in.Image + in.Name
}

type imageList struct {
	Images []image.Info `json:"images"`
	image.Usage
}

func list(c call) (any, error) {
	return imageList{c.fleet.ListImages(c.Caller()), c.images.Usage()}, nil
}

func get(c call) (any, error) { return c.images.Describe(c.target()) }

func remove(c call) (any, error) { return nil, c.images.Delete(c.target()) }

func pull(c call) (any, error) {
	img, info, err := c.images.Pull(c.ctx, c.target(), c.report)
	if err == nil {
		c.images.Release(img.ID)
	}
	return info, err
}

// imported is the first image of an archive, and any others.
type imported struct {
	image.Info
	Others []image.Info `json:"others,omitempty"`
}

func importArchive(c call) (any, error) {
	infos, err := c.images.Import(c.ctx, c.R.Body, c.target(), c.report)
	if err != nil {
		return nil, err
	}
	return imported{infos[0], infos[1:]}, nil
}

// sentArchive is the outcome of a handler that has begun the reply itself.
type sentArchive struct{}

func export(c call) (data any, err error) {
	err = c.images.Export(c.ctx, c.target(), func() io.Writer {
		data = sentArchive{}
		c.W.Header().Set("Content-Type", "application/gzip")
		return patientWriter{c.W}
	})
	return data, err
}

type pruned struct {
	Steps int   `json:"steps"`
	Freed int64 `json:"freed_bytes"`
}

func prune(c call) (any, error) {
	before := c.images.Usage().Bytes
	steps, err := c.images.ClearCache()
	return pruned{steps, max(0, before-c.images.Usage().Bytes)}, err
}
