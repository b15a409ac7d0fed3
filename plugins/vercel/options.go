package main

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// options is the body of a request to create, fork or change a sandbox.
type options struct {
	// Sandbox is the one to fork or change.
	Sandbox            string            `json:"sandbox"`
	Name               string            `json:"name"`
	Image              string            `json:"image"`
	Runtime            string            `json:"runtime"`
	Resources          resources         `json:"resources"`
	Source             *source           `json:"source"`
	Timeout            int64             `json:"timeout"`
	Persistent         *bool             `json:"persistent"`
	Env                map[string]string `json:"env"`
	Tags               map[string]string `json:"tags"`
	NetworkPolicy      json.RawMessage   `json:"networkPolicy"`
	SnapshotExpiration *int64            `json:"snapshotExpiration"`
	// KeepLastSnapshots is a [retention], or null to have none.
	KeepLastSnapshots json.RawMessage `json:"keepLastSnapshots"`
	CurrentSnapshotID string          `json:"currentSnapshotId"`
	Region            string          `json:"region"`
	FailoverRegions   []string        `json:"failoverRegions"`

	Mounts         json.RawMessage `json:"mounts"`
	Credentials    json.RawMessage `json:"credentials"`
	NetworkID      string          `json:"networkId"`
	NoticeLeadTime int64           `json:"expiryNotificationLeadTime"`

	// inherited holds labels that a fork takes from its source.
	inherited map[string]string
}

type resources struct {
	VCPUs int64 `json:"vcpus"`
	// Memory is in MiB.
	Memory int64 `json:"memory"`
}

// memoryPerCPU is the MiB that Vercel gives with each vCPU.
const memoryPerCPU = 2048

func (r resources) limits() abi.Resources {
	return abi.Resources{CPU: float64(r.VCPUs), Memory: cmp.Or(r.Memory, r.VCPUs*memoryPerCPU) << 20}
}

func given(value json.RawMessage) bool {
	return !slices.Contains([]string{"", "{}", "[]", "null"}, strings.Join(strings.Fields(string(value)), ""))
}

// check refuses what cannot be honoured, and returns the network, if one is asked for.
func (o options) check() (*abi.Network, error) {
	switch {
	case given(o.Mounts):
		return nil, unsupported("mounts: Sandhost has no drives; use a snapshot, or mounts in a template of sandbox.toml")
	case given(o.Credentials):
		return nil, unsupported("credentials: Sandhost cannot issue Vercel's; use a header transform, or network.secrets in sandbox.toml")
	case o.NetworkID != "":
		return nil, unsupported("networkId: Sandhost has no Secure Compute networks; see network.private in sandbox.toml")
	case o.NoticeLeadTime != 0:
		return nil, unsupported("expiryNotificationLeadTime: Sandhost sends no webhooks; read the sandbox's expiresAt instead")
	case o.Image != "" && o.Runtime != "":
		return nil, badRequest("give an image or a runtime, not both")
	case slices.Contains([]string{"sessions", "snapshots", "drives"}, o.Name):
		return nil, badRequest("name: %q is part of the API's paths", o.Name)
	}
	if err := cmp.Or(o.checkRegion(), retentionOf(string(o.KeepLastSnapshots)).check()); err != nil {
		return nil, err
	}
	return networkOf(o.NetworkPolicy)
}

// checkRegion accepts a request that lets the sandbox run in a region that this server stands for.
func (o options) checkRegion() error {
	ours := append(strings.Fields(strings.ReplaceAll(settings.Regions, ",", " ")), region, "")
	if slices.ContainsFunc(ours, func(name string) bool {
		return name == "*" || name == o.Region || slices.Contains(o.FailoverRegions, name)
	}) {
		return nil
	}
	return unsupported("region: sandboxes run on this server; if that will do for %.64q, add it to plugins.vercel.config.regions in sandbox.toml", o.Region)
}

// labels returns those of the options that a change can set too.
func (o options) labels() map[string]string {
	labels := map[string]string{}
	if o.Timeout > 0 {
		labels[timeoutLabel] = decimal(o.Timeout)
	}
	if o.Tags != nil {
		labels[tagsLabel] = encodeTags(o.Tags)
	}
	if o.SnapshotExpiration != nil {
		labels[expirationLabel] = decimal(*o.SnapshotExpiration)
	}
	if given(o.KeepLastSnapshots) {
		labels[retentionLabel] = string(o.KeepLastSnapshots)
	} else if o.KeepLastSnapshots != nil {
		labels[retentionLabel] = ""
	}
	return labels
}
