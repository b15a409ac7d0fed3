package main

import (
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// defaultTemplates are the names that E2B's SDKs use when they are given none.
var defaultTemplates = []string{"base", "code-interpreter-v1"}

// createFrom makes a sandbox of what a name stands for: a template of the server's, or else an image or a snapshot.
func createFrom(t *pdk.Task, server abi.Server, name string, args abi.NewSandbox) (abi.NamedSandbox, error) {
	if slices.Contains(server.Templates, name) {
		return createOfTemplate(t, name, args)
	}
	template := settings.Template
	if t.Principal().Team != "" && !slices.Contains(server.Templates, template) {
		template = "" // the host takes the team's first
	}
	ofImage := args
	ofImage.Template, ofImage.Workspace, ofImage.Image, ofImage.NoPull = template, defaultHome, name, !namesRegistry(name)
	useBuiltTemplate(t, name, &ofImage)
	if made, err := t.CreateSandbox(ofImage); abi.CodeOf(err) != abi.CodeNotFound || !ofImage.NoPull {
		return made, err
	}
	snapshots, err := snapshotsNamed(t, name)
	switch {
	case err != nil:
		return abi.NamedSandbox{}, err
	case len(snapshots) == 0 && slices.Contains(defaultTemplates, name):
		return createOfTemplate(t, template, args)
	case len(snapshots) == 0:
		return abi.NamedSandbox{}, fail(404, `template '%.200s' not found: the server has no template, image or snapshot of that name. `+
			`Build it, get it with "sandhost image pull", or name an image with its registry's host`, name)
	}
	args.Snapshot = snapshots[len(snapshots)-1].ID
	return t.CreateSandbox(args)
}

func createOfTemplate(t *pdk.Task, template string, args abi.NewSandbox) (abi.NamedSandbox, error) {
	args.Template, args.Workspace = template, defaultHome
	made, err := t.CreateSandbox(args)
	if abi.CodeOf(err) == abi.CodeInvalid { // the template may have a snapshot, which brings its own workspace
		args.Workspace = ""
		return t.CreateSandbox(args)
	}
	return made, err
}

// namesRegistry reports whether a name starts with a registry's host. E2B's own names, such as team/name:tag, never do.
func namesRegistry(name string) bool {
	host, _, found := strings.Cut(name, "/")
	return found && (strings.ContainsAny(host, ".:") || host == "localhost")
}
