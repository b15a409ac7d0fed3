package main

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// options is the body of a request to create, fork or change a sandbox.
type options struct {
	// Sandbox is the one to fork or change.
	Sandbox            string            `json:"sandbox"`
	Name               string            `json:"name"`
	Image              string            `json:"image"`
	Source             *source           `json:"source"`
	Timeout            int64             `json:"timeout"`
	Persistent         *bool             `json:"persistent"`
	Env                map[string]string `json:"env"`
	Tags               map[string]string `json:"tags"`
	NetworkPolicy      json.RawMessage   `json:"networkPolicy"`
	SnapshotExpiration *int64            `json:"snapshotExpiration"`
	CurrentSnapshotID  string            `json:"currentSnapshotId"`

	Mounts      json.RawMessage `json:"mounts"`
	Credentials json.RawMessage `json:"credentials"`
	NetworkID   string          `json:"networkId"`
}

func given(value json.RawMessage) bool {
	return !slices.Contains([]string{"", "{}", "[]"}, strings.Join(strings.Fields(string(value)), ""))
}

// check refuses what could not be ignored without harm, and returns the network, if one is asked for.
func (o options) check() (*abi.Network, error) {
	switch {
	case given(o.Mounts):
		return nil, unsupported("mounts: Sandhost has no drives; use a snapshot, or mounts in a template of sandbox.toml")
	case given(o.Credentials):
		return nil, unsupported("credentials: Sandhost cannot issue Vercel's; see network.secrets in sandbox.toml")
	case o.NetworkID != "":
		return nil, unsupported("networkId: Sandhost has no Secure Compute networks; see network.private in sandbox.toml")
	case slices.Contains([]string{"sessions", "snapshots", "drives"}, o.Name):
		return nil, badRequest("name: %q is part of the API's paths", o.Name)
	}
	return networkOf(o.NetworkPolicy)
}

// template returns the one that the image names. Vercel's stock images name none.
func (o options) template() string {
	if strings.HasPrefix(o.Image, "vercel/sandbox/") {
		return ""
	}
	return o.Image
}

// create clones a git source into a folder that is named after the repository.
func create(t *pdk.Task, in options) (any, error) {
	if in.Source != nil {
		in.Source.folder = repositoryName(in.Source.URL)
	}
	return createV2(t, in)
}

// createV2 by itself clones a git source into the working directory, as the older route does.
func createV2(t *pdk.Task, in options) (any, error) {
	network, err := in.check()
	if err = cmp.Or(err, in.Source.check()); err != nil {
		return nil, err
	}
	args := abi.NewSandbox{Template: cmp.Or(in.template(), settings.Template), Workspace: workspace, Network: network}
	if in.Source != nil && in.Source.Type == "snapshot" {
		args.Template, args.Workspace, args.Snapshot = in.template(), "", in.Source.SnapshotID
		in.Source = nil
		from, err := findSnapshot(t, args.Snapshot)
		if err != nil {
			return nil, err
		}
		in.CurrentSnapshotID = from.ID
	}
	// A policy is for what runs in the sandbox, so it begins once the source is there.
	if network == nil || in.Source != nil {
		args.Network = &abi.Network{Mode: abi.NetworkWidest}
	}
	return launch(t, args, in, network)
}

func fork(t *pdk.Task, in options) (any, error) {
	network, err := in.check()
	if err != nil {
		return nil, err
	}
	parent, err := find(t, in.Sandbox)
	if err != nil {
		return nil, err
	}
	in.Timeout, in.Persistent = cmp.Or(in.Timeout, parent.number(timeoutLabel)), cmp.Or(in.Persistent, new(parent.persistent()))
	in.SnapshotExpiration = cmp.Or(in.SnapshotExpiration, new(parent.number(expirationLabel)))
	if in.Tags == nil {
		in.Tags = parent.tags()
	}
	return launch(t, abi.NewSandbox{Fork: parent.ID, Template: in.template(), Network: network}, in, nil)
}

// launch makes a sandbox, whole or not at all. Until it has its labels this API
// does not see it, and if the server ends meanwhile, it is deleted on expiry.
func launch(t *pdk.Task, args abi.NewSandbox, in options, network *abi.Network) (any, error) {
	timeout := cmp.Or(in.Timeout, settings.DefaultTimeout)
	args.Name, args.Env, args.IdleStop, args.Lifetime = in.Name, in.Env, new(int64(0)), max(timeout, settings.DefaultTimeout)
	args.OnExpiry = abi.ExpiryDelete
	made, err := t.CreateSandbox(args)
	if abi.CodeOf(err) == abi.CodeDenied && args.Lifetime > timeout { // perhaps by sandboxes.max_lifetime
		args.Lifetime = timeout
		made, err = t.CreateSandbox(args)
	}
	if err != nil {
		return nil, err
	}
	persistent := in.Persistent == nil || *in.Persistent
	change := abi.SandboxChange{Sandbox: made.ID, Lifetime: &timeout, OnExpiry: expiryOf(persistent)}
	if in.Source != nil {
		made, err = in.Source.fill(t, made, network)
	}
	if err == nil {
		change.Labels = sessionLabels(made, timeout, persistent)
		change.Labels[snapshotLabel] = in.CurrentSnapshotID
		if in.SnapshotExpiration != nil {
			change.Labels[expirationLabel] = decimal(*in.SnapshotExpiration)
		}
		change.Labels[timeoutLabel], change.Labels[tagsLabel] = decimal(timeout), encodeTags(in.Tags)
		made, err = t.UpdateSandbox(change)
	}
	if err != nil {
		_ = t.DeleteSandbox(change.Sandbox) // the first error says more
		return nil, err
	}
	return box(made).state(), nil
}

func sessionLabels(running abi.NamedSandbox, timeout int64, persistent bool) map[string]string {
	return map[string]string{startedLabel: decimal(running.StartedAt), allowedLabel: decimal(timeout), discardsLabel: discardsText(persistent)}
}
