package main

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"math"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// recordLabel has a sandbox's [sandboxRecord]. This API sees no sandbox without it.
	recordLabel  = "e2b"
	recordFormat = 1
	clientID     = "sandhost"
	// noDomain makes get_host give a name that cannot resolve, and that says why.
	noDomain = "this-server-needs-a-wildcard-in-ports-public-url.invalid"
)

// sandboxRecord is what a client has said of a sandbox, and reads back. It holds no secret.
type sandboxRecord struct {
	Format   int               `json:"format"`
	Template string            `json:"template"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Internet *bool             `json:"internet,omitempty"`
	Network  networkOptions    `json:"network"`
	// Request is a hash of the request that made it, if that had an idempotency key.
	Request string `json:"request,omitempty"`
}

func (r sandboxRecord) labels() map[string]string {
	r.Format = recordFormat
	text, _ := json.Marshal(r) // it has only plain values
	return map[string]string{recordLabel: string(text)}
}

// e2bSandbox is a sandbox that this API has made.
type e2bSandbox struct {
	abi.NamedSandbox
	record sandboxRecord
}

func asE2BSandbox(named abi.NamedSandbox) (b e2bSandbox, ok bool) {
	b.NamedSandbox = named
	return b, json.Unmarshal([]byte(named.Labels[recordLabel]), &b.record) == nil && b.record.Format == recordFormat
}

func findSandbox(t *pdk.Task, id string) (e2bSandbox, error) {
	named, err := t.GetSandbox(id)
	if err != nil {
		return e2bSandbox{}, err
	}
	b, ok := asE2BSandbox(named)
	if !ok {
		return b, fail(404, "the sandbox %.130q was not made through this API", id)
	}
	return b, nil
}

// findRunning is findSandbox for what a paused sandbox cannot do.
func findRunning(t *pdk.Task, id string) (e2bSandbox, error) {
	b, err := findSandbox(t, id)
	if err == nil && b.paused() {
		err = fail(409, "the sandbox %s is paused; connect to it first", b.ID)
	}
	return b, err
}

// paused is false for a sandbox that only a restart of the server has stopped, as its next request wakes that.
func (b e2bSandbox) paused() bool { return b.SuspendedAt != 0 }

func (b e2bSandbox) state() string {
	if b.paused() {
		return "paused"
	}
	return "running"
}

func (b e2bSandbox) suspension() abi.Suspension { return *cmp.Or(b.Suspension, &abi.Suspension{}) }

// size returns the sandbox's limits, or the whole machine where it has none.
func (b e2bSandbox) size(server abi.Server) abi.Resources {
	return abi.Resources{
		CPU:    math.Ceil(cmp.Or(b.Limits.CPU, server.Machine.CPU)),
		Memory: cmp.Or(b.Limits.Memory, server.Machine.Memory), Disk: cmp.Or(b.Limits.Disk, server.Machine.Disk),
	}
}

func describeServer(t *pdk.Task) (abi.Server, error) {
	return pdk.Do(t, abi.ServerInfo, abi.ServerArgs{BaseURL: t.Request().BaseURL})
}

func timestamp(millis int64) string {
	return time.UnixMilli(millis).UTC().Format("2006-01-02T15:04:05.000Z")
}

// summary is what every reply says of a sandbox.
func (b e2bSandbox) summary(server abi.Server) map[string]any {
	size := b.size(server)
	return map[string]any{
		"sandboxID": b.ID, "templateID": b.record.Template, "alias": b.record.Template, "clientID": clientID, "envdVersion": envdVersion,
		"domain": cmp.Or(server.PortDomain, noDomain), "cpuCount": int(size.CPU), "memoryMB": size.Memory >> 20,
	}
}

// connectionInfo is the reply that lets a client use the sandbox. The interpreter's SDK
// sends only the traffic token on some requests, so there always is one.
func (b e2bSandbox) connectionInfo(t *pdk.Task, server abi.Server) (map[string]any, error) {
	token, err := pdk.Do(t, abi.SandboxToken, abi.SandboxArgs{Sandbox: b.ID})
	view := b.summary(server)
	view["envdAccessToken"], view["trafficAccessToken"] = token.Token, visitorToken(token.Token)
	return view, err
}

// visitorToken derives the token that admits to a sandbox's ports, but not to its commands or files. See docs/sites.md.
func visitorToken(token string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("visitor"))
	return hex.EncodeToString(mac.Sum(nil))
}

// metadataWithHint adds to its metadata why it lacks memory that it would have had. The SDKs drop any field that they do not know.
func (b e2bSandbox) metadataWithHint() map[string]string {
	metadata := map[string]string{}
	maps.Copy(metadata, b.record.Metadata)
	if b.Hint != "" {
		metadata["sandhost.hint"] = b.Hint
	}
	return metadata
}

// listed is the sandbox as a list has it.
func (b e2bSandbox) listed(server abi.Server) map[string]any {
	view := b.summary(server)
	view["state"], view["startedAt"], view["endAt"] = b.state(), timestamp(b.CreatedAt), timestamp(cmp.Or(b.SuspendedAt, b.ExpiresAt, b.CreatedAt+longestSeconds*1000))
	view["diskSizeMB"], view["volumeMounts"], view["metadata"] = b.size(server).Disk>>20, []string{}, b.metadataWithHint()
	view["pausedRetentionSeconds"], view["expiresAt"] = nil, nil
	if retention := b.suspension().Retention; retention > 0 {
		if view["pausedRetentionSeconds"] = retention / 1000; b.paused() {
			view["expiresAt"] = timestamp(b.SuspendedAt + retention)
		}
	}
	return view
}

type sandboxInput struct {
	ID string `json:"id"`
}

func getSandbox(t *pdk.Task, in sandboxInput) (any, error) {
	b, err := findSandbox(t, in.ID)
	if err != nil {
		return nil, err
	}
	server, err := describeServer(t)
	if err != nil {
		return nil, err
	}
	view, onTimeout := b.listed(server), "pause"
	if b.OnExpiry == abi.ExpiryDelete {
		onTimeout = "kill"
	}
	view["lifecycle"] = map[string]any{"onTimeout": onTimeout, "autoResume": b.suspension().ResumeFor > 0}
	view["allowInternetAccess"], view["network"] = b.record.Internet, b.record.Network
	if b.paused() && b.Running {
		view["pauseMode"] = "full"
	} else if b.paused() {
		view["pauseMode"] = "filesystem"
	}
	return view, nil
}

func init() {
	route("create", 201, createSandbox)
	route("fork_sandbox", 201, forkSandbox)
	route("get_sandbox", 200, getSandbox)
	route("list_sandboxes", 0, listSandboxes)
	route("list_running_sandboxes", 0, listRunningSandboxes)
	route("connect_sandbox", 0, connectSandbox)
	route("resume_sandbox", 0, resumeSandbox)
	route("pause_sandbox", 204, pauseSandbox)
	route("kill_sandbox", 204, killSandbox)
	route("set_timeout", 204, setTimeout)
	route("refresh_sandbox", 204, refreshSandbox)
	route("set_retention", 204, setRetention)
	route("set_network", 204, setNetwork)
	route("get_metrics", 200, getMetrics)
	route("list_metrics", 200, listMetrics)
	route("create_snapshot", 201, createSnapshot)
	route("list_snapshots", 0, listSnapshots)

	refuse("no_volumes", noVolumes)
	refuse("no_secrets", "Sandhost keeps no secrets by name; give a header's value in network.rules, or in a template of sandbox.toml")
	refuse("no_teams", "Sandhost has no teams or API keys; its one key is the server's token")
	refuse("no_logs", "Sandhost keeps no logs or events of a sandbox; read a command's output through its handle, or the server's audit log")
}
