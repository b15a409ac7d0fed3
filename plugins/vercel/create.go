package main

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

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
	template, err := defaultTemplate(t)
	if err != nil {
		return nil, err
	}
	args := abi.NewSandbox{Template: template, Workspace: workspace, Network: network}
	if in.Source != nil && in.Source.Type == "snapshot" {
		args.Template, args.Workspace, args.Snapshot = "", "", in.Source.SnapshotID
		in.Source = nil
		from, err := findSnapshot(t, args.Snapshot)
		if err != nil {
			return nil, err
		}
		in.CurrentSnapshotID, in.inherited = from.ID, systemLabels(from.Labels)
	}
	// A policy is for what runs in the sandbox, so it begins once the source is there.
	if network == nil || in.Source != nil {
		args.Network = &abi.Network{Mode: abi.NetworkWidest}
	}
	return launch(t, args, in, network)
}

// defaultTemplate returns the configured template. For a team that lacks it that is "", for which the host takes the team's first.
func defaultTemplate(t *pdk.Task) (string, error) {
	if t.Principal().Team == "" {
		return settings.Template, nil
	}
	server, err := pdk.Do(t, abi.ServerInfo, abi.ServerArgs{BaseURL: t.Request().BaseURL})
	if err != nil || !slices.Contains(server.Templates, settings.Template) {
		return "", err
	}
	return settings.Template, nil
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
	in.inherited = systemLabels(parent.Labels)
	in.inherited[retentionLabel] = parent.Labels[retentionLabel]
	// Code for Vercel expects a fork with no processes, and has no way to ask for that.
	return launch(t, abi.NewSandbox{Fork: parent.ID, Memory: new(false), Network: network}, in, nil)
}

// systemLabels picks the labels that go with a sandbox's files.
func systemLabels(labels map[string]string) map[string]string {
	return map[string]string{runtimeLabel: labels[runtimeLabel], pathLabel: labels[pathLabel]}
}

// launch makes a sandbox, whole or not at all. Until it has its labels this API
// does not see it, and if the server ends meanwhile, it is deleted on expiry.
func launch(t *pdk.Task, args abi.NewSandbox, in options, network *abi.Network) (any, error) {
	timeout := cmp.Or(in.Timeout, settings.DefaultTimeout)
	args.Name, args.Env, args.IdleStop, args.Lifetime = in.Name, in.Env, new(int64(0)), max(timeout, settings.DefaultTimeout)
	args.OnExpiry, args.Limits = abi.ExpiryDelete, in.Resources.limits()
	made, missing, err := createOnSystem(t, args, in)
	if abi.CodeOf(err) == abi.CodeDenied && args.Lifetime > timeout { // perhaps by sandboxes.max_lifetime
		args.Lifetime = timeout
		made, missing, err = createOnSystem(t, args, in)
	}
	if err != nil {
		return nil, err
	}
	persistent := in.Persistent == nil || *in.Persistent
	change := abi.SandboxChange{Sandbox: made.ID, Lifetime: &timeout, OnExpiry: asBox(made).expiry(persistent), Labels: map[string]string{}}
	maps.Copy(change.Labels, in.inherited)
	if in.Runtime != "" || in.Image != "" {
		change.Labels[runtimeLabel], change.Labels[pathLabel] = in.Runtime, ""
	}
	if _, err = t.Enter(made.ID); err == nil && missing != "" {
		change.Labels[pathLabel], err = findInterpreter(t, in)
	}
	if err == nil {
		err = makeHome(t)
	}
	if err == nil && in.Source != nil {
		made, err = in.Source.fill(t, made, network)
	}
	if err == nil {
		in.Timeout, change.Labels[snapshotLabel] = timeout, in.CurrentSnapshotID
		maps.Copy(change.Labels, sessionLabels(made, timeout, persistent))
		maps.Copy(change.Labels, in.labels())
		made, err = t.UpdateSandbox(change)
	}
	if err != nil {
		_ = t.DeleteSandbox(change.Sandbox) // the first error says more
		return nil, err
	}
	return asBox(made).state(), nil
}

func sessionLabels(running abi.NamedSandbox, timeout int64, persistent bool) map[string]string {
	return map[string]string{startedLabel: decimal(running.StartedAt), allowedLabel: decimal(timeout), discardsLabel: discardsText(persistent)}
}
