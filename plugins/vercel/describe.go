package main

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// The labels of a sandbox. Each is changed by itself, so that no request undoes another's.
const (
	// timeoutLabel is how long each session gets. It marks the sandboxes of this API.
	timeoutLabel = "vercel.timeout"
	tagsLabel    = "vercel.tags"
	// These are about its latest session.
	startedLabel = "vercel.session_started"
	allowedLabel = "vercel.session_timeout"
	// discardsLabel says that the session's files are not kept.
	discardsLabel = "vercel.session_discards"
	// snapshotLabel is its current snapshot, and snapshotStartLabel the start of the session whose files that has.
	snapshotLabel      = "vercel.snapshot"
	snapshotStartLabel = "vercel.snapshot_session_started"
	// expirationLabel is how long its snapshots last, unless their requests say.
	expirationLabel = "vercel.snapshot_expiration"
	// retentionLabel is its [retention], as JSON.
	retentionLabel = "vercel.keep_last_snapshots"
	// runtimeLabel is the runtime that it was asked for, and pathLabel a folder that commands need on their PATH for that.
	runtimeLabel = "vercel.runtime"
	pathLabel    = "vercel.path"
	// lostLabel says why its latest stop could not keep the memory.
	lostLabel = "vercel.memory_lost"
)

const (
	workspace = "/vercel/sandbox"
	region    = "local"
)

// box is a sandbox of this API.
type box abi.NamedSandbox

// asBox takes a sandbox that is paused on disk for a stopped one: its session has ended, and the next gets its processes.
func asBox(s abi.NamedSandbox) box {
	if s.Paused && s.SavesMemory {
		s.Running, s.StartedAt = false, 0
	}
	return box(s)
}

func (b box) number(label string) int64 {
	n, _ := strconv.ParseInt(b.Labels[label], 10, 64) // one that was edited by hand counts as 0
	return n
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func (b box) ours() bool       { return b.Labels[timeoutLabel] != "" }
func (b box) name() string     { return cmp.Or(b.Name, b.ID) }
func (b box) persistent() bool { return b.OnExpiry == abi.ExpiryStop || b.OnExpiry == abi.ExpiryPause }
func (b box) startedAt() int64 { return cmp.Or(b.StartedAt, b.number(startedLabel)) }

// sessionID names the sandbox and the start of its latest run, so it needs no table.
func (b box) sessionID() string { return b.ID + "." + decimal(b.startedAt()) }

func (b box) runs(session string) bool { return b.Running && b.sessionID() == session }

func parseSession(id string) (sandbox string, startedAt int64, _ error) {
	sandbox, start, _ := strings.Cut(id, ".")
	startedAt, err := strconv.ParseInt(start, 10, 64)
	if err != nil {
		return "", 0, noSession(id)
	}
	return sandbox, startedAt, nil
}

func (b box) tags() (tags map[string]string) {
	_ = json.Unmarshal([]byte(b.Labels[tagsLabel]), &tags) // there may be none
	return tags
}

func encodeTags(tags map[string]string) string {
	text, _ := json.Marshal(tags) // cannot fail
	return string(text)
}

type sandboxView struct {
	Name               string            `json:"name"`
	Persistent         bool              `json:"persistent"`
	Status             string            `json:"status"`
	CurrentSessionID   string            `json:"currentSessionId"`
	CurrentSnapshotID  string            `json:"currentSnapshotId,omitempty"`
	SnapshotExpiration int64             `json:"snapshotExpiration,omitempty"`
	Region             string            `json:"region"`
	Image              string            `json:"image,omitempty"`
	Runtime            string            `json:"runtime,omitempty"`
	KeepLastSnapshots  *retention        `json:"keepLastSnapshots,omitempty"`
	Cwd                string            `json:"cwd"`
	VCPUs              int               `json:"vcpus"`
	Memory             int64             `json:"memory"`
	Timeout            int64             `json:"timeout"`
	NetworkPolicy      policyView        `json:"networkPolicy"`
	Tags               map[string]string `json:"tags,omitempty"`
	CreatedAt          int64             `json:"createdAt"`
	UpdatedAt          int64             `json:"updatedAt"`
	StatusUpdatedAt    int64             `json:"statusUpdatedAt"`
	ExpiresAt          int64             `json:"expiresAt,omitempty"`
}

type sessionView struct {
	ID               string     `json:"id"`
	SandboxName      string     `json:"sourceSandboxName"`
	Status           string     `json:"status"`
	Region           string     `json:"region"`
	Runtime          string     `json:"runtime,omitempty"`
	Cwd              string     `json:"cwd"`
	VCPUs            int        `json:"vcpus"`
	Memory           int64      `json:"memory"`
	Timeout          int64      `json:"timeout"`
	NetworkPolicy    policyView `json:"networkPolicy"`
	SourceSnapshotID string     `json:"sourceSnapshotId,omitempty"`
	RequestedAt      int64      `json:"requestedAt"`
	CreatedAt        int64      `json:"createdAt"`
	StartedAt        int64      `json:"startedAt"`
	UpdatedAt        int64      `json:"updatedAt"`
}

// state is the reply to most requests about a sandbox or session.
type state struct {
	Sandbox  sandboxView   `json:"sandbox"`
	Session  sessionView   `json:"session"`
	Routes   []string      `json:"routes"`
	Resumed  bool          `json:"resumed"`
	Snapshot *snapshotView `json:"snapshot,omitempty"`
}

func (b box) state() state {
	status, start, expiry := "stopped", b.startedAt(), int64(0)
	if b.Running {
		status, expiry = "running", b.ExpiresAt
	}
	cpus, memory, policy := int(math.Ceil(b.Limits.CPU)), b.Limits.Memory>>20, viewPolicy(b.Network)
	return state{
		Routes: []string{},
		Sandbox: sandboxView{
			Name: b.name(), Persistent: b.persistent(), Status: status, CurrentSessionID: b.sessionID(), Region: region, Image: cmp.Or(b.Image, b.Template),
			Runtime: b.Labels[runtimeLabel], KeepLastSnapshots: retentionOf(b.Labels[retentionLabel]),
			Cwd: b.Workspace, VCPUs: cpus, Memory: memory, Timeout: b.number(timeoutLabel), NetworkPolicy: policy, Tags: b.tagsWithHint(),
			CreatedAt: b.CreatedAt, UpdatedAt: start, StatusUpdatedAt: start, ExpiresAt: expiry,
			CurrentSnapshotID: b.currentSnapshot(), SnapshotExpiration: b.number(expirationLabel),
		},
		Session: sessionView{
			ID: b.sessionID(), SandboxName: b.name(), Status: status, Region: region, Cwd: b.Workspace, VCPUs: cpus, Memory: memory,
			Timeout: b.number(allowedLabel), NetworkPolicy: policy, SourceSnapshotID: b.Snapshot, Runtime: b.Labels[runtimeLabel],
			RequestedAt: start, CreatedAt: start, StartedAt: start, UpdatedAt: start,
		},
	}
}

// stateOf is [box.state] with a session that may be an earlier one.
func (b box) stateOf(session string) state {
	s := b.state()
	if _, start, err := parseSession(session); err == nil && session != s.Session.ID {
		v := &s.Session
		v.ID, v.Status, v.RequestedAt, v.CreatedAt, v.StartedAt, v.UpdatedAt = session, "stopped", start, start, start, start
	}
	return s
}
