package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"strconv"
	"strings"
)

// Build describes a build of an image.
type Build struct {
	Names []string
	// Dockerfile is a local path, "-" for stdin, or "" for the one in the context.
	Dockerfile                          string
	Args, Labels                        map[string]string
	Target, Template, Network, Platform string
	NoCache, Pull                       bool
}

// BuildImage sends the server a folder, and has it build an image with that as the context.
func (f Fleet) BuildImage(ctx context.Context, dir string, in Build) error {
	files, err := openBuildContext(dir, in.Dockerfile, f.std.In)
	if err != nil {
		return err
	}
	args, _ := json.Marshal(in.Args)     // cannot fail
	labels, _ := json.Marshal(in.Labels) // likewise
	query := url.Values{}
	for name, value := range map[string]string{
		"name": strings.Join(in.Names, ","), "dockerfile": sentDockerfile, "buildargs": string(args), "labels": string(labels), "target": in.Target, "platform": in.Platform,
		"template": in.Template, "networkmode": in.Network, "nocache": strconv.FormatBool(in.NoCache), "pull": strconv.FormatBool(in.Pull),
	} {
		if value != "" {
			query.Set(name, value)
		}
	}
	body, w := io.Pipe()
	defer body.Close()
	unreadable := make(chan error, 1)
	go func() {
		err := files.write(w)
		if err != nil && !errors.Is(err, io.ErrClosedPipe) {
			unreadable <- err
		}
		w.CloseWithError(err)
	}()
	err = f.imageJob(ctx, "/v1/images/build", query, "application/x-tar", body)
	if failed, ok := errors.AsType[*apiError](err); ok && f.Format != Quiet {
		failed.message, _, _ = strings.Cut(failed.message, "; its output ends with:") // it has just been shown
	}
	select {
	case cause := <-unreadable:
		return cause
	default:
		return err
	}
}
